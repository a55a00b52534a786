"""Sequences, and the ops that read one step of them."""

from __future__ import annotations

from typing import NamedTuple

from tucano import ops
from tucano.ir import Dim, Shape, Symbol, Value
from tucano.ops import Builder


class Steps(NamedTuple):
    """A tensor as a sequence along one of its axes."""

    value: Value
    axis: int

    @property
    def length(self) -> Dim:
        return self.value.shape[self.axis]

    @property
    def step_shape(self) -> Shape:
        return self.value.shape[: self.axis] + self.value.shape[self.axis + 1 :]

    def along(self, b: Builder, axis: int) -> Value:
        return b.move_axis(self.value, self.axis, axis)

    def backward(self, b: Builder) -> Steps:
        return Steps(b.reverse(self.value, self.axis), self.axis)

    def last(self, b: Builder) -> Value:
        return b.index(self.value, (*[slice(None)] * self.axis, -1))

    def untransposed(self) -> Steps:
        """The same [batch, features] steps, from before any exchange of batch and time."""
        steps = self
        while steps.value.rank == 3 and steps.axis < 2 and (op := steps.value.producer) is not None:
            if isinstance(op, ops.Reshape):
                first, second, depth = steps.value.shape
                swaps = 1 in (first, second) and op.x.type.shape == (second, first, depth)
            else:
                swaps = isinstance(op, ops.Transpose) and op.order == [1, 0, 2]
            if not swaps:
                break
            steps = Steps(op.data, 1 - steps.axis)
        return steps


class Row(NamedTuple):
    steps: Steps
    position: Dim


def unshaped(value: Value) -> Value:
    """The same elements before any change of shape."""
    while isinstance(op := value.producer, ops.Reshape | ops.Squeeze | ops.ExpandDims):
        value = op.x
    return value


def is_zero(value: Value) -> bool:
    value = unshaped(value)
    if isinstance(op := value.producer, ops.Fill | ops.BroadcastTo):
        value = op.x
    return isinstance(op, ops.ZerosLike) or value.uniform == 0


def block_of(value: Value) -> tuple[Value, list[Dim], list[Dim]] | None:
    """The tensor that this is a contiguous block of, and its start and size on each axis."""
    op = value.producer
    if not isinstance(
        op, ops.Gather | ops.Slice | ops.StridedSlice | ops.Unpack | ops.Split | ops.SplitV
    ):
        return None
    if op.x.type.shape is None or value.type.shape is None:
        return None
    starts: list[Dim] = [0] * op.x.rank
    sizes = list(op.x.shape)
    match op:
        case ops.Gather(batch_dims=0) if op.indices.type.shape in ((), (1,)):
            starts[op.axis], sizes[op.axis] = (op.indices.elements or [Symbol()])[0], 1
        case ops.Slice() if (begin := op.begin.elements) is not None:
            starts, sizes = begin, list(value.shape)
        case ops.Unpack():
            starts[op.axis], sizes[op.axis] = op.outputs.index(value), 1
        case ops.Split() if op.axis.ints:
            axis, sizes = op.axis.ints[0], list(value.shape)
            starts[axis] = op.outputs.index(value) * sizes[axis]
        case ops.SplitV() if op.axis.ints:
            axis, earlier = op.axis.ints[0], op.outputs[: op.outputs.index(value)]
            starts[axis], sizes = sum(piece.shape[axis] for piece in earlier), list(value.shape)
        case ops.StridedSlice(new_axis_mask=0) if (key := op.symbolic_key) is not None:
            kept = iter(value.shape)
            for axis, item in enumerate(key):
                if isinstance(item, slice) and item.step != 1:
                    return None
                start = (item.start or 0) if isinstance(item, slice) else item
                if isinstance(start, int) and start < 0:
                    start += sizes[axis]
                starts[axis] = max(start, 0) if isinstance(start, int) else start
                sizes[axis] = next(kept) if isinstance(item, slice) else 1
        case _:
            return None
    return op.x, starts, sizes


def row_of(value: Value) -> Row | None:
    """Which step of which sequence this is."""
    if (block := block_of(unshaped(value))) is None:
        return None
    x, starts, sizes = block
    for axis, size in enumerate(sizes):
        steps = Steps(x, axis)
        whole = all(start == 0 for i, start in enumerate(starts) if i != axis)
        rest = (*sizes[:axis], *sizes[axis + 1 :])
        if size == 1 and whole and rest == steps.step_shape == value.type.shape:
            return Row(steps, starts[axis])
    return None
