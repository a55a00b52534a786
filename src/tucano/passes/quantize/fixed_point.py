"""Arithmetic on quantized tensors that no float model has, and whose ranges are worked out."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Op, Quantization, Value
from tucano.ops import Builder
from tucano.passes.quantize import parameters
from tucano.passes.quantize.parameters import Range


def quantization_of(x: Value) -> Quantization:
    assert x.type.quantization is not None
    return x.type.quantization


def step_of(x: Value) -> float:
    return float(quantization_of(x).scale.item(0))


def span_of(x: Value) -> Range:
    """All that its integers can stand for."""
    return parameters.range_of(quantization_of(x), x.dtype)


def computed(b: Builder, op: Op, result: Range | Quantization) -> Value:
    """Add the op, with a result of its operand's type in this range."""
    dtype = op.data.dtype
    if not isinstance(result, Quantization):
        # Tiny results are meant so, and a range's least width would drown them.
        size = max(-result[0], result[1]) or 1.0
        unit = parameters.for_range((result[0] / size, result[1] / size), dtype)
        result = Quantization(unit.scale * size, unit.zero_point)
    if isinstance(op, ops.Add | ops.Sub) and dtype is DType.INT16:
        op = op.replaced(pot_scale_int16=False)
    (type,) = op.result_types()
    return b.add(op, type.with_dtype(dtype, result))


def beside(x: Value, number: Array | float) -> Value:
    """A constant with the type and the parameters of `x`."""
    return parameters.quantized_constant(np.asarray(number), quantization_of(x), x.dtype, "")


def at_least(b: Builder, x: Value, least: float) -> Value:
    """`x` itself if its integers hold nothing less."""
    if span_of(x)[0] >= least:
        return x
    return computed(b, ops.Maximum(x, beside(x, least)), quantization_of(x))
