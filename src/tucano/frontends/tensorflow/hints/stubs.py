"""Rewrites a GraphDef so that one node, a stub, stands for each hinted region."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tensorflow.attributes import Attributes, set_attributes
from tucano.formats.tensorflow.graph import (
    Body,
    Node,
    Port,
    port_name,
    prune,
    reachable,
    schedule,
    sources,
)
from tucano.formats.tensorflow.library import Library
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef
from tucano.frontends.tensorflow.hints import INPUT_INDICES, LSTM, RNN
from tucano.frontends.tensorflow.hints.authoring import HintUsageError
from tucano.frontends.tensorflow.hints.marks import (
    CHILDREN,
    LINKS,
    Hint,
    Operand,
    find_hints,
    is_mapping_of_children,
)
from tucano.frontends.tensorflow.hints.originals import record_originals, restore_originals
from tucano.frontends.tensorflow.hints.regions import (
    Region,
    Regions,
    closure_error,
    outermost,
    reads_unmarked,
    without_back_edges,
)
from tucano.ir import ArrayTensor, DType

_STACK, _UNSTACK = "OpHintStack-", "OpHintUnstack-"
_LOOPS = ("While", "StatelessWhile")


def find_all_hinted_output_nodes(session: Any = None, graph_def: Any = None) -> list[str]:
    """The nodes that freezing must keep, for the hints to stay whole."""
    library = Library(GraphDef.FromString(_graph_def(session, graph_def).SerializeToString()))
    hints = find_hints(library.top_level_nodes())
    return [mark.name for hint in hints for mark in hint.output_marks]


def convert_op_hints_to_stubs(
    session: Any = None,
    graph_def: Any = None,
    write_callback: Callable[[Any, str], object] | None = None,
) -> Any:
    """A new GraphDef in which each hinted region is one node, whose op is the hint's name.

    The regions of recurrent stubs are kept in its library, since converting needs them.
    `write_callback` is called with that GraphDef and a comment.
    """
    given = _graph_def(session, graph_def)
    graph = GraphDef.FromString(given.SerializeToString())
    restore_originals(graph)
    stubber = _Stubber(Library(graph))
    recurrent = stubber.run()
    _chain_stacks(stubber.nodes)
    stubbed = _written(graph, stubber.nodes)
    if recurrent:
        others = _Stubber(Library(graph))
        others.run(spared=recurrent)
        record_originals(_written(graph, others.nodes), stubbed)
    result = type(given).FromString(stubbed.SerializeToString())
    if write_callback is not None:
        write_callback(result, "stubs")
    return result


def _graph_def(session: Any, graph_def: Any) -> Any:
    if (session is None) == (graph_def is None):
        raise HintUsageError("give either a session or a graph_def")
    return graph_def if session is None else session.graph_def


class _Stubber:
    def __init__(self, library: Library) -> None:
        self._library = library
        self.nodes = library.top_level_nodes()
        # The nodes of loop bodies that have been brought out for the parent at hand.
        self._copies: set[str] = set()
        # For each node that is gone, the stub in its place.
        self._successors: dict[str, str] = {}
        whole = prune(Body("", self.nodes, [], [], list(self.nodes)))
        read = {name for node in self.nodes.values() for name in sources(node)}
        # A loop's builder leaves a node on each of its results, wanted or not.
        self._unread = {
            name for name in self.nodes.keys() - read if self._ends_loop(self.nodes[name])
        }
        self._regions = Regions(without_back_edges(whole), self._unread)

    def run(self, spared: Collection[str] = ()) -> set[str]:
        """Replace all hints but those of these uuids. Returns those that gave recurrent stubs."""
        recurrent = set()
        for region in outermost(self._find_regions()):
            if region.hint.uuid not in spared and self._replace(region) & {LSTM, RNN}:
                recurrent.add(region.hint.uuid)
        for name in self._unread & self.nodes.keys():
            if not self._successors.keys().isdisjoint(s for s, _ in self.nodes[name].inputs):
                del self.nodes[name]
        for name, node in self.nodes.items():
            controls = dict.fromkeys(self._successors.get(c, c) for c in node.controls)
            self.nodes[name] = node._replace(controls=list(controls))
        return recurrent

    def _find_regions(self) -> list[Region]:
        regions = [self._regions.of(hint) for hint in find_hints(self.nodes) if hint.outputs]
        return [
            r for r in regions if all(INPUT_INDICES not in n.attributes for n in r.nodes.values())
        ]

    def _replace(self, region: Region) -> set[str]:
        """Returns the ops of the stubs."""
        hint = region.hint
        if error := closure_error(region):
            raise error
        stubs, needed = [hint], set[str]()
        if hint.level > 1:
            loops = [node for node in region.nodes.values() if node.op in _LOOPS]
            stubs = self._children(hint, loops)
            needed = self._ancestors(mark.name for stub in stubs for mark in stub.input_marks)
        for port in region.extras:
            if port[0] in self._regions.variable and port[0] not in needed:
                raise reads_unmarked(hint, port)
        gone = region.nodes.keys() - needed - {mark.name for mark in hint.output_marks}
        for name in gone:
            del self.nodes[name]
        names = [self._add_stub(stub) for stub in stubs]
        self._successors |= dict.fromkeys(gone, names[-1])
        return {stub.name for stub in stubs}

    def _ends_loop(self, node: Node) -> bool:
        copied = (self.nodes[name].op for name, _ in node.inputs if node.op == "Identity")
        return node.op == "Exit" or any(op in _LOOPS for op in copied)

    def _ancestors(self, names: Iterable[str]) -> set[str]:
        return reachable(names, lambda name: [source for source, _ in self.nodes[name].inputs])

    def _add(self, node: Node) -> Port:
        name = node.name
        while name in self.nodes:
            name += "_"
        self.nodes[name] = node._replace(name=name)
        return name, 0

    def _add_stub(self, hint: Hint) -> str:
        inputs, filler = [], None
        for index in range(max(hint.inputs, default=-1) + 1):
            if index in hint.inputs:
                inputs.append(self._operand(hint.inputs[index]))
                continue
            value = {"dtype": DType.FLOAT32, "value": ArrayTensor(np.array([-1], np.float32))}
            filler = filler or self._add(Node(f"Const{hint.uuid}", "Const", attributes=value))
            inputs.append(filler)
        types = [
            _dtype(hint.outputs[index]) if index in hint.outputs else DType.FLOAT32
            for index in range(max(hint.outputs) + 1)
        ]
        attributes = hint.options | {
            INPUT_INDICES: list(hint.inputs),
            "_output_types": types,
            "_output_quantized": False,
        }
        name, _ = self._add(Node(hint.uuid, hint.name, inputs, attributes=attributes))
        for index, operand in hint.outputs.items():
            ports = [(name, index)]
            if operand.stacked:
                sizes = {"num": len(operand.marks), "T": _dtype(operand)}
                unpack = Node(_UNSTACK + operand.marks[0].name, "Unpack", ports, (), sizes)
                unpacked, _ = self._add(unpack)
                ports = [(unpacked, i) for i in range(len(operand.marks))]
            for mark, port in zip(operand.marks, ports, strict=True):
                self.nodes[mark.name] = mark._replace(inputs=[port], controls=())
        return name

    def _operand(self, operand: Operand) -> Port:
        ports = [(mark.name, 0) for mark in operand.marks]
        if not operand.stacked:
            return ports[0]
        sizes = {"N": len(ports), "T": _dtype(operand)}
        return self._add(Node(_STACK + ports[0][0], "Pack", ports, (), sizes))

    def _children(self, parent: Hint, loops: list[Node]) -> list[Hint]:
        """The hints in the parent's loops, with their operands brought out and linked."""
        children = [child for loop in loops for child in self._hints_in(loop)]
        if not children:
            cause = f"the hint {parent.name!r} of level {parent.level} has no hints in a loop"
            raise UnsupportedError(cause, "Build the loop with control flow v2.")
        inputs, outputs = [dict(c.inputs) for c in children], [dict(c.outputs) for c in children]
        entering, between, leaving = _links(parent)
        for own, childs in entering:
            inputs[0][_index(inputs[0], childs)] = parent.inputs[_index(parent.inputs, own)]
        for later in range(1, len(children)):
            earlier = outputs[later - 1]
            for to, source in between:
                to, source = _index(inputs[later], to), _index(earlier, source)
                self._require_direct(parent, inputs[later][to], earlier[source])
                inputs[later][to] = earlier[source]
        for own, childs in leaving:
            outputs[-1][_index(outputs[-1], childs)] = parent.outputs[_index(parent.outputs, own)]
        linked = [
            child._replace(inputs=given, outputs=results)
            for child, given, results in zip(children, inputs, outputs, strict=True)
        ]
        self._drop_unneeded_copies(linked)
        return linked

    def _hints_in(self, loop: Node) -> list[Hint]:
        """Copies the loop's body out, as it is on the first trip."""
        body = self._library.body(loop.attributes["body"])
        if len(body.inputs) != len(loop.inputs):
            raise InvalidModelError("a loop and its body differ in their operands", node=loop.name)
        names = {n: f"{loop.name}/{n}" if n in self.nodes else n for n in body.nodes}
        ports = dict(zip(body.inputs, loop.inputs, strict=True))
        copies = {}
        for node in schedule(body):
            inputs = [ports.get(port) or (names[port[0]], port[1]) for port in node.inputs]
            copies[names[node.name]] = Node(names[node.name], node.op, inputs, (), node.attributes)
        self.nodes |= copies
        self._copies |= copies.keys()
        order = list(copies)
        hints = [hint for hint in find_hints(copies) if hint.outputs]
        return sorted(hints, key=lambda h: min(order.index(mark.name) for mark in h.output_marks))

    def _require_direct(self, parent: Hint, operand: Operand, result: Operand) -> None:
        name, wanted = operand.marks[0].name, result.marks[0].name
        while name != wanted and self.nodes[name].op == "Identity":
            name = self.nodes[name].inputs[0][0]
        if name != wanted:
            cause = f"the region hinted {parent.name!r} has {name!r} between two of its children"
            raise UnsupportedError(cause, "Stubs would lose that. Convert the graph as it is.")

    def _drop_unneeded_copies(self, children: list[Hint]) -> None:
        results = {mark.name for child in children for mark in child.output_marks}
        operands = [mark.name for child in children for mark in child.input_marks]
        for name in results & self._copies:
            self.nodes[name] = self.nodes[name]._replace(inputs=())
        needed = self._ancestors(operands) | results
        for name in self._copies - needed:
            del self.nodes[name]
        self._copies.clear()


def _dtype(operand: Operand) -> Any:
    return operand.marks[0].attributes["T"]


def _links(parent: Hint) -> list[list[tuple[int, int]]]:
    try:
        mapping = json.loads(parent.marks[0].attributes.get(CHILDREN, ""))
    except (TypeError, ValueError):
        mapping = None
    if not is_mapping_of_children(mapping):
        raise InvalidModelError(f"the hint {parent.name!r} has no valid {CHILDREN}")
    return [[(link[a], link[b]) for link in mapping[key]] for key, (a, b) in LINKS.items()]


def _index(side: Mapping[int, Operand], index: int) -> int:
    """-1 stands for the highest."""
    if (found := max(side, default=-1) if index == -1 else index) not in side:
        raise InvalidModelError(f"a hint's mapping of children names the unused index {index}")
    return found


def _chain_stacks(nodes: dict[str, Node]) -> None:
    """Where one stub's unstacked result is stacked again, whole and in order, pass it on."""
    shortcuts: dict[Port, Port] = {}
    bypassed = []
    for pack in [node for node in nodes.values() if node.op == "Pack" and node.inputs]:
        paths = [list(_through_identities(nodes, port)) for port in pack.inputs]
        unpack = nodes[paths[0][-1][0]]
        if unpack.op != "Unpack" or not (_is_ours(pack) or _is_ours(unpack)):
            continue
        whole = [(unpack.name, index) for index in range(unpack.attributes["num"])]
        axes = {node.attributes.get("axis", 0) for node in (pack, unpack)}
        if [path[-1] for path in paths] == whole and len(axes) == 1:
            if _is_ours(pack):
                shortcuts[pack.name, 0] = unpack.inputs[0]
                del nodes[pack.name]
            else:  # its name may be that of an output
                dtype = {"T": pack.attributes["T"]}
                nodes[pack.name] = Node(pack.name, "Identity", unpack.inputs, pack.controls, dtype)
            bypassed += [name for path in paths for name, _ in path]
    for name, node in nodes.items():
        nodes[name] = node._replace(inputs=[shortcuts.get(port, port) for port in node.inputs])
    readers = Counter(name for node in nodes.values() for name in sources(node))
    for name in bypassed:
        if name in nodes and not readers[name]:
            readers.subtract(sources(nodes.pop(name)))


def _is_ours(node: Node) -> bool:
    return node.name.startswith((_STACK, _UNSTACK))


def _through_identities(nodes: Mapping[str, Node], port: Port) -> Iterable[Port]:
    yield port
    while (node := nodes[port[0]]).op == "Identity" and not node.controls:
        yield (port := node.inputs[0])


def _written(original: GraphDef, nodes: Mapping[str, Node]) -> GraphDef:
    graph = GraphDef()
    graph.CopyFrom(original)
    del graph.node[:]
    for node in nodes.values():
        proto = graph.node.add()
        if isinstance(node.attributes, Attributes):
            proto.MergeFromString(node.attributes.owner.SerializeToString())
        else:
            set_attributes(proto.attr, node.attributes, node.op)
        proto.name, proto.op = node.name, node.op
        proto.input[:] = [*map(port_name, node.inputs), *(f"^{name}" for name in node.controls)]
    return graph
