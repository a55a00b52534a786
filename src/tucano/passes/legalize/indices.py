"""Narrows sizes, axes and indices to the types that kernels read."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.ops import Builder
from tucano.passes.legalize.operands import MOVERS, data_operands, index_positions, with_operands
from tucano.rewrite import Rule
from tucano.targets.litert import LiteRT

_LOOK_BACK = 6
_MOST_CHECKED = 1 << 16


def bounds(x: Value, depth: int = _LOOK_BACK) -> tuple[int, int]:
    """The least and the greatest value that an integer tensor can hold, as far as is evident."""
    least, most = (0, 1) if x.dtype is DType.BOOL else x.dtype.limits
    if x.constant is not None and x.constant.size <= _MOST_CHECKED:
        array = x.constant.numpy()
        return (int(array.min()), int(array.max())) if array.size else (0, 0)
    low, high = (x.producer and depth and _result_bounds(x.producer, depth - 1)) or (least, most)
    return (low, high) if least <= low and high <= most else (least, most)


def _result_bounds(op: Op, depth: int) -> tuple[int, int] | None:
    if isinstance(op, ops.ArgReduction | ops.Where | ops.ShapeOf):
        return 0, DType.INT32.limits[1]
    if isinstance(op, ops.Cast):
        return bounds(op.x, depth) if op.x.dtype.kind in "biu" else None
    if isinstance(op, ops.Add | ops.Sub | ops.Mul | ops.Extremum | ops.FloorDiv | ops.FloorMod):
        first, second = bounds(op.x, depth), bounds(op.y, depth)
        if isinstance(op, ops.FloorMod):
            return min(second[0], 0), max(second[1], 0)
        if isinstance(op, ops.FloorDiv):
            return (min(first[0], 0), max(first[1], 0)) if second[0] >= 0 else None
        corners = op.evaluate(np.array(first, object)[:, None], np.array(second, object))
        return corners.min(), corners.max()
    if isinstance(op, (*MOVERS, ops.Range)) and len(op.inputs) <= _LOOK_BACK:
        ends = [end for x in data_operands(op).values() for end in bounds(x, depth)]
        return min(0, *ends), max(0, *ends)
    return None


def fits_int32(x: Value) -> bool:
    """Whether each element does, and its negative."""
    low, high = bounds(x)
    return max(-low, high) <= DType.INT32.limits[1]


def saturated(b: Builder, x: Value) -> Value:
    """As int32. What does not fit stays too large for any tensor, rather than wrapping round."""
    (low, high), (least, most) = bounds(x), DType.INT32.limits
    x = b.minimum(x, most) if high > most else x
    return b.cast(b.maximum(x, least) if low < least else x, DType.INT32)


def index_rule(target: LiteRT) -> Rule:
    """The rule that makes int32 of the indices which the target would not read."""

    def narrow_indices(b: Builder, op: Op) -> list[Value] | None:
        if not (positions := index_positions(op)):
            return None
        indices = {i: x for i in positions if (x := op.inputs[i]) is not None}
        dtypes = {x.dtype for x in indices.values()}
        if dtypes <= {DType.INT32} or not all(dtype.is_integer for dtype in dtypes):
            return None
        is_read = len(dtypes) == 1 and target.reads_indices(op, dtypes.pop())
        if is_read and any(x.constant is None for x in indices.values()):
            return None
        narrow = with_operands(op, {i: saturated(b, x) for i, x in indices.items()})
        return b.add_all(narrow, [y.type for y in op.outputs])

    return Rule(narrow_indices, (Op,), quantized=False)
