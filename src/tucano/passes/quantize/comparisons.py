"""Comparisons of quantized tensors, such as those that find a sequence's mask."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Quantization, Value
from tucano.ops import Builder
from tucano.passes.quantize import parameters
from tucano.passes.quantize.fixed_point import beside, step_of

# The kernels round both operands to 1/256, and stop the process on a scale of 1 or more.
_FINEST_SCALE, _COARSEST_SCALE = 1 / 256, 1.0
_SAFE_SCALE = 0.5


def rounded_like(constant: Value, x: Value) -> Value | None:
    """A float constant as the quantized `x` holds it. Only then can the two be equal.

    None if it is out of range, where it would be taken for the extreme.
    """
    if (quantization := x.type.quantization) is None or (array := constant.array) is None:
        return None
    low, high = parameters.range_of(quantization, x.dtype)
    margin = step_of(x) / 2
    if not np.all((array >= low - margin) & (array <= high + margin)):
        return None
    return parameters.quantized_constant(array, quantization, x.dtype, constant.label)


def comparable(b: Builder, x: Value, y: Value) -> list[Value]:
    """Operands in 8 bits that compare as these do, on scales that the kernels get right."""
    if x.dtype.bits == 8 and all(_FINEST_SCALE <= step_of(v) < _COARSEST_SCALE for v in (x, y)):
        return [x, y]
    step = max(step_of(v) for v in (x, y) if v.constant is None or _reals(v).any())
    dtype = x.dtype
    middle = 128 if dtype is DType.UINT8 else 0

    def add(op: ops.Binary, scale: float) -> Value:
        return b.add(op, op.infer().with_dtype(dtype, Quantization(scale, middle)))

    # Each step may saturate, which keeps the sign.
    difference = add(ops.Sub(x, y, pot_scale_int16=dtype is not DType.INT16), step)
    factor = b.constant(middle + 1, dtype, quantization=Quantization(_SAFE_SCALE / step, middle))
    steps = add(ops.Mul(difference, factor), _SAFE_SCALE)
    if dtype is DType.INT16:
        steps = b.add(
            ops.Quantize(steps), steps.type.with_dtype(DType.INT8, Quantization(_SAFE_SCALE))
        )
    return [steps, b.constant(middle, steps.dtype, quantization=steps.type.quantization)]


def at_threshold(b: Builder, op: ops.Comparison, x: Value, threshold: float) -> Value:
    """A comparison with minus infinity, which in the quantized `x` is all under the threshold."""
    holds_above = op.evaluate(np.zeros(()), np.array(op.y.uniform)).all()
    kind = ops.Greater if holds_above else ops.Less
    return b.add(kind(*comparable(b, x, beside(x, threshold))))


def as_float(b: Builder, constant: Value) -> Value:
    """What DEQUANTIZE would make of a quantized constant."""
    return b.constant(_reals(constant), name=constant.name)


def _reals(constant: Value) -> Array:
    assert constant.type.quantization is not None and constant.array is not None
    return constant.type.quantization.dequantize(constant.array)
