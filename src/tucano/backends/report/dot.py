"""A model as Graphviz text, with a cluster for each graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tucano.backends.report import describe
from tucano.errors import printable
from tucano.ir import Graph, Model, Op, Value


def _quoted(lines: Iterable[str]) -> str:
    """A label in which a backslash, a quote or an entity is only text."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    text = "\\n".join(describe.shortened(printable(x)).translate(escapes) for x in lines)
    return f'"{text}"'


def format_dot(model: Model) -> str:
    """The text of a .dot file."""
    numbers = {graph: number for number, graph in enumerate(model.graphs())}
    titles = {s.graph: f"signature {s.key}" for s in model.signatures if s.key is not None}
    lines = ["digraph model {", "  compound=true; fontname=Helvetica"]
    lines += ['  node [shape=box style="rounded,filled" fontname=Helvetica fontsize=10]']
    lines += ["  edge [fontname=Helvetica fontsize=9]"]
    calls = []
    for graph, number in numbers.items():
        names = {op: f"op{number}_{i}" for i, op in enumerate(graph)}
        title = titles.get(graph) or f"subgraph {number} {graph.name}"
        lines += [f"  subgraph cluster_{number} {{", f"    label={_quoted([title])}"]
        lines += [f"    {line}" for line in _cluster(graph, number, names)]
        lines += [f"    top{number} [shape=point style=invis]", "  }"]
        for op in graph:
            for role, inner in zip(op.graph_names, op.subgraphs, strict=True):
                label, n = _quoted([role.removesuffix("_subgraph")]), numbers[inner]
                calls += [f"  {names[op]} -> top{n} [lhead=cluster_{n} style=dashed label={label}]"]
    return "\n".join([*lines, *calls, "}", ""])


def _cluster(graph: Graph, number: int, names: dict[Op, str]) -> Iterator[str]:
    sources = {value: f"in{number}_{i}" for i, value in enumerate(graph.inputs)}

    def edge(value: Value | None, to: str) -> Iterator[str]:
        if value is not None and value.constant is None:
            source = names[value.producer] if value.producer else sources[value]
            yield f"{source} -> {to} [label={_quoted([f' {value.type}'])}]"

    for i, (value, name) in enumerate(sources.items()):
        yield f"{name} [shape=oval fillcolor=white label={_quoted([value.name or f'input {i}'])}]"
    for op, name in names.items():
        colour = describe.COLOURS[describe.family(op)]
        yield f'{name} [fillcolor="{colour}" label={_quoted(_op_lines(op))}]'
        for operand in op.inputs:
            yield from edge(operand, name)
    for i, (value, label) in enumerate(zip(graph.outputs, graph.output_names, strict=True)):
        lines = [label or f"output {i}"]
        if value.constant:
            lines.append(describe.value_text(value))
        yield f"out{number}_{i} [shape=oval fillcolor=white label={_quoted(lines)}]"
        yield from edge(value, f"out{number}_{i}")


def _op_lines(op: Op) -> list[str]:
    operands = zip(describe.operand_names(op), op.inputs, strict=True)
    return [
        op.name,
        *op.origins[-1:],
        *(f"{name}: {describe.value_text(v)}" for name, v in operands if v and v.constant),
        *(f"{name} = {text}" for name, text in describe.attribute_texts(op).items()),
    ]
