"""The sizes that a loop reaches, where constants and shapes alone decide how often it runs."""

from __future__ import annotations

from collections.abc import Sequence

from tucano import ops
from tucano.errors import TucanoError
from tucano.ir import Graph, Op, Value, scratch_graph
from tucano.ops import Builder

# Following a loop costs as much as unrolling it.
_MOST_OPS = 200_000


def sizes_after_loops(graph: Graph) -> list[tuple[int, ...] | None]:
    """The shape of each output, where it is fixed although a loop on the way changes sizes."""
    shapes = [y.type.static_shape for y in graph.outputs]
    if None not in shapes or not any(op.graph_names and _has_open_result(op) for op in graph):
        return shapes
    try:
        with scratch_graph() as scratch:
            rehearsal = _Rehearsal(scratch)
            results = rehearsal.run(graph, [rehearsal.unknown(x) for x in graph.inputs])
    except TucanoError:
        return shapes  # these sizes do not fit, which the runtime will say
    found = (y.type.static_shape for y in results)
    return [new if old is None else old for old, new in zip(shapes, found, strict=True)]


def _has_open_result(op: Op) -> bool:
    return any(y.uses and y.type.static_shape is None for y in op.outputs)


class _Rehearsal:
    """Builds a graph anew in a scratch one, with its loops written out trip by trip."""

    def __init__(self, scratch: Graph) -> None:
        self.b = Builder(scratch)
        self._budget = _MOST_OPS

    def unknown(self, like: Value) -> Value:
        return self.b.graph.add_input(like.type)

    def run(self, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        copies = dict(zip(graph.inputs, arguments, strict=True))
        for op in graph:
            self._budget -= 1
            inputs = [x and copies.get(x, x) for x in op.inputs]
            if op.graph_names:
                results = self._follow(op, [x for x in inputs if x])
            else:
                results = self.b.copy(op, inputs)
            copies.update(zip(op.outputs, results, strict=True))
        return [copies.get(y, y) for y in graph.outputs]

    def _follow(self, op: Op, xs: list[Value]) -> list[Value]:
        if isinstance(op, ops.While) and _has_open_result(op):
            return self._after_trips(op, xs) or [self.unknown(y) for y in op.outputs]
        if isinstance(op, ops.If) and _has_open_result(op):
            condition, *xs = xs
            if condition.constant is not None:
                return self.run(op.then_subgraph if condition.uniform else op.else_subgraph, xs)
            first, second = (self.run(branch, xs) for branch in op.subgraphs)
            types = (x.type.widened(y.type) for x, y in zip(first, second, strict=True))
            return [self.b.graph.add_input(type) for type in types]
        return [self.unknown(y) for y in op.outputs]

    def _after_trips(self, loop: ops.While, xs: list[Value]) -> list[Value] | None:
        while self._budget > 0:
            (condition,) = self.run(loop.cond_subgraph, xs)
            if condition.constant is not None and not condition.uniform:
                return xs
            if condition.constant is None:
                return self._kept_sizes(loop, xs)
            xs = self.run(loop.body_subgraph, xs)
            self._budget -= 1
        return None

    def _kept_sizes(self, loop: ops.While, xs: list[Value]) -> list[Value] | None:
        """For a loop that the data ends: its results, if a trip changes none of their sizes."""
        xs = [self.unknown(x) for x in xs]
        after = self.run(loop.body_subgraph, xs)
        return xs if [x.type for x in xs] == [y.type for y in after] else None
