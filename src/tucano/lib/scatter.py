"""Tensors with some of their elements changed.

The last axis of `indices` holds coordinates along the leading axes of `x`. A vector counts as that
many indices of length one.
"""

from __future__ import annotations

from tucano.ir import DType, Value
from tucano.lib.axes import flatten
from tucano.lib.coordinates import ravel, true_positions
from tucano.lib.segments import segment_extreme, segment_sum
from tucano.lib.sizes import product, static_size
from tucano.ops import Builder, Size


def _as_segments(
    b: Builder, dims: list[Size], indices: Value, updates: Value
) -> tuple[Value, Value, Size]:
    """The updates as rows, the number of the place that each goes to, and how many places."""
    depth = static_size(indices, -1, "the length of an index") if indices.rank > 1 else 1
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


def overwrite_rows(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
    """Where a row is named twice, the later update wins. A negative row takes none."""
    count = b.dim(x, 0)
    writer = segment_extreme(b, b.range(b.dim(rows, 0)) + count, rows, count, greatest=True)
    return b.gather(b.concat([x, updates]), b.maximum(writer, b.range(count)))


def partition(b: Builder, x: Value, parts: Value, count: int) -> list[Value]:
    """The rows of `x` dealt into `count` tensors. `parts` has the shape of its leading axes."""
    rows, parts = flatten(b, x, parts.rank), flatten(b, parts)
    return [b.gather(rows, true_positions(b, b.equal(parts, k))) for k in range(count)]
