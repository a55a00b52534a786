"""Rewrites of a TensorFlow graph's nodes, before they are lowered."""

from __future__ import annotations
