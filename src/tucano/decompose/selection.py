"""SELECT and SELECT_V2."""

from __future__ import annotations

import math

from tucano import ops
from tucano.decompose.table import decomposition
from tucano.ir import DType, Value
from tucano.ops import Builder


@decomposition
def select_by_one_element(b: Builder, op: ops.Select) -> Value | None:
    """The kernel takes tensors of one element whatever their ranks."""
    shapes = [value.type.static_shape for value in op.operands]
    if len(set(shapes)) == 1 or any(s is None or math.prod(s) != 1 for s in shapes):
        return None
    condition, x, y = (b.reshape(value, b.dims(op.output)) for value in op.operands)
    return b.select(condition, x, y)


@decomposition(quantized=True)
def select_with_broadcasting(b: Builder, op: ops.Select) -> Value:
    condition = op.condition
    if condition.rank == 1:
        condition = b.expand_dims(condition, *[-1] * (op.x.rank - 1))
    return b.add(ops.SelectV2(condition, op.x, op.y), op.output.type)


@decomposition(quantized=True, last_resort=True)
def select_among_equal_shapes(b: Builder, op: ops.SelectV2) -> Value | None:
    if op.output.type.shape is None:
        return None
    shape = b.shape_of(op.condition)
    for value in op.x, op.y:
        shape = b.add(ops.BroadcastArgs(shape, b.shape_of(value)))
    condition, x, y = (b.broadcast_to(value, shape) for value in op.operands)
    return b.add(ops.Select(condition, x, y), op.output.type)


@decomposition
def select_by_arithmetic(b: Builder, op: ops.SelectV2) -> Value | None:
    if op.x.dtype is DType.BOOL:
        return (op.condition & op.x) | (~op.condition & op.y)
    if op.x.dtype is not DType.INT32:
        return None
    chosen = b.cast(op.condition, DType.INT32)
    match op.x.producer:
        case ops.Add(activation=ops.Activation.NONE) as sum_ if op.y in sum_.operands:
            # As an index that counts from the end does.
            return op.y + chosen * (sum_.y if sum_.x is op.y else sum_.x)
    return chosen * op.x + (1 - chosen) * op.y
