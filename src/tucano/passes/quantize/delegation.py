"""The parts of a transformer that XNNPACK takes only in float.

In 8 bits each softmax, norm and GELU falls to a builtin kernel, and cuts the delegate's graph.
"""

from __future__ import annotations

from tucano import ops
from tucano.errors import in_words
from tucano.ir import Model, Note, Op
from tucano.passes.quantize.norms import mean_taken_off, norm_of
from tucano.passes.quantize.operands import float_operands, float_results, holds_parameters, stored
from tucano.passes.quantize.plan import Plan
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import XNNPACK

_ONLY_IN_FLOAT = ops.Softmax, ops.Gelu, ops.Rsqrt, ops.SquaredDifference


def float_islands(model: Model, plan: Plan, target: LiteRT) -> list[Op]:
    """The integer ops that have to be in float for the graph to stay whole."""
    cutting = _cutting_ops(model, plan, target)
    return [step for op in cutting for step in _island(op) if plan[step].is_integer]


def cut_notes(model: Model, plan: Plan, target: LiteRT) -> list[Note]:
    """For a model that stays on integers all the same: how to have it whole."""
    if not (cutting := _cutting_ops(model, plan, target)):
        return []
    kinds = in_words(list(dict.fromkeys(op.name for op in cutting)))
    cause = f"XNNPACK takes {kinds} only in float, so each on integers cuts its graph"
    advice = "to avoid that, name each kind with --keep-float"
    return [Note("notice", f"{cause} ({len(cutting)} in all); {advice}")]


def _cutting_ops(model: Model, plan: Plan, target: LiteRT) -> list[Op]:
    if plan.integer_only or not target.relies_on_xnnpack:
        return []
    return [op for op in model.ops() if plan[op].activations.bits == 8 and _cuts(op)]


def _cuts(op: Op) -> bool:
    """One at the very end, such as a classifier's softmax, cuts nothing."""
    if not isinstance(op, _ONLY_IN_FLOAT) or XNNPACK.objection(op):
        return False
    return any(user.outputs for user in op.output.users)


def _island(op: Op) -> list[Op]:
    """With the ops around it that would only add a rounding, and save no conversion."""
    if isinstance(op, ops.Softmax):
        return _with_sources(op)
    if (norm := norm_of(op)) is None:
        return [op]
    steps = [*norm.steps, norm.product]
    if (centring := norm.x.producer) and isinstance(mean := mean_taken_off(centring), ops.Mean):
        steps += [mean, centring]
    last: Op = norm.product
    while last.output.has_one_use and _is_scale_or_shift(last := last.output.users[0]):
        steps.append(last)
    return steps


def _is_scale_or_shift(op: Op) -> bool:
    return isinstance(op, ops.Mul | ops.Add) and any(x.constant for x in op.operands)


def _with_sources(softmax: ops.Softmax) -> list[Op]:
    """Back to the product that gives the scores, and to where the mask comes from."""
    steps: dict[Op, None] = {softmax: None}
    pending: list[Op] = [softmax]
    for step in pending:
        for op in (x.producer for x in float_operands(step) if not stored(x)):
            if op is None or op in steps or holds_parameters(op) or not _is_light(op):
                continue
            steps[op] = None
            pending.append(op)
    return list(steps)


def _is_light(op: Op) -> bool:
    """Whether it only masks, scales or moves, and no layer needs its integers."""
    users = (user for value in float_results(op) for user in value.users)
    is_table = isinstance(op, ops.Gather | ops.GatherNd) and op.x.constant is not None
    is_simple = isinstance(op, ops.Mover | ops.Binary) and not is_table
    return is_simple and not any(map(holds_parameters, users))
