"""Composites, which carry their own definition, and choices among many branches."""

from __future__ import annotations

from collections.abc import Sequence

from tucano import ops
from tucano.decompose.table import decomposition
from tucano.ir import Graph, Value
from tucano.ops import Builder
from tucano.ops.opaque import OpaqueBuiltin


@decomposition(quantized=True)
def inline_composite(b: Builder, op: ops.StableHloComposite) -> list[Value]:
    return b.inline(op.decomposition_subgraph, op.xs)


@decomposition(quantized=True)
def case_by_conditions(b: Builder, op: OpaqueBuiltin) -> list[Value] | None:
    if not op.is_case:
        return None
    index, *arguments = op.operands
    return _choose(b, b.reshape(index, []), op.subgraphs, arguments)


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
