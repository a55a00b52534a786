"""Turns prepared graphs into named nodes, and their subgraphs into functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tucano import ops
from tucano.backends.tensorflow.export.direct import as_call
from tucano.backends.tensorflow.export.names import Names, short_name
from tucano.backends.tensorflow.export.nodes import is_weight
from tucano.backends.tensorflow.export.resources import (
    Resource,
    Resources,
    Table,
    Variable,
    identity,
)
from tucano.errors import context
from tucano.formats.tensorflow.attributes import FunctionName
from tucano.formats.tensorflow.graph import Node, Port
from tucano.formats.tensorflow.op_defs import Argument, OpDef, find_op_def
from tucano.ir import DType, Effect, Graph, Op, Tensor, TensorType, Value, constant
from tucano.ir.dims import plain_dims
from tucano.ops.implementation import Implementation

# What exists once in a model, however many functions use it. A `Value` is a weight.
Shared: TypeAlias = Value | Resource

HANDLE = TensorType(DType.RESOURCE, ())
_COUNTER = TensorType(DType.INT32, ())
# Equal constants up to this size share a node.
_SMALL = 64


class Edge(NamedTuple):
    port: Port
    type: TensorType


class Parameter(NamedTuple):
    """`holds` is the type of the variable, if this is a handle to one."""

    name: str
    type: TensorType
    holds: TensorType | None = None


class Function(NamedTuple):
    name: str
    parameters: list[Parameter]
    nodes: list[Node]
    results: list[Edge]
    # The nodes that must run although no result depends on them.
    controls: list[str]
    attributes: dict[str, Any]


class Library:
    """The functions of an export. With `differentiable`, loops get the form that gradients need."""

    def __init__(self, resources: Resources, *, differentiable: bool) -> None:
        self.resources = resources
        self.differentiable = differentiable
        self.functions: list[Function] = []
        self.names = Names()


def shape_attribute(type: TensorType) -> tuple[int, ...] | None:
    return None if type.shape is None else tuple(plain_dims(type.shape))


class Emitter:
    """The nodes of a GraphDef or of one function. `provide` makes the edge for a shared thing."""

    def __init__(self, library: Library, provide: Callable[[Emitter, Shared], Edge]) -> None:
        self.library = library
        self.names = Names()
        self.nodes: list[Node] = []
        self.parameters: list[Parameter] = []
        # Ops with effects run in the order of the graph, each waiting for the one before.
        self.last_effect: list[str] = []
        # Nodes for these values get these names, which `names` has given out already.
        self.reserved: dict[Value, str] = {}
        self._provide = provide
        self._edges: dict[object, Edge] = {}

    def add(
        self,
        name: str,
        op: str,
        inputs: Sequence[Edge],
        types: Sequence[TensorType],
        attributes: dict[str, Any] | None = None,
        controls: Sequence[str] = (),
    ) -> list[Edge]:
        """Add a node under a name from `names`. Attributes that the types imply are filled in."""
        attributes = attributes or {}
        if (op_def := find_op_def(op)) is not None:
            attributes = _completed(op_def, attributes, [e.type for e in inputs], types)
        self.nodes.append(Node(name, op, [edge.port for edge in inputs], controls, attributes))
        return [Edge((name, index), type) for index, type in enumerate(types)]

    def constant(self, wish: str, tensor: Tensor) -> Edge:
        type = TensorType(tensor.dtype, tensor.shape)
        return self.add(self.names.fresh(wish), "Const", [], [type], {"value": tensor})[0]

    def parameter(self, wish: str, type: TensorType, holds: TensorType | None = None) -> Edge:
        stem = "".join(c if c.isascii() and c.isalnum() else "_" for c in wish.lower())
        name = self.names.fresh(stem if stem[:1].isalpha() else f"arg_{stem}")
        type = HANDLE if type.dtype is DType.RESOURCE else type  # a table's has one axis in TFLite
        self.parameters.append(Parameter(name, type, holds))
        return Edge((name, 0), type)

    def capture(self, shared: Shared) -> Edge:
        """A further parameter, through which the caller hands in a shared thing."""
        if isinstance(shared, Value):
            return self.parameter(short_name(shared.name) or "weights", shared.type)
        holds = shared.type if isinstance(shared, Variable) else None
        return self.parameter(shared.name, HANDLE, holds)

    def handle(self, resource: Resource) -> Edge:
        """The node that names a resource."""
        name = self.names.fresh(resource.name)
        if isinstance(resource, Table):
            dtypes = {"key_dtype": resource.key_dtype, "value_dtype": resource.value_dtype}
            return self.add(name, "HashTableV2", [], [HANDLE], {"shared_name": name, **dtypes})[0]
        type = {"dtype": resource.type.dtype, "shape": shape_attribute(resource.type)}
        return self.add(name, "VarHandleOp", [], [HANDLE], {"shared_name": name, **type})[0]

    def shared(self, shared: Shared) -> Edge:
        if shared not in self._edges:
            self._edges[shared] = self._provide(self, shared)
        return self._edges[shared]

    def edge(self, value: Value, user: str = "") -> Edge:
        tensor = value.constant
        if tensor is None:
            return self._edges[value]
        if is_weight(value):
            value.name = value.name or f"{user}/weights"
            return self.shared(value)
        key: object = value
        if tensor.size <= _SMALL and tensor.dtype is not DType.STRING:
            key = tensor.dtype, tensor.shape, tensor.numpy().tobytes()
        if key not in self._edges:
            self._edges[key] = self.constant(short_name(value.name) or f"{user}/Const", tensor)
        return self._edges[key]

    def emit(self, graph: Graph, inputs: Sequence[Edge]) -> list[Edge]:
        """Add the nodes of a graph, and return its outputs."""
        self._edges.update(zip(graph.inputs, inputs, strict=True))
        self.last_effect = []
        for op in graph:
            with context(node=op.label):
                self._edges.update(zip(op.outputs, self._emit_op(op), strict=True))
        return [self.edge(value, "output") for value in graph.outputs]

    def function(self, wish: str, results: Sequence[Edge], **attributes: Any) -> FunctionName:
        """Close this emitter's nodes into a function of the library."""
        results = [
            edge
            if edge.type.dtype is DType.RESOURCE
            else self.add(self.names.fresh("Identity"), "Identity", [edge], [edge.type])[0]
            for edge in results
        ]
        name = self.library.names.fresh(f"tucano_{wish}")
        function = Function(
            name, self.parameters, self.nodes, results, self.last_effect, attributes
        )
        self.library.functions.append(function)
        return FunctionName(name, {})

    def _emit_op(self, op: Op) -> Sequence[Edge]:
        if (key := identity(op)) is not None:
            return [self.shared(self.library.resources[key])]
        if isinstance(op, ops.If):
            return self._emit_if(op)
        if isinstance(op, ops.While):
            return self._emit_while(op)
        if isinstance(op, Implementation):
            return self._emit_call(op)
        call = as_call(op)
        name = self._name(op, call.op)
        inputs = [self.edge(value, name) for value in call.inputs]
        return self._add_op(
            op, name, call.op, inputs, [v.type for v in op.outputs], call.attributes
        )

    def _name(self, op: Op, kind: str) -> str:
        if op.outputs and op.output in self.reserved:
            return self.reserved[op.output]
        if op.outputs and op.output.name:
            return self.names.fresh(short_name(op.output.name))
        return self.names.fresh(f"{short_name(op.label)}/{kind}" if op.origins else kind)

    def _add_op(
        self,
        op: Op,
        name: str,
        kind: str,
        inputs: Sequence[Edge],
        types: Sequence[TensorType],
        attributes: dict[str, Any],
    ) -> list[Edge]:
        if op.effect is Effect.NONE:
            return self.add(name, kind, inputs, types, attributes)
        controls, self.last_effect = self.last_effect, [name]
        return self.add(name, kind, inputs, types, attributes, controls)

    def _nested(
        self, graphs: Sequence[Graph], counters: int = 0
    ) -> tuple[list[tuple[Emitter, list[Edge]]], list[Shared]]:
        """Emit graphs that take the same parameters: counters, their inputs, and all they share."""
        captured: dict[Shared, None] = {}

        def provide(inner: Emitter, shared: Shared) -> Edge:
            captured[shared] = None
            return inner.capture(shared)

        emitted = []
        for graph in graphs:
            inner = Emitter(self.library, provide)
            for _ in range(counters):
                inner.parameter("counter", _COUNTER)
            inputs = [inner.parameter(short_name(v.name) or "x", v.type) for v in graph.inputs]
            emitted.append((inner, inner.emit(graph, inputs)))
        own = counters + len(graphs[0].inputs)
        for inner, _ in emitted:
            names = [inner.shared(shared).port[0] for shared in captured]
            by_name = {parameter.name: parameter for parameter in inner.parameters}
            inner.parameters[own:] = [by_name[name] for name in names]
        return emitted, list(captured)

    def _emit_call(self, op: Implementation) -> list[Edge]:
        name, types = self._name(op, kind := "PartitionedCall"), [v.type for v in op.outputs]
        ((body, results),), captured = self._nested([op.body])
        function = body.function("call", results, _implements=FunctionName(op.implements, op.attrs))
        return self._add_op(
            op, name, kind, self._operands(op.xs, captured, name), types, {"f": function}
        )

    def _operands(self, values: list[Value], captured: list[Shared], user: str) -> list[Edge]:
        return [*(self.edge(value, user) for value in values), *map(self.shared, captured)]

    def _emit_if(self, op: ops.If) -> list[Edge]:
        kind = "StatelessIf" if op.effect is Effect.NONE else "If"
        name, types = self._name(op, kind), [value.type for value in op.outputs]
        ((then, then_results), (other, else_results)), captured = self._nested(op.subgraphs)
        attributes = {
            "then_branch": then.function("then", then_results),
            "else_branch": other.function("else", else_results),
            "output_shapes": list(map(shape_attribute, types)),
        }
        inputs = self._operands(op.operands, captured, name)
        return self._add_op(op, name, kind, inputs, types, attributes)

    def _emit_while(self, op: ops.While) -> list[Edge]:
        """For gradients, TensorFlow expects an iteration count and its limit ahead of the rest."""
        kind = "StatelessWhile" if op.effect is Effect.NONE else "While"
        name = self._name(op, kind)
        counters = 2 if self.library.differentiable else 0
        ((test, (condition,)), (body, results)), captured = self._nested(op.subgraphs, counters)
        if condition.type.shape != ():
            inputs = [condition, test.edge(constant([], DType.INT32), "scalar")]
            scalar = condition.type.with_shape(())
            (condition,) = test.add(test.names.fresh("scalar"), "Reshape", inputs, [scalar])
        given = [Edge((p.name, 0), p.type) for p in body.parameters]
        results = [*given[:counters], *results, *given[counters + len(results) :]]
        if counters:
            inputs = [given[0], body.edge(constant(1), "count")]
            results[:1] = body.add(body.names.fresh("count"), "AddV2", inputs, [_COUNTER])
        types = [
            before.type.widened(after.type) for before, after in zip(given, results, strict=True)
        ]
        attributes = {
            "cond": test.function("while_cond", [condition]),
            "body": body.function("while_body", results),
            "output_shapes": list(map(shape_attribute, types)),
        }
        operands = [*[constant(0), constant(-1)][:counters], *op.xs]
        inputs = self._operands(operands, captured, name)
        outputs = self._add_op(op, name, kind, inputs, types, attributes)
        return outputs[counters : counters + len(op.outputs)]


def _completed(
    op_def: OpDef,
    given: dict[str, Any],
    inputs: Sequence[TensorType],
    outputs: Sequence[TensorType],
) -> dict[str, Any]:
    """Add the types and lengths. Defaults are left out, so that older releases load the node."""
    attributes = dict(given)
    for arguments, types in ((op_def.inputs, inputs), (op_def.outputs, outputs)):
        _imply(arguments, [type.dtype for type in types], attributes)
    return {
        name: value
        for name, value in attributes.items()
        if name == "T" or name not in op_def.attributes or not _is_default(op_def, name, value)
    }


def _is_default(op_def: OpDef, name: str, value: Any) -> bool:
    return isinstance(value, int | DType) and value == op_def.attributes[name].default


def _imply(arguments: Sequence[Argument], dtypes: list[DType], attributes: dict[str, Any]) -> None:
    """A node with several lists on one side came from TensorFlow, and has their lengths."""
    if sum(bool(a.number_attr or a.type_list_attr) for a in arguments) > 1:
        return
    start = 0
    for argument in arguments:
        is_list = argument.number_attr or argument.type_list_attr
        items = dtypes[start : start + (len(dtypes) - len(arguments) + 1 if is_list else 1)]
        start += len(items)
        if argument.number_attr:
            attributes.setdefault(argument.number_attr, len(items))
        if argument.type_list_attr:
            attributes.setdefault(argument.type_list_attr, items)
        if argument.type_attr and items:
            attributes.setdefault(argument.type_attr, items[0])
