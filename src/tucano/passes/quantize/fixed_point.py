"""Arithmetic on quantized tensors that no float model has, and whose ranges are worked out."""

from __future__ import annotations

import math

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


def spanning(span: Range, dtype: DType) -> Quantization:
    """Parameters for this range, however narrow it is."""
    size = max(-span[0], span[1]) or 1.0
    unit = parameters.for_range((span[0] / size, span[1] / size), dtype)
    return Quantization(unit.scale * size, unit.zero_point)


def computed(b: Builder, op: Op, result: Range | Quantization) -> Value:
    """Add the op, with a result of its operand's type in this range."""
    dtype = op.data.dtype
    result = result if isinstance(result, Quantization) else spanning(result, dtype)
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


def times(b: Builder, x: Value, factor: float, result: Quantization | None = None) -> Value:
    """For a positive factor. By default the integers stay the same, on another scale."""
    old = quantization_of(x)
    if math.isclose(factor, 1) and result in (None, old):
        return x
    number = parameters.quantized_constant(np.array(factor), Quantization(factor / 2), x.dtype, "")
    scaled = Quantization(old.scale * factor, old.zero_point)
    return computed(b, ops.Mul(x, number), result or scaled)
