"""Rewrites a model into what LiteRT's kernels run, or refuses it with the reasons."""

from __future__ import annotations

from tucano.legalize.special import APPROXIMATIONS
from tucano.legalize.stage import legalize, unsupported
from tucano.legalize.target import Target
from tucano.legalize.verdict import Unsupported

__all__ = ["APPROXIMATIONS", "Target", "Unsupported", "legalize", "unsupported"]
