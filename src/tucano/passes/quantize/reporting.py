"""Makes the report of a measured model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tucano import ops
from tucano.ir import Model, Op, Value
from tucano.passes.quantize.candidates import Candidate
from tucano.passes.quantize.plan import Plan, Precision
from tucano.passes.quantize.report import LayerQuality, QuantizationReport, WidenedOp, Widening
from tucano.passes.quantize.search.ladder import in_effect
from tucano.passes.quantize.search.verdict import Verdict
from tucano.passes.quantize.search.widening import Search


def layer_qualities(
    model: Model,
    plan: Plan,
    candidate: Candidate,
    ratios: Mapping[Value, float],
    effects: Mapping[Op, float] | None,
    widened: Mapping[Op, Precision],
) -> dict[Op, LayerQuality]:
    """The ratio of merely rounding stands in for that of operands which are exact."""
    default = plan.default
    floor = 6.0 * (default.activations if default.is_integer else default.weights).bits - 6
    layers = {}
    for op in model.ops():
        if not (results := [value for value in op.outputs if value in ratios]):
            continue
        after = min(ratios[value] for value in results)
        before = min([floor, *(ratios[value] for value in op.operands if value in ratios)])
        copy = candidate.copies[results[0]]
        layers[op] = LayerQuality(
            node=op.label,
            op=op.name,
            signal_to_noise=after,
            loss=before - after,
            effect=None if effects is None else effects.get(op, 0.0),
            precision=str(in_effect(op, plan[op])),
            widened_from=str(in_effect(op, widened[op])) if op in widened else None,
            scale=copy.type.quantization.scale.item(0) if copy.type.quantization else None,
        )
    return layers


def counterparts(candidate: Candidate, among: Sequence[Op]) -> list[list[Op]]:
    """For each op of the float model, the candidate's ops from its operands to its results."""
    copies, found = set(candidate.copies.values()), []
    for op in among:
        ends = [candidate.copies[x].producer for x in op.outputs if x in candidate.copies]
        steps = list(dict.fromkeys(filter(None, ends)))
        for step in steps:
            sources = [x.producer for x in step.operands if x not in copies and x.producer]
            steps += [x for x in sources if x.origins == op.origins and x not in steps]
        found.append(steps)
    return found


def located(
    report: QuantizationReport, steps: Sequence[Sequence[Op]], result: Model
) -> QuantizationReport:
    """With each layer's operators in the finished model. `steps` are its `counterparts`.

    One that a later stage has replaced is followed by its origins.
    """
    places = {op: (i, j) for i, graph in enumerate(result.graphs()) for j, op in enumerate(graph)}
    claimed = {op for own in steps for op in own}
    heirs: dict[tuple[str, ...], list[Op]] = {}
    for op in places:
        if op.origins and op not in claimed:
            heirs.setdefault(op.origins, []).append(op)
    layers = []
    for layer, own in zip(report.layers, steps, strict=True):
        found = [x for op in own for x in ([op] if op in places else heirs.get(op.origins, []))]
        operators = sorted({places[op] for op in found})
        layers.append(replace(layer, operators=operators, weight_scales=_weight_scales(found)))
    return replace(report, layers=layers)


def _weight_scales(steps: Sequence[Op]) -> tuple[float, float] | None:
    operands = [x for op in steps for x in op.operands]
    operands += [x.producer.x for x in operands if isinstance(x.producer, ops.Dequantize)]
    stored = [x for x in operands if x.constant and x.type.quantization and x.dtype.bits <= 16]
    weights = max(stored, key=lambda x: x.constant.size if x.constant else 0, default=None)
    if weights is None or weights.type.quantization is None:
        return None
    scales = weights.type.quantization.scale
    return float(scales.min()), float(scales.max())


def widening(
    search: Search, plan: Plan, before: Verdict, after: Verdict, layers: Iterable[Op]
) -> Widening | None:
    """None if the search changed nothing."""
    positions = {op: i for i, op in enumerate(layers)}
    widened = [
        WidenedOp(
            node=op.label,
            op=op.name,
            before=str(in_effect(op, narrow)),
            after=str(plan[op]),
            effect=search.first_effects.get(op, 0.0),
            layer=positions.get(op),
        )
        for op, narrow in search.widened.items()
    ]
    if not widened:
        return None
    return Widening(
        ops=widened,
        extra_bytes=_constant_bytes(after) - _constant_bytes(before),
        time_factor=search.cost().nanoseconds / search.cost_before.nanoseconds,
        signal_to_noise=before.by_output,
        agreement=shares(before),
        metric=before.metric,
    )


def _constant_bytes(verdict: Verdict) -> int:
    """With their scales and zero points, of which a file has equal vectors once."""
    operands = [x for op in verdict.candidate.model.ops() for x in op.operands]
    stored = {x.constant: x.type.quantization for x in operands if x.constant}
    vectors = set()
    for each in filter(None, stored.values()):
        arrays = [each.stored_scale] if each.block_size else [each.scale, each.zero_point]
        vectors |= {array.tobytes() for array in arrays}
    return sum(tensor.nbytes for tensor in stored) + sum(map(len, vectors))


def shares(verdict: Verdict) -> dict[str, float]:
    return {name: agreement.share for name, agreement in verdict.agreement_by_output.items()}


def judged_by(verdict: Verdict) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for each in verdict.judged:
        if not each.is_output:
            found.setdefault(each.output, []).append(each.value.label)
    return found
