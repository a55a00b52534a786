"""Keeps the steps of a formula together. Those of a softplus, say, are far finer than 8 bits."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Formula, Model, Op, Value
from tucano.passes.quantize.operands import holds_parameters
from tucano.passes.quantize.plan import Plan

_FEWEST_HORNER_STEPS = 3
# No function that is written by hand, such as a swish or a mish, has this many.
_FEWEST_STEPS_OF_AN_APPROXIMATION = 8


def find_approximations(model: Model) -> None:
    """Give a formula again to the steps of an erf or a softplus, since a .tflite records none.

    They are a long function of one tensor, with a division or with a series in its square.
    """
    sources: dict[Value, Value] = {}
    functions: dict[Value, list[Op]] = {}
    for op in model.ops():
        variables = {sources.get(x, x) for x in op.operands if x.uniform is None}
        if op.elementwise and op.formula is None and len(variables) == 1:
            source = sources[op.output] = variables.pop()
            functions.setdefault(source, []).append(op)
    for steps in functions.values():
        if len(steps) >= _FEWEST_STEPS_OF_AN_APPROXIMATION and any(
            map(_marks_approximation, steps)
        ):
            formula = Formula()
            for op in steps:
                op.formula = formula


def _marks_approximation(op: Op) -> bool:
    if isinstance(op, ops.Square) or (isinstance(op, ops.Mul) and op.x is op.y):
        return len(op.output.users) >= _FEWEST_HORNER_STEPS
    return isinstance(op, ops.Div) and op.y.constant is None


def leave_whole_formulas(model: Model, plan: Plan) -> None:
    """Where one step is in float, leave the others there too, but for layers."""
    if plan.integer_only:
        return
    started = {(op.graph, op.formula) for op in plan.reasons if op.formula}
    for op in model.ops():
        if (op.graph, op.formula) in started and plan[op].is_integer and not holds_parameters(op):
            plan.leave_in_float(op, "another step of its node is in float")


def is_horner_step(op: Op) -> bool:
    """Whether its formula, such as an erf, computes (partial + constant) * x again and again."""

    def is_step(user: Op, x: Value) -> bool:
        if not (isinstance(user, ops.Mul) and user.formula is op.formula):
            return False
        partial = (user.x if user.y is x else user.y).producer
        return isinstance(partial, ops.Add) and any(v.constant for v in partial.operands)

    return any(
        is_step(op, x) and sum(is_step(user, x) for user in x.users) >= _FEWEST_HORNER_STEPS
        for x in op.operands
        if op.formula and x.constant is None
    )
