"""Tensors with some of their elements changed.

The last axis of `indices` holds coordinates along the leading axes of `x`. A vector counts as that
many indices of length one. With `skip_outside`, an index out of range writes nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

from tucano import ops
from tucano.ir import DType, Value
from tucano.lib.axes import flatten
from tucano.lib.coordinates import ravel, true_positions
from tucano.lib.indexing import index_depth, is_inside, zero_unless
from tucano.lib.segments import segment_extreme, segment_sum
from tucano.lib.sizes import product
from tucano.ops import Builder, Size


def _as_segments(
    b: Builder, dims: list[Size], indices: Value, updates: Value
) -> tuple[Value, Value, Size]:
    """The updates as rows, the number of the place that each goes to, and how many places."""
    depth = index_depth(indices) if indices.rank > 1 else 1
    coordinates = b.reshape(b.cast(indices, DType.INT32), [-1, depth])
    ids, count = ravel(b, coordinates, b.vector(dims[:depth])), product(dims[:depth])
    return b.reshape(updates, [b.dim(ids, 0), *dims[depth:]]), ids, count


def scattered_sums(b: Builder, x: Value, indices: Value, updates: Value) -> Value:
    """In the shape of `x`, the sum of the updates for each place, to add or to subtract."""
    dims = b.dims(x)
    return b.reshape(segment_sum(b, *_as_segments(b, dims, indices, updates)), dims)


def scatter_extreme(
    b: Builder, x: Value, indices: Value, updates: Value, *, greatest: bool
) -> Value:
    """For each place, the greatest or the least of its element and its updates."""
    dims = b.dims(x)
    extreme = segment_extreme(b, *_as_segments(b, dims, indices, updates), greatest=greatest)
    extreme = b.reshape(extreme, dims)
    return b.maximum(x, extreme) if greatest else b.minimum(x, extreme)


def _last_writers(b: Builder, rows: Value, count: Size, first: Size = 0) -> Value:
    """For each of `count` rows, the last position in `rows` that names it, else a negative.

    Positions are counted from `first`.
    """
    positions = b.range(first + b.dim(rows, 0), first)
    return b.add(ops.UnsortedSegmentMax(positions, rows, b.scalar(count)))


def overwrite_rows(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
    """Where a row is named twice, the later update wins. A negative row takes none."""
    count = b.dim(x, 0)
    writer = _last_writers(b, b.cast(rows, DType.INT32), count, count)
    return b.gather(b.concat([x, updates]), b.maximum(writer, b.range(count)))


def partition(b: Builder, x: Value, parts: Value, count: int) -> list[Value]:
    """The rows of `x` dealt into `count` tensors. `parts` has the shape of its leading axes."""
    rows, parts = flatten(b, x, parts.rank), flatten(b, parts)
    return [b.gather(rows, true_positions(b, b.equal(parts, k))) for k in range(count)]


def _as_index_rows(b: Builder, indices: Value) -> Value:
    return b.expand_dims(indices, 1) if len(indices.type.shape or ()) == 1 else indices


def scatter_nd(
    b: Builder, indices: Value, updates: Value, shape: Value, *, skip_outside: bool = False
) -> Value:
    """Zeros of `shape`, with the updates added."""
    indices = _as_index_rows(b, indices)
    if skip_outside:
        inside = is_inside(b, indices, shape)
        indices, updates = zero_unless(b, inside, indices), zero_unless(b, inside, updates)
    return b.add(ops.ScatterNd(indices, updates, shape))


def scatter_add(
    b: Builder, x: Value, indices: Value, updates: Value, *, skip_outside: bool = False
) -> Value:
    """`x` with the updates added, or for truths, joined by `or`."""
    shape = b.add(ops.ShapeOf(x, DType.INT64 if indices.dtype is DType.INT64 else DType.INT32))
    added = scatter_nd(b, indices, updates, shape, skip_outside=skip_outside)
    return x | added if x.dtype is DType.BOOL else x + added


def scatter_update(
    b: Builder, x: Value, indices: Value, updates: Value, *, skip_outside: bool = False
) -> Value:
    """A gather from the old rows and the new: no arithmetic touches them. The last write wins."""
    indices = _as_index_rows(b, indices)
    sizes, depth = b.dims(x), index_depth(indices)
    count, written = product(sizes[:depth]), product(b.dims(indices)[:-1])
    rows = b.cast(indices, DType.INT32)
    if written == 1 and depth and not skip_outside:  # which the kernel does in place
        begin = b.pad(b.reshape(rows, [depth]), [(0, x.rank - depth)])
        block = b.reshape(updates, [1] * depth + sizes[depth:])
        return b.add(ops.DynamicUpdateSlice(x, block, begin))
    if depth != 1:
        steps = b.vector([product(sizes[axis + 1 : depth]) for axis in range(depth)])
        rows = b.sum(rows * steps, -1)
    rows = b.reshape(rows, [written])
    if skip_outside:
        rows = b.select(b.reshape(is_inside(b, indices, b.shape_of(x)), [written]), rows, -1)
    sources = b.maximum(_last_writers(b, rows, count, count), b.range(count))
    old, new = b.reshape(x, [count, *sizes[depth:]]), b.reshape(updates, [written, *sizes[depth:]])
    return b.reshape(b.gather(b.concat([old, new]), sources), sizes)


def stitch(b: Builder, indices: Sequence[Value], parts: Sequence[Value]) -> Value:
    """Undoes `partition`. The last write wins, and a row that nothing writes is arbitrary."""
    places = b.concat([b.reshape(index, [-1]) for index in indices])
    rows = [
        b.reshape(part, [product(b.dims(index)), *b.dims(part)[index.rank :]])
        for index, part in zip(indices, parts, strict=True)
    ]
    count = b.maximum(b.max(places), -1) + 1
    return b.gather(b.concat(rows), b.maximum(_last_writers(b, places, count), 0))
