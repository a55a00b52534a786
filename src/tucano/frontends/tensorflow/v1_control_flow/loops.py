"""Turns the frames between Enter and Exit nodes into While nodes."""

from __future__ import annotations

from collections import defaultdict

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tensorflow.graph import Body, Node, Port, schedule

_REMEDY = "Export the graph again, with tf.compat.v1.enable_control_flow_v2()."


def structure_loops(body: Body) -> Body:
    """Replace each outermost frame. Its Exit nodes stay, as aliases of the loop's results."""
    if not any(node.op == "Enter" for node in body.nodes.values()):
        return body
    frames = _frames(body)
    members: dict[str, list[Node]] = defaultdict(list)
    for node in body.nodes.values():
        if frames[node.name]:
            members[frames[node.name][0]].append(node)

    nodes = {name: node for name, node in body.nodes.items() if not frames[name]}
    for inside in members.values():
        own = [node for node in inside if len(frames[node.name]) == 1]
        nodes.update((node.name, node) for node in _Frame(inside, own).as_nodes())
    for name, _ in body.outputs:
        if name in body.nodes and name not in nodes:
            cause, remedy = "an output is inside a loop", "Choose a node after the loop."
            raise UnsupportedError(cause, remedy, node=name)
    return body.with_nodes(nodes.values())


def _frames(body: Body) -> dict[str, tuple[str, ...]]:
    """The frames that each node runs in, outermost first."""
    back_edges = {name for name, node in body.nodes.items() if node.op == "NextIteration"}
    forward = body.with_nodes(
        node._replace(inputs=[port for port in node.inputs if port[0] not in back_edges])
        if node.op == "Merge"
        else node
        for node in body.nodes.values()
    )
    runs_in: dict[str, tuple[str, ...]] = {}
    delivers_to: dict[str, tuple[str, ...]] = {}
    for node in schedule(forward):
        sources = [*(name for name, _ in node.inputs), *node.controls]
        path = max((delivers_to.get(name, ()) for name in sources), key=len, default=())
        if node.op == "Enter":
            path += (str(node.attributes.get("frame_name")),)
        runs_in[node.name] = path
        delivers_to[node.name] = path[:-1] if node.op == "Exit" else path
    return runs_in


class _Frame:
    """`inside` has all of a loop's nodes; `own` leaves out those of nested loops."""

    def __init__(self, inside: list[Node], own: list[Node]) -> None:
        self.nodes = {node.name: node for node in inside}
        self.own: dict[str, dict[str, Node]] = defaultdict(dict)
        for node in own:
            self.own[node.op][node.name] = node
            arity = {"Enter": 1, "Exit": 1, "LoopCond": 1, "Switch": 2}.get(node.op)
            if arity not in (None, len(node.inputs)):
                cause = f"{node.op} takes {arity} inputs, not {len(node.inputs)}"
                raise InvalidModelError(cause, _REMEDY, node=node.name)
        if len(self.own["LoopCond"]) != 1:
            cause = f"its loop has {len(self.own['LoopCond'])} conditions"
            raise UnsupportedError(cause, _REMEDY, node=own[0].name)
        (self.condition,) = self.own["LoopCond"].values()
        self.switches = {
            name: node
            for name, node in self.own["Switch"].items()
            if node.inputs[1][0] == self.condition.name
        }

    def as_nodes(self) -> list[Node]:
        """The While node, and an alias for each Exit."""
        name, enters = self.condition.name, self.own["Enter"]
        # For each port that the loop's functions are fed: its first value, and its next one.
        first: dict[Port, Port] = {}
        following: dict[Port, Port] = {}
        for merge in self.own["Merge"].values():
            ahead = [port for port in merge.inputs if port[0] in enters]
            back = [port for port in merge.inputs if port[0] in self.own["NextIteration"]]
            if back and (len(ahead), len(merge.inputs)) != (1, 2):
                cause = "a loop variable does not have one first and one next value"
                raise UnsupportedError(cause, _REMEDY, node=merge.name)
            if back:
                first[merge.name, 0] = enters[ahead[0][0]].inputs[0]
                following[merge.name, 0] = back[0]

        fed = {*enters, *(merge for merge, _ in first), *self.own["Exit"]}
        inner = [self._plain(node) for node in self.nodes.values() if node.name not in fed]
        controls = [control for enter in enters.values() for control in enter.controls]
        for i, node in enumerate(inner):
            for port in node.inputs:
                if port[0] in enters:
                    first[port] = enters[port[0]].inputs[0]
                elif port[0] not in self.nodes:
                    first[port] = port
            for control in node.controls:
                if control in enters:
                    controls.append(enters[control].inputs[0][0])
                elif control not in self.nodes:
                    controls.append(control)
            kept = [c for c in node.controls if c in self.nodes and c not in fed]
            inner[i] = node._replace(controls=kept)

        nodes, ports = {node.name: node for node in inner}, list(first)
        functions = {
            "cond": Body(name, nodes, ports, [(name, 0)]),
            "body": Body(name, nodes, ports, [following.get(port, port) for port in ports]),
        }
        positions = {port: i for i, port in enumerate(ports)}
        return [
            Node(name, "While", list(first.values()), controls, functions),
            *(
                Node(node.name, "Identity", [(name, self._position(node, positions))])
                for node in self.own["Exit"].values()
            ),
        ]

    def _plain(self, node: Node) -> Node:
        """Within one iteration, the loop's own control nodes only pass their data on."""
        if node.name in self.switches:
            return Node(node.name, "IdentityN", [node.inputs[0]] * 2, node.controls)
        if node is self.condition or node.name in self.own["NextIteration"]:
            return Node(node.name, "Identity", node.inputs, node.controls)
        return node

    def _position(self, leaving: Node, positions: dict[Port, int]) -> int:
        """Which loop variable an Exit gives."""
        port = leaving.inputs[0]
        while port not in positions:
            node = self.nodes.get(port[0])
            if not (node and node.inputs and (node.op == "Identity" or node.name in self.switches)):
                cause = "what leaves the loop here is no loop variable"
                raise UnsupportedError(cause, _REMEDY, node=leaving.name)
            port = node.inputs[0]
        return positions[port]
