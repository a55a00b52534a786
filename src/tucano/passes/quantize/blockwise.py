"""Rounds a matrix to 4 bits, with a scale for each block of a row."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, DType, Op, Quantization, Value, constant
from tucano.passes.quantize.layer_noise import BLOCK_SIZE
from tucano.passes.quantize.operands import FEWEST_WEIGHTS, is_float32
from tucano.passes.quantize.parameters import bands, finite
from tucano.passes.quantize.tables import table_of

_LOWEST, _HIGHEST = DType.INT4.limits
# The shares of the scale that clips nothing, among which each block chooses.
_CLIPPINGS = np.array([1.04, 1.0, 0.96, 0.92, 0.88, 0.83, 0.77], np.float32)
# The builtin kernel takes no fewer.
_FEWEST_ROWS = 4
_SMALLEST_SCALE, _LARGEST_SCALE = 2.0**-24, 2.0**15
# Weights that went through float16 are this many steps off theirs.
_MOST_OFF_STEP = 0.01


def takes_blocks(op: Op) -> bool:
    """Whether it has float weights that the kernels, and XNNPACK, would take in blocks.

    Other ops than these two misread blocks, or crash.
    """
    weights = op.weights if isinstance(op, ops.FullyConnected) else table_of(op)
    if weights is None or weights.constant is None or not is_float32(weights):
        return False
    rows, columns = weights.constant.shape
    return rows * columns >= FEWEST_WEIGHTS and rows >= _FEWEST_ROWS and columns % BLOCK_SIZE == 0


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
    largest, is_rounded = 0.0, has_steps(weights)
    for band in bands(weights):
        blocks = _blocks(weights[band])
        low, high = blocks.min(0), blocks.max(0)
        # A block of zeros may give -0.0, and XNNPACK refuses a negative scale.
        full = np.abs(finite(np.maximum(low / _LOWEST, high / _HIGHEST), name))
        if signed:
            full = np.where(high > -low, -np.maximum(high / -_LOWEST, low / -_HIGHEST), full)
        largest = max(largest, float(np.abs(full).max()))
        if largest > _LARGEST_SCALE:
            return None
        tried = _storable(np.multiply.outer(_CLIPPINGS, full))
        if is_rounded:
            own = _steps(blocks).clip(_SMALLEST_SCALE, _LARGEST_SCALE).astype(np.float16)
            tried = np.concatenate([[own, -own] if signed else [own], tried])
        scales[band] = _least_error(blocks, tried, importance)
    # Below this, the steps between subnormal scales would show.
    if 0 < largest < 64 * _SMALLEST_SCALE:
        return None
    return Quantization(scales, 0, 1, BLOCK_SIZE)


def _blocks(rows: Array) -> Array:
    """As [element, row, block]: NumPy reduces far quicker over a first axis than a short last."""
    return rows.reshape(len(rows), -1, BLOCK_SIZE).transpose(2, 0, 1).copy()


def has_steps(weights: Array) -> bool:
    """Whether a matrix has been rounded to 4 bits before, by training or by another tool."""
    if weights.shape[1] % BLOCK_SIZE:
        return False
    blocks = _blocks(weights[:: max(len(weights) // 8, 1)])
    # In a pruned block, a lone weight is a multiple of anything.
    telling = np.count_nonzero(blocks, axis=0) >= BLOCK_SIZE // 4
    return bool(telling.any() and np.mean(_steps(blocks)[telling] > 0) > 0.5)


def _steps(blocks: Array) -> Array:
    """For each block, the largest step of which all its weights are small multiples, or zero."""
    peaks = np.abs(blocks).max(0)
    found = np.zeros_like(peaks)
    with np.errstate(all="ignore"):
        for count in range(1, 1 - _LOWEST):
            steps = blocks * (count / peaks)
            fits = np.abs(steps - np.rint(steps)).max(0) < _MOST_OFF_STEP
            found = np.where(fits & (found == 0), peaks / count, found)
    return np.asarray(found)


def _least_error(blocks: Array, tried: Array, importance: Array | None) -> Array:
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
    return np.asarray(np.copysign(sizes, scales))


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
