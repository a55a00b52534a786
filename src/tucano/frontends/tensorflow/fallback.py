"""Nodes that stay TensorFlow ops, with the best types that can be found for their results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tensorflow.graph import Body, Node, Port, port_name
from tucano.formats.tensorflow.library import Library
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.lower.registry import (
    Function,
    Handle,
    ValueOrHandle,
    implied_attributes,
)
from tucano.frontends.tensorflow.lower.resources import Resource, Resources
from tucano.ir import DType, TensorType, Value
from tucano.ir.dims import fresh_dims, open_dims
from tucano.ops import Builder, TfOp

# Where an input pipeline hands over its data.
PIPELINE_ENDS = ("IteratorGetNext", "QueueDequeue")
_DECODERS = ("Decode", "ParseExample", "ParseSingleExample", "ParseSequenceExample", "ReadFile")
_STALE_ANNOTATIONS = ("_class", "_output_shapes")
_MOST_RESULTS = 4096


class Fallback:
    """Adds a `TfOp` for a node that is not lowered, for Flex or TensorFlow to run."""

    def __init__(
        self, library: Library, options: ImportOptions, resources: Resources | None
    ) -> None:
        self._library = library
        self._options = options
        self._resources = resources
        self._expected: dict[Body, dict[Port, DType]] = {}
        # Whether such an op has a result of which too little is known to lower its users.
        self._has_opaque_results = False
        # False if the user's inputs contradict the shapes that the graph has recorded.
        self.sizes_hold = True

    def unknown(
        self, b: Builder, node: Node, operands: list[ValueOrHandle], within: Function
    ) -> list[Value]:
        """For an op that has no lowering."""
        reason = ""
        if node.op.startswith(PIPELINE_ENDS + _DECODERS):
            used = [port for port in self.expected_dtypes(within.body) if port[0] == node.name]
            flags = " ".join(f"--input {port_name(port)}" for port in sorted(used)[:4])
            reason = f"it loads or decodes data. Feed what it gives with {flags or '--input'}"
            if self._has_other_signatures():
                reason += ", or choose another --signature"
        return self._add(b, node, operands, within, reason)

    def _has_other_signatures(self) -> bool:
        return self._resources is not None and len(self._resources.program.signatures) > 1

    def refused(
        self,
        b: Builder,
        node: Node,
        operands: list[ValueOrHandle],
        within: Function,
        refusal: UnsupportedError,
    ) -> list[Value]:
        """For a node that its lowering has refused."""
        if any(isinstance(value, Body) for value in node.attributes.values()):
            raise refusal  # v1 control flow, which was never one node
        follows = self._has_opaque_results and any(
            isinstance(x, Value) and _is_opaque(x.type) for x in operands
        )
        inner = f"node {refusal.node!r}: " if refusal.node else ""
        reason = f"{inner}{refusal.cause}. {refusal.remedy}".removesuffix(". ")
        return self._add(b, node, operands, within, reason, follows=follows)

    def kept(
        self,
        b: Builder,
        node: Node,
        operands: list[ValueOrHandle],
        within: Function,
        lowered: Sequence[Value],
    ) -> list[Value]:
        """The node itself in place of its decomposition, which has told the types."""
        had_opaque_results = self._has_opaque_results
        results = self._add(b, node, operands, within, "")
        self._has_opaque_results = had_opaque_results
        for result, value in zip(results, lowered, strict=False):
            result.type = result.type.with_shape(value.type.shape)
        if results and isinstance(op := results[0].producer, TfOp):
            op.types = tuple(result.type for result in results)
        return results

    def _add(
        self,
        b: Builder,
        node: Node,
        operands: list[ValueOrHandle],
        within: Function,
        reason: str,
        *,
        follows: bool = False,
    ) -> list[Value]:
        if self._resources is not None and self._resources.initializing:
            for resource in operands:
                if isinstance(resource, Resource):
                    resource.unknown_writer = f"{node.op}, which cannot be converted"
            return b.add_all(TfOp([], tuple(self._types(node, within)), node.op, {}))

        op_def = self._library.op_def(node.op)
        writes = op_def is not None and any(argument.is_ref for argument in op_def.inputs)
        values = [self._operand(b, node, x, reason, writes) for x in operands]
        attributes: dict[str, Any] = {}
        if op_def is not None:
            attributes = implied_attributes(op_def, op_def.group(values, node.attributes))
        attributes |= node.attributes
        types = self._types(node._replace(attributes=attributes), within)
        self._has_opaque_results |= any(map(_is_opaque, types))
        for annotation in _STALE_ANNOTATIONS:
            attributes.pop(annotation, None)
        stateful = writes or (not types if op_def is None else op_def.stateful)
        op = TfOp([*values], tuple(types), node.op, attributes, reason, follows, stateful)
        return b.add_all(op)

    def _operand(
        self, b: Builder, node: Node, x: ValueOrHandle, reason: str, writes: bool
    ) -> Value:
        if not isinstance(x, Handle):
            return x
        cause = f"{node.op} cannot be converted" + (f": {reason}" if reason else "")
        try:
            value = x.as_operand(b)
        except UnsupportedError as error:
            raise UnsupportedError(cause, f"It works on a {x.noun}.") from error
        # The Flex delegate cannot reach TFLite's variables, and a read value is no reference.
        if writes or (self._options.target.flex_ops and value.dtype is DType.RESOURCE):
            raise UnsupportedError(cause, "It works on a variable: choose outputs before it.")
        return value

    def _dtypes(self, node: Node) -> list[DType] | None:
        op_def = self._library.op_def(node.op)
        return op_def.dtypes(op_def.outputs, node.attributes) if op_def else None

    def _types(self, node: Node, within: Function) -> list[TensorType]:
        shapes = _listed(node, ("_output_shapes", "output_shapes", "Sout"), tuple | None)
        dtypes = self._dtypes(node)
        if dtypes is None:
            dtypes = _listed(node, ("_output_types",), DType)
            expected = self.expected_dtypes(within.body)
            count = len(shapes)
            if node.name in within.last_output or (node.name, 0) in expected:
                count = max(count, within.last_output.get(node.name, 0) + 1)
            if count > _MOST_RESULTS:
                raise InvalidModelError(f"{node.op} is said to have {count} outputs")
            own = next(iter(_listed(node, ("out_type", "dtype", "T"), DType)), DType.UNKNOWN)
            guesses = [expected.get((node.name, i), DType.UNKNOWN) for i in range(count)]
            dtypes += [own if d is DType.UNKNOWN else d for d in guesses[len(dtypes) :]]
        if len(shapes) != len(dtypes):
            shapes = [None] * len(dtypes)
        dims = open_dims if self.sizes_hold else lambda shape: fresh_dims(len(shape))
        return [TensorType(d, s and dims(s)) for d, s in zip(dtypes, shapes, strict=True)]

    def expected_dtypes(self, body: Body) -> dict[Port, DType]:
        """For each port that is used, the type that its users declare."""
        if body not in self._expected:
            expected = self._expected[body] = dict.fromkeys(body.outputs, DType.UNKNOWN)
            for node in body.nodes.values():
                op_def = self._library.op_def(node.op)
                try:
                    dtypes = op_def.dtypes(op_def.inputs, node.attributes) if op_def else []
                except (InvalidModelError, UnsupportedError):
                    dtypes = []
                for index, port in enumerate(node.inputs):
                    if index < len(dtypes):
                        expected[port] = dtypes[index]
                    expected.setdefault(port, DType.UNKNOWN)
        return self._expected[body]


def _listed(node: Node, names: Sequence[str], kind: Any) -> list[Any]:
    """The first of these attributes that holds one or more values of that kind, as a list."""
    for name in names:
        if name in node.attributes:
            value = node.attributes[name]
            values = list(value) if isinstance(value, list) else [value]
            if values and all(isinstance(item, kind) for item in values):
                return values
    return []


def _is_opaque(type: TensorType) -> bool:
    return type.shape is None or type.dtype.kind in "?RV"
