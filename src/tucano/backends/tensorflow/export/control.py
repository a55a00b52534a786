"""Composites, which are exported through their decompositions, and choices among many branches."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.backends.tensorflow.export.nodes import as_scalar, building_before, replace
from tucano.ir import Graph, Model, Op, Value
from tucano.ops import Builder, StableHloComposite


def inline_calls(model: Model) -> None:
    while found := [op for op in model.ops() if _calls(op)]:
        for op in reversed(found):  # inner graphs first
            assert op.graph is not None
            with building_before(model, op.graph, op) as b:
                if isinstance(op, StableHloComposite):
                    replace(op, b.inline(op.decomposition_subgraph, op.xs))
                else:
                    index, *arguments = op.operands
                    replace(op, _choose(b, as_scalar(b, index), op.subgraphs, arguments))


def _calls(op: Op) -> bool:
    return isinstance(op, StableHloComposite) or op.name == "STABLEHLO_CASE"


def _choose(
    b: Builder, index: Value, branches: Sequence[Graph], arguments: list[Value], first: int = 0
) -> list[Value]:
    """A binary search. An index that no branch has takes the last one."""
    if len(branches) == 1:
        return b.inline(branches[0], arguments)
    half = len(branches) // 2
    return b.cond(
        (index >= first) & (index < first + half),
        lambda: _choose(b, index, branches[:half], arguments, first),
        lambda: _choose(b, index, branches[half:], arguments, first + half),
    )
