"""TensorFlow's nodes as plain Python objects, which are cheap to make and to rearrange."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tucano.errors import InvalidModelError, listing

# A node's name and the flat index of one of its outputs.
Port: TypeAlias = tuple[str, int]


class Node(NamedTuple):
    """`attributes` holds Python values (see `tucano.tf.attributes`), without the op's defaults.

    Where an op takes a function, a `Body` may stand in place of a `FunctionName`.
    """

    name: str
    op: str
    inputs: Sequence[Port] = ()
    # The nodes that must run first.
    controls: Sequence[str] = ()
    attributes: Mapping[str, Any] = {}


class Body:
    """A function, or the part of a graph between some ports. Do not change it once it is in use.

    The ports in `inputs` are fed, and never computed: they need no node, and where there is one,
    it runs only if another of its outputs is wanted. `nodes` is keyed by name and may hold nodes
    that nothing needs. `controls` names nodes that must run although no output depends on them.
    """

    __slots__ = ("attributes", "controls", "inputs", "name", "nodes", "outputs")

    def __init__(
        self,
        name: str,
        nodes: Mapping[str, Node],
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        controls: Sequence[str] = (),
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.nodes = nodes
        self.inputs = inputs
        self.outputs = outputs
        self.controls = controls
        self.attributes: Mapping[str, Any] = {} if attributes is None else attributes

    def with_nodes(self, nodes: Iterable[Node]) -> Body:
        by_name = {node.name: node for node in nodes}
        return Body(self.name, by_name, self.inputs, self.outputs, self.controls, self.attributes)


def parse_port(text: str) -> Port:
    """Read `node` or `node:1`."""
    name, _, index = text.rpartition(":")
    return (name, int(index)) if name and index.isdecimal() and len(index) < 10 else (text, 0)


def port_name(port: Port) -> str:
    """The shortest name of a port: `node` or `node:1`."""
    return f"{port[0]}:{port[1]}" if port[1] else port[0]


class _Edges:
    """What each node of a body waits for."""

    def __init__(self, body: Body) -> None:
        self._fed_ports = set(body.inputs)
        self._fed_nodes = {name for name, _ in body.inputs}

    def into(self, inputs: Sequence[Port], controls: Sequence[str]) -> list[str]:
        names = [port[0] for port in inputs if port not in self._fed_ports]
        return names + [c for c in controls if c not in self._fed_nodes] if controls else names


def prune(body: Body) -> Body:
    """Only the nodes that the outputs and controls need, in the same order. Cycles may remain."""
    edges = _Edges(body)
    needed: set[str] = set()
    pending = [Node(body.name, "", body.outputs, body.controls)]
    while pending:
        user = pending.pop()
        for name in edges.into(user.inputs, user.controls):
            if name not in needed:
                if (node := body.nodes.get(name)) is None:
                    remedy = "The graph is incomplete: export it again."
                    cause = f"its input {name!r} does not exist"
                    raise InvalidModelError(cause, remedy, node=user.name)
                needed.add(name)
                pending.append(node)
    return body.with_nodes(node for name, node in body.nodes.items() if name in needed)


def schedule(body: Body) -> list[Node]:
    """The nodes of a pruned body, each after all that it waits for, else in the body's order."""
    edges = _Edges(body)
    done: dict[str, Node] = {}
    for root in body.nodes.values():
        waits_for = edges.into(root.inputs, root.controls)
        if all(map(done.__contains__, waits_for)):
            done.setdefault(root.name, root)
            continue
        path: list[tuple[Node, Iterator[str]]] = [(root, iter(waits_for))]
        entered = {root.name}
        while path:
            node, rest = path[-1]
            name = next((name for name in rest if name not in done), None)
            if name is None:
                done[node.name] = node
                path.pop()
            elif name in entered:
                names = [step.name for step, _ in path]
                cause = f"the graph has a cycle through {listing(names[names.index(name) :])}"
                raise InvalidModelError(cause, "Export the graph again.", node=name)
            else:
                entered.add(name)
                node = body.nodes[name]
                path.append((node, iter(edges.into(node.inputs, node.controls))))
    return list(done.values())
