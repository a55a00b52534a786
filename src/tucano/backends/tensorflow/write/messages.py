"""Nodes and functions as TensorFlow's messages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from tucano.backends.tensorflow.export.emitter import Function, shape_attribute
from tucano.errors import UnsupportedError, context
from tucano.formats.tensorflow.attributes import FunctionName, set_attribute, set_attributes
from tucano.formats.tensorflow.graph import Node, Port, port_name
from tucano.formats.tensorflow.op_defs import OUTPUT_NAMES, find_op_def
from tucano.formats.tensorflow.schema.graph_pb2 import (
    FunctionDef,
    FunctionDefLibrary,
    NodeDef,
    OpDef,
    VersionDef,
)
from tucano.formats.tensorflow.tensors import dtype_to_proto, shape_to_proto
from tucano.ir import SplatTensor, Tensor, TensorType

# The first in which a placeholder can be a scalar. Later ones only forbid older ops.
VERSIONS = VersionDef(producer=22)
_LARGEST_MESSAGE = 2**31 - 1
_NODE_BYTES = 200


def all_nodes(nodes: Iterable[Node], functions: Iterable[Function]) -> Iterator[Node]:
    yield from nodes
    for function in functions:
        yield from function.nodes


def count_ops(nodes: Iterable[Node]) -> Counter[str]:
    return Counter(node.op for node in nodes)


def check_size(nodes: Iterable[Node], remedy: str) -> None:
    size = 0
    for node in nodes:
        stored = [v for v in node.attributes.values() if isinstance(v, Tensor)]
        size += _NODE_BYTES + sum(t.nbytes for t in stored if not isinstance(t, SplatTensor))
    if size > _LARGEST_MESSAGE:
        cause = f"the graph would take {size / 2**30:.1f} GiB, and TensorFlow reads at most 2"
        raise UnsupportedError(cause, remedy)


def fill_node(proto: NodeDef, node: Node, refer: Callable[[Port], str] = port_name) -> None:
    proto.name, proto.op = node.name, node.op
    proto.input.extend([*map(refer, node.inputs), *(f"^{name}" for name in node.controls)])
    with context(node=node.name):
        set_attributes(proto.attr, node.attributes, node.op)


def fill_library(
    proto: FunctionDefLibrary, nodes: Sequence[Node], functions: Sequence[Function]
) -> None:
    """Our own functions, and those that nodes brought along from TensorFlow."""
    for function in functions:
        _fill_function(proto.function.add(), function)
    brought = {
        definition.signature.name: definition
        for node in all_nodes(nodes, functions)
        for value in node.attributes.values()
        for function in (value if isinstance(value, list) else [value])
        if isinstance(function, FunctionName) and function.library is not None
        for definition in function.library.definitions(function.name)
    }
    proto.function.extend(brought.values())


def _is_stateful(node: Node) -> bool:
    op_def = find_op_def(node.op)
    return op_def is None or op_def.stateful


def _fill_function(proto: FunctionDef, function: Function) -> None:
    signature = proto.signature
    signature.name = function.name
    signature.is_stateful = any(map(_is_stateful, function.nodes))
    nodes = {node.name: node for node in function.nodes}

    def refer(port: Port) -> str:
        name, index = port
        return f"{name}:{_output_name(nodes[name], index)}" if name in nodes else name

    holds = {}
    for parameter in function.parameters:
        holds[parameter.name] = parameter.holds
        _fill_argument(signature.input_arg.add(), parameter.name, parameter.type, parameter.holds)
    shapes = [shape_attribute(parameter.type) for parameter in function.parameters]
    set_attribute(proto.attr["_input_shapes"], shapes, "list(shape)")
    set_attributes(proto.attr, function.attributes)
    for node in function.nodes:
        fill_node(proto.node_def.add(), node, refer)
    stem = "result"
    while any(name.startswith(stem) for name in holds):
        stem += "_"
    for index, (port, type) in enumerate(function.results):
        _fill_argument(signature.output_arg.add(), f"{stem}{index}", type, holds.get(port[0]))
        proto.ret[f"{stem}{index}"] = refer(port)
    for name in function.controls:
        signature.control_output.append(name)
        proto.control_ret[name] = name


def _fill_argument(
    proto: OpDef.ArgDef, name: str, type: TensorType, holds: TensorType | None
) -> None:
    proto.name, proto.type = name, dtype_to_proto(type.dtype)
    if holds is not None:
        proto.handle_data.add(dtype=dtype_to_proto(holds.dtype), shape=shape_to_proto(holds.shape))


def _output_name(node: Node, index: int) -> str:
    """In a function, an output is known by its argument's name and its place in that."""
    if (op_def := find_op_def(node.op)) is not None:
        for argument in op_def.outputs:
            if index < (length := op_def.length(argument, node.attributes)):
                return f"{argument.name}:{index}"
            index -= length
    elif isinstance(names := node.attributes.get(OUTPUT_NAMES), list) and index < len(names):
        return str(names[index])
    return f"output:{index}"
