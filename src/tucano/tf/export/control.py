"""Composites, which are exported through their decompositions."""

from __future__ import annotations

from tucano.ir import Model
from tucano.ops import StableHloComposite
from tucano.tf.export.nodes import building_before, replace


def inline_composites(model: Model) -> None:
    while found := [op for op in model.ops() if isinstance(op, StableHloComposite)]:
        for op in reversed(found):  # inner graphs first
            assert op.graph is not None
            with building_before(model, op.graph, op) as b:
                replace(op, b.inline(op.decomposition_subgraph, op.xs))
