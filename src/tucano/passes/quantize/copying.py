"""Builds a new model op by op, so that several variants can be made of one float model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tucano.ir import Graph, Model, Op, TensorType, Value
from tucano.ops import Builder


class Copier:
    """Subclasses change what becomes of each input, op and output."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.copies: dict[Value, Value] = {}
        self._graphs: dict[Graph, Graph] = {}

    def copy(self) -> Model:
        return Model([s._replace(graph=self.copy_graph(s.graph)) for s in self.model.signatures])

    def copy_graph(self, graph: Graph) -> Graph:
        if graph not in self._graphs:
            twin = self._graphs[graph] = Graph(graph.name)
            with Builder(twin) as b:
                self.begin(b, graph)
                for op in graph:
                    b.stand_in_for(op)
                    self.copy_op(b, op)
                self.finish(b, graph)
        return self._graphs[graph]

    def begin(self, b: Builder, graph: Graph) -> None:
        self.copies |= {value: b.graph.add_input(value.type, value.name) for value in graph.inputs}

    def copy_op(self, b: Builder, op: Op) -> None:
        self.emit(b, op, [value and self.copies.get(value, value) for value in op.inputs])

    def finish(self, b: Builder, graph: Graph) -> None:
        b.graph.set_outputs([self.copies.get(v, v) for v in graph.outputs], graph.output_names)

    def emit(
        self,
        b: Builder,
        op: Op,
        inputs: Sequence[Value | None],
        types: Sequence[TensorType] | None = None,
        **changes: Any,
    ) -> None:
        graphs = {name: self.copy_graph(getattr(op, name)) for name in op.graph_names}
        twin = op.create(inputs, op.attributes | graphs | changes)
        results = b.add_all(twin, types or [value.type for value in op.outputs], folding=False)
        for old, new in zip(op.outputs, results, strict=True):
            new.name = old.name
            self.copies[old] = new
