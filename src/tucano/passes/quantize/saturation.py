"""How far out a tensor's values still matter to the ops that read it.

An attention's mask is -1e4 or less, and a range that held it would leave the scores no step. But a
softmax cannot tell it from about -30, so every tensor on the mask's way there may saturate early.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from tucano import ops
from tucano.ir import Array, Model, Op, Value
from tucano.passes.quantize.gates import SIGMOID_REACH
from tucano.passes.quantize.operands import float_operands, float_results, is_float32, stored
from tucano.passes.quantize.parameters import Range
from tucano.passes.quantize.statistics import MASK_DEPTH, Statistics

EVERYTHING = -math.inf, math.inf
# Past these, a function's result no longer changes in 8 and in 16 bits.
_REACH: dict[int, dict[type[Op], float]] = {
    8: {ops.Logistic: SIGMOID_REACH[8], ops.Tanh: 3.5},
    16: {ops.Logistic: SIGMOID_REACH[16], ops.Tanh: 6.0},
}
# The kernels of both widths take a logit this far under its row's peak for minus infinity.
_SOFTMAX_REACH = 10.0
# What is cut by less than this factor is not worth the risk to the tensors before it.
_LEAST_CUT = 1.5
# An input that is a mask goes this many times further down than up.
_DWARFING = 100
# Scores that span fewer steps are lost.
_FEWEST_STEPS = 4
_STEPS_TO_A_LOGARITHM = 4
# Saturating their operands is saturating their results.
_SELECTING = ops.Mover, ops.Extremum, ops.MaxPool2D
_CARRYING = (
    *_SELECTING, ops.Add, ops.Sub, ops.Neg, ops.Mul, ops.Div, ops.Sum, ops.ReduceMax, ops.ReduceMin,
)  # fmt: skip


def is_test_for_infinity(op: Op) -> bool:
    """Whether it compares with minus infinity or the lowest float, as only a mask can reach."""
    is_bound = isinstance(op, ops.Comparison) and is_float32(op.x)
    return is_bound and any((x.uniform or 0) < -1e30 for x in op.operands)


def is_test_for_nan(op: Op) -> bool:
    return isinstance(op, ops.Equal | ops.NotEqual) and op.x is op.y and is_float32(op.x)


def _feeds_logarithm(value: Value, depth: int = _STEPS_TO_A_LOGARITHM) -> bool:
    """That tells apart what a sigmoid gives near its ends, as in log(1 - p + epsilon)."""
    return any(
        isinstance(op, ops.Log)
        or (depth > 0 and any(_feeds_logarithm(y, depth - 1) for y in op.outputs))
        for op in value.users
        if isinstance(op, (*_CARRYING, ops.Clamp, ops.Log))
    )


class Saturation:
    """For activations of so many `bits`. `gains` multiply channels."""

    def __init__(
        self,
        model: Model,
        statistics: Mapping[Value, Statistics],
        gains: Mapping[Value, Array],
        bits: int,
    ) -> None:
        self._statistics, self._gains, self._reach = statistics, gains, _REACH[bits]
        self._steps = 1 << bits
        self._masks: set[Value] = set()
        # Of the masks that hold scores too, how large those are.
        self._scores: dict[Value, float] = {}
        self._useful: dict[Value, Range] = {}
        # The 0 or 1 by which a mask's constant is multiplied, where the samples had only zeros.
        self._switches: dict[Value, float] = {}
        self._constants: dict[Value, Range] = {}
        for graph in model.graphs():
            self._masks.update(filter(self._may_be_given_mask, graph.inputs))
            for op in graph:
                self._follow_mask(op)
            for op in reversed(graph):
                for value in float_results(op):
                    self.useful(value)
        for value in self._masks:
            self.useful(value)

    def is_mask(self, value: Value) -> bool:
        """Whether a mask reaches it, and is cut short there."""
        return value in self._masks and self.useful(value) != EVERYTHING

    def drowns_scores(self, value: Value) -> bool:
        """Whether it holds a mask that has to keep its depth, beside which scores round away."""
        if value not in self._scores or value not in self._statistics:
            return False
        low, high = self.cut(value, self._seen(value))
        step = (high - low) / self._steps
        return high - low >= MASK_DEPTH and self._scores[value] < _FEWEST_STEPS * step

    def useful(self, value: Value) -> Range:
        """Beyond this, saturating changes nothing for any user."""
        if value not in self._useful:
            users = [user for user in value.users if not isinstance(user, ops.ShapeOf | ops.Rank)]
            spans = [self._useful_to(user, value) for user in users] or [EVERYTHING]
            self._useful[value] = min(s[0] for s in spans), max(s[1] for s in spans)
        return self._useful[value]

    def threshold_of_mask(self, test: ops.Comparison) -> float | None:
        """If it finds rows that are all masked: a number between their maxima and all others."""
        op = test.x.producer if is_test_for_infinity(test) else None
        if not isinstance(op, ops.ReduceMax) or not self.is_mask(op.x):
            return None
        low = min(self.useful(op.x)[0], 0)
        return low + _SOFTMAX_REACH * 0.4 if -math.inf < low <= -_SOFTMAX_REACH else None

    def cut(self, value: Value, seen: Range) -> Range:
        """The range that it needs. A mask gets all its depth, even if no sample masked anything."""
        (low, high), (least, most) = self.useful(value), seen
        if value in self._masks and value.constant is None:
            least = low if math.isfinite(low) and high == math.inf else least
            most = high if math.isfinite(high) and low == -math.inf else most
        switched = self._switches.get(value, 0.0)
        return min(max(least, low), switched, 0), max(min(most, high), switched, 0)

    def _seen(self, value: Value) -> Range:
        if (source := stored(value)) and source.constant is not None:
            if value not in self._constants:
                array = source.constant.numpy()
                self._constants[value] = float(array.min(initial=0)), float(array.max(initial=0))
            return self._constants[value]
        if (statistics := self._statistics.get(value)) is None:
            return EVERYTHING
        low, high = statistics.extremes(self._gains.get(value, 1.0))
        return min(low, 0), max(high, 0)

    def _size(self, value: Value) -> float:
        return max(map(abs, self._seen(value)))

    def _may_be_given_mask(self, value: Value) -> bool:
        least, most = self._seen(value) if value in self._statistics else (0, 1)
        return least == most or (least <= -MASK_DEPTH and most < -least / _DWARFING)

    def _reaches_minus_infinity(self, value: Value) -> bool:
        return value in self._statistics and self._seen(value)[0] == -math.inf

    def _follow_mask(self, op: Op) -> None:
        self._masks.update(y for y in op.outputs if self._reaches_minus_infinity(y))
        carries = isinstance(op, (*_CARRYING, ops.LogSoftmax))
        if not carries or isinstance(op, ops.Gather | ops.EmbeddingLookup):
            return  # a table may be too large to read
        operands = float_operands(op)
        self._masks.update(x for x in operands if x.constant and self._size(x) >= MASK_DEPTH)
        if isinstance(op, ops.Mul | ops.Div):
            others = [x for x in operands if x not in self._masks]
            if len(others) != 1 or not (others[0].constant or self._is_switch(others[0])):
                return
        if not self._masks.intersection(operands):
            return
        self._masks.update(float_results(op))
        shares = [self._score_size(x) for x in operands]
        if isinstance(op, ops.Mul | ops.Div):  # it scales the scores as it does the mask
            masked = next(x for x in operands if x in self._masks)
            factor = self._size(others[0]) or 1.0
            factor = factor if isinstance(op, ops.Mul) else 1 / factor
            shares = [self._score_size(masked) * factor]
        if 0 < max(shares) < math.inf:
            self._scores |= dict.fromkeys(float_results(op), max(shares))

    def _score_size(self, value: Value) -> float:
        if value in self._masks or stored(value):
            return self._scores.get(value, 0.0)
        return self._size(value)

    def _is_switch(self, value: Value) -> bool:
        statistics = self._statistics.get(value)
        if statistics is None or self._size(value) > 1:
            return False
        return all(np.isin(rows, (-1, 0, 1)).all() for rows in statistics.rows)

    def _useful_to(self, user: Op, value: Value) -> Range:
        if limit := self._reach.get(type(user)):
            needs_tails = value not in self._masks and _feeds_logarithm(user.output)
            return EVERYTHING if needs_tails else (-limit, limit)
        if isinstance(user, ops.Softmax):
            return self._useful_to_softmax(user)
        if isinstance(user, ops.ArgMax) and value in self._masks:
            return self._useful_to_search(user)
        if isinstance(user, ops.Clamp):
            return user.low, math.inf if user.high is None else user.high
        if isinstance(user, ops.ReduceMax | ops.ReduceMin):
            return self._useful_to_extreme(user)
        if is_test_for_infinity(user) and isinstance(value.producer, ops.ReduceMax):
            return (0, math.inf) if value in self._masks else EVERYTHING
        if not isinstance(user, _CARRYING) or not is_float32(user.output):
            return EVERYTHING
        spans = [self._cut_worth_passing(y, isinstance(user, ops.View)) for y in user.outputs]
        low, high = min(s[0] for s in spans), max(s[1] for s in spans)
        if (low, high) == EVERYTHING or isinstance(user, _SELECTING):
            return low, high
        if isinstance(user, ops.Neg):
            return -high, -low
        if not isinstance(user, ops.Binary):  # a sum, as masks are added where infinity has to stay
            if not isinstance(stack := value.producer, ops.Pack) or high < math.inf:
                return EVERYTHING
            return low - len(stack.xs) * self._seen(value)[1], high
        if user.x is user.y:
            return EVERYTHING
        other = user.y if value is user.x else user.x
        if isinstance(user, ops.Mul | ops.Div):
            return self._useful_to_product(user, value, other, (low, high))
        least, most = self._seen(other)
        if isinstance(user, ops.Sub):
            least, most = (-most, -least) if value is user.x else (least, most)
        # A mask goes deeper still, so that a row which is all masked saturates to equal logits.
        depth = 2 if value in self._masks and other not in self._masks else 1
        low, high = low - depth * most, high - depth * least
        return (-high, -low) if isinstance(user, ops.Sub) and value is user.y else (low, high)

    def _cut_worth_passing(self, value: Value, is_free: bool) -> Range:
        (low, high), (least, most) = self.useful(value), self._seen(value)
        low, high = min(low, 0), max(high, 0)
        if is_free or value in self._masks:
            return low, high
        kept = min(most, high) - max(least, low)
        is_worth_it = value in self._statistics and most - least > _LEAST_CUT * kept
        # What a ReLU drops is needed on the way there, to the last step.
        return (low, high) if is_worth_it and low and high else EVERYTHING

    def _useful_to_softmax(self, op: ops.Softmax) -> Range:
        seen = self._statistics.get(op.x)
        if seen is None or op.beta <= 0 or not math.isfinite(seen.lowest_peak):
            return EVERYTHING
        # Unseen rows are less confident, so their peaks may be as much lower again.
        return 2 * seen.lowest_peak - seen.extremes()[1] - _SOFTMAX_REACH / op.beta, math.inf

    def _useful_to_search(self, op: ops.ArgMax) -> Range:
        seen, rank = self._statistics.get(op.x), len(op.x.type.shape or ())
        is_last = op.axis.ints in ([-1], [rank - 1])
        if seen is None or not is_last or not math.isfinite(seen.lowest_peak):
            return EVERYTHING
        return seen.lowest_peak - max(abs(seen.lowest_peak), seen.extremes()[1]), math.inf

    def _useful_to_extreme(self, op: ops.ReduceMax | ops.ReduceMin) -> Range:
        is_max = isinstance(op, ops.ReduceMax)
        if is_max and op.x in self._masks and all(map(is_test_for_infinity, op.output.users)):
            return 0, math.inf  # the softmax beside it says where the mask lies
        if op.output not in self._statistics:
            return EVERYTHING
        (least, most), (low, high) = self._seen(op.output), self.useful(op.output)
        least, most = max(least, min(low, 0)), min(most, max(high, 0))
        margin = most - least  # what loses by more is a mask
        if not 0 < margin < math.inf:
            return EVERYTHING
        return (least - margin, math.inf) if is_max else (-math.inf, most + margin)

    def _useful_to_product(self, op: ops.Binary, value: Value, other: Value, span: Range) -> Range:
        """Only the larger factor is cut, to what saturates the product with the smallest other."""
        is_known = other.constant is not None or self._is_switch(other)
        if value not in self._masks and not (is_known and self._size(value) > self._size(other)):
            return EVERYTHING
        if other in self._masks or (isinstance(op, ops.Div) and other is not op.y):
            return EVERYTHING
        least, most = self._seen(other)
        if least == most and value.constant is not None:
            # The samples never switched the mask on. It can only go to the side that is cut.
            has_its_sign = (self._seen(value)[0] < 0) == math.isfinite(span[0])
            least = most = self._switches[other] = 1 if has_its_sign else -1
        if (factor := self._smallest_factor(op, other)) is None:
            return EVERYTHING
        low, high = span[0] / factor, span[1] / factor
        if least < 0 < most:
            return -max(-low, high), max(-low, high)
        return (-high, -low) if least < 0 else (low, high)

    def _smallest_factor(self, op: ops.Binary, factor: Value) -> float | None:
        """Of those that are not zero, once they are rounded."""
        if not math.isfinite(largest := self._size(factor)):
            return None
        if isinstance(op, ops.Div):
            return 1 / largest if largest else None
        if (source := stored(factor)) and source.array is not None:
            arrays = [source.array]
        else:
            arrays = [*self._statistics[factor].rows, np.ones(1)]
        smallest = min(float(np.abs(x[x != 0]).min(initial=math.inf)) for x in arrays)
        return max(smallest, largest / (self._steps - 1)) if math.isfinite(smallest) else None
