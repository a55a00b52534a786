"""A body that calls TensorFlow is traced there, and its graph is read like any other."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tucano.composite import Composite
from tucano.composite.binding import Call
from tucano.composite.locations import own_code
from tucano.errors import InvalidModelError, UsageError
from tucano.formats.tensorflow.graph import Body, Port, parse_port
from tucano.formats.tensorflow.library import Library
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef
from tucano.frontends.tensorflow.composites.tensor import unwrap, wrap
from tucano.frontends.tensorflow.composites.tensorflow import (
    TensorFlowEngine,
    body_function,
    call_key,
)
from tucano.frontends.tensorflow.tracer import Tracer
from tucano.ir import Symbol, TensorType, Value
from tucano.ops import Builder


def trace_and_read(
    b: Builder,
    outer: Tracer,
    composite: Composite,
    call: Call,
    composites: Mapping[str, Composite],
    traces: dict[object, _Traced],
) -> list[Any]:
    """The results of a call. `traces` keeps the Composite's graphs for the calls that are alike."""
    specs = tuple(_spec(x.type) for x in call.operands)
    if (key := (call_key(composite, call), specs)) not in traces:
        traces[key] = _Traced(TensorFlowEngine(composites), composite, call, specs)
    traced = traces[key]
    call.attributes.update(traced.attributes)

    tracer = outer.for_library(traced.library)
    scope = (b.origins[-1] if b.origins else composite.op_name) + "/"
    operands = [unwrap(b, x) for x in call.operands]
    names = [(x, x.name) for x in operands if isinstance(x, Value)]
    operands += [b.constant(array) for array in traced.captured]
    try:
        with own_code(f"lowering the body of {composite.op_name}"):
            results = tracer.prepare(traced.body(scope))(b, operands)
    except InvalidModelError as error:
        raise UsageError(error.cause, file=composite.place(), node=error.node) from error
    for result in results:
        if isinstance(result, Value) and result.name.startswith(scope):
            result.name = ""  # it is to have the name of the node
    for operand, name in names:
        operand.name = name
    return traced.results.on([wrap(b, result) for result in results]).inputs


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
