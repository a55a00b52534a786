"""Which open sizes are zero in ordinary use, such as the number of things that were detected."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tucano import ops
from tucano.ir import Dim, Graph, Model, Op, Symbol, Value


class OpenSizes:
    """The open sizes of a model, sorted by where they come from."""

    def __init__(self, model: Model) -> None:
        # Sizes that the values in the inputs decide.
        self.found: set[Dim] = set()
        # The first size of each input, and those made of it: a batch, or a list that may be empty.
        self.fed: set[Dim] = set()
        self._seen: set[Dim] = set()
        # Tensors that do not follow from constants and the inputs' shapes.
        self._data: set[Value] = set()
        for signature in model.signatures:
            for x in signature.graph.inputs:
                self._data.add(x)
                self._seen.update(_symbols([x]))
                self.fed |= _leading([x])
            self._visit(signature.graph)

    def may_be_zero(self, size: Dim) -> bool:
        return size in self.found or size in self.fed

    def _visit(self, graph: Graph) -> None:
        for op in graph:
            if op.graph_names:
                self._visit_subgraphs(op)
            if new := _symbols(op.outputs) - self._seen:
                self._seen |= new
                if not op.graph_names and self._is_sized_by_data(op):
                    self.found |= new
                elif not self.fed.isdisjoint(_leading(op.operands)):
                    self.fed |= new & _leading(op.outputs)
            if isinstance(op, ops.ShapeOf):
                varies = not self.found.isdisjoint(op.x.type.shape or ())
            else:
                varies = not self._data.isdisjoint(op.inputs) or bool(op.effect)
            if varies:
                self._data.update(op.outputs)

    def _is_sized_by_data(self, op: Op) -> bool:
        if isinstance(op, ops.Where) or not self.found.isdisjoint(_symbols(op.operands)):
            return True
        sizes = op.inputs if type(op) is ops.Range else [op.inputs[i] for i in op.index_positions]
        return not self._data.isdisjoint(sizes)

    def _visit_subgraphs(self, op: Op) -> None:
        arguments = op.arguments
        for graph in op.subgraphs:
            self._pass(arguments, graph.inputs)
            self._visit(graph)
            if isinstance(op, ops.While) and graph is op.cond_subgraph:
                continue
            self._pass(graph.outputs, op.outputs)

    def _pass(self, sources: Sequence[Value], receivers: Sequence[Value]) -> None:
        for source, receiver in zip(sources, receivers, strict=False):
            if source in self._data:
                self._data.add(receiver)
            for old, new in zip(source.type.shape or (), receiver.type.shape or (), strict=False):
                if isinstance(new, Symbol):
                    self._seen.add(new)
                    if old == 0 or old in self.found:
                        self.found.add(new)
                    if old in self.fed:
                        self.fed.add(new)


def _symbols(values: Iterable[Value]) -> set[Dim]:
    return {size for x in values for size in x.type.shape or () if isinstance(size, Symbol)}


def _leading(values: Iterable[Value]) -> set[Dim]:
    return {size for x in values for size in (x.type.shape or ())[:1] if isinstance(size, Symbol)}
