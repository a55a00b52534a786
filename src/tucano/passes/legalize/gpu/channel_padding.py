"""Clears the padding of the accelerator's channels where an infinity or a NaN in it would count."""

from __future__ import annotations

import numpy as np

from tucano.ir import Graph, Note, Value
from tucano.ops import Builder
from tucano.targets.gpu.channel_padding import spoiled_operands


def clear_channel_padding(graph: Graph, notes: list[Note]) -> bool:
    """Put a selection ahead of each op that would meet such padding. Returns whether any did."""
    b = Builder(graph, notes)
    cleared: dict[Value, Value] = {}
    for op, position, x in spoiled_operands(graph):
        if x not in cleared:
            b.move_before(op)
            b.stand_in_for(op)
            cleared[x] = _cleared(b, x)
        op.set_input(position, cleared[x])
    return bool(cleared)


def _cleared(b: Builder, x: Value) -> Value:
    """The padding of a condition is false."""
    b.note("rewritten", "clear channel padding for gpu")
    channels = x.shape[-1]
    assert isinstance(channels, int)
    return b.select(b.constant(np.ones([*[1] * (x.rank - 1), channels], bool)), x, 0)
