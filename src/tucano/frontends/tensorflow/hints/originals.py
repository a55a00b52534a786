"""Keeps the regions of recurrent stubs in their graph, and puts them back for a conversion.

A stub shows neither its cell's activation and clips nor what the loop round it did, so only the
region can be converted exactly. It travels in a function that nothing calls.
"""

from __future__ import annotations

from collections.abc import Iterator

from google.protobuf.message import DecodeError

from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.graph import reachable
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef, NodeDef
from tucano.frontends.tensorflow.hints import ORIGINALS

# Each is a serialized GraphDef: the nodes that stubbing added or rewired, and those from before.
_STUBBED, _ORIGINAL = "_stubbed", "_original"


def record_originals(before: GraphDef, after: GraphDef) -> None:
    """Add to `after` what it takes to make `before` of it again, even once it has been pruned."""
    old, new = _by_name(before), _by_name(after)
    stubbed = {name for name, node in new.items() if not _is_same(node, old.get(name))}
    # What the stubs read stays outside, so that weights can still be frozen or replaced.
    lasting = reachable(stubbed, lambda name: _sources(new[name])) - stubbed
    original = reachable(stubbed & old.keys(), lambda name: set(_sources(old[name])) - lasting)
    function = after.library.function.add()
    function.signature.name = ORIGINALS
    for key, nodes, names in (_STUBBED, new, stubbed), (_ORIGINAL, old, original):
        chosen = GraphDef(node=[node for name, node in nodes.items() if name in names])
        function.attr[key].s = chosen.SerializeToString(deterministic=True)


def restore_originals(graph: GraphDef) -> None:
    """Undo the stubbing in place. If the stubs were edited since, they stay, to be refused."""
    function = next((f for f in graph.library.function if f.signature.name == ORIGINALS), None)
    if function is None:
        return
    try:
        stubbed, original = (
            _by_name(GraphDef.FromString(function.attr[key].s)) for key in (_STUBBED, _ORIGINAL)
        )
    except DecodeError as error:
        raise InvalidModelError(f"{ORIGINALS} is damaged", "Make the stubs again.") from error
    graph.library.function.remove(function)
    present = _by_name(graph)
    replaced = present.keys() & stubbed.keys()
    if not all(_is_same(present[name], stubbed[name]) for name in replaced):
        return
    kept = {name: node for name, node in present.items() if name not in replaced}
    nodes = original | kept
    needed = reachable(
        [*kept, *replaced & original.keys()],
        lambda name: _sources(nodes[name]) if name in nodes else (),
    )
    if not needed <= nodes.keys():
        return
    for position in reversed(range(len(graph.node))):
        if graph.node[position].name in replaced:
            del graph.node[position]
    graph.node.extend(node for n, node in original.items() if n in needed and n not in kept)


def _by_name(graph: GraphDef) -> dict[str, NodeDef]:
    return {node.name: node for node in graph.node}


def _is_same(node: NodeDef, other: NodeDef | None) -> bool:
    return other is not None and (node.op, node.input) == (other.op, other.input)


def _sources(node: NodeDef) -> Iterator[str]:
    return (text.removeprefix("^").partition(":")[0] for text in node.input)
