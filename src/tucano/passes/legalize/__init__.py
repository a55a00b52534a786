"""Rewrites a model into what LiteRT's kernels run, or refuses it with the reasons."""

from __future__ import annotations

from tucano.passes.legalize.special import APPROXIMATIONS
from tucano.passes.legalize.stage import legalize, unsupported
from tucano.passes.legalize.target import Target
from tucano.passes.legalize.verdict import Unsupported

__all__ = ["APPROXIMATIONS", "Target", "Unsupported", "legalize", "unsupported"]
