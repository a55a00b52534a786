"""The ways round a fault that the rules share."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.ops import Builder
from tucano.rewrite.axes import add_like
from tucano.rewrite.operands import whole_slice, with_operands
from tucano.targets.gpu.tensors import GPU_RANK


def copied(b: Builder, x: Value) -> Value:
    """The same elements in a tensor of their own, which is computed even if `x` is a constant."""
    if x.type.static_shape is None and x.constant is None:
        return whole_slice(b, x)
    return b.add(ops.Reshape(x, b.shape_of(x)), x.type, folding=False)


def with_rank(b: Builder, x: Value, rank: int) -> Value:
    """With leading axes of size one added or dropped."""
    if x.rank > rank:
        return b.squeeze(x, *range(x.rank - rank))
    return b.expand_dims(x, *[0] * (rank - x.rank))


def at_rank(b: Builder, op: Op, rank: int, positions: Iterable[int] = (0,)) -> Value:
    """The result of an op that is run with leading axes added to these operands."""
    raised = {i: with_rank(b, x, rank) for i in positions if (x := op.inputs[i]) is not None}
    (result,) = add_like(b, with_operands(op, raised), op)
    return with_rank(b, result, op.output.rank)


def on_cpu(b: Builder, op: Op, positions: Iterable[int] = (0,)) -> Value:
    """The op's result from the CPU, by raising these operands above the accelerator's rank."""
    return at_rank(b, op, GPU_RANK + 1, positions)


def with_wide_indices(b: Builder, op: Op, name: str) -> list[Value]:
    """The op's results from the CPU: the accelerator takes no int64 operand."""
    wide = {name: b.cast(op.operand(name), DType.INT64)}
    return b.add_all(op.replaced(**wide), [y.type for y in op.outputs])


def as_prelu(b: Builder, op: ops.LeakyRelu) -> Value:
    """With the slope repeated for each channel, if their number is known."""
    channels = [size for size in op.x.shape[-1:] if isinstance(size, int)]
    return b.add(ops.Prelu(op.x, b.constant(np.full(channels, op.alpha, np.float32))))
