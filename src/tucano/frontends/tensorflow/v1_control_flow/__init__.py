"""Turns TensorFlow 1's dataflow control into If, Case and While nodes."""

from __future__ import annotations

from tucano.formats.tensorflow.graph import Body, prune
from tucano.frontends.tensorflow.v1_control_flow.branches import structure_branches
from tucano.frontends.tensorflow.v1_control_flow.loops import structure_loops

_REFERENCE_FORMS = frozenset(["RefSwitch", "RefMerge", "RefEnter", "RefExit", "RefNextIteration"])


def structure_control_flow(body: Body) -> Body:
    """Structure a pruned body's outermost loops and branches. Their bodies keep the nested ones."""
    body = body.with_nodes(
        node._replace(op=node.op.removeprefix("Ref")) if node.op in _REFERENCE_FORMS else node
        for node in body.nodes.values()
    )
    return prune(structure_branches(prune(structure_loops(body))))
