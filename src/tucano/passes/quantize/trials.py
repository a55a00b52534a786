"""Choices that only a measurement settles. Each changes the plan, and keeps what pays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tucano import ops
from tucano.errors import listing
from tucano.ir import DType, Model, Note, Op, Value
from tucano.passes.quantize import gates, parameters
from tucano.passes.quantize.candidates import Candidate
from tucano.passes.quantize.norms import mean_taken_off, norm_of
from tucano.passes.quantize.operands import holds_parameters, stored
from tucano.passes.quantize.plan import Plan
from tucano.targets.litert import LiteRT

# A loss in dB that is not worth a cost on the device, and by the activations' bits, the ratio
# above which none is.
_NEGLIGIBLE_DB = 1.0
_AMPLE_DB = {8: 30.0, 16: 40.0}
_WORTH_WIDENING_DB = 3.0
# For an NPU, the mean is a dense layer.
_VARIANCE_STEPS = ops.Add, ops.Mul, ops.Maximum, ops.Mean, ops.Sum, ops.View, ops.FullyConnected
# Without samples: how many times the noise of the weights may grow.
_MOST_NOISE_GROWTH = 4.0


class Measured(NamedTuple):
    """A candidate, and its signal-to-noise ratio in dB at each value that it is judged by."""

    candidate: Candidate
    ratios: Mapping[Value, float]

    def loss_against(self, better: Measured, ample: float) -> float:
        """The most dB that it lacks at any value, where a ratio above `ample` counts as that."""
        shared = self.ratios.keys() & better.ratios.keys()
        return max((min(better.ratios[v], ample) - self.ratios[v] for v in shared), default=0.0)


class Trial(Protocol):
    def __call__(self, *, by_each_method: bool = False) -> Measured | None:
        """Build and measure the model that the plan now describes, by the method that was best.

        None if the target objects to it.
        """


def spare_dense_scales(
    model: Model, plan: Plan, target: LiteRT, best: Measured, trial: Trial
) -> Measured:
    """Give dense layers one scale each, but for the fewest that the accuracy needs more for."""
    groups = [layers for layers, _ in _dense_layers(model, plan, target)]
    if not groups:
        return best
    ample = _AMPLE_DB[plan.integer_types[0].bits]

    def keeping(count: int) -> None:
        for position, layers in enumerate(groups):
            _set_per_channel(plan, layers, per_channel=position < count)

    # No layer is tried first, since that mostly does.
    too_few, enough, count, chosen, gain = -1, len(groups), 0, best, 0.0
    while too_few + 1 < enough:
        keeping(count)
        tried = trial()
        loss = tried.loss_against(best, ample) if tried else np.inf
        if tried and loss <= _NEGLIGIBLE_DB:
            enough, chosen = count, tried
        else:
            too_few, gain = count, gain or loss
        count = (too_few + enough + 1) // 2
    keeping(enough)
    _note_dense_scales(model, groups[:enough], f"one scale each would lose {gain:.1f} dB")
    return chosen


def spare_dense_scales_unmeasured(model: Model, plan: Plan, target: LiteRT) -> None:
    """The same without samples, by how well each layer's weights round."""
    kept = []
    for layers, growth in _dense_layers(model, plan, target):
        fake = layers[0].weights.producer
        if growth > _MOST_NOISE_GROWTH or (isinstance(fake, ops.FakeQuant) and fake.axis == 0):
            kept.append(layers)
        else:
            _set_per_channel(plan, layers, per_channel=False)
    _note_dense_scales(model, kept, "the channels differ too much, or were trained so")


def _dense_layers(
    model: Model, plan: Plan, target: LiteRT
) -> list[tuple[list[ops.FullyConnected], float]]:
    """Those that share weights, with how much one scale adds to their noise; the most first."""
    by_weights: dict[Value, list[ops.FullyConnected]] = {}
    for op in model.ops() if target.dense_scales_are_dear else ():
        if not isinstance(op, ops.FullyConnected):
            continue
        if plan[op].is_integer and plan[op].has_per_channel(op, target):
            by_weights.setdefault(stored(op.weights) or op.weights, []).append(op)
    found = [(layers, _noise_growth(weights)) for weights, layers in by_weights.items()]
    return sorted(found, key=lambda pair: -pair[1])


def _noise_growth(weights: Value) -> float:
    array = weights.array
    assert array is not None
    scales = parameters.symmetric_scales(array, 0, weights.label).astype(np.float64)
    # A dead channel is zeros at any scale.
    live = scales[scales > parameters.NARROWEST / 127]
    return float(np.mean(np.square(live.max() / live))) if live.size else 1.0


def _set_per_channel(plan: Plan, layers: Iterable[Op], *, per_channel: bool) -> None:
    for op in layers:
        plan[op] = plan[op]._replace(per_channel=per_channel)


def _note_dense_scales(model: Model, groups: Sequence[Sequence[Op]], reason: str) -> None:
    if groups:
        names = listing(dict.fromkeys(layers[0].label for layers in groups))
        message = f"a scale per channel is kept for the dense layers {names}, since {reason}"
        model.notes.append(Note("notice", message))


def widen_normalizations(
    model: Model, plan: Plan, target: LiteRT, best: Measured, trial: Trial
) -> Measured:
    """Compute normalizations in int16, if 8 bits would spoil the result.

    A square has twice the bits of its root, so the quiet rows of a tensor get a variance of zero.
    """
    steps = [step for op in model.ops() if isinstance(op, ops.Rsqrt) for step in _normalization(op)]
    before = {op: plan[op] for op in steps if plan[op].activations is DType.INT8}
    if not before or not target.has_static_arena:
        return best
    for op, precision in before.items():
        plan[op] = precision._replace(activations=DType.INT16)
    # Clipping may have won only for the sake of the squares.
    tried = trial(by_each_method=True)
    if tried and (gain := best.loss_against(tried, _AMPLE_DB[8])) >= _WORTH_WIDENING_DB:
        message = f"normalizations are computed in int16, which gains {gain:.1f} dB"
        model.notes.append(Note("notice", message, steps[0].label))
        return tried
    for op, precision in before.items():
        plan[op] = precision
    return best


def spell_out_gates(
    model: Model, plan: Plan, target: LiteRT, best: Measured, trial: Trial
) -> Measured:
    """Equalize channels across swishes and hard swishes, if that is worth another op at each."""
    dear = [op for op in model.ops() if gates.is_gate(op) and not gates.splits_delegate(op, target)]
    is_ample = min(best.ratios.values(), default=0) > _AMPLE_DB[8] - _WORTH_WIDENING_DB
    if is_ample or not dear or plan.default.activations.bits > 8:
        return best
    plan.spells_out_gates = True
    tried = trial(by_each_method=True)
    if tried and (gain := best.loss_against(tried, _AMPLE_DB[8])) >= _WORTH_WIDENING_DB:
        message = f"swishes take an op more, so that channels are equalized: {gain:.1f} dB gained"
        model.notes.append(Note("notice", message, dear[0].label))
        return tried
    plan.spells_out_gates = False
    return best


def spare_inverse_roots(
    model: Model, plan: Plan, target: LiteRT, best: Measured, trial: Trial
) -> Measured:
    """Take the roots of variances in float, if the table of the int16 kernel spoils the result.

    Its few hundred entries are spread evenly, so the quiet rows of a tensor fall between two.
    A norm over fixed sizes gets a second pass instead.
    """
    roots = [op for op in model.ops() if isinstance(op, ops.Rsqrt) and _normalization(op)]
    roots = [op for op in roots if plan[op].activations is DType.INT16 and not norm_of(op)]
    if not roots or plan.shuns_floats(target):
        return best
    reason = "the table of its int16 kernel is too coarse for these variances"
    return _in_float_if_better(roots, reason, plan, best, trial)


def spare_tables(
    model: Model, plan: Plan, target: LiteRT, best: Measured, trial: Trial
) -> Measured:
    """Leave exponentials and logarithms to the CPU, if an NPU's tables spoil the result."""
    tables = [op for op in model.ops() if isinstance(op, ops.Exp | ops.Log) and plan[op].is_integer]
    if not tables or not target.npu or plan.integer_only:
        return best
    formulas = {op.formula for op in tables} - {None}
    steps = [op for op in model.ops() if op.formula in formulas and not holds_parameters(op)]
    steps = [op for op in dict.fromkeys([*tables, *steps]) if plan[op].is_integer]
    return _in_float_if_better(steps, "the NPU's table is too coarse here", plan, best, trial)


def _in_float_if_better(
    steps: Sequence[Op], reason: str, plan: Plan, best: Measured, trial: Trial
) -> Measured:
    ample = _AMPLE_DB[plan[steps[0]].activations.bits]
    for op in steps:
        plan.leave_in_float(op, reason)
    tried = trial()
    if tried and best.loss_against(tried, ample) >= _WORTH_WIDENING_DB:
        return tried
    for op in steps:
        plan.restore(op)
    return best


def _normalization(root: ops.Rsqrt) -> list[Op]:
    """The ops that centre a tensor and divide it by its deviation, if that is what the root is."""
    steps: list[Op] = [root]
    while len(computed := {x for x in steps[-1].operands if x.constant is None}) == 1:
        op = computed.pop().producer
        if isinstance(op, ops.Mul) and op.x is op.y:
            products = [user for user in root.output.users if isinstance(user, ops.Mul)]
            return [*steps, op, *products, *_centring(op.x.producer)]
        if not isinstance(op, _VARIANCE_STEPS):
            break
        steps.append(op)
    return []


def _centring(op: Op | None) -> list[Op]:
    return [op, mean] if op and (mean := mean_taken_off(op)) else []


# In the order in which they are made.
ALL = spell_out_gates, widen_normalizations, spare_inverse_roots, spare_tables, spare_dense_scales
