"""A graph model of TensorFlow.js, as the frozen GraphDef that it was made from."""

from __future__ import annotations

import base64
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from google.protobuf import json_format

from tucano.errors import InvalidModelError, context
from tucano.formats.tensorflow import tensors
from tucano.formats.tensorflow.graph import Port, parse_port
from tucano.formats.tensorflow.library import Library
from tucano.formats.tensorflow.meta_graph import signature_ports
from tucano.formats.tensorflow.op_defs import find_op_def
from tucano.formats.tensorflow.program import Program, SignatureDef
from tucano.formats.tensorflow.schema import saved_model_pb2
from tucano.formats.tensorflow.schema.graph_pb2 import FunctionDef, GraphDef, NodeDef
from tucano.formats.tfjs.fusions import unfused
from tucano.formats.tfjs.manifest import Manifest
from tucano.formats.wire import COPY_AGAIN
from tucano.ir import DerivedTensor, Tensor

M = TypeVar("M", GraphDef, saved_model_pb2.SignatureDef)
Weights: TypeAlias = Mapping[str, deque[Tensor]]

_INITIALIZER = "initializer/"
_FILLERS = "InitializeTable", "LookupTableImport"
# The converter may drop a graph's version. Without one, a scalar input would have any shape.
_OLDEST_PRODUCER = 27


def graph_program(model: Mapping[str, Any], manifest: Manifest, file: Path) -> Program:
    """`model` is the JSON. Its topology may have been parsed already."""
    weights: dict[str, deque[Tensor]] = defaultdict(deque)
    for name, tensor in manifest.weights:
        weights[name].append(tensor)
    graph = _restored(model["modelTopology"], weights)
    metadata = model.get("userDefinedMetadata")
    signature = model.get("signature") or (isinstance(metadata, dict) and metadata.get("signature"))
    stored = _parsed(signature or {}, saved_model_pb2.SignatureDef())
    fillers: list[str] = []
    if initializer := model.get("modelInitializer"):
        fillers = _add_initializer(graph, _restored(initializer, weights))
        _feed_tables(graph, signature or {}, model.get("initializerSignature") or {})
    program = Program("GraphDef", Library(graph), file)
    program.init_ops, program.assets_folder = fillers, file.parent.absolute() / "assets"
    if stored.outputs:
        # Tables, and inputs that the converter has pruned, are listed too.
        fed = {node.name for node in graph.node if node.op.startswith("Placeholder")}
        inputs = {k: port for k, port in _ports(stored.inputs).items() if port[0] in fed}
        program.signatures["serving_default"] = SignatureDef(inputs, _ports(stored.outputs))
    return program


def _ports(infos: Mapping[str, saved_model_pb2.TensorInfo]) -> dict[str, Port]:
    return {key.removesuffix(":0"): port for key, port in signature_ports(infos).items()}


def _parsed(value: Any, message: M) -> M:
    try:
        return json_format.ParseDict(_with_base64(value), message, ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, ValueError, RecursionError) as error:
        raise InvalidModelError(f"the graph is damaged ({error!s:.200})", COPY_AGAIN) from error


def _with_base64(value: Any, key: str = "") -> Any:
    """The converter from before 1.0 wrote a string as the list of its bytes."""
    if isinstance(value, dict):
        return {name: _with_base64(inner, name) for name, inner in value.items()}
    if not isinstance(value, list):
        return value
    if key == "s" and value and isinstance(value[0], int):
        return base64.b64encode(bytes(value)).decode()
    return [_with_base64(inner, key) for inner in value]


def _restored(topology: Any, weights: Weights) -> GraphDef:
    graph = topology if isinstance(topology, GraphDef) else _parsed(topology, GraphDef())
    if not graph.node:
        raise InvalidModelError("the graph has no nodes", "Export the model again.")
    graph.versions.producer = max(graph.versions.producer, _OLDEST_PRODUCER)
    for nodes in graph.node, *(function.node_def for function in graph.library.function):
        plain = [part for node in nodes for part in unfused(node)]
        del nodes[:]
        nodes.extend(plain)
        for node in nodes:
            _drop_stale_attributes(node)
            if node.op == "Const":
                with context(node=node.name):
                    _fill(node, weights)
    for node in graph.node:
        _set_inputs(node, [x for x in node.input if not x.startswith("^unused_control_flow_input")])
    for function in graph.library.function:
        _name_outputs(function)
    return graph


def _set_inputs(node: NodeDef, inputs: list[str]) -> None:
    del node.input[:]
    node.input.extend(inputs)


def _drop_stale_attributes(node: NodeDef) -> None:
    """A node that was fused away has become an Identity, with all the attributes that it had."""
    node.device = ""
    for key in list(node.attr):
        if key == "_class" or (node.op == "Identity" and key != "T"):
            del node.attr[key]


def _fill(node: NodeDef, weights: Weights) -> None:
    """The shards have 32 bits for an int64 or a float64, and the node has the true type."""
    proto = node.attr["value"].tensor
    if not weights[node.name]:
        if proto.tensor_content or any(f.name.endswith("_val") for f, _ in proto.ListFields()):
            return
        raise InvalidModelError("the manifest has no weight for this constant", COPY_AGAIN)
    stored = weights[node.name].popleft()
    dtype = tensors.dtype_from_proto(proto.dtype or node.attr["dtype"].type)
    if dtype.numpy.hasobject != stored.dtype.numpy.hasobject:
        raise InvalidModelError(f"a constant of {dtype} is stored as {stored.dtype}", COPY_AGAIN)
    proto.Clear()
    tensors.tensor_to_proto(DerivedTensor(dtype, stored.shape, np.asarray, [stored]), proto)


def _name_outputs(function: FunctionDef) -> None:
    """In a function, an input names an output of its op, and fusing has changed the ops."""
    op_defs = {node.name: find_op_def(node.op) for node in function.node_def}

    def renamed(text: str) -> str:
        name, *rest = text.split(":")
        if (op_def := op_defs.get(name)) is None or not op_def.outputs:
            return text
        if rest and rest[0] in (output.name for output in op_def.outputs):
            return text
        return f"{name}:{op_def.outputs[0].name}:0"

    for node in function.node_def:
        _set_inputs(node, [renamed(text) for text in node.input])
    for key in list(function.ret):
        function.ret[key] = renamed(function.ret[key])


def _add_initializer(graph: GraphDef, initializer: GraphDef) -> list[str]:
    """Returns the nodes that fill tables. A table that both graphs name is one table."""
    shared = _tables(graph.node) & _tables(initializer.node)

    def moved(text: str) -> str:
        name = text.removeprefix("^")
        is_shared = parse_port(name)[0] in shared
        return text if is_shared else f"{text.removesuffix(name)}{_INITIALIZER}{name}"

    fillers = []
    for node in initializer.node:
        if node.name not in shared:
            node.name = moved(node.name)
            _set_inputs(node, [moved(text) for text in node.input])
            graph.node.append(node)
            if node.op.startswith(_FILLERS) or node.op == "StatefulPartitionedCall":
                fillers.append(node.name)
    known = {function.signature.name for function in graph.library.function}
    functions = initializer.library.function
    graph.library.function.extend(f for f in functions if f.signature.name not in known)
    return fillers


def _tables(nodes: Iterable[NodeDef]) -> set[str]:
    return {node.name for node in nodes if node.op.startswith("HashTable")}


def _feed_tables(graph: GraphDef, signature: Any, initializer_signature: Any) -> None:
    """From TensorFlow 2, a table is an input, with the id of one of the initializer's outputs."""

    def by_id(infos: Mapping[str, Any]) -> dict[Any, str]:
        return {x["resourceId"]: x["name"] for x in infos.values() if "resourceId" in x}

    nodes = {node.name: node for node in graph.node}
    try:
        made = by_id(initializer_signature.get("outputs", {}))
        for resource, name in by_id(signature.get("inputs", {})).items():
            node = nodes[parse_port(name)[0]]
            dtype = node.attr["dtype"].type
            node.CopyFrom(NodeDef(name=node.name, op="Identity"))
            node.input.append(_INITIALIZER + made[resource])
            node.attr["T"].type = dtype
    except (AttributeError, KeyError, TypeError) as error:
        cause = "the model's tables do not fit its initializer"
        raise InvalidModelError(cause, COPY_AGAIN) from error
