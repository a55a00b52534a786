"""Turns the nodes between Switch and Merge into If and Case nodes.

A Switch makes all but one of its outputs dead, a node with a dead input is dead, and a Merge takes
its one live input. So each port has a guard: the outcomes that it needs in order to be live.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tensorflow.graph import Body, Node, Port, reachable, schedule, sources
from tucano.formats.tensorflow.op_defs import find_op_def
from tucano.ir import ArrayTensor, DType

_SWITCHES = ("Switch", "_SwitchN")
_REMEDY = "Export the graph again, with tf.compat.v1.enable_control_flow_v2()."
_REPEATABLE = ("Assert", "ReadVariableOp")
_MOST_BRANCHES = 1 << 12


class _Choice(NamedTuple):
    """What some Switch nodes decide. `depth` counts the enclosing choices on the same selector."""

    selector: Port
    branches: int
    by_index: bool
    depth: int


_Guard: TypeAlias = frozenset[tuple[_Choice, int]]
_ALWAYS: _Guard = frozenset()


class _Guards:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.fed = set(body.inputs)
        self.position = {name: i for i, name in enumerate(body.nodes)}
        self.of_node: dict[str, _Guard] = {}
        # What each Switch decides, and what each Merge of several inputs ends.
        self.choices: dict[str, _Choice] = {}
        # A Merge's inputs, in the order of the branches.
        self.arms: dict[str, list[Port]] = {}
        # The most Merges on a path to each node. Those of one level do not depend on each other.
        self.levels: dict[str, int] = {}
        for node in schedule(body):
            self._visit(node)
        # TensorFlow fails if an output is dead, so what the outputs need may be taken for granted.
        self.granted = _ALWAYS.union(*map(self.of_port, body.outputs))

    def of_port(self, port: Port) -> _Guard:
        name, index = port
        if port in self.fed:
            return _ALWAYS
        if self.body.nodes[name].op in _SWITCHES:
            return self.of_node[name] | {(self.choices[name], index)}
        return self.of_node[name]

    def always_runs(self, name: str) -> bool:
        return self.of_node.get(name, _ALWAYS) <= self.granted

    def always_lives(self, port: Port) -> bool:
        return self.of_port(port) <= self.granted

    def _visit(self, node: Node) -> None:
        level = max((self.levels.get(name, 0) for name in sources(node)), default=0)
        self.levels[node.name] = level + 1 if node.op == "Merge" else level
        guard = _ALWAYS.union(*map(self.of_port, node.inputs))
        if node.op != "Merge":
            guard = guard.union(*(self.of_node.get(name, _ALWAYS) for name in node.controls))
        elif len(node.inputs) != 1:
            choice = self.choices[node.name] = self._ended_by(node, guard)
            guard = frozenset(outcome for outcome in guard if outcome[0] != choice)
        if node.op in _SWITCHES:
            self.choices[node.name] = self._made_by(node, guard)
        self.of_node[node.name] = guard

    def _made_by(self, switch: Node, guard: _Guard) -> _Choice:
        count = switch.attributes.get("num_outs", 2)
        if len(switch.inputs) != 2 or not isinstance(count, int) or not 0 < count < _MOST_BRANCHES:
            raise InvalidModelError("the Switch is malformed", _REMEDY, node=switch.name)
        selector = switch.inputs[1]
        while selector not in self.fed:
            source = self.body.nodes[selector[0]]
            if source.op != "Identity" or not source.inputs:
                break
            selector = source.inputs[0]
        depth = sum(choice.selector == selector for choice, _ in guard)
        return _Choice(selector, count, switch.op == "_SwitchN", depth)

    def _ended_by(self, merge: Node, guard: _Guard) -> _Choice:
        """The choice of which each input needs another outcome."""
        for choice in sorted({choice for choice, _ in guard}):
            arms = {
                branch: port
                for port in merge.inputs
                for other, branch in self.of_port(port)
                if other == choice
            }
            complete = sorted(arms) == list(range(choice.branches))
            if complete and sorted(arms.values()) == sorted(merge.inputs):
                self.arms[merge.name] = [arms[branch] for branch in sorted(arms)]
                return choice
        cause = "the inputs of this Merge are not the branches of one condition"
        raise UnsupportedError(cause, _REMEDY, node=merge.name)


def structure_branches(body: Body) -> Body:
    """Replace each outermost conditional. Its Merge nodes stay, as aliases of its results."""
    if not any(node.op == "Merge" or node.op in _SWITCHES for node in body.nodes.values()):
        return body
    guards = _Guards(body)
    for name in body.controls:
        if not guards.always_runs(name):
            raise UnsupportedError("no Merge ends the branch that it is in", _REMEDY, node=name)
    wanted = {*body.outputs, *(port for node in body.nodes.values() for port in node.inputs)}
    nodes = dict(body.nodes)
    for node in body.nodes.values():
        if node.op in _SWITCHES:
            nodes[node.name] = _bypass(node, guards.choices[node.name])
        elif node.op == "Merge" and len(node.inputs) == 1:
            index = _index(body, node, 0)
            alias = Node(node.name, "IdentityN", [*node.inputs, (index.name, 0)], node.controls)
            nodes |= {index.name: index, alias.name: alias}
    for merges in _conditionals(guards):
        nodes.update((node.name, node) for node in _Conditional(guards, merges, wanted).as_nodes())
    return body.with_nodes(nodes.values())


def _bypass(switch: Node, choice: _Choice) -> Node:
    """What a Switch does where its outcome is known."""
    controls = [*switch.controls, switch.inputs[1][0]]
    return Node(switch.name, "IdentityN", [switch.inputs[0]] * choice.branches, controls)


def _new_name(body: Body, name: str) -> str:
    while name in body.nodes:
        name += "_"
    return name


def _index(body: Body, merge: Node, position: int) -> Node:
    """A Merge's second output: which input it took."""
    attributes = {"value": ArrayTensor(np.array(position, np.int32)), "dtype": DType.INT32}
    return Node(_new_name(body, f"{merge.name}/index"), "Const", attributes=attributes)


def _conditionals(guards: _Guards) -> Iterator[list[Node]]:
    """The outermost Merges, in groups that share work or that were made together."""
    nodes = guards.body.nodes
    leaders: dict[str, str] = {}

    def leader(name: str) -> str:
        while (above := leaders.get(name, name)) != name:
            leaders[name] = leaders.get(above, above)
            name = above
        return name

    # Unrelated conditionals may share these, and each can have a copy.
    free: set[str] = set()
    merges = [nodes[name] for name in guards.arms if guards.always_runs(name)]
    for node in (*(nodes[n] for n in guards.of_node if not guards.always_runs(n)), *merges):
        shared = [name for name in sources(node) if not (guards.always_runs(name) or name in free)]
        if not shared and node.op in ("Identity", "Const"):
            free.add(node.name)
        for name in shared:
            leaders[leader(name)] = leader(node.name)
    siblings: dict[object, str] = {}
    for merge in merges:
        key = guards.choices[merge.name], merge.name.rpartition("/")[0], guards.levels[merge.name]
        leaders[leader(merge.name)] = leader(siblings.setdefault(key, merge.name))
    groups: dict[object, list[Node]] = defaultdict(list)
    for merge in merges:
        groups[leader(merge.name), guards.choices[merge.name]].append(merge)
    for group in groups.values():
        yield from _stages(guards, group)


def _stages(guards: _Guards, merges: list[Node]) -> Iterator[list[Node]]:
    """Merges that share work, and yet wait for each other, go level by level and repeat it.

    Gradients have these, and so do graphs in which an optimizer has merged equal nodes.
    """
    by_level: dict[int, list[Node]] = defaultdict(list)
    for merge in merges:
        by_level[guards.levels[merge.name]].append(merge)
    nodes, lowest = guards.body.nodes, min(by_level)
    earlier = _ancestors(nodes, merges, lambda name: guards.levels.get(name, -1) >= lowest)
    if earlier.isdisjoint(merge.name for merge in merges):
        yield merges
        return
    done: set[str] = set()
    for stage in by_level.values():
        work = _ancestors(nodes, stage, lambda name: not guards.always_runs(name))
        for name in sorted(work & done):
            op_def = find_op_def(nodes[name].op)
            if nodes[name].op not in _REPEATABLE and (op_def is None or op_def.stateful):
                cause = "two conditionals that follow each other share this stateful node"
                raise UnsupportedError(cause, _REMEDY, node=name)
        done |= work
        yield stage


def _ancestors(
    nodes: Mapping[str, Node], roots: list[Node], is_wanted: Callable[[str], bool]
) -> set[str]:
    def wanted_sources(name: str) -> list[str]:
        return [source for source in sources(nodes[name]) if source in nodes and is_wanted(source)]

    parents = [source for root in roots for source in wanted_sources(root.name)]
    return reachable(parents, wanted_sources)


class _Conditional:
    def __init__(self, guards: _Guards, merges: list[Node], wanted: set[Port]) -> None:
        self.guards = guards
        self.merges = merges
        self.indexed = [merge for merge in merges if (merge.name, 1) in wanted]
        self.choice = guards.choices[merges[0].name]
        self.name = _new_name(guards.body, f"{merges[0].name}/branches")
        # Ordered sets of what the branches take from outside, and of what they wait for.
        self.captures: dict[Port, None] = {}
        self.controls = {c: None for m in merges for c in m.controls if guards.always_runs(c)}

    def as_nodes(self) -> Iterator[Node]:
        """The If or Case node, and an alias for each Merge."""
        bodies = [self._branch(branch) for branch in range(self.choice.branches)]
        for body in bodies:
            body.inputs = list(self.captures)
        inputs, controls = [self.choice.selector, *self.captures], list(self.controls)
        if self.choice.by_index:
            yield Node(self.name, "Case", inputs, controls, {"branches": bodies})
        else:
            functions = {"else_branch": bodies[0], "then_branch": bodies[1]}
            yield Node(self.name, "If", inputs, controls, functions)
        results = {merge.name: [(self.name, i)] for i, merge in enumerate(self.merges)}
        for i, merge in enumerate(self.indexed, len(self.merges)):
            results[merge.name].append((self.name, i))
        for name, ports in results.items():
            yield Node(name, "IdentityN", ports)

    def _branch(self, branch: int) -> Body:
        guards = self.guards
        outputs = [guards.arms[merge.name][branch] for merge in self.merges]
        effects = [
            name
            for merge in self.merges
            for name in merge.controls
            if (self.choice, branch) in guards.of_node.get(name, _ALWAYS)
        ]
        found: dict[str, Node] = {}
        pending = [*self._within(outputs), *effects]
        while pending:
            if (name := pending.pop()) in found:
                continue
            node = guards.body.nodes[name]
            if node.op in _SWITCHES and guards.choices[name] == self.choice:
                node = _bypass(node, self.choice)
            self.controls.update((c, None) for c in node.controls if guards.always_runs(c))
            controls = [c for c in node.controls if not guards.always_runs(c)]
            found[name] = node._replace(controls=controls)
            pending += [*self._within(list(node.inputs)), *controls]
        nodes = {name: found[name] for name in sorted(found, key=guards.position.__getitem__)}
        for merge in self.indexed:
            position = merge.inputs.index(guards.arms[merge.name][branch])
            index = _index(guards.body, merge, position)
            nodes[index.name] = index
            outputs.append((index.name, 0))
        return Body(self.name, nodes, (), outputs, effects)

    def _within(self, ports: list[Port]) -> list[str]:
        """Capture the ports that come from outside, and return the nodes of the others."""
        self.captures.update((port, None) for port in ports if self.guards.always_lives(port))
        return [port[0] for port in ports if port not in self.captures]
