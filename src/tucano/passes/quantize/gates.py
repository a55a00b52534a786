"""Hard swish and swish: activations that multiply their input by a gate between 0 and 1.

The product passes a channel's gain on, and only the gate needs the input without it.
"""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Op, Quantization, TensorType, Value
from tucano.ops import Builder
from tucano.passes.quantize import parameters
from tucano.targets.litert import LiteRT

# Beyond this, a sigmoid of 8 and of 16 bits no longer changes.
SIGMOID_REACH = {8: 7.0, 16: 12.0}
_HARD_SIGMOID_REACH = 3.0
# The inverse of a gain is stored as a whole number of these parts.
_STEPS = 127


def is_gate(op: Op) -> bool:
    """Whether it is a hard swish, or the sigmoid of a swish."""
    if not isinstance(op, ops.Logistic):
        return isinstance(op, ops.HardSwish)
    return all(isinstance(x, ops.Mul) and op.x in (x.x, x.y) for x in op.output.users)


def closing_point(value: Value, bits: int) -> float:
    """Below this, all its users give zero."""

    def point(user: Op) -> float:
        if isinstance(user, ops.HardSwish):
            return -_HARD_SIGMOID_REACH
        sources = [x.producer for x in user.operands] if isinstance(user, ops.Mul) else [user]
        is_swish = any(type(x) is ops.Logistic and x.x is value and is_gate(x) for x in sources)
        return -SIGMOID_REACH[bits] if is_swish else -np.inf

    return min(map(point, value.users), default=-np.inf)


def splits_delegate(op: Op, target: LiteRT) -> bool:
    """Whether this 8-bit op should be spelled out for speed alone."""
    return target.relies_on_xnnpack and isinstance(op, ops.HardSwish)


def reversible(gains: Array) -> Array:
    """The next lower gains whose inverses are exact in 8 bits with one scale."""
    steps = np.ceil(_STEPS * gains.min() / gains - 1e-4)
    return np.asarray(_STEPS / steps, np.float32)


def in_float(b: Builder, op: Op, x: Value, gains: Array) -> Value:
    """The gate's result from an `x` with gains. A hard swish's has them too."""
    y = b.add(op.replaced(x=x * (1 / gains)))
    return y * gains if isinstance(op, ops.HardSwish) else y


def on_integers(b: Builder, op: Op, x: Value, gains: Array | None, result: TensorType) -> Value:
    """The same for a quantized `x`, and for gains that are `reversible`."""
    inverses = np.ones(1, np.float32) if gains is None else 1 / gains
    if isinstance(op, ops.HardSwish):
        return b.add(ops.Mul(x, _hard_sigmoid(b, x, inverses)), result)
    reach = SIGMOID_REACH[x.dtype.bits]
    plain = x.type.with_dtype(x.dtype, parameters.for_range((-reach, reach), x.dtype))
    return b.add(ops.Logistic(b.add(ops.Mul(x, _steps(inverses, 1, x.dtype)), plain)), result)


def _hard_sigmoid(b: Builder, x: Value, inverses: Array) -> Value:
    """The upper end of the result's range does the clamping."""
    assert x.type.quantization is not None
    dtype, slope, shape = x.dtype, 0.5 / _HARD_SIGMOID_REACH, x.type.shape or ()
    gate = x.type.with_dtype(dtype, parameters.for_range((0, 1), dtype))
    product = Quantization(x.type.quantization.scale * np.float32(slope / _STEPS))
    # Under this the bias overflows, and above it XNNPACK fails to start.
    fits = 1 / DType.INT32.limits[1] < product.scale.item() < 1
    if dtype.bits == 8 and len(shape) == 4 and isinstance(shape[3], int) and fits:
        weights = _steps(np.broadcast_to(inverses, (1, 1, 1, shape[3])), slope, dtype)
        bias = parameters.quantized_constant(np.full(shape[3], 0.5), product, DType.INT32, "")
        return b.add(ops.DepthwiseConv2D(x, weights, bias, activation=ops.Activation.RELU), gate)
    centred = x.type.with_dtype(dtype, parameters.for_range((-64 / _STEPS, 0.5), dtype))
    line = b.add(ops.Mul(x, _steps(inverses, slope, dtype)), centred)
    half = _steps(np.ones(1), 0.5, dtype)
    return b.add(ops.Add(line, half, ops.Activation.RELU, dtype is not DType.INT16), gate)


def _steps(shares: Array, whole: float, dtype: DType) -> Value:
    """The constant `shares * whole`."""
    return parameters.quantized_constant(shares * whole, Quantization(whole / _STEPS), dtype, "")
