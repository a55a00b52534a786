"""int32 arithmetic without ADD, SUB, MUL, DIV and POW.

Kernels that clamp those results as float32 round the ones above 2**24. ADD_N, REDUCE_PROD and
FLOOR_DIV have no activation to clamp to.
"""

from __future__ import annotations

from tucano import ops
from tucano.decompose.activations import clamped
from tucano.decompose.table import decomposition
from tucano.ir import DType, Value
from tucano.lib.elementary import power_by_squaring
from tucano.ops import Builder


def _in_one_shape(b: Builder, x: Value, y: Value) -> list[Value]:
    """Two tensors of the result's shape that have the same sum and product as the operands."""
    if x.type.shape is not None and x.type.shape == y.type.shape:
        return [x, y]
    # Neither op needs to know a shape, and no constant grows.
    return [b.minimum(x, y), b.maximum(x, y)]


def _without_activation(b: Builder, op: ops.Arithmetic) -> Value:
    x, y = op.x, op.y
    if isinstance(op, ops.Add):
        return b.add(ops.AddN(_in_one_shape(b, x, y)))
    if isinstance(op, ops.Sub):
        return b.add(ops.Add(x, b.add(ops.Neg(y))))
    if isinstance(op, ops.Mul):
        return b.prod(b.stack(_in_one_shape(b, x, y)), [0])
    floor = x // y
    return floor + b.cast((floor < 0) & b.not_equal(x % y, 0), DType.INT32)


@decomposition
def exact_arithmetic(b: Builder, op: ops.Arithmetic) -> Value | None:
    if op.x.dtype is not DType.INT32:
        return None
    return clamped(b, _without_activation(b, op), op.activation)


@decomposition
def exact_power(b: Builder, op: ops.Pow) -> Value | None:
    if op.x.dtype is not DType.INT32:
        return None
    x, y = op.x, op.y
    if (exponent := y.uniform) is not None and exponent > 0 and len(x.type.shape or ()) >= y.rank:
        return power_by_squaring(x, int(exponent))
    twice = b.pow(b.expand_dims(x, -1), b.stack([y, y], -1))  # the kernel is exact for several
    return b.max(twice, [-1])
