"""TensorFlow's nodes as plain Python objects, which are cheap to make and to rearrange."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import Any, NamedTuple, TypeAlias

from tucano.errors import InvalidModelError, listing

# A node's name and the flat index of one of its outputs.
Port: TypeAlias = tuple[str, int]


class Node(NamedTuple):
    """`attributes` holds Python values (see the module `attributes`), without the op's defaults.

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


def sources(node: Node) -> list[str]:
    """The names of the nodes that it reads or waits for."""
    return [*(name for name, _ in node.inputs), *node.controls]


def reachable(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """These names, and all to which `neighbours` leads from them."""
    found = set(start)
    pending = list(found)
    while pending:
        for name in neighbours(pending.pop()):
            if name not in found:
                found.add(name)
                pending.append(name)
    return found


def _waits_for(body: Body) -> Callable[[Node], list[str]]:
    """The names of the nodes that must run before a node of this body."""
    fed_ports, fed_nodes = set(body.inputs), {name for name, _ in body.inputs}

    def waits_for(node: Node) -> list[str]:
        names = []
        for port in node.inputs:
            if port not in fed_ports:
                names.append(port[0])
        if node.controls:
            names += [name for name in node.controls if name not in fed_nodes]
        return names

    return waits_for


def prune(body: Body) -> Body:
    """Only the nodes that the outputs and controls need, in the same order. Cycles may remain."""
    waits_for, nodes = _waits_for(body), body.nodes
    needed: set[str] = set()
    pending = [Node(body.name, "", body.outputs, body.controls)]
    for user in pending:
        for name in waits_for(user):
            if name not in needed:
                if (node := nodes.get(name)) is None:
                    remedy = "The graph is incomplete: export it again."
                    cause = f"its input {name!r} does not exist"
                    raise InvalidModelError(cause, remedy, node=user.name)
                needed.add(name)
                pending.append(node)
    if len(needed) == len(nodes):
        return body
    return body.with_nodes(node for name, node in nodes.items() if name in needed)


def schedule(body: Body) -> list[Node]:
    """The nodes of a pruned body, each after all that it waits for, else in the body's order."""
    waits_for = _waits_for(body)
    done: dict[str, Node] = {}
    is_done = done.__contains__
    for root in body.nodes.values():
        if all(map(is_done, waits_for(root))):
            done[root.name] = root
            continue
        path = [(root, iter(waits_for(root)))]
        entered = {root.name}
        while path:
            node, rest = path[-1]
            name = next(filterfalse(is_done, rest), None)
            if name is None:
                done[node.name] = node
                path.pop()
            elif name in entered:
                names = [step.name for step, _ in path]
                cause = f"the graph has a cycle through {listing(names[names.index(name) :])}"
                raise InvalidModelError(cause, "Export the graph again.", node=name)
            else:
                entered.add(name)
                path.append((body.nodes[name], iter(waits_for(body.nodes[name]))))
    return list(done.values())
