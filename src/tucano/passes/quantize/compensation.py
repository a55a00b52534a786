"""Error-compensating rounding, as in GPTQ: later columns make up for the errors of earlier ones.

The inputs of a layer are correlated, so an error in one weight can be offset in the others.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tucano.ir import Array, Quantization
from tucano.passes.quantize.blockwise import nearest_codes
from tucano.passes.quantize.parameters import bands

# Within so many columns each is updated by itself, and between such runs by one product.
_RUN = 32
_BAND = 1 << 20
# This share of the mean variance is added to each channel's, for the inputs that were not seen.
_DAMPING = 0.01
# With this, readers of which nothing is known count as much as those that gave the rows.
_DAMPING_FOR_OTHERS = 1.0
# Correlations count half if there are this many rows for each column.
_HALF_TRUSTED = 0.25
# Factoring a covariance takes about 24 bytes for each entry: twice what so many weights take.
_WEIGHTS_FOR_AN_ENTRY = 3
_FEWEST_COLUMNS = 512


class Inputs(NamedTuple):
    """Centred rows that the weights are multiplied with."""

    rows: Array
    # Whether the weights also serve a lookup, or a layer that no sample reached.
    has_other_readers: bool = False

    @property
    def damping(self) -> float:
        return _DAMPING_FOR_OTHERS if self.has_other_readers else _DAMPING

    def importance(self) -> Array:
        """How much an error in each column of the weights counts."""
        power = np.einsum("ij,ij->j", self.rows, self.rows, dtype=np.float64)
        return np.asarray(power / power.mean() + self.damping if power.any() else power + 1)


def compensated_codes(
    weights: Array, quantization: Quantization, inputs: Inputs, largest_layer: int
) -> Array:
    """The codes that keep `rows @ weights.T` best, for these scales.

    Columns make up for each other in groups, whose covariance takes about twice the memory of
    `largest_layer` weights.
    """
    depth = weights.shape[1]
    widest = max(math.isqrt(largest_layer // _WEIGHTS_FOR_AN_ENTRY), _FEWEST_COLUMNS)
    importance = inputs.importance()
    codes = np.empty(weights.shape, np.int8)
    for group in np.array_split(np.arange(depth), -(-depth // widest)):
        # The columns that matter most come first, while many are left to make up for them.
        order = group[np.argsort(-importance[group], kind="stable")]
        feedback = _feedback(inputs.rows[:, order], importance[order], inputs.damping)
        for band in bands(weights, _BAND):
            scales = quantization.scale[band].T[order // quantization.block_size]
            columns = np.ascontiguousarray(weights[band].T[order])
            codes[band, order] = _round_columns(columns, scales, feedback).T
    return codes


def _feedback(rows: Array, importance: Array, damping: float) -> Array:
    """F[j, i] is the share of column i's error that column j takes up, for i < j.

    With the covariance as (F + I)' D (F + I), it takes one factoring and no inverse.
    """
    count, depth = rows.shape
    unit = rows[:, ::-1] / np.maximum(np.linalg.norm(rows, axis=0)[::-1], np.float32(1e-30))
    unit *= np.sqrt(np.maximum(importance[::-1] - damping, 0), dtype=np.float32)
    covariance = unit.T @ unit
    covariance *= count / (count + _HALF_TRUSTED * depth)
    np.fill_diagonal(covariance, importance[::-1])
    factor = np.linalg.cholesky(covariance)
    return np.ascontiguousarray((factor / factor.diagonal()).T[::-1, ::-1])


def _round_columns(columns: Array, scales: Array, feedback: Array) -> Array:
    """Each row of `columns` is a column of the weights, and becomes its error."""
    codes = np.empty(columns.shape, np.int8)
    for start in range(0, len(columns), _RUN):
        run = slice(start, start + _RUN)
        targets = columns[run] + feedback[run, :start] @ columns[:start]
        for j, target in enumerate(targets, start):
            target += feedback[j, start:j] @ columns[start:j]
            target *= columns[j] != 0  # a pruned weight stays zero
            codes[j] = code = nearest_codes(target / scales[j])
            columns[j] -= code * scales[j]
    return codes
