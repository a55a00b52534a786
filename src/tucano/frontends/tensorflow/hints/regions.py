"""The nodes between a hint's marks, and what crosses that border without a mark."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.graph import (
    Body,
    Node,
    Port,
    port_name,
    reachable,
    schedule,
    sources,
)
from tucano.frontends.tensorflow.hints.marks import Hint
from tucano.frontends.tensorflow.lower.basics import PLACEHOLDERS

# Stands for the body's own outputs among the readers of a tensor.
RESULT = ""


class Region(NamedTuple):
    hint: Hint
    # With the output marks and without the input marks, each after what it needs.
    nodes: Mapping[str, Node]
    # What it reads without a mark. That is harmless if it turns out to be constant.
    extras: list[Port]
    # Its inner tensors that are read from outside, each with the name of a reader.
    leaks: list[tuple[Port, str]]
    # A tensor that it needs, and that needs it.
    feedback: str | None


def without_back_edges(body: Body) -> Body:
    """Gives a graph with v1 loops an order: each Exit waits for the whole of its loop."""
    nodes = dict(body.nodes)

    def feeding(node: Node, position: int) -> Node:
        return body.nodes[node.inputs[position][0]] if position < len(node.inputs) else node

    ends: dict[str, list[str]] = defaultdict(list)
    for switch in (node for node in body.nodes.values() if node.op.endswith("Switch")):
        merge = feeding(switch, 0)
        if merge.op.endswith("Merge") and feeding(merge, 1).op.endswith("NextIteration"):
            ends[feeding(switch, 1).name].append(feeding(merge, 1).name)
            nodes[merge.name] = merge._replace(inputs=merge.inputs[:1])
    for node in body.nodes.values():
        if node.op.endswith("Exit"):
            condition = feeding(feeding(node, 0), 1).name
            nodes[node.name] = node._replace(controls=[*node.controls, *ends[condition]])
    return body.with_nodes(nodes.values())


class Regions:
    """Finds regions in one body. What the `idle` nodes read does not count as a leak."""

    def __init__(self, body: Body, idle: Collection[str] = ()) -> None:
        self._body = body
        self._fed = set(body.inputs)
        self._position: dict[str, int] = {}
        self._users: dict[str, list[Node]] = defaultdict(list)
        # The nodes that depend on the body's inputs.
        self.variable = {name for name, _ in body.inputs}
        for node in schedule(body):
            self._position[node.name] = len(self._position)
            if node.op in PLACEHOLDERS or not self.variable.isdisjoint(sources(node)):
                self.variable.add(node.name)
            for name in sources(node) if node.name not in idle else ():
                self._users[name].append(node)
        result = Node(RESULT, "", body.outputs)
        for name, _ in body.outputs:
            self._users[name].append(result)

    def of(self, hint: Hint) -> Region:
        nodes = self._inside(hint)
        entries = {mark.name for mark in hint.input_marks}
        exits = {mark.name for mark in hint.output_marks}
        read = dict.fromkeys(port for node in nodes.values() for port in node.inputs)
        extras = [port for port in read if port[0] not in nodes and port[0] not in entries]
        leaks = [
            (port, user.name)
            for name in nodes
            for user in self._users[name]
            if name not in exits and user.name not in nodes
            for port in user.inputs
            if port[0] == name
        ]
        return Region(hint, nodes, extras, leaks, self._feedback(nodes))

    def _inside(self, hint: Hint) -> dict[str, Node]:
        """What leads from the inputs to the outputs, and the constants that only this needs."""
        nodes = self._body.nodes
        entries = {mark.name for mark in hint.input_marks}
        inside = {mark.name for mark in hint.output_marks}
        stops = entries | {name for name, _ in self._fed}
        needed = reachable(inside, lambda name: () if name in stops else sources(nodes[name]))
        ordered = [nodes[name] for name in sorted(needed - stops, key=self._position.__getitem__)]
        reached = set(entries)
        for node in ordered:
            if any(name in reached for name, _ in node.inputs):
                reached.add(node.name)
        inside |= reached - entries
        for node in reversed(ordered):
            users = self._users[node.name]
            if node.name not in self.variable and all(user.name in inside for user in users):
                inside.add(node.name)
        return {node.name: node for node in ordered if node.name in inside}

    def _feedback(self, nodes: Mapping[str, Node]) -> str | None:
        first = min(map(self._position.__getitem__, nodes))

        def earlier(name: str) -> list[str]:
            later = self._position.get(name, -1) > first and name not in nodes
            return sources(self._body.nodes[name]) if later else []

        outer = [name for node in nodes.values() for name in sources(node) if name not in nodes]
        return min(reachable(outer, earlier) & nodes.keys(), default=None)

    def is_read_outside(self, mark: Node, region: Region) -> bool:
        return any(user.name not in region.nodes for user in self._users[mark.name])


def outermost(regions: Iterable[Region]) -> list[Region]:
    """Those that lie in no other."""
    found, taken = [], set[str]()
    for region in sorted(regions, key=lambda region: -len(region.nodes)):
        if taken.isdisjoint(mark.name for mark in region.hint.output_marks):
            found.append(region)
            taken.update(region.nodes)
    return found


def reads_unmarked(hint: Hint, port: Port) -> InvalidModelError:
    if any(mark.name == port[0] for mark in hint.marks):
        cause = f"it reads {port_name(port)!r}, which its aggregate passes over"
        return _not_closed(hint, cause, 'Use aggregate="stack", or a tag of its own.')
    cause = f"it reads {port_name(port)!r}, which has no mark"
    return _not_closed(hint, cause, "Pass that through add_input, and use the tensor it returns.")


def closure_error(region: Region) -> InvalidModelError | None:
    """What keeps one op from taking the region's place, its extras aside."""
    for port, reader in region.leaks:
        where = "an output" if reader == RESULT else f"read by {reader!r}"
        cause = f"its inner tensor {port_name(port)!r} is {where}"
        remedy = "Pass that through add_output, and use the tensor it returns."
        return _not_closed(region.hint, cause, remedy)
    if region.feedback is not None:
        cause = f"{region.feedback!r} leaves it and comes back in"
        return _not_closed(region.hint, cause, "Use a new OpHint for each part.")
    return None


def _not_closed(hint: Hint, cause: str, remedy: str) -> InvalidModelError:
    return InvalidModelError(f"the region hinted {hint.name!r} is not closed: {cause}", remedy)
