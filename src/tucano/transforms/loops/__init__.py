"""Clean-up of branches and loops, and the recognition of recurrent layers."""

from __future__ import annotations

from tucano.ir import Model


def optimize_loops(model: Model, for_tensorflow: bool) -> bool:
    """Returns whether it changed anything."""
    return False
