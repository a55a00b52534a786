"""Ops that run subgraphs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from tucano.errors import InvalidModelError, listing
from tucano.ir import DType, Effect, Graph, Op, Symbol, TensorType, Value
from tucano.ir.op import Crossing


def outer_types(graph: Graph, arguments: list[Value]) -> list[TensorType]:
    """A subgraph's output types, with its inputs' symbols renamed to the arguments' dims."""
    if len(graph.inputs) != len(arguments):
        raise InvalidModelError(
            f"a subgraph takes {len(graph.inputs)} of {len(arguments)} operands"
        )
    renamed = {
        inner: outer
        for parameter, argument in zip(graph.inputs, arguments, strict=True)
        for inner, outer in zip(parameter.type.shape or (), argument.type.shape or (), strict=False)
    }
    return [
        value.type.with_shape(
            value.type.shape
            and [d if isinstance(d, int) else renamed.get(d, Symbol()) for d in value.type.shape]
        )
        for value in graph.outputs
    ]


def call_crossings(op: Op, graph: Graph) -> list[Crossing]:
    """For a subgraph that takes the op's arguments and gives its results."""
    return [(op.arguments, graph.inputs), (graph.outputs, op.outputs)]


def _require_one_bool(condition: Sequence[Value]) -> None:
    if len(condition) != 1 or condition[0].dtype not in (DType.BOOL, DType.UNKNOWN):
        types = listing(str(value.type) for value in condition)
        raise InvalidModelError(f"a condition must be one bool, not {types}")


class If(Op, builtin="IF", options="IfOptions"):
    """The condition is one bool. Both branches receive all of `xs`."""

    condition: Value
    xs: list[Value]
    then_subgraph: Graph
    else_subgraph: Graph

    folds = False

    @property
    def arguments(self) -> list[Value]:
        return self.xs

    def crossings(self) -> list[Crossing]:
        return [
            *call_crossings(self, self.then_subgraph),
            *call_crossings(self, self.else_subgraph),
        ]

    def infer(self) -> list[TensorType]:
        _require_one_bool([self.condition])
        first, second = (outer_types(graph, self.xs) for graph in self.subgraphs)
        if [type.dtype for type in first] != [type.dtype for type in second]:
            raise InvalidModelError(f"the branches give different results: {first} and {second}")
        return [a.widened(b) for a, b in zip(first, second, strict=True)]


class While(Op, builtin="WHILE", options="WhileOptions"):
    """The types of the body's inputs cover every iteration."""

    xs: list[Value]
    cond_subgraph: Graph
    body_subgraph: Graph

    folds = False

    def crossings(self) -> list[Crossing]:
        body = self.body_subgraph
        again = body.outputs, body.inputs
        return [(self.xs, self.cond_subgraph.inputs), *call_crossings(self, body), again]

    def infer(self) -> list[TensorType]:
        _require_one_bool(self.cond_subgraph.outputs)
        body = self.body_subgraph
        if not len(self.inputs) == len(body.inputs) == len(body.outputs):
            raise InvalidModelError("a loop and its body differ in their number of values")
        return list(map(_after_loop, self.xs, body.inputs, body.outputs))


def _after_loop(x: Value, before: Value, after: Value) -> TensorType:
    """A size that no iteration changes is still that of the first value."""
    if before is after or (before.type.shape is not None and before.type == after.type):
        return x.type
    wide = x.type.widened(before.type.refreshed())
    if wide.shape is None or after.type.shape is None or after.rank != x.rank:
        return wide
    sizes = zip(x.shape, before.shape, after.shape, wide.shape, strict=True)
    return wide.with_shape(first if old == new else other for first, old, new, other in sizes)


class CallOnce(Op, builtin="CALL_ONCE", options="CallOnceOptions"):
    """Runs the initializer on the first invocation only. Signatures may share one."""

    init_subgraph: Graph

    effect = Effect.WRITES
    shares_subgraphs = True

    def crossings(self) -> list[Crossing]:
        return call_crossings(self, self.init_subgraph)

    def infer(self) -> list[TensorType]:
        return []


class StableHloComposite(Op, builtin="STABLEHLO_COMPOSITE", options="StableHLOCompositeOptions"):
    """A named op that carries its definition. `composite_attributes` is a flexbuffer map."""

    xs: list[Value]
    decomposition_subgraph: Graph
    composite_name: str
    composite_attributes: bytes = b""
    composite_version: int = 0

    folds = False
    # The options table calls these two by names that every op already has.
    option_names: ClassVar[dict[str, str]] = {
        "composite_name": "name",
        "composite_version": "version",
    }

    def crossings(self) -> list[Crossing]:
        return call_crossings(self, self.decomposition_subgraph)

    def infer(self) -> list[TensorType]:
        return outer_types(self.decomposition_subgraph, self.xs)
