"""Gives each integer tensor its parameters, within what the ops around it demand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Model, Op, Quantization, Return, Value
from tucano.ir.traits import FixedOutput, SameScale
from tucano.passes.optimize.matching import is_unclamped, with_number
from tucano.passes.quantize import gates, parameters
from tucano.passes.quantize.norms import HEADROOM, norm_of
from tucano.passes.quantize.operands import float_operands, float_results, stored
from tucano.passes.quantize.parameters import Range
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.saturation import Saturation
from tucano.passes.quantize.state import integer_state, state_type
from tucano.passes.quantize.statistics import Statistics
from tucano.rewrite.interface import input_encodings

# A tensor with other users is converted for a concatenation, rather than lose more than this.
_MOST_WIDENING = 2.0
# With fewer, too many inputs lie beyond the extremes, and too few are held out to show it.
_ENOUGH_SAMPLES = 32
_MOST_WIDENING_OF_A_FACTOR = 1.6
_MOST_WIDENING_OF_A_STEP = {8: 4.0, 16: 64.0}


class Ranges:
    """The parameters that each value has as one integer type, whatever type it is computed in.

    Some values are pinned: by a kernel, by training or by the user. The others form groups.
    `gains` multiply channels, and with `clips` a range of 8 bits may leave rare values out.
    The `counterparts` of unrolled steps form groups too, unless most would lose much by it.
    With `centres_factors` the second factor of a matrix product has no zero point, if it can.
    """

    def __init__(
        self,
        model: Model,
        plan: Plan,
        dtype: DType,
        statistics: Mapping[Value, Statistics],
        gains: Mapping[Value, Array],
        *,
        clips: bool,
        leaves_room: bool = True,
        counterparts: Sequence[Sequence[Value]] = (),
        centres_factors: bool = False,
    ) -> None:
        self._plan = plan
        self.dtype, self.gains, self.statistics = dtype, gains, statistics
        self._clips, self._leaves_room = clips and dtype.bits == 8, leaves_room
        self._centres_factors = centres_factors and dtype is DType.INT8
        # The least values of these matter as much as the greatest, so room is dear in 8 bits.
        norms = filter(None, map(norm_of, model.ops() if dtype.bits == 8 else ()))
        self._deviations = {step.output for norm in norms for step in norm.steps[1:]}
        self._pinned: dict[Value, Quantization] = {}
        self._groups: dict[Value, list[Value]] = {}
        self._chosen: dict[Value, Quantization] = {}
        self.saturation = Saturation(model, statistics, gains, dtype.bits)
        self.own_range = cache(self._own_range)
        state = list(integer_state(model, plan)) if dtype is state_type(plan) else []
        self._state = {value for values in state for value in values}
        self._pin_inputs(model)
        for graph in model.graphs():
            for op in reversed(graph):
                self._pin_backward(op)
            for op in graph:
                self._pin_forward(op)
        for values in state:
            self._join([value for value in values if not stored(value)])
        for steps in counterparts:
            self._join_steps([value for value in steps if value not in self._pinned])

    def _join_steps(self, values: list[Value]) -> None:
        spans = [span for value in values if (span := self.own_range(value))]
        if len(spans) == len(values) and (whole := _union(spans)):
            usual = np.median(list(map(_width, spans)))
            if usual * _MOST_WIDENING_OF_A_STEP[self.dtype.bits] >= _width(whole):
                self._join(values)

    def _has_this_type(self, op: Op) -> bool:
        return self._plan[op].activations is self.dtype

    def _pin_inputs(self, model: Model) -> None:
        plan = self._plan
        given = plan.input_type if plan.input_type.is_integer else plan.integer_types[0]
        for value, quantization in input_encodings(model, plan.input_stats, given).items():
            self._pinned[value] = parameters.converted(quantization, given, self.dtype)

    def _pin_backward(self, op: Op) -> None:
        """A trained range applies to what only it reads."""
        if isinstance(op, ops.FakeQuant) and self._plan[op].is_integer:
            self._pinned[op.output] = parameters.trained(op, self.dtype)
        elif not (self._has_this_type(op) and _passes_range_back(op)):
            return
        if op.output in self._pinned:
            for value in float_operands(op):
                if value.has_one_use and not isinstance(value.producer, ops.FakeQuant):
                    self._pinned.setdefault(value, self._pinned[op.output])

    def _pin_forward(self, op: Op) -> None:
        if isinstance(op, ops.Dequantize) and op.x.dtype is self.dtype and op.x.type.quantization:
            self._pinned.setdefault(op.output, op.x.type.quantization)
        if not self._has_this_type(op):
            return
        if isinstance(op.quantization, FixedOutput):
            self._pinned[op.output] = parameters.fixed(op.quantization, self.dtype)
        if (x := self._barely_shifted(op)) and not {x, op.output} & self._pinned.keys():
            self._join([x, op.output])
        if not _moves(op):
            return
        operands, results = float_operands(op), float_results(op)
        pins = {self._pinned.get(value) for value in operands}
        if len(pins) == 1 and (pin := pins.pop()):
            self._pinned |= dict.fromkeys(results, pin)
        elif results[0] not in self._pinned:
            free = [value for value in operands if value not in self._pinned and not stored(value)]
            if len(operands) > 1:
                free = [
                    v
                    for v in free
                    if v.has_one_use or not self._is_crushed(v, results[0], _MOST_WIDENING)
                ]
            self._join([*results, *free])

    def _barely_shifted(self, op: Op) -> Value | None:
        """What it adds far less than a step to. With one range for both, the op can go."""
        pair = with_number(op) if isinstance(op, ops.Add) and is_unclamped(op) else None
        if pair is None or not pair[0].has_one_use or pair[0] not in self.statistics:
            return None
        span = self.own_range(pair[0])
        return pair[0] if span and abs(pair[1]) * (4 << self.dtype.bits) < _width(span) else None

    def _is_crushed(self, value: Value, into: Value, factor: float) -> bool:
        own, whole = self.own_range(value), self.own_range(into)
        return bool(own and whole and 0 < _width(own) * factor < _width(whole))

    def crushed_inputs(self, op: Op, factor: float) -> list[Value]:
        """The operands of a joining op whose range is that many times narrower than its own."""
        operands = [value for value in float_operands(op) if not stored(value)]
        return [value for value in operands if self._is_crushed(value, op.output, factor)]

    def is_measured(self, value: Value) -> bool:
        """Whether its range comes from the samples, and not from training."""
        return value in self.statistics and value not in self._pinned

    def is_rounded(self, value: Value) -> bool:
        """Whether it is made in this type, or read in it from a float op."""
        op = value.producer
        if op and self._plan[op].is_integer:
            return self._has_this_type(op) and self.of(value) is not None
        return all(map(self._has_this_type, value.users)) and self.of(value) is not None

    def extremes(self, value: Value) -> Range:
        """How far it goes in float. A mask may go to any depth, whatever the samples had."""
        statistics = self.statistics.get(value)
        low, high = statistics.extremes(self.gains.get(value, 1.0)) if statistics else (0, 0)
        if not self.saturation.is_mask(value):
            return low, high
        least, most = self.saturation.useful(value)
        return -np.inf if most == np.inf else low, np.inf if least == -np.inf else high

    def _join(self, values: list[Value]) -> None:
        groups = [self._groups.setdefault(value, [value]) for value in values]
        largest = max(groups, key=len, default=[])
        for value in values:
            if (group := self._groups[value]) is not largest:
                largest += group
                self._groups |= dict.fromkeys(group, largest)

    def _own_range(self, value: Value) -> Range | None:
        if value in self._pinned:
            return parameters.range_of(self._pinned[value], self.dtype)
        if (seen := self._seen_range(value)) is None:
            return _implied_range(value)
        return self.saturation.cut(value, seen)

    def _seen_range(self, value: Value) -> Range | None:
        if (source := stored(value)) and (array := source.array) is not None:
            return float(array.min(initial=0)), float(array.max(initial=0))
        if (statistics := self.statistics.get(value)) is None:
            return None
        gains, whole = self.gains.get(value, 1.0), statistics
        statistics = whole.above(gates.closing_point(value, self.dtype.bits))
        low, high = statistics.extremes(gains)
        below, above = statistics.headroom(1 << self.dtype.bits)
        if value in self._deviations:
            above = min(above, HEADROOM)
        span = (low * below, high * above) if self._needs_room(value) else (low, high)
        is_end = value.producer is None or any(type(user) is Return for user in value.users)
        if self._clips and not is_end and np.isfinite(span).all():
            best = statistics.best_range(gains)
            span = best[0] if below == 1 else span[0], best[1] if above == 1 else span[1]
        if statistics is not whole:  # rounding the zero point must not open the gate again
            span = span[0] - _width(span) / (2 << self.dtype.bits), span[1]
        bounds = _implied_range(value) or span
        return max(span[0], bounds[0]), min(span[1], bounds[1])

    def _needs_room(self, value: Value) -> bool:
        """A logit beyond those seen has won or lost, wherever it saturates."""
        if self.dtype.bits > 8 or self.statistics[value].samples < _ENOUGH_SAMPLES:
            return True
        return self._leaves_room and not all(isinstance(op, ops.Softmax) for op in value.users)

    def of(self, value: Value) -> Quantization | None:
        """None if nothing tells its range."""
        if value in self._pinned and value not in self._state:
            return self._pinned[value]
        if value not in self._chosen:
            members = self._groups.get(value, [value])
            spans = [span for member in members if (span := self._member_range(member))]
            whole = _union(spans) or self._plan.default_range
            if whole is None or not np.isfinite([whole, *spans]).all():
                return None
            quantization = parameters.for_range(whole, self.dtype)
            if self._centres_factors and any(map(_is_second_factor, members)):
                quantization = _centred(quantization, whole)
            self._chosen |= dict.fromkeys(members, quantization)
        return self._chosen[value]

    def _member_range(self, value: Value) -> Range | None:
        """An uncalibrated result of moving data spans what was moved.

        Constants, such as a filler or a floor, tell nothing of the tensors beside them.
        """
        op = value.producer
        if (span := self.own_range(value)) or op is None or not _moves(op):
            return span
        known = {x: span for x in float_operands(op) if (span := self.own_range(x))}
        if known and all(map(stored, known)) and len(known) < len(set(float_operands(op))):
            known[value] = self._plan.default_range or (-np.inf, np.inf)
        return _union(list(known.values()))


def _moves(op: Op) -> bool:
    return isinstance(op.quantization, SameScale) and bool(float_results(op))


def _is_second_factor(value: Value) -> bool:
    return any(isinstance(op, ops.BatchMatMul) and op.y is value for op in value.users)


def _centred(quantization: Quantization, span: Range) -> Quantization:
    scale = max(-span[0], span[1]) / DType.INT8.limits[1]
    is_near = 0.5 < scale / quantization.scale.item() <= _MOST_WIDENING_OF_A_FACTOR
    return Quantization(scale) if is_near else quantization


def _passes_range_back(op: Op) -> bool:
    return _moves(op) and len(op.outputs) == 1 and not isinstance(op, ops.AveragePool2D)


def _width(span: Range) -> float:
    return max(span[1], 0) - min(span[0], 0)


def _union(spans: list[Range]) -> Range | None:
    return (min(low for low, _ in spans), max(high for _, high in spans)) if spans else None


def _implied_range(value: Value) -> Range | None:
    """The bounds of a clamping activation."""
    op = value.producer
    low, high = (op.low, op.high) if isinstance(op, ops.Clamp) else (None, None)
    if isinstance(op, ops.Affine | ops.Arithmetic):
        low, high = op.activation.bounds
    return None if low is None or high is None else (low, high)
