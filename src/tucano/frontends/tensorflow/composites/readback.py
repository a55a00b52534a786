"""A body that calls TensorFlow is traced there, and its graph is read like any other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import tensorflow as tf

from tucano.composite import Composite
from tucano.composite.binding import Call
from tucano.errors import InvalidModelError, UsageError
from tucano.formats.tensorflow.graph import Body, Port, parse_port
from tucano.formats.tensorflow.library import Library
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef
from tucano.frontends.tensorflow.composites.tensorflow import (
    TensorFlowEngine,
    body_function,
    call_key,
)
from tucano.frontends.tensorflow.tracer import Tracer
from tucano.ir import Symbol, TensorType, Value

if TYPE_CHECKING:
    from tucano.frontends.tensorflow.composites.symbolic import SymbolicEngine


def trace_and_read(engine: SymbolicEngine, composite: Composite, call: Call) -> list[Any]:
    specs = tuple(_spec(x.type) for x in call.operands)
    known = engine.graphs.setdefault(composite, {})
    if (key := (call_key(composite, call), specs)) not in known:
        known[key] = _Traced(TensorFlowEngine(engine.composites), composite, call, specs)
    traced = known[key]
    call.attributes.update(traced.attributes)

    b, outer = engine.b, engine.tracer
    tracer = Tracer(traced.library, outer.options, outer.resources)
    scope = (b.origins[-1] if b.origins else composite.op_name) + "/"
    operands = [engine.unwrap(x) for x in call.operands]
    names = [(x, x.name) for x in operands if isinstance(x, Value)]
    operands += [b.constant(array) for array in traced.captured]
    try:
        results = tracer.prepare(traced.body(scope))(b, operands)
    except InvalidModelError as error:
        raise UsageError(error.cause, file=composite.place(), node=error.node) from error
    for result in results:
        if isinstance(result, Value) and result.name.startswith(scope):
            result.name = ""  # it is to have the name of the node
    for operand, name in names:
        operand.name = name
    return traced.results.on([engine.wrap(result) for result in results]).inputs  # type: ignore[no-any-return]


def _spec(type: TensorType) -> Any:
    shape = type.shape and [None if isinstance(size, Symbol) else size for size in type.shape]
    return tf.TensorSpec(shape, tf.as_dtype(str(type.dtype)))


class _Traced:
    def __init__(
        self, engine: TensorFlowEngine, composite: Composite, call: Call, specs: tuple[Any, ...]
    ) -> None:
        body = body_function(engine, composite, call)
        function = tf.function(body, autograph=False).get_concrete_function(*specs)
        if any(x.dtype == tf.resource for x in function.captured_inputs):
            cause = f"the function of {composite.op_name} uses a variable or a table of its own"
            raise UsageError(cause, "Make it an input.", file=composite.place())
        self.attributes = call.attributes
        self.captured = [x.numpy() for x in function.captured_inputs]
        self.results = Call(None, list(function.structured_outputs), {})
        self.library = Library(
            GraphDef.FromString(function.graph.as_graph_def().SerializeToString())
        )
        self._inputs = [parse_port(x.name) for x in function.inputs]
        self._outputs = [parse_port(x.name) for x in function.outputs]

    def body(self, scope: str) -> Body:
        """With names under that of the node which it stands for."""

        def ports(old: Any) -> list[Port]:
            return [(scope + name, index) for name, index in old]

        nodes = [
            node._replace(
                name=scope + node.name,
                inputs=ports(node.inputs),
                controls=[scope + name for name in node.controls],
            )
            for node in self.library.top_level_nodes().values()
        ]
        return Body(scope, {}, ports(self._inputs), ports(self._outputs)).with_nodes(nodes)
