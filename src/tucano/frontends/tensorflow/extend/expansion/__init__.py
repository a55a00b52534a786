"""Expands Composites: runs a body on symbolic tensors, and lowers each op that it calls."""

from __future__ import annotations

from tucano.frontends.tensorflow.extend.expansion.expander import Expander, expand

__all__ = ["Expander", "expand"]
