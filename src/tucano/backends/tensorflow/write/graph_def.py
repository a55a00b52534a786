"""A frozen GraphDef, binary or text, written one node at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from google.protobuf import text_format

from tucano.backends.tensorflow.export import prepare
from tucano.backends.tensorflow.export.emitter import (
    Edge,
    Emitter,
    Library,
    Shared,
    shape_attribute,
)
from tucano.backends.tensorflow.export.names import short_name, valid_name
from tucano.backends.tensorflow.export.resources import Resources, Table, Variable
from tucano.backends.tensorflow.export.state import State
from tucano.backends.tensorflow.write.messages import (
    VERSIONS,
    all_nodes,
    check_size,
    count_ops,
    fill_library,
    fill_node,
)
from tucano.formats.tensorflow.graph import parse_port
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef
from tucano.ir import Effect, Model, Note, Signature, SplatTensor, Value

# No node has more outputs that anyone would fetch, so a greater number is part of a name.
_MOST_PORTS = 1024


def write_graph_def(
    model: Model, path: Path, *, text: bool, fake_quant: bool, allow_custom_ops: bool
) -> Mapping[str, int]:
    """Returns how often each op occurs."""
    resources = prepare(
        model, fake_quant=fake_quant, allow_custom_ops=allow_custom_ops, trainable=False
    )
    top = Emitter(Library(resources, differentiable=False), _provide)
    # Every name that a caller needs is taken before any other node can have it.
    entries = [
        _Entry(top, s, "" if s is model.signatures[0] else f"{s.key}/") for s in model.signatures
    ]
    initializer = top.names.fresh("init") if resources else ""
    for entry in entries:
        entry.emit()
    if resources:
        top.add(initializer, "NoOp", [], [], controls=list(_initialize(top, resources)))
        message = f"run the node {initializer!r} once to set up the graph's variables and tables"
        model.notes.append(Note("notice", message))

    functions = top.library.functions
    check_size(all_nodes(top.nodes, functions), "Write a SavedModel, which keeps weights apart.")
    with open(path, "wb") as file:
        # Messages that follow one another merge, in either format.
        for node in top.nodes:
            part = GraphDef()
            fill_node(part.node.add(), node)
            file.write(_serialized(part, text))
        rest = GraphDef(versions=VERSIONS)
        fill_library(rest.library, top.nodes, functions)
        file.write(_serialized(rest, text))
    return count_ops(all_nodes(top.nodes, functions))


def _serialized(message: GraphDef, text: bool) -> bytes:
    if not text:
        return message.SerializeToString(deterministic=True)
    return text_format.MessageToBytes(message)


def _provide(top: Emitter, shared: Shared) -> Edge:
    if not isinstance(shared, Value):
        return top.handle(shared)
    assert shared.constant is not None
    return top.constant(short_name(shared.name) or "weights", shared.constant)


def _initialize(top: Emitter, resources: Resources) -> Iterator[str]:
    for resource in resources.values():
        if isinstance(resource, Variable):
            op, tensors = "AssignVariableOp", [resource.contents]
        else:
            assert isinstance(resource, Table)
            op, tensors = "LookupTableImportV2", list(resource.contents or ())
        if tensors:
            handle = top.shared(resource)
            contents = [top.constant(f"{handle.port[0]}/initial", tensor) for tensor in tensors]
            # Readers know a variable's initializer by the name that TensorFlow gives it.
            role = "init" if isinstance(resource, Table) else "Assign"
            name = top.names.fresh(f"{handle.port[0]}/{role}")
            top.add(name, op, [handle, *contents], [])
            yield name


class _Entry:
    """A signature's part of the graph. An output called `node:1` can be fetched by that name."""

    def __init__(self, top: Emitter, signature: Signature, prefix: str) -> None:
        self._top, self._graph = top, signature.graph
        self._inputs = [top.names.fresh(prefix + key) for key in signature.input_keys]
        # For each node, the graph's output at each of its ports.
        self._outputs: dict[str, dict[int, int]] = {}
        given: dict[str, str] = {}
        passed = dict(zip(self._inputs, self._graph.inputs, strict=True))
        for position, key in enumerate(signature.output_keys):
            wish, port = parse_port(prefix + key)
            wish, port = (wish, port) if port < _MOST_PORTS else (prefix + key, 0)
            if not port and passed.get(valid_name(wish)) is self._graph.outputs[position]:
                continue
            if wish not in given or port in self._outputs[given[wish]]:
                given[wish] = top.names.fresh(wish)
            self._outputs.setdefault(given[wish], {})[port] = position

    def emit(self) -> None:
        top, graph = self._top, self._graph
        writes = any(op.effect is Effect.WRITES for op in graph)
        pending = {
            name: ports
            for name, ports in self._outputs.items()
            if writes or not self._name_producer(name, ports)
        }
        pairs = zip(self._inputs, graph.inputs, strict=True)
        results = top.emit(graph, [self._placeholder(name, value) for name, value in pairs])
        for name, ports in pending.items():
            any_output = next(iter(ports.values()))
            edges = [results[ports.get(port, any_output)] for port in range(max(ports) + 1)]
            op = "Identity" if len(edges) == 1 else "IdentityN"
            types, controls = [edge.type for edge in edges], top.last_effect if writes else ()
            top.add(name, op, edges, types, controls=controls)
        # Readers take the nodes that nothing uses for the outputs, in the order of the file.
        places = {name: place for place, name in enumerate(self._outputs)}
        top.nodes.sort(key=lambda node: places.get(node.name, -1))

    def _name_producer(self, name: str, ports: dict[int, int]) -> bool:
        """Give the name to the node that has these outputs at these ports, if it has no users."""
        op = self._graph.outputs[next(iter(ports.values()))].producer
        if op is None or not op.inputs or op.effect is not Effect.NONE:
            return False
        uses = {(port, *use) for port, value in enumerate(op.outputs) for use in value.uses}
        if uses != {(port, self._graph.end, position) for port, position in ports.items()}:
            return False
        self._top.reserved[op.output] = name
        return True

    def _placeholder(self, name: str, value: Value) -> Edge:
        top, attributes = self._top, {"shape": shape_attribute(value.type)}
        inputs: Sequence[Edge] = []
        if isinstance(value, State) and (shape := value.type.static_shape) is not None:
            inputs = [top.constant(f"{name}/zeros", SplatTensor(value.dtype, shape, 0))]
        op = "PlaceholderWithDefault" if inputs else "Placeholder"
        return top.add(name, op, inputs, [value.type], attributes)[0]
