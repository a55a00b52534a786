"""An estimate of the noise that rounding adds to a layer's result."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tucano.ir import Array, DType

BLOCK_SIZE = 32
_JUDGED_WEIGHTS = 1 << 17
# A row or a column below this share of the largest has been trained away.
DEAD = 1e-8


def some_rows(matrix: Array, count: int) -> Array:
    """In float64. They are drawn at random, since a stride could fall in step with a sequence."""
    if len(matrix) > count:
        matrix = matrix[_drawn(len(matrix), count)]
    return matrix.astype(np.float64)


@lru_cache(maxsize=32)
def _drawn(size: int, count: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(size, count, replace=False))


def rounding_power(values: Array, steps: Array | float) -> Array:
    """The expected squared error of each value. One far below its step just becomes zero."""
    power = np.square(values)
    return np.asarray(np.minimum(power, np.square(steps) / 12, out=power))


class Rounding(NamedTuple):
    """How a layer's two factors are rounded."""

    weights: DType
    # For the input: FLOAT32 if it is not rounded.
    inputs: DType = DType.INT8
    # Whether each row of the input gets a range of its own, as in a hybrid dense layer.
    has_row_ranges: bool = True
    per_channel: bool = True
    # Whether the bias takes up what the weights' errors do to the input's mean.
    corrects_bias: bool = False

    def noise(self, rows: Array, weights: Array) -> float:
        """The mean power of the error in `rows @ weights.T`."""
        power = rows.var(0) if self.corrects_bias else np.square(rows).mean(0)
        noise = self.weight_errors(weights).mean(0) @ power
        if self.inputs.is_integer:
            axis = 1 if self.has_row_ranges else None
            low, high = (f(rows, axis, keepdims=True, initial=0) for f in (np.min, np.max))
            errors = rounding_power(rows, (high - low) / (2**self.inputs.bits - 1))
            noise += errors.mean(0) @ np.square(weights).mean(0)
        return float(noise)

    def weight_errors(self, weights: Array, peak: float = 0.0) -> Array:
        """The power of each weight's error. These may be some rows of a matrix with this `peak`."""
        if self.weights is DType.FLOAT16:  # only its subnormal numbers are coarse
            return rounding_power(weights, 2.0**-24)
        in_blocks = self.weights is DType.INT4 and weights.shape[1] % BLOCK_SIZE == 0
        groups = weights.reshape(-1, BLOCK_SIZE) if in_blocks else weights
        peaks = np.abs(groups).max(1, keepdims=True)
        peaks = peaks if self.per_channel else max(peaks.max(), peak)
        return rounding_power(groups, peaks / (7.5 if in_blocks else 127)).reshape(weights.shape)


def evenly_weighted_db(weights: Array, rounding: Rounding) -> float:
    """Their ratio of signal to noise if all rows matter alike, or all columns: the lower one."""
    matrix = weights.reshape(-1, weights.shape[-1])
    drawn = some_rows(matrix, max(_JUDGED_WEIGHTS // matrix.shape[1], 16))
    peak = 0.0 if rounding.per_channel else float(max(matrix.max(), -matrix.min()))
    if not (np.isfinite(drawn).all() and np.isfinite(peak)):
        return np.inf
    errors, shares = rounding.weight_errors(drawn, peak), [1e-30]
    for axis in 0, 1:
        signal = np.square(drawn).sum(axis)
        if (live := signal > signal.max() * DEAD**2).any():
            shares.append((errors.sum(axis)[live] / signal[live]).mean())
    return float(-10 * np.log10(max(shares)))
