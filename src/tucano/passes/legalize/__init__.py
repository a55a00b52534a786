"""Rewrites a model into what a target's kernels run, or refuses it with the reasons."""

from __future__ import annotations

from tucano.passes.legalize.finalizer import finalize
from tucano.passes.legalize.legalizer import legalize, unsupported

__all__ = ["finalize", "legalize", "unsupported"]
