"""The mean error that rounding leaves in each channel, for the next layer's bias to make up for.

It is far from zero where a channel hardly varies, and no pooling averages it away.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tucano import ops
from tucano.ir import Array, Op, Value
from tucano.passes.quantize import gates
from tucano.passes.quantize.parameters import round_weights
from tucano.passes.quantize.ranges import Ranges
from tucano.passes.quantize.statistics import Statistics

_KEEP_MEANS = ops.Mean, ops.AveragePool2D, ops.MaxPool2D, ops.Pad, ops.Reshape, ops.Resize
# How many standard errors a mean has to lie from zero, to be more than the luck of a few rows.
_SIGNIFICANT = 2.0
_LONGEST_CHAIN = 8


class RoundingBias:
    """Errors are in the units of the float model, without gains."""

    def __init__(self, ranges: Ranges, statistics: Mapping[Value, Statistics]) -> None:
        self._ranges, self._statistics = ranges, statistics
        self._known: dict[Value, Array] = {}

    def of(self, value: Value, depth: int = 0) -> Array:
        """That of its own rounding, and what it inherits since the last layer."""
        if value not in self._known:
            if (statistics := self._statistics.get(value)) is None:
                return np.zeros(1, np.float32)
            if depth > _LONGEST_CHAIN or not self._ranges.is_rounded(value):
                return np.zeros_like(statistics.low)
            op = value.producer
            inherited = self._inherited(op, depth + 1) if op else 0
            with np.errstate(all="ignore"):  # masks are infinite, or nearly
                error = inherited + self._own(value, inherited)
            self._known[value] = np.where(np.isfinite(error), error, np.float32(0))
        return self._known[value]

    def _own(self, value: Value, inherited: Array | float) -> Array:
        ranges = self._ranges
        floor = gates.closing_point(value, ranges.dtype.bits)
        useful = ranges.saturation.useful(value)
        gains, quantization = ranges.gains.get(value, np.float32(1)), ranges.of(value)
        assert quantization is not None
        rows = np.maximum(self._statistics[value].kept + inherited, floor) * gains
        codes = round_weights(rows, quantization, ranges.dtype, narrow=False)
        errors = quantization.dequantize(codes).clip(*useful) - rows.clip(*useful)
        mean = errors.mean(0)
        variance = np.einsum("ij,ij->j", errors, errors) / len(rows) - np.square(mean)
        is_sure = np.square(mean) * len(rows) > _SIGNIFICANT**2 * variance
        return np.where(is_sure, mean / gains, np.float32(0))

    def _inherited(self, op: Op, depth: int) -> Array | float:
        if len(op.outputs) != 1:
            return 0
        channels = len(self._statistics[op.output].low)
        seen = [self._statistics.get(x) for x in op.operands if x.constant is None]
        if not all(each and len(each.low) == channels for each in seen):
            return 0
        if isinstance(op, _KEEP_MEANS):
            keeps = not isinstance(op, ops.Mean) or op.x.rank - 1 not in (op.reduced or ())
            return self.of(op.data, depth) if keeps else 0
        if isinstance(op, ops.HardSwish):
            rows = self._statistics[op.x].kept
            return np.asarray(
                (op.evaluate(rows + self.of(op.x, depth)) - op.evaluate(rows)).mean(0)
            )
        if not isinstance(op, ops.Add | ops.Mul) or op.activation is not ops.Activation.NONE:
            return 0
        if isinstance(op, ops.Add):
            return self.of(op.x, depth) + self.of(op.y, depth)
        return self.of(op.x, depth) * self._mean(op.y) + self.of(op.y, depth) * self._mean(op.x)

    def _mean(self, value: Value) -> Array | float:
        if value in self._statistics:
            return self._statistics[value].mean.astype(np.float32)
        return value.uniform or 0
