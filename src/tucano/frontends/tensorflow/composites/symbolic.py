"""The engine of a conversion. Each op is lowered as it is called, so shapes are known at once."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tucano.composite import Composite
from tucano.composite.binding import Call, leaves
from tucano.composite.calls import run_body
from tucano.composite.dtypes import DataType, Shape
from tucano.composite.locations import came_through, own_code
from tucano.errors import InvalidModelError, TucanoError, UnsupportedError, UsageError
from tucano.formats.tensorflow.graph import Body, Node
from tucano.formats.tensorflow.op_defs import OUTPUT_NAMES, OpDef
from tucano.frontends.keeping import keep_region
from tucano.frontends.tensorflow.composites.tensor import (
    SymbolicTensor,
    is_of_tensorflow,
    unwrap,
    wrap,
)
from tucano.frontends.tensorflow.lower.registry import as_value
from tucano.frontends.tensorflow.tracer import TracedFunction, Tracer
from tucano.ir import DType, Tensor, TensorType, Value
from tucano.ops import Builder, TfOp

# A loop's length may be an attribute, and so come from the model.
MOST_CALLS = 200_000


class _NeedsTensorFlow(BaseException):
    """A body has handed over one of TensorFlow's tensors. No `except` of the user's may see it."""


def _may_work_in_tensorflow(error: TucanoError) -> bool:
    """Whether TensorFlow has refused our tensor, or ours lacks a method that its own may have."""
    cause = error.__cause__ or error
    if isinstance(cause, AttributeError) and isinstance(
        cause.obj, SymbolicTensor | Shape | DataType
    ):
        return sys.modules.get("tensorflow") is not None
    return came_through(cause, "tensorflow")


def _name_outputs(result: Value, op_def: OpDef, results: list[Any]) -> None:
    """In a SavedModel's functions, a node's outputs go by the names in its definition."""
    if isinstance(op := result.producer, TfOp):
        pairs = zip(op_def.outputs, results, strict=True)
        names = [f"{a.name}:{index}" for a, xs in pairs for index, _ in enumerate(leaves(xs))]
        op.attrs[OUTPUT_NAMES] = names


class SymbolicEngine:
    """`traces` holds the graphs of the bodies that only TensorFlow could run, for later calls."""

    own_dtype = DataType

    def __init__(
        self,
        b: Builder,
        tracer: Tracer,
        composites: Mapping[str, Composite],
        traces: dict[Composite, Any],
    ) -> None:
        self.b = b
        self.tracer = tracer
        self.composites = composites
        self.traces = traces
        self._calls = 0

    def dtype_of(self, x: Any) -> DType | None:
        if is_of_tensorflow(x):
            raise _NeedsTensorFlow
        return x.type.dtype if isinstance(x, SymbolicTensor) else None

    def constant(self, tensor: Tensor) -> SymbolicTensor:
        return wrap(self.b, self.b.constant(tensor))

    def apply(self, call: Call) -> list[Any]:
        op_def = call.op_def
        assert op_def is not None
        self._calls += 1
        if self._calls > MOST_CALLS:
            raise UnsupportedError(f"its Composite expands to over {MOST_CALLS:,} ops")
        operands = [
            x.variable if argument.is_ref and x.variable else unwrap(self.b, x)
            for argument, given in zip(op_def.inputs, call.inputs, strict=True)
            for x in leaves(given)
        ]
        scope = self.b.origins[-1] + "/" if self.b.origins else ""
        node = Node(scope + op_def.name, op_def.name, attributes=call.attributes)
        within = TracedFunction(self.tracer, Body(node.name, {}, [], []))
        try:
            with own_code(f"lowering node {node.name!r} ({node.op})"):
                lowered = self.tracer.lower(self.b, node, operands, within)
        except InvalidModelError as error:  # the fault is the body's, and not the model's
            raise UsageError(f"in {op_def.name}, {error.cause}") from error
        results = [wrap(self.b, result) for result in lowered]
        # A lowering may leave out the last results, which matters only if they are used.
        dtypes = op_def.dtypes(op_def.outputs, call.attributes)
        for index, dtype in list(enumerate(dtypes))[len(results) :]:
            label = f"output {index} of {op_def.name}"
            results.append(SymbolicTensor(self.b, None, TensorType(dtype, None), label=label))
        return results

    def expand(self, composite: Composite, call: Call) -> list[Any]:
        options = self.tracer.options
        if not options.keep:
            return self._inline(composite, call)
        kept = composite.op_name in options.keep
        operands = [as_value(self.b, unwrap(self.b, x)) for x in call.operands] if kept else []
        inner: list[Any] = []

        def body(b: Builder, parameters: Sequence[Value]) -> list[Value]:
            inner[:] = self._inline(composite, call.on([wrap(self.b, x) for x in parameters]))
            return [as_value(b, unwrap(self.b, x)) for x in leaves(inner)]

        values = keep_region(self.b, composite.op_name, call.attributes, operands, body, options)
        if values is None:
            return self._inline(composite, call)
        if options.target.has_tensorflow_ops and call.op_def and values:
            _name_outputs(values[0], call.op_def, inner)
        return Call(None, inner, {}).on([wrap(self.b, value) for value in values]).inputs

    def _inline(self, composite: Composite, call: Call) -> list[Any]:
        """`tf.raw_ops` refuses our tensors. The body then runs again, on TensorFlow's."""
        if composite not in self.traces:
            try:
                return run_body(self, composite, call)
            except _NeedsTensorFlow:
                pass
            except TucanoError as error:
                if not _may_work_in_tensorflow(error):
                    raise
        from tucano.frontends.tensorflow.composites.readback import trace_and_read

        traces = self.traces.setdefault(composite, {})
        return trace_and_read(self.b, self.tracer, composite, call, self.composites, traces)
