"""The values that loops, branches and variables carry."""

from __future__ import annotations

from collections.abc import Iterator

from tucano import ops
from tucano.ir import DType, Model, Value
from tucano.passes.quantize.operands import float_operands, float_results, is_float32
from tucano.passes.quantize.plan import Plan

CARRIERS = ops.While, ops.If, ops.StableHloComposite, ops.ReadVariable, ops.AssignVariable


def variable_of(op: ops.ReadVariable | ops.AssignVariable) -> object:
    """A key that is the same for all ops on one variable."""
    handle = op.handle.producer
    return handle and tuple(handle.attributes.values())


def state_type(plan: Plan) -> DType:
    """State stays in float, which keeps it precise, unless only integers are allowed."""
    return plan.integer_types[-1] if plan.integer_only else DType.FLOAT32


def integer_state(model: Model, plan: Plan) -> Iterator[list[Value]]:
    """The values that cross into a subgraph or a variable as integers, in sets of one tensor."""
    if state_type(plan).is_float:
        return
    variables: dict[object, list[Value]] = {}
    for op in model.ops():
        rows: list[list[Value]] = []
        if isinstance(op, ops.While):
            cond, body = op.subgraphs
            rows = [cond.inputs, body.inputs, body.outputs, op.xs, list(op.outputs)]
        elif isinstance(op, ops.If | ops.StableHloComposite):
            yield from _float_columns([list(op.outputs), *(g.outputs for g in op.subgraphs)])
            rows = [*(graph.inputs for graph in op.subgraphs), op.xs]
        elif isinstance(op, ops.ReadVariable | ops.AssignVariable):
            values = variables.setdefault(variable_of(op), [])
            values += float_operands(op) + float_results(op)
        yield from _float_columns(rows)
    yield from filter(None, variables.values())


def _float_columns(rows: list[list[Value]]) -> list[list[Value]]:
    return [list(column) for column in zip(*rows, strict=True) if is_float32(column[0])]
