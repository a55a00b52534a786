"""The IR as text, for tests and dumps."""

from __future__ import annotations

import enum

from tucano.errors import printable
from tucano.ir.graph import Graph
from tucano.ir.model import Model
from tucano.ir.value import Value

_LONGEST_LITERAL = 8


def format_model(model: Model) -> str:
    """Every graph, one op to a line."""
    numbers = {graph: number for number, graph in enumerate(model.graphs())}
    return "\n\n".join(_format(graph, numbers) for graph in numbers) + "\n"


def _format(graph: Graph, graph_numbers: dict[Graph, int]) -> str:
    numbers: dict[Value, int] = {}

    def use(value: Value | None) -> str:
        if value is None:
            return "-"
        if value.constant is None:
            return f"%{numbers.setdefault(value, len(numbers))}"
        if value.constant.size <= _LONGEST_LITERAL and not value.type.quantization:
            return str(value.constant.numpy().tolist())
        return f"const {value.type}"

    def define(value: Value) -> str:
        return f"{use(value)}: {value.type}"

    def show(attribute: object) -> str:
        if isinstance(attribute, Graph):
            return f"@{graph_numbers[attribute]}"
        return attribute.name if isinstance(attribute, enum.Enum) else repr(attribute)

    lines = [f"@{graph_numbers[graph]} {graph.name}({', '.join(map(define, graph.inputs))})"]
    for op in graph:
        arguments = [use(value) for value in op.inputs]
        changed = {k: v for k, v in op.attributes.items() if v != op.fields[k][1]}
        arguments += [f"{name}={show(attribute)}" for name, attribute in changed.items()]
        results = ", ".join(map(define, op.outputs))
        origin = f"  # {op.label}" if op.origins else ""
        lines.append(f"  {results} = {op.name}({', '.join(arguments)}){origin}")
    lines.append(f"  return {', '.join(map(use, graph.outputs))}")
    return "\n".join(map(printable, lines))
