"""Keeps LiteRT's memory planner from overwriting a tensor that is still needed."""

from __future__ import annotations

from tucano.ir import Model
from tucano.ops import Builder
from tucano.rewrite.operands import whole_slice
from tucano.targets.allocation import overwritten_operands
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import XNNPACK


def protect_shared_memory(model: Model, target: LiteRT) -> bool:
    """Give each op that would do so a copy to overwrite. Returns whether any needed one."""
    if target.has_static_arena:  # its planner lets no two tensors share
        return False
    changed = False
    for graph in model.graphs():
        b = Builder(graph)
        for op, position in overwritten_operands(graph, XNNPACK.refusal):
            b.move_before(op)
            b.stand_in_for(op)
            op.set_input(position, whole_slice(b, op.operands[position]))
            changed = True
    return changed
