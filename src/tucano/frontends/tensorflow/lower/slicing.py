"""Ops that cut, pad, reverse and rotate tensors."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import Value
from tucano.lib import axes
from tucano.ops import Builder


@lowers("StridedSlice")
def strided_slice(
    b: Builder,
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Value:
    # TensorFlow ignores the bits past the end of the vectors, and those that another overrides.
    (length,) = strides.dims(1)
    free = (1 << length) - 1 if isinstance(length, int) else -1
    masks = []
    for mask in (ellipsis_mask, new_axis_mask, shrink_axis_mask):
        masks.append(mask & free)
        free &= ~mask
    ellipsis, new_axes, shrunk = masks
    if shrunk and (steps := strides.ints):
        steps = [1 if shrunk >> i & 1 else step for i, step in enumerate(steps)]
        strides = b.constant(steps, strides.dtype)
    op = ops.StridedSlice(
        x, begin, end, strides, begin_mask & free, end_mask & free, ellipsis, new_axes, shrunk
    )
    if ellipsis and x.type.shape is not None and isinstance(length, int):
        if op.infer().shape == x.shape == ():  # which also checks the masks
            return x
        op = _without_ellipsis(b, op, length)
    return b.add(op)


def _without_ellipsis(b: Builder, op: ops.StridedSlice, length: int) -> ops.StridedSlice:
    """Whole axes in its place. The kernel misreads an ellipsis that stands for no axis."""
    at = op.ellipsis_mask.bit_length() - 1
    count = op.x.rank + op.new_axis_mask.bit_count() - (length - 1)
    sources = [*range(at), *[at] * count, *range(at + 1, length)]
    whole = ((1 << count) - 1) << at

    def moved(mask: int) -> int:
        return sum((mask >> source & 1) << i for i, source in enumerate(sources))

    begin, end, strides = (b.gather(v, np.array(sources)) for v in (op.begin, op.end, op.strides))
    strides = b.select(b.constant(np.equal(sources, at)), 1, strides)
    masks = moved(op.begin_mask) | whole, moved(op.end_mask) | whole, 0
    return ops.StridedSlice(
        op.x, begin, end, strides, *masks, moved(op.new_axis_mask), moved(op.shrink_axis_mask)
    )


@lowers("MirrorPad")
def mirror_pad(b: Builder, x: Value, paddings: Value, *, mode: str) -> Value:
    return b.add(ops.MirrorPad(x, paddings, ops.MirrorMode[mode]))


@lowers("Reverse")
def reverse(b: Builder, x: Value, flags: Value) -> Value:
    if flags.array is not None:
        return b.reverse(x, *np.flatnonzero(flags.array).tolist())
    for axis in range(x.rank):
        x = b.select(flags[axis], b.reverse(x, axis), x)
    return x


@lowers("ReverseSequence")
def reverse_sequence(
    b: Builder, x: Value, lengths: Value, *, seq_dim: int, batch_dim: int
) -> Value:
    return b.add(ops.ReverseSequence(x, lengths, seq_dim, batch_dim))


@decomposes("Roll")
def roll(b: Builder, x: Value, shifts: Value, axis: Value) -> Value:
    return axes.roll(b, x, shifts, axis)
