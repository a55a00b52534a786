"""A GraphDef's nodes and functions as `Node` and `Body`. A function is parsed when first needed."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from sys import intern

from tucano.errors import InvalidModelError, UnsupportedError, context
from tucano.formats.tensorflow.attributes import Attributes, FunctionName, op_def_from_proto
from tucano.formats.tensorflow.graph import Body, Node, Port, parse_port
from tucano.formats.tensorflow.op_defs import REQUIRED, OpDef, find_op_def
from tucano.formats.tensorflow.schema import graph_pb2
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef
from tucano.formats.tensorflow.stored_graph import StoredGraph

_REMEDY = "The graph is malformed: export it again."


class Library(StoredGraph):
    """Parses a stored graph. `op_defs` may define ops that the table lacks."""

    def __init__(
        self, graph: GraphDef, file: Path | None = None, op_defs: Iterable[graph_pb2.OpDef] = ()
    ) -> None:
        super().__init__(graph, file)
        self._listed = {proto.name: proto for proto in op_defs}
        # May be added to, ahead of any parsing of functions.
        self.op_defs: dict[str, OpDef | None] = {}
        self._output_of_unknown: dict[str, str] = {}

    def op_def(self, op: str) -> OpDef | None:
        """The definition of a function, of one of TensorFlow's ops, or of a listed custom op."""
        if op not in self.op_defs:
            if op in self.functions:
                self.op_defs[op] = op_def_from_proto(self.functions[op].signature)
            elif (op_def := find_op_def(op)) or op not in self._listed:
                self.op_defs[op] = op_def
            else:
                self.op_defs[op] = op_def_from_proto(self._listed[op])
        return self.op_defs[op]

    def top_level_nodes(self) -> dict[str, Node]:
        """By name, in the file's order."""
        nodes: dict[str, Node] = {}
        for proto in self.graph.node:
            inputs, controls = [], []
            for text in proto.input[:]:
                if text[:1] == "^":
                    controls.append(text[1:])
                else:
                    inputs.append(parse_port(text) if ":" in text else (text, 0))
            if (name := proto.name) in nodes:
                raise InvalidModelError("two nodes have this name", _REMEDY, node=name)
            nodes[name] = Node(
                name, intern(proto.op), inputs, controls or (), Attributes(proto, self)
            )
        return nodes

    def body(self, function: FunctionName) -> Body:
        """A function's nodes, with the attributes that it leaves open filled in."""
        if (proto := self.functions.get(function.name)) is None:
            raise InvalidModelError(f"the function {function.name!r} does not exist", _REMEDY)
        signature = op_def_from_proto(proto.signature)
        bound = {
            name: function.attributes.get(name, attribute.default)
            for name, attribute in signature.attributes.items()
            if name in function.attributes or attribute.default is not REQUIRED
        }
        inputs = [(a.name, i) for a in signature.inputs for i in range(signature.length(a, bound))]
        arguments = {a.name: signature.length(a, bound) for a in signature.inputs}
        nodes: dict[str, Node] = {}
        for node in proto.node_def:
            if (name := node.name) in nodes or name in arguments:
                raise InvalidModelError("two nodes have this name", _REMEDY, node=name)
            nodes[name] = Node(name, node.op, [], [], Attributes(node, self, bound))

        def ports(text: str) -> list[Port]:
            name, *rest = text.split(":")
            if name in arguments:
                return [parse_port(text)] if rest else [(name, i) for i in range(arguments[name])]
            return self._output_ports(nodes[name], rest) if name in nodes else [(name, 0)]

        for node, parsed in zip(proto.node_def, nodes.values(), strict=True):
            for text in node.input[:]:
                if text[:1] == "^":
                    parsed.controls.append(text[1:])  # type: ignore[attr-defined]
                else:
                    parsed.inputs.extend(ports(text))  # type: ignore[attr-defined]
        outputs = []
        for result in signature.outputs:
            if result.name not in proto.ret:
                cause = f"the function {function.name!r} does not return its result {result.name!r}"
                raise InvalidModelError(cause, _REMEDY)
            outputs += ports(proto.ret[result.name])
        controls = sorted(proto.control_ret.values())
        return Body(function.name, nodes, inputs, outputs, controls, Attributes(proto, self, bound))

    def _output_ports(self, node: Node, path: list[str]) -> list[Port]:
        """What `node:argument` or `node:argument:index` stands for."""
        if not 1 <= len(path) <= 2 or not all(i.isdecimal() and len(i) < 10 for i in path[1:]):
            cause = f"{':'.join([node.name, *path])!r} is not the name of an output"
            raise InvalidModelError(cause, _REMEDY)
        index = int(path[1]) if path[1:] else 0
        op_def = self.op_def(node.op)
        if op_def is None:
            return [(node.name, self._guessed_start(node.op, path[0]) + index)]
        if path[1:] and op_def.outputs and op_def.outputs[0].name == path[0]:
            return [(node.name, index)]
        with context(node=node.name):
            start = op_def.output_index(path[0], node.attributes)
            if path[1:]:
                return [(node.name, start + index)]
            argument = next(a for a in op_def.outputs if a.name == path[0])
            return [(node.name, start + i) for i in range(op_def.length(argument, node.attributes))]

    def _guessed_start(self, op: str, argument: str) -> int:
        """Without a definition, only an op with one output argument can be understood."""
        if self._output_of_unknown.setdefault(op, argument) != argument:
            cause = f"the model does not define the op {op!r}, so its outputs have no known order"
            raise UnsupportedError(cause, "Define it as a Composite, or convert the SavedModel.")
        return 0
