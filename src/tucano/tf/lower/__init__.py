"""What each TensorFlow op becomes in the IR. `registry` loads the families on demand."""

from __future__ import annotations
