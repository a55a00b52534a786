"""Builds the integer models that one plan allows, with more and more refined ranges."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from tucano import ops
from tucano.ir import Array, DType, Model, Op, Value
from tucano.ir.clone import Cloner
from tucano.passes.quantize.equalization import Equalizer
from tucano.passes.quantize.float_ops import obstacle_in_samples, require_integers
from tucano.passes.quantize.formulas import leave_whole_formulas
from tucano.passes.quantize.integer import IntegerBuilder
from tucano.passes.quantize.operands import float_operands, float_results
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.ranges import Ranges
from tucano.passes.quantize.statistics import Statistics
from tucano.passes.quantize.steps import counterparts
from tucano.passes.quantize.weights_only import store_weights, stored_precision
from tucano.targets.litert import LiteRT

if TYPE_CHECKING:
    from tucano.passes.quantize.fitting import Fitting


class Method(NamedTuple):
    """How ranges and biases are chosen from the statistics."""

    # What each channel of a tensor is multiplied by.
    gains: Mapping[Value, Array] = {}
    clips: bool = False
    corrects_biases: bool = False

    @property
    def leaves_room(self) -> bool:
        """Whether ranges of 8 bits go beyond the samples. Measuring tells if that is worth it."""
        return self.clips or (self.corrects_biases and not self.gains)

    def __str__(self) -> str:
        parts = {
            "equalized channels": self.gains,
            "least-error ranges": self.clips,
            "corrected biases": self.corrects_biases,
        }
        return ", ".join(name for name, used in parts.items() if used) or "minimum and maximum"


class Candidate(NamedTuple):
    """A quantized model, and what stands in it for each value of the float model."""

    model: Model
    copies: Mapping[Value, Value]
    method: Method
    ranges: Mapping[DType, Ranges]


class Candidates:
    """Without samples there are no `statistics`, and no peaks of the LSTMs' cell states."""

    def __init__(
        self,
        model: Model,
        plan: Plan,
        target: LiteRT,
        statistics: Mapping[Value, Statistics],
        cell_peaks: Mapping[Op, float],
        fitting: Fitting | None = None,
    ) -> None:
        self._model, self._plan, self._target, self._fitting = model, plan, target, fitting
        self._statistics, self._cell_peaks = statistics, cell_peaks
        self._steps = counterparts(model) if target.npu else []
        self._equalizer = Equalizer(model, statistics, target)

    def plain(self) -> Candidate:
        """From minima and maxima. This settles the plan, so it comes before the others."""
        if not self._plan.integer_types:
            return self._with_stored_weights()
        while True:
            leave_whole_formulas(self._model, self._plan)
            ranges = self._ranges(Method())
            obstacles = self._range_obstacles(ranges)
            if not obstacles:
                require_integers(self._plan)
                candidate, obstacles = self._build(Method(), ranges)
                if not obstacles:
                    return candidate
            for op, reason in obstacles.items():
                self._plan.leave_in_float(op, reason)

    def refined(self, but: Method | None = None) -> Iterator[Candidate]:
        others = (method for method in self._refinements() if str(method) != str(but))
        return filter(None, map(self.by_method, others))

    def method_named(self, name: str) -> Method | None:
        """Of those that the plan allows, the one that the report calls so."""
        return next((x for x in chain([Method()], self._refinements()) if str(x) == name), None)

    def by_method(self, method: Method) -> Candidate | None:
        """For the plan as it is now. None if an op of it cannot have its precision."""
        return self.attempt(method)[0]

    def attempt(self, method: Method) -> tuple[Candidate | None, dict[Op, str]]:
        """The same, with the ops that cannot, and why."""
        if not self._plan.integer_types:
            return self._with_stored_weights(), {}
        if method.gains:
            method = method._replace(gains=self._equalizer.gains(self._plan))
        ranges = self._ranges(method)
        if obstacles := self._range_obstacles(ranges):
            return None, obstacles
        candidate, objections = self._build(method, ranges)
        return None if objections else candidate, objections

    def _refinements(self) -> Iterator[Method]:
        if not self._plan.integer_types:
            return
        yield Method(corrects_biases=True)
        if self._plan.integer_types[0].bits > 8:
            return
        yield Method(clips=True, corrects_biases=True)
        if gains := self._equalizer.gains(self._plan):
            yield Method(gains, corrects_biases=True)
            yield Method(gains, clips=True, corrects_biases=True)

    def _ranges(self, method: Method) -> dict[DType, Ranges]:
        model, plan, statistics = self._model, self._plan, self._statistics
        ranges = partial(
            Ranges,
            clips=method.clips,
            leaves_room=method.leaves_room,
            counterparts=self._steps,
            centres_factors=self._target.relies_on_xnnpack,
        )
        types = plan.integer_types
        return {dtype: ranges(model, plan, dtype, statistics, method.gains) for dtype in types}

    def _range_obstacles(self, ranges: Mapping[DType, Ranges]) -> dict[Op, str]:
        return {
            op: reason
            for op in self._model.ops()
            if (precision := self._plan[op]).is_integer
            and (reason := _range_obstacle(op, ranges[precision.activations], self._target))
        }

    def _build(
        self, method: Method, ranges: Mapping[DType, Ranges]
    ) -> tuple[Candidate, dict[Op, str]]:
        """Also the target's objections, by the float model's ops. With any, it is of no use."""
        plan, target = self._plan, self._target
        corrections = dict(self._statistics) if method.corrects_biases else {}
        for values in self._steps:  # they have to share their layer's bias too
            if usual := corrections.get(values[len(values) // 2]):
                corrections |= dict.fromkeys(values, usual)
        builder = IntegerBuilder(self._model, plan, target, ranges, self._cell_peaks, corrections)
        model = builder.build()
        objections = {
            op: reason
            for copy, op in builder.sources.items()
            if plan[op].is_integer and (reason := _objection(copy, target))
        }
        copies = self._store_weights(model, builder.sources, builder.copies)
        return Candidate(model, copies, method, ranges), objections

    def _with_stored_weights(self) -> Candidate:
        cloner = Cloner()
        model = cloner.clone_model(self._model)
        model.notes = []
        sources = dict(zip(model.ops(), self._model.ops(), strict=True))
        return Candidate(model, self._store_weights(model, sources, cloner.copies), Method(), {})

    def _store_weights(
        self, model: Model, sources: Mapping[Op, Op], copies: Mapping[Value, Value]
    ) -> dict[Value, Value]:
        """Of the ops with float activations. Returns the `copies` as they are afterwards."""
        precisions = {copy: stored_precision(op, self._plan) for copy, op in sources.items()}
        reached = {value.graph for value in self._statistics}
        replaced = store_weights(model, precisions, self._target, sources, self._fitting, reached)
        return {value: replaced.get(copy, copy) for value, copy in copies.items()}


def _objection(op: Op, target: LiteRT) -> str | None:
    """One to its fused activation alone does not count: the legalizer makes an op of that."""
    reason = target.objection_to_quantizing(op)
    if reason is None or not isinstance(op, ops.Affine | ops.Arithmetic | ops.Pool):
        return reason
    if op.activation.bounds == (None, None):
        return reason
    assert op.graph is not None
    b = ops.Builder(op.graph)
    b.move_before(op)
    bare = b.add(op.replaced(activation=ops.Activation.NONE), op.output.type)
    steps = [b.activate(bare, op.activation).producer, bare.producer]
    reasons = [target.objection_to_quantizing(step) for step in steps if step]
    for step in filter(None, steps):
        op.graph.erase(step)
    return reason if any(reasons) else None


def _range_obstacle(op: Op, ranges: Ranges, target: LiteRT) -> str | None:
    if reason := obstacle_in_samples(op, ranges, target):
        return reason
    adds = isinstance(op, ops.Add | ops.Sub)
    values = float_results(op)
    if not isinstance(op, ops.FakeQuant):
        values = float_operands(op) + values
    scales = []
    for value in values:
        if (adds or value.constant is None) and not isinstance(value.producer, ops.StateTensor):
            if (quantization := ranges.of(value)) is None:
                return "its range is unknown or infinite"
            scales.append(quantization.scale.item())
    return target.objection_to_sum(scales[:-1], scales[-1]) if adds else None
