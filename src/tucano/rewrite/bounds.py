"""The values that a tensor can hold, as far as the ops before it show."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.rewrite.operands import data_operands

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
    if isinstance(op, (ops.Mover, ops.Range)) and len(op.inputs) <= _LOOK_BACK:
        ends = [end for x in data_operands(op).values() for end in bounds(x, depth)]
        return min(0, *ends), max(0, *ends)
    return None


def fits_int32(x: Value) -> bool:
    """Whether each element does, and its negative."""
    low, high = bounds(x)
    return max(-low, high) <= DType.INT32.limits[1]


def has_epsilon(x: Value) -> bool:
    """Whether a positive constant keeps it away from zero."""
    while isinstance(x.producer, ops.Reshape | ops.Dequantize | ops.Quantize):
        x = x.producer.x
    if not isinstance(x.producer, ops.Add | ops.Maximum):
        return False
    for term in x.producer.operands:
        stored = term.producer.x if isinstance(term.producer, ops.Dequantize) else term
        if stored.constant is not None:
            return bool(stored.type.quantization or (stored.constant.numpy() > 0).all())
    return False
