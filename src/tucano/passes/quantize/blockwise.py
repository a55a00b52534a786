"""Rounds a matrix to 4 bits, with a scale for each block of a row."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, DType, Op, Quantization, Value, constant
from tucano.passes.quantize.layer_noise import BLOCK_SIZE
from tucano.passes.quantize.operands import FEWEST_WEIGHTS, is_float32
from tucano.passes.quantize.parameters import finite
from tucano.passes.quantize.tables import table_of

_LOWEST, _HIGHEST = DType.INT4.limits
# The shares of the scale that clips nothing, among which each block chooses.
_CLIPPINGS = 1.04, 1.0, 0.96, 0.92, 0.88, 0.83, 0.77
# So many weights, and the temporaries for them, fit the cache.
_BAND = 1 << 15
# The builtin kernel takes no fewer.
_FEWEST_ROWS = 4
_SMALLEST_SCALE, _LARGEST_SCALE = 2.0**-24, 2.0**15


def takes_blocks(op: Op) -> bool:
    """Whether it has float weights that the kernels, and XNNPACK, would take in blocks.

    Other ops than these two misread blocks, or crash.
    """
    weights = op.weights if isinstance(op, ops.FullyConnected) else table_of(op)
    if weights is None or weights.constant is None or not is_float32(weights):
        return False
    rows, columns = weights.constant.shape
    return rows * columns >= FEWEST_WEIGHTS and rows >= _FEWEST_ROWS and columns % BLOCK_SIZE == 0


def bands(weights: Array, elements: int = _BAND) -> Iterator[slice]:
    """Runs of rows with about so many elements each."""
    count = max(elements // weights.shape[1], 1)
    return (slice(start, start + count) for start in range(0, len(weights), count))


def best_scales(
    weights: Array, name: str, importance: Array | None = None, *, signed: bool = False
) -> Quantization | None:
    """Those of the least squared error, in which each column counts by its `importance`.

    With a `signed` scale, the extra step that -8 gives can serve a block's longer side.
    None if float16 cannot hold the scales.
    """
    scales = np.empty((len(weights), weights.shape[1] // BLOCK_SIZE), np.float32)
    if importance is not None:
        importance = importance.astype(np.float32).reshape(-1, BLOCK_SIZE).T[:, None]
    largest = 0.0
    for band in bands(weights):
        # NumPy reduces far quicker over the first axis than over a short last one.
        blocks = weights[band].reshape(-1, scales.shape[1], BLOCK_SIZE).transpose(2, 0, 1).copy()
        low, high = blocks.min(0), blocks.max(0)
        full = finite(np.maximum(low / _LOWEST, high / _HIGHEST), name)
        if signed:
            full = np.where(high > -low, -np.maximum(high / -_LOWEST, low / -_HIGHEST), full)
        largest = max(largest, float(np.abs(full).max()))
        if largest > _LARGEST_SCALE:
            return None
        scales[band] = _least_error(blocks, full, importance)
    # Below this, the steps between subnormal scales would show.
    if 0 < largest < 64 * _SMALLEST_SCALE:
        return None
    return Quantization(scales, 0, 1, BLOCK_SIZE)


def _least_error(blocks: Array, full: Array, importance: Array | None) -> Array:
    tried = _storable(np.multiply.outer(np.float32(_CLIPPINGS), full))
    errors = np.empty_like(tried)
    for scale, error in zip(tried, errors, strict=True):
        steps = blocks * (1 / scale)
        steps -= nearest_codes(steps)
        steps *= steps
        if importance is not None:
            steps *= importance
        error[...] = steps.sum(0) * scale * scale
    return np.asarray(np.take_along_axis(tried, errors.argmin(0)[None], 0)[0])


def _storable(scales: Array) -> Array:
    """The nearest that both float16 and bfloat16 hold: a file has the one, XNNPACK the other."""
    bits = np.maximum(np.abs(scales), np.float32(_SMALLEST_SCALE)).view(np.uint32)
    short = ((bits + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32)
    # Multiples of the least subnormal number.
    sizes = np.rint(short / np.float32(_SMALLEST_SCALE)) * np.float32(_SMALLEST_SCALE)
    return np.where(scales < 0, -sizes, sizes)


def nearest_codes(steps: Array) -> Array:
    """The nearest 4-bit integers, as floats."""
    codes = np.rint(steps)
    return np.asarray(codes.clip(_LOWEST, _HIGHEST, out=codes))


def nearest_weights(weights: Value, *, signed: bool = False) -> Value | None:
    """Each weight rounded by itself, when it is written. None if they cannot be in blocks."""
    tensor = weights.constant
    assert tensor is not None
    if (quantization := best_scales(tensor.numpy(), weights.name, signed=signed)) is None:
        return None

    def codes(array: Array) -> Array:
        result = np.empty(array.shape, np.int8)
        for band in bands(array):
            result[band] = nearest_codes(
                array[band] / quantization.scale[band].repeat(BLOCK_SIZE, 1)
            )
        return result

    rounded = DerivedTensor(DType.INT4, tensor.shape, codes, [tensor])
    return constant(rounded, name=weights.name, quantization=quantization)
