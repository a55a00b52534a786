"""Keeps the steps of a formula together. Those of a softplus, say, are far finer than 8 bits."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Formula, Graph, Model, Op, Value
from tucano.passes.quantize.operands import holds_parameters
from tucano.passes.quantize.plan import Plan

_FEWEST_HORNER_STEPS = 3
# Shorter runs of arithmetic are mostly what the model's author wrote.
_FEWEST_UNMARKED_STEPS = 6


def mark_spelled_out_functions(graph: Graph) -> None:
    """A file keeps no marks, so a long elementwise function of one tensor counts as a formula."""
    arguments: dict[Value, Value] = {}
    functions: dict[Value, list[Op]] = {}
    for op in graph:
        if not op.elementwise:
            continue
        variables = {arguments.get(x, x) for x in op.operands if not _is_coefficient(x)}
        if len(variables) == 1:
            argument = arguments[op.output] = variables.pop()
            functions.setdefault(argument, []).append(op)
    for steps in functions.values():
        if sum(op.formula is None for op in steps) >= _FEWEST_UNMARKED_STEPS:
            formula = Formula()
            for op in steps:
                op.formula = formula


def _is_coefficient(value: Value) -> bool:
    return value.constant is not None and value.constant.size == 1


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
