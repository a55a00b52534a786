"""The refusal or the warnings for a measured model that misses its goal."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

from tucano.errors import UnsupportedError, in_words, listing
from tucano.ir import DType, Model, Note, Value
from tucano.passes.quantize.goal import USUAL_LIMIT_DB, Goal
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.report import QuantizationReport
from tucano.passes.quantize.search.faint_parts import FAINT
from tucano.passes.quantize.search.judged import output_names, unjudged_layers
from tucano.passes.quantize.search.ladder import in_effect


def refusal(
    report: QuantizationReport, goal: Goal, plan: Plan, signs: Sequence[str]
) -> UnsupportedError:
    """`signs` are what else was found that may be the cause."""
    if report.metric is not None:
        cause = f"`metric` gives only {report.metric:.4g}, where {goal.min_metric:g} is asked"
        waiver = "Lower `min_metric` to accept this."
    else:
        name, ratio = min(report.signal_to_noise.items(), key=lambda pair: pair[1])
        cause = f"the output {name!r} is only {ratio:.1f} dB above its noise"
        cause += f", where {goal.limit:g} dB are needed"
        if goal.limit is not None and ratio >= goal.limit:
            name, share = min(report.agreement.items(), key=lambda pair: pair[1])
            cause = f"the output {name!r} keeps only {share:.0%} of its clear winners"
        waiver = "Pass --min-snr none to accept this."
    cause = f"in {plan.default}, {cause}" + (", even with ops widened" if report.widening else "")
    blamed = [f"{x.effect:.0%} of the noise is from {x.op} {x.node!r}" for x in report.noisiest()]
    return UnsupportedError(
        "\n  ".join([cause, *blamed, *signs]), f"{_remedy(goal, plan)} {waiver}"
    )


def _remedy(goal: Goal, plan: Plan) -> str:
    if "--plan" in plan.flags:
        return "Widen the noisiest ops in the plan, or name them in --keep-float."
    if not goal.widens:
        return "Let ops be widened, or name the noisiest in --keep-float."
    if plan.integer_only:
        return "Leave --integer-only out, so that the noisiest ops may run in float."
    if plan.input_type.is_integer or plan.output_type.is_integer:
        return "Integer inputs and outputs are never widened, so try --io-type float32."
    return f"Check that the samples are typical, or leave {in_words(plan.flags)} out."


def uneven_outputs(model: Model, plan: Plan, uneven: Container[Value]) -> Iterator[Note]:
    """Of the outputs with faint parts, those that are still rounded to 8 bits."""
    for name, value in output_names(model):
        if value not in uneven or value.producer is None:
            continue
        if 8 in (plan.output_type.bits, plan[value.producer].activations.bits):
            cause = f"parts of the output {name!r} vary over less than {FAINT:.0%} of its range"
            remedy = "give them outputs of their own, or rescale them"
            yield Note("warning", f"{cause}, so 8 bits leave them a few steps at most; {remedy}")


def notes(model: Model, report: QuantizationReport, goal: Goal, plan: Plan) -> Iterator[Note]:
    """Of a result that is accepted."""
    remedy = _remedy(goal, plan)
    may_widen = plan.default.activations is DType.INT8 and goal.widens and not report.widening
    if plan.integer_only and may_widen and goal.aim != goal.limit:
        remedy = f"With --min-snr {goal.aim:g}, ops are widened to 16 bits." if goal.aim else remedy
    elif not goal.is_set:
        remedy = "Without --min-snr none, ops are widened."
    advice = remedy[0].lower() + remedy[1:-1]
    for name, ratio in report.signal_to_noise.items():
        share, faults = report.agreement.get(name, 1.0), []
        if goal.metric is None and ratio < (USUAL_LIMIT_DB if goal.aim is None else goal.aim):
            faults.append(f"is only {ratio:.1f} dB above its noise")
        if share < (goal.agreement or 0):
            faults.append(f"keeps only {share:.0%} of its clear winners")
        if faults:
            yield Note("warning", f"the output {name!r} {' and '.join(faults)}; {advice}")
    for name, layers in unjudged_layers(model).items() if goal.metric is None else ():
        if rounded := [op for op in layers if in_effect(op, plan[op]).weights.is_integer]:
            count = f"{len(rounded):,} layer{'s' if len(rounded) > 1 else ''}"
            cause = f"no figure for {name!r} covers the {count} behind a suppression or a random op"
            remedy = "check it on your own data, or name them in --keep-float"
            yield Note("warning", f"{cause}; {remedy}", rounded[-1].label)
    unjudged = [name for name, _ in output_names(model) if name not in report.signal_to_noise]
    if unjudged and goal.metric is None:
        message = (
            f"no float tensor that the samples reach stands for the outputs {listing(unjudged)}"
        )
        yield Note("notice", f"{message}, so they are not measured")
