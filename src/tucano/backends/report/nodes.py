"""The graphs as the page draws them. A node's number is its identity, since names repeat."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from tucano import ops
from tucano.backends.report import costs, describe
from tucano.backends.report.groups import Item, fold
from tucano.ir import Graph, Model, Op, Value
from tucano.ops.work import multiply_adds
from tucano.targets.partition import operators
from tucano.targets.releases import builtin_name
from tucano.targets.speeds import Speeds

Facts = dict[str, Any]


class Nodes:
    """The inputs, ops and outputs of all graphs, numbered in that order."""

    def __init__(self, model: Model, speeds: Speeds, *, is_as_stored: bool) -> None:
        self._model, self._speeds = model, speeds
        self._storage = costs.Storage(model, is_as_stored=is_as_stored)
        self._graph_numbers = {graph: i for i, graph in enumerate(model.graphs())}
        self._callers: dict[Graph, list[tuple[str, Op]]] = {}
        for op in model.ops():
            for role, graph in zip(op.graph_names, op.subgraphs, strict=True):
                self._callers.setdefault(graph, []).append((role.removesuffix("_subgraph"), op))
        # The graph in which each buffer was last counted.
        self._counted: dict[Hashable, Graph] = {}
        self.nodes: list[Facts] = []
        self.of_op: dict[Op, int] = {}
        self.of_value: dict[Value, int] = {}
        self.of_output: dict[tuple[Graph, int], int] = {}
        self.graphs = [self._add_graph(graph) for graph in self._graph_numbers]
        for graph, facts in zip(self._graph_numbers, self.graphs, strict=True):
            facts["callers"] = [self.of_op[op] for _, op in self._callers.get(graph, ())]

    def _add_graph(self, graph: Graph) -> Facts:
        first = len(self.nodes)
        signatures = [s for s in self._model.signatures if s.graph is graph]
        for i, value in enumerate(graph.inputs):
            self.of_value[value] = self._add_input(graph, i, [s.input_keys[i] for s in signatures])
        in_file = set(operators(graph))
        for op in graph:
            self.of_op[op] = self._add(self._op(op, graph) | {"isOperator": op in in_file})
            self.of_value |= dict.fromkeys(op.outputs, self.of_op[op])
        for i in range(len(graph.outputs)):
            keys = [s.output_keys[i] for s in signatures]
            self.of_output[graph, i] = self._add_output(graph, i, keys)
        name = ", ".join(s.key or "main" for s in signatures)
        if not signatures:
            role, caller = self._callers[graph][0]
            name = f"{self._graph_numbers[graph]}: {role} of {caller.label}"
        return {"name": name, "children": self._folded(graph, first)}

    def _folded(self, graph: Graph, first: int) -> list[int | Facts]:
        nodes = self.nodes[first:]
        sources = [[x - first for *_, x in node["operands"] if x is not None] for node in nodes]
        names = [node["name"] for node in nodes]
        for i, op in enumerate(graph, len(graph.inputs)):
            if not op.origins and sources[i]:  # or else it would cut its scope in two
                names[i] = f"{names[sources[i][0]].rpartition('/')[0]}/{op.name}"

        def child(item: Item) -> int | Facts:
            if not item.children:
                return first + item.nodes[0]
            return {"name": item.name, "children": list(map(child, item.children))}

        return list(map(child, fold(names, sources, len(graph.inputs), len(graph.outputs))))

    def _add(self, node: Facts) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _add_input(self, graph: Graph, i: int, keys: list[str]) -> int:
        value = graph.inputs[i]
        node = _end("input", [*keys, value.name]) | {"results": [str(value.type)]}
        if not keys and (given := self._argument(graph, value)) is not None:
            source = self.of_value.get(given)
            name = given.name if source is None else self.nodes[source]["name"]
            node |= _end(f"input {i}", [name or describe.value_text(given), value.name])
            node["argument"] = self._operand("from the caller", given)
        return self._add(node)

    def _argument(self, graph: Graph, value: Value) -> Value | None:
        """What the graph's first caller passes for this input."""
        for outer, inner in self._callers[graph][0][1].crossings():
            for given, received in zip(outer, inner, strict=False):
                if received is value:
                    return given
        return None

    def _add_output(self, graph: Graph, i: int, keys: list[str]) -> int:
        value, names = graph.outputs[i], [*keys, graph.output_names[i]]
        node = _end("output" if keys else f"output {i}", [*names, value.label])
        if not keys and isinstance(caller := self._callers[graph][0][1], ops.While):
            name = "whether to go on"
            if graph is caller.body_subgraph:
                name = f"next {self.nodes[self.of_value[graph.inputs[i]]]['name']}"
            node |= _end(node["op"], [name, *names])
        node["operands"] = [self._operand("value", value)]
        return self._add(node | self._bytes([value], graph))

    def _op(self, op: Op, graph: Graph) -> Facts:
        operands = zip(describe.operand_names(op), op.inputs, strict=True)
        calls = zip(op.graph_names, op.subgraphs, strict=True)
        return {
            "op": builtin_name(op) or op.name,
            "name": op.label,
            "aliases": [name for name in op.origins if name != op.label],
            "family": describe.family(op),
            "operands": [self._operand(role, value) for role, value in operands if value],
            "results": [str(value.type) for value in op.outputs],
            "attributes": describe.attribute_texts(op),
            "calls": [(r.removesuffix("_subgraph"), self._graph_numbers[g]) for r, g in calls],
            "multiplyAdds": multiply_adds(op),
            "time": round(costs.nanoseconds(op, self._speeds)),
            "precision": costs.precision(op),
        } | self._bytes([] if costs.is_expansion(op) else op.operands, graph)

    def _operand(self, role: str, value: Value) -> tuple[str, str, int | None]:
        return role, describe.value_text(value), self.of_value.get(value)

    def _bytes(self, values: Iterable[Value], graph: Graph) -> Facts:
        """A buffer counts for its first reader, and as shared for the first in each other graph."""
        counts = {"bytes": 0, "sharedBytes": 0}
        for buffer, size in self._storage.buffers(
            filter(None, map(costs.stored_form, values))
        ).items():
            if self._counted.get(buffer) is not graph:
                counts["sharedBytes" if buffer in self._counted else "bytes"] += size
                self._counted[buffer] = graph
        return counts


def _end(kind: str, names: Sequence[str]) -> Facts:
    """An input or an output, known by the first of the names that is not empty."""
    name, *aliases = dict.fromkeys(filter(None, names)) or [kind]
    return {"op": kind, "name": name, "aliases": aliases, "family": "end", "operands": []}
