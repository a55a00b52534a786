"""FakeQuant ops that are left in a float model."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import DerivedTensor, Value
from tucano.ops import Builder
from tucano.rewrite import rule
from tucano.rewrite.rule import Outcome


@rule
def fold_fake_quant(b: Builder, op: ops.FakeQuant) -> Value | None:
    if (weights := op.x.constant) is None:
        return None
    rounded = DerivedTensor(weights.dtype, weights.shape, op.replaced().evaluate, [weights])
    return b.constant(rounded, name=op.x.name)


@rule
def spell_out_ranges(b: Builder, op: ops.FakeQuant) -> Outcome:
    """The kernel has one range, which is neither narrow nor empty."""
    if op.axis is None and not op.narrow_range and op.grid().scale.item() > 0:
        return None
    return spell_out_fake_quant.function(b, op)


@rule
def spell_out_fake_quant(b: Builder, op: ops.FakeQuant) -> Value:
    grid = op.grid()
    shape = [] if op.axis is None else [-1] + [1] * (op.x.rank - 1 - op.axis)
    scale, zero = grid.scale.reshape(shape), grid.zero_point.astype(np.float32).reshape(shape)
    low, high = ((step - zero) * scale for step in op.steps)
    inverse = np.divide(1, scale, np.zeros_like(scale), where=scale > 0)
    steps = b.floor((b.clip(op.x, low, high) - low) * inverse + 0.5)
    return (steps - (zero - op.steps[0])) * scale
