"""Turns each hinted region of a body into a call, so that its form is chosen as it is lowered."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tucano.errors import UsageError, shell_word
from tucano.formats.tensorflow.graph import Body, Node, prune, reachable, sources
from tucano.frontends.tensorflow.hints import INPUT_INDICES, LSTM, OUTLINED, RNN, UUID
from tucano.frontends.tensorflow.hints.marks import INPUT_INDEX, Hint, find_hints, is_mark, unmarked
from tucano.frontends.tensorflow.hints.regions import (
    RESULT,
    Region,
    Regions,
    closure_error,
    outermost,
)
from tucano.frontends.tensorflow.lower.basics import PLACEHOLDERS
from tucano.ir import Note


class Outlined(NamedTuple):
    """Its call takes the input marks and then the extras, and gives the output marks."""

    region: Region
    # The output positions that anything outside reads.
    used: frozenset[int]
    # Whether its author marked any input, even one that it does not need.
    has_inputs: bool


def is_recurrent(hint: Hint) -> bool:
    """These are open in many sound models: with lengths, a final state, or a decoder's feedback."""
    return hint.name in (LSTM, RNN) or hint.level > 1


def ignored(hint: Hint, reason: str) -> str:
    return f"the hint {hint.name!r} is ignored, and its region stays inline: {reason}"


def outline_hints(
    body: Body, whole: Mapping[str, Node], kept: Collection[str], notes: list[Note]
) -> Body:
    """`body` is pruned, and `whole` has the nodes from before that."""
    restored = _unneeded_marks(body, whole, kept) if kept else {}
    complete = body.with_nodes([*body.nodes.values(), *restored.values()])
    regions, cut_through = Regions(complete, restored), _cut_through(body, whole)
    hints = [hint for hint in find_hints(complete.nodes) if hint.outputs]
    with_inputs = {mark.attributes[UUID] for mark in whole.values() if _is_entry(mark)}
    closed = []
    for region in map(regions.of, hints):
        hint, error = region.hint, closure_error(region)
        if any(INPUT_INDICES in node.attributes for node in region.nodes.values()):
            continue  # a stub has already taken its place
        if hint.uuid in cut_through:
            if hint.name in kept:
                cause = f"an input cuts through the region hinted {hint.name!r}"
                raise UsageError(cause, "Cut outside it, or leave --keep out.")
        elif error is None:
            closed.append(region)
        elif hint.name in kept:
            raise error
        elif is_recurrent(hint):
            reason = error.cause.partition("not closed: ")[2]
            notes.append(Note("warning", ignored(hint, reason)))
        elif region.feedback or any(reader != RESULT for _, reader in region.leaks):
            raise error

    nodes = dict(complete.nodes)
    call_of: dict[str, str] = {}
    for region in outermost(closed):
        used = frozenset(
            index
            for index, operand in region.hint.outputs.items()
            if any(regions.is_read_outside(mark, region) for mark in operand.marks)
        )
        call = _call(Outlined(region, used, region.hint.uuid in with_inputs), restored, nodes)
        nodes[call.name] = call
        call_of |= dict.fromkeys(region.nodes, call.name)
        for index, mark in enumerate(region.hint.output_marks):
            nodes[mark.name] = unmarked(mark)._replace(inputs=[(call.name, index)], controls=())
    for name, node in nodes.items():
        if node.controls:
            nodes[name] = node._replace(controls=[call_of.get(c, c) for c in node.controls])
    controls = [call_of.get(name, name) for name in body.controls]
    return prune(Body(body.name, nodes, body.inputs, body.outputs, controls, body.attributes))


def _is_entry(node: Node) -> bool:
    return is_mark(node) and INPUT_INDEX in node.attributes


def _call(outlined: Outlined, restored: Mapping[str, Node], taken: Collection[str]) -> Node:
    region, hint = outlined.region, outlined.region.hint
    own = {mark.name for mark in hint.marks}
    # The restored nodes come along for the sake of any kept hint within this one.
    nodes = {name: node for name, node in restored.items() if name not in own}
    controls: dict[str, None] = {}
    for name, node in region.nodes.items():
        controls |= dict.fromkeys(c for c in node.controls if c not in region.nodes)
        inner = node._replace(controls=[c for c in node.controls if c in region.nodes])
        nodes[name] = unmarked(inner) if name in own else inner
    inputs = [*((mark.name, 0) for mark in hint.input_marks), *region.extras]
    outputs = [(mark.name, 0) for mark in hint.output_marks]
    body = Body(hint.name, nodes, inputs, outputs, attributes={OUTLINED: outlined})
    name = f"{hint.name}-{hint.uuid[:8]}"
    while name in taken:
        name += "_"
    return Node(name, "PartitionedCall", inputs, list(controls), {"f": body})


def _unneeded_marks(
    body: Body, whole: Mapping[str, Node], kept: Collection[str]
) -> dict[str, Node]:
    """The marks that pruning took from kept hints, with their needs: an op has all its operands."""
    present = {*body.nodes, *(name for name, _ in body.inputs)}

    def absent(name: str) -> list[str]:
        return [s for s in sources(whole[name]) if s not in present and s in whole]

    restored: dict[str, Node] = {}
    for hint in find_hints(whole):
        if hint.name in kept and any(mark.name in body.nodes for mark in hint.output_marks):
            marks = {mark.name for mark in (*hint.input_marks, *hint.output_marks)}
            for name in sorted(reachable(marks - present, absent)):
                if whole[name].op in PLACEHOLDERS:
                    cause = f"the kept op {hint.name!r} needs {name!r}, which is not an input"
                    raise UsageError(cause, f"Add --input {shell_word(name)}.")
                restored[name] = whole[name]
    return restored


def _cut_through(body: Body, whole: Mapping[str, Node]) -> set[str]:
    """The uuids of the hints that begin above where the graph is fed."""
    cuts = [name for name, _ in body.inputs if name in whole]
    above = reachable(cuts, lambda name: (s for s in sources(whole[name]) if s in whole))
    return {whole[name].attributes[UUID] for name in above if _is_entry(whole[name])}
