"""TensorFlow models: reading, lowering to the IR, and the way back."""

from __future__ import annotations
