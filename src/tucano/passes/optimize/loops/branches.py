"""Rules that simplify an If."""

from __future__ import annotations

from functools import partial

from tucano import ops
from tucano.ir import Graph, Value
from tucano.ops import Builder
from tucano.passes.optimize.loops.replay import replay, same_value
from tucano.rewrite import rule


def _run(b: Builder, op: ops.If, graph: Graph, positions: list[int]) -> list[Value]:
    given = dict(zip(graph.inputs, op.xs, strict=True))
    return replay(b, graph, given, [graph.outputs[i] for i in positions])


@rule
def take_known_branch(b: Builder, op: ops.If) -> list[Value] | None:
    if (condition := op.condition.uniform) is None:
        return None
    graph = op.then_subgraph if condition else op.else_subgraph
    return _run(b, op, graph, list(range(len(op.outputs))))


@rule
def trim_branches(b: Builder, op: ops.If) -> list[Value] | None:
    """Pass no constant, repeated or unused operand, and no unused or foregone result."""
    first, second = op.subgraphs
    outside = {x: outer for g in op.subgraphs for x, outer in zip(g.inputs, op.xs, strict=True)}
    results = [outside.get(value, value) for value in first.outputs]
    chosen = [
        i
        for i, other in enumerate(second.outputs)
        if op.outputs[i].uses and not same_value(results[i], outside.get(other, other))
    ]
    pairs = zip(first.inputs, second.inputs, strict=True)
    passed = {outside[x] for x, y in pairs if (x.uses or y.uses) and outside[x].constant is None}
    if len(chosen) == len(results) and len(passed) == len(op.xs):
        return None
    if_true, if_false = (partial(_run, b, op, graph, chosen) for graph in op.subgraphs)
    for i, value in zip(chosen, b.cond(op.condition, if_true, if_false), strict=True):
        results[i] = value
    return results


RULES = [take_known_branch, trim_branches]
