"""From ranges to scales and zero points, and from float constants to integer ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from tucano.errors import UnsupportedError
from tucano.ir import Array, DerivedTensor, DType, Quantization, Tensor, Value, constant
from tucano.ir.traits import FixedOutput
from tucano.ops import FakeQuant

Range: TypeAlias = tuple[float, float]

NARROWEST = 1e-6
# So many weights, and the temporaries for them, fit the cache.
_BAND = 1 << 15


def for_range(span: Range, dtype: DType) -> Quantization:
    """Zero is always exact; for int16 it is also the zero point."""
    low, high = min(span[0], 0.0), max(span[1], 0.0)
    if high == low:
        high = 1.0  # any scale holds zeros, and kernels refuse extreme ratios of scales
    elif high - low <= NARROWEST:
        low, high = -NARROWEST, NARROWEST
    first, last = dtype.limits
    if dtype is DType.INT16:
        return Quantization(max(-low, high) / last)
    scale = (high - low) / (last - first)
    return Quantization(scale, round(first - low / scale))


def range_of(quantization: Quantization, dtype: DType) -> Range:
    low, high = quantization.dequantize(np.array(dtype.limits))
    return float(low), float(high)


def fixed(trait: FixedOutput, dtype: DType) -> Quantization:
    if dtype is DType.INT16:
        return Quantization(trait.int16_scale)
    return recoded(Quantization(trait.scale, trait.zero_point), DType.INT8, dtype)


def recoded(quantization: Quantization, source: DType, result: DType) -> Quantization:
    """The same real values in the other type of the same width."""
    shift = result.limits[0] - source.limits[0]
    return Quantization(quantization.scale, quantization.zero_point + shift, quantization.axis)


def converted(quantization: Quantization, source: DType, result: DType) -> Quantization:
    """The parameters that give another type the same range."""
    if source.bits == result.bits:
        return recoded(quantization, source, result)
    return for_range(range_of(quantization, source), result)


def trained(fake: FakeQuant, dtype: DType) -> Quantization:
    """The parameters of training if the type can hold just those, else ones for the same range."""
    quantization = fake.parameters()
    unsigned = DType.UINT16 if dtype is DType.INT16 else DType.UINT8
    exact = recoded(quantization, unsigned, dtype)
    centred = dtype is not DType.INT16 or not exact.zero_point.any()
    if (
        fake.num_bits == dtype.bits
        and quantization.per_tensor
        and quantization.scale[0] > 0
        and centred
    ):
        return exact
    low, high = ((step - quantization.zero_point) * quantization.scale for step in fake.steps)
    return for_range((float(low.min()), float(high.max())), dtype)


def finite(array: Array, name: str) -> Array:
    if not np.isfinite(array).all():
        cause = f"the weights {name!r} hold infinities or NaNs, which no integer can"
        raise UnsupportedError(cause, "Leave their op out with --keep-float.")
    return array


def symmetric_scales(
    weights: Array, axis: int | None, name: str, least_peak: float = NARROWEST / 2
) -> Array:
    others = None if axis is None else tuple(a for a in range(weights.ndim) if a != axis)
    peaks = np.maximum(weights.max(others, initial=0), -weights.min(others, initial=0))
    return np.atleast_1d(np.maximum(finite(peaks, name), least_peak) / np.float32(127))


def bands(weights: Array, elements: int = _BAND) -> Iterator[slice]:
    """Runs of rows with about so many elements each."""
    count = max(elements // max(weights[0].size, 1), 1)
    return (slice(start, start + count) for start in range(0, len(weights), count))


def round_weights(
    weights: Array, quantization: Quantization, dtype: DType, narrow: bool = True
) -> Array:
    """A few rows at a time, since weights may be huge. `narrow` leaves -128 out."""
    shape = (
        [-1] + [1] * (weights.ndim - 1 - quantization.axis) if not quantization.per_tensor else []
    )
    scale, zero_point = (
        np.broadcast_to(parameter.astype(np.float32).reshape(shape), weights.shape)
        for parameter in (quantization.scale, quantization.zero_point)
    )
    first, last = dtype.limits
    first = max(first, -last) if narrow else first
    codes, is_shifted = np.empty(weights.shape, dtype.numpy), quantization.zero_point.any()
    for band in bands(weights) if weights.ndim > 1 and weights.size else [...]:
        steps = np.asarray(weights[band] / scale[band])
        np.rint(steps, out=steps)
        if is_shifted:
            steps += zero_point[band]
        codes[band] = steps.clip(first, last, out=steps)
    return codes


def lazy_weights(
    source: Tensor,
    quantization: Quantization,
    dtype: DType,
    name: str,
    prepare: Callable[[Array], Array] = lambda weights: weights,
    narrow: bool = True,
) -> Value:
    def compute(weights: Array) -> Array:
        return round_weights(prepare(weights), quantization, dtype, narrow)

    tensor = DerivedTensor(dtype, source.shape, compute, [source])
    return constant(tensor, name=name, quantization=quantization)


def symmetric_weights(weights: Value, axis: int | None, least_peak: float = NARROWEST / 2) -> Value:
    assert weights.constant is not None
    scales = symmetric_scales(weights.constant.numpy(), axis, weights.name, least_peak)
    return lazy_weights(
        weights.constant, Quantization(scales, 0, axis or 0), DType.INT8, weights.name
    )


def quantized_constant(array: Array, quantization: Quantization, dtype: DType, name: str) -> Value:
    if quantization.per_tensor and array.size > _BAND:  # a table, and rounding takes float64
        codes = np.empty(array.shape, dtype.numpy)
        for band in bands(array):
            codes[band] = quantization.quantize(array[band], dtype)
    else:
        codes = quantization.quantize(array, dtype)
    return constant(codes, dtype, name=name, quantization=quantization)
