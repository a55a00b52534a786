"""Keeps to the ranks that kernels take: by merging axes, or else by going one axis at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tucano import ops
from tucano.ir import Dim, Op, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder, Size
from tucano.rewrite.axes import Groups, add_like, elements, product, runs, view
from tucano.rewrite.operands import broadcast_all, broadcast_shape, with_operands


class Limits(NamedTuple):
    """`wanted` is worth merging axes for. Above `most`, the op has to be taken apart."""

    wanted: int
    most: int
    # Whether a delegate takes the op, so that a BROADCAST_TO before it would split its region.
    is_delegated: bool = False


def lower_rank(b: Builder, op: Op, limits: Limits) -> Value | list[Value] | None:
    """The op's results from ops of a lower rank, or None if there is no way or no gain."""
    x = op.data
    match op:
        case ops.Binary() | ops.SelectV2():
            return _broadcasting(b, op, limits)
        case ops.BatchMatMul():
            return _broadcasting(b, op, limits, kept=2)
        case ops.Select() if x.rank > limits.most:
            rows = b.expand_dims(op.condition, *[-1] * (x.rank - op.condition.rank))
            return add_like(b, ops.SelectV2(rows, x, op.y), op)
        case ops.Transpose() if op.order is not None:
            return _transposed(b, x, op.order, limits)
        case ops.Squeeze() if op.output.type.shape is not None:
            dropped = {axis % x.rank for axis in op.squeeze_dims}
            dropped = dropped or {axis for axis, size in enumerate(x.shape) if size == 1}
            return _without(b, x, dropped)
        case ops.Normalization() | ops.FullyConnected():
            rows = b.reshape(x, [-1, b.dim(x, -1)])
            (y,) = add_like(b, op.replaced(x=rows), op)
            keeps = isinstance(op, ops.Normalization) or op.keep_num_dims
            return b.reshape(y, [*b.dims(x)[:-1], b.dim(y, 1)]) if keeps else y
        case ops.Concatenation():
            return _along(b, op, op.axis, lambda *xs: ops.Concatenation(list(xs), 1))
        case ops.Split() if op.axis.ints is not None:
            return _along(b, op, op.axis.ints[0], lambda x: op.replaced(axis=b.constant(1), x=x))
        case ops.Reduction() if op.reduced is not None:
            kept = _by_axes(b, x, op.reduced, partial(_reduce, b, op), limits)
            return kept if kept is None or op.keep_dims else _without(b, kept, set(op.reduced))
        case ops.Reverse() if op.axes.ints is not None:
            axes = sorted(normalize_axis(axis, x.rank) for axis in op.axes.ints)
            return _by_axes(b, x, axes, lambda v, at: b.reverse(v, *_touched(at)), limits)
        case ops.Pad() | ops.PadV2():
            return _padded(b, op, limits)
        case ops.Slice():
            return _sliced(b, op, limits)
        case ops.StridedSlice():
            return _indexed(b, op, limits)
        case ops.DynamicUpdateSlice():
            return _updated(b, op)
        case ops.SparseToDense():
            sizes = elements(b, op.shape, op.output.rank)
            strides = b.vector([product(sizes[axis + 1 :]) for axis in range(len(sizes))])
            indices = b.sum(b.cast(op.indices, strides.dtype) * strides, -1, keep_dims=True)
            flat = op.replaced(indices=indices, shape=b.vector([product(sizes)]))
            return b.reshape(b.add(flat), sizes)
    return None


def _without(b: Builder, x: Value, axes: set[int]) -> Value:
    return b.reshape(x, [size for axis, size in enumerate(b.dims(x)) if axis not in axes])


def _broadcast_groups(op: Op, kept: int) -> Groups:
    """Neighbouring axes merge if the same operands are repeated along them."""
    shape = op.output.shape
    shapes = [(1,) * (len(shape) - x.rank) + x.shape for x in op.operands]

    def key(axis: int, size: Dim) -> object:
        if axis >= len(shape) - kept or any(other[axis] not in (1, size) for other in shapes):
            return axis
        return None if size == 1 else tuple(other[axis] == 1 for other in shapes)

    batch = len(shape) - kept
    return runs([key(*item) for item in enumerate(shape[:batch])]) + [
        [axis] for axis in range(batch, len(shape))
    ]


def _broadcasting(b: Builder, op: Op, limits: Limits, kept: int = 0) -> Value | None:
    operands, rank = op.operands, op.output.rank
    if rank <= limits.most and len({x.shape for x in operands}) == 1:
        return None  # kernels treat these as vectors
    repeated = [x for x in operands if x.shape != op.output.shape]
    takes_one_op = len(repeated) == 1 and repeated[0].constant is None
    if rank <= limits.most and takes_one_op and not limits.is_delegated:
        alike = broadcast_all(b, operands, op.output)
        return add_like(b, with_operands(op, dict(enumerate(alike))), op)[0]
    groups = _broadcast_groups(op, kept)
    if len(groups) > limits.wanted and rank <= limits.most:
        return None
    shapes = [b.shape_of(x) for x in operands]
    batch = b.add(ops.BroadcastArgs(*(s[:-kept] for s in shapes))) if kept else None
    batch = batch or broadcast_shape(b, operands)
    if len(groups) > limits.most:
        full = [b.concat([batch, s[-kept:]]) if kept else batch for s in shapes]
        operands = [b.broadcast_to(x, shape) for x, shape in zip(operands, full, strict=True)]
        groups = [list(range(rank - kept)), *groups[len(groups) - kept :]]
    views = {i: view(b, x, groups) if x.rank > kept else x for i, x in enumerate(operands)}
    (y,) = add_like(b, with_operands(op, views), op)
    return b.reshape(y, b.concat([batch, b.shape_of(y)[-kept:]]) if kept else batch)


def _transposed(b: Builder, x: Value, order: list[int], limits: Limits) -> Value | None:
    # Axes of size one are no obstacle to merging their neighbours.
    real = [axis for axis, size in enumerate(x.shape) if size != 1]
    moved = [axis for axis in order if axis in real]
    offsets = [real.index(axis) - position for position, axis in enumerate(moved)]
    ordered = [[moved[position] for position in run] for run in runs(offsets)]
    if len(ordered) > limits.wanted and x.rank <= limits.most:
        return None
    dims, current = b.dims(x), sorted(ordered)

    def size(groups: Groups) -> Size:
        return product([dims[axis] for group in groups for axis in group])

    if len(ordered) <= limits.most:
        x = b.reshape(x, [size([group]) for group in current])
        x = b.transpose(x, [current.index(group) for group in ordered])
    else:
        for i, group in enumerate(ordered):
            if (j := current.index(group)) > i:
                parts = current[:i], current[i:j], [group], current[j + 1 :]
                x = b.transpose(b.reshape(x, [size(part) for part in parts]), [0, 2, 1, 3])
                current.insert(i, current.pop(j))
    return b.reshape(x, [dims[axis] for axis in order])


def _along(b: Builder, op: Op, axis: int, make: Callable[..., Op]) -> list[Value]:
    """`make` builds the op for the middle axis of three."""
    dims, axis = b.dims(op.data), axis % op.data.rank
    groups = [list(range(axis)), [axis], list(range(axis + 1, len(dims)))]
    xs = op.xs if isinstance(op, ops.Concatenation) else [op.data]
    results = add_like(b, make(*(view(b, x, groups) for x in xs)), op)
    return [b.reshape(y, [*dims[:axis], b.dim(y, 1), *dims[axis + 1 :]]) for y in results]


def _by_axes(
    b: Builder,
    x: Value,
    axes: Sequence[int],
    apply: Callable[[Value, list[int | None]], Value],
    limits: Limits,
) -> Value | None:
    """For an op that treats these axes independently, and leaves the others alone.

    `apply` receives a view and, for each of its axes, which of `axes` it is or None.
    """

    def grouped(touched: Sequence[int]) -> Groups:
        return runs([axis if axis in touched else -1 for axis in range(x.rank)])

    count = len(grouped(axes))
    if count > limits.wanted and x.rank <= limits.most:
        return None
    for touched in [axes] if axes and count <= limits.most else [[axis] for axis in axes]:
        groups, dims = grouped(touched), b.dims(x)
        which = [group[0] if group[0] in touched else None for group in groups]
        y = apply(view(b, x, groups), which)
        for position in _touched(which):
            dims[groups[position][0]] = b.dim(y, position)
        x = b.reshape(y, dims)
    return x


def _touched(which: list[int | None]) -> list[int]:
    return [position for position, axis in enumerate(which) if axis is not None]


def _reduce(b: Builder, op: ops.Reduction, x: Value, which: list[int | None]) -> Value:
    return add_like(b, op.replaced(x=x, axes=b.vector(_touched(which)), keep_dims=True), op)[0]


def _padded(b: Builder, op: ops.Pad | ops.PadV2, limits: Limits) -> Value | None:
    flat = elements(b, op.paddings, 2 * op.x.rank)
    amounts = list(zip(flat[::2], flat[1::2], strict=True))

    def pad(x: Value, which: list[int | None]) -> Value:
        pairs = [(0, 0) if axis is None else amounts[axis] for axis in which]
        return b.pad(x, pairs, op.filler if isinstance(op, ops.PadV2) else None)

    axes = [axis for axis, pair in enumerate(amounts) if pair != (0, 0)]
    return _by_axes(b, op.x, axes, pad, limits)


def _sliced(b: Builder, op: ops.Slice, limits: Limits) -> Value | None:
    shape = op.x.shape
    begin, size = elements(b, op.begin, len(shape)), elements(b, op.size, len(shape))

    def cut(x: Value, which: list[int | None]) -> Value:
        starts = [0 if axis is None else begin[axis] for axis in which]
        return b.slice(x, starts, [-1 if axis is None else size[axis] for axis in which])

    axes = [i for i, dim in enumerate(shape) if begin[i] != 0 or size[i] not in (-1, dim)]
    return _by_axes(b, op.x, axes, cut, limits)


def _indexed(b: Builder, op: ops.StridedSlice, limits: Limits) -> Value | None:
    x, (count,) = op.x, op.begin.shape
    if not isinstance(count, int):
        return None
    bounds: list[Any] = [elements(b, vector, count) for vector in (op.begin, op.end, op.strides)]
    key = op.key(x.rank, *bounds)
    items, parts = [item for item in key if item is not None], {}
    for axis, item in enumerate(items):
        if not isinstance(item, slice):
            start = item % b.dim(x, axis)
            parts[axis] = slice(start, start + 1)
        elif (
            item.step != 1 or item.start not in (None, 0) or item.stop not in (None, x.shape[axis])
        ):
            parts[axis] = item

    def cut(x: Value, which: list[int | None]) -> Value:
        return x[tuple(slice(None) if axis is None else parts[axis] for axis in which)]

    if (y := _by_axes(b, x, list(parts), cut, limits)) is None:
        return None
    dims = iter(b.dims(y))
    sizes = [(item, 1 if item is None else next(dims)) for item in key]
    return b.reshape(y, [size for item, size in sizes if item is None or isinstance(item, slice)])


def _updated(b: Builder, op: ops.DynamicUpdateSlice) -> Value:
    room = b.shape_of(op.x) - b.shape_of(op.update)
    before = b.clip(op.begin, 0, room)
    paddings = b.stack([before, room - before], 1)
    inside = b.add(ops.Pad(b.full_like(op.update, 1, room.dtype), paddings))
    return b.select(inside > 0, b.add(ops.Pad(op.update, paddings)), op.x)
