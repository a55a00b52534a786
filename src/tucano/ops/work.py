"""How much arithmetic an op does."""

from __future__ import annotations

import math

from tucano.ir import Op, Value
from tucano.ops.affine import Affine, BatchMatMul, TransposedConvolution
from tucano.ops.recurrent import Cell


def elements(value: Value) -> int:
    """How many it has, where an open size counts as one."""
    return math.prod(size for size in value.type.shape or () if isinstance(size, int))


def multiply_adds(op: Op) -> int:
    """Of the ops that multiply by matrices or filters, for one pass of the op's graph."""
    if isinstance(op, Affine) and isinstance(channels := op.channels, int) and channels:
        if isinstance(op, TransposedConvolution):
            return elements(op.x) // _last(op.x) * elements(op.weights)
        return elements(op.output) // channels * elements(op.weights)
    if isinstance(op, BatchMatMul) and op.x.type.shape:
        return elements(op.output) * _last(op.x, -2 if op.adj_x else -1)
    if isinstance(op, Cell):
        matrices = [v for v in op.operands[1:] if v.rank == 2 and v not in op.states]
        return elements(op.data) // _last(op.data) * sum(map(elements, matrices))
    return 0


def _last(value: Value, axis: int = -1) -> int:
    size = (value.type.shape or (1, 1))[axis]
    return size if isinstance(size, int) and size else 1
