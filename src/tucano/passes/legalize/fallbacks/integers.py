"""Fallbacks for int32 arithmetic that a runtime gets wrong.

Micro's ADD ignores its activation. Old releases clamp the results of ADD, SUB, MUL, DIV and
POW in float32, which rounds those above 2**24; their ADD_N, REDUCE_PROD and FLOOR_DIV are exact.
"""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Value
from tucano.ops import Activation, Builder
from tucano.passes.legalize.dtypes.integers import power_by_squaring
from tucano.passes.legalize.fallbacks.fallback import fallback
from tucano.targets.litert import LiteRT


@fallback
def unfuse_integer_activation(b: Builder, op: ops.Arithmetic, target: LiteRT) -> Value | None:
    if op.x.dtype is not DType.INT32 or op.activation is Activation.NONE:
        return None
    y = b.add(op.replaced(activation=Activation.NONE))
    low, high = op.activation.bounds
    y = y if low is None else b.maximum(y, low)
    return y if high is None else b.minimum(y, high)


def _in_one_shape(b: Builder, x: Value, y: Value) -> list[Value]:
    """Two tensors of the result's shape that have the same sum and product as the operands."""
    if x.type.shape is not None and x.type.shape == y.type.shape:
        return [x, y]
    # Neither op needs to know a shape, and no constant grows.
    return [b.minimum(x, y), b.maximum(x, y)]


@fallback
def keep_integers_from_float32(b: Builder, op: ops.Arithmetic, target: LiteRT) -> Value | None:
    if not (target.rounds_integers(op) and target.has(ops.AddN)):
        return None
    x, y = op.x, op.y
    if isinstance(op, ops.Add):
        return b.add(ops.AddN(_in_one_shape(b, x, y)))
    if isinstance(op, ops.Sub):
        return b.add(ops.Add(x, b.add(ops.Neg(y))))
    if isinstance(op, ops.Mul):
        return b.prod(b.stack(_in_one_shape(b, x, y)), [0])
    floor = x // y
    return floor + b.cast((floor < 0) & b.not_equal(x % y, 0), DType.INT32)


@fallback
def keep_power_from_float32(b: Builder, op: ops.Pow, target: LiteRT) -> Value | None:
    if not target.rounds_integers(op):
        return None
    x, y = op.x, op.y
    if (exponent := y.uniform) is not None and exponent > 0 and len(x.type.shape or ()) >= y.rank:
        return power_by_squaring(x, int(exponent))
    twice = b.pow(b.expand_dims(x, -1), b.stack([y, y], -1))  # the kernel is exact for several
    return b.max(twice, [-1])


FALLBACKS = [unfuse_integer_activation, keep_integers_from_float32, keep_power_from_float32]
