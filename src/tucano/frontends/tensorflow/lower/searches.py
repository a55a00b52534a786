"""Searches, ranks and counts."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.ragged import row_ids
from tucano.frontends.tensorflow.lower.registry import decomposes, tf_ops
from tucano.frontends.tensorflow.lower.segments import occurrences, segment_sum
from tucano.ir import Array, DType, Value
from tucano.lib.axes import first_along, flatten, pad_axis
from tucano.lib.coordinates import true_positions, unravel
from tucano.lib.floats import is_finite
from tucano.lib.loops import doublings, powers_of_two, repeat
from tucano.lib.sizes import as_float, as_size, dims_of
from tucano.ops import Builder, Size

# Comparing with every entry of a table this short is faster than halving it.
_LONGEST_SCANNED = 32
_MOST_STORED_EDGES = 1 << 16
# Positive floats are in the order of their bits.
_RANK_OF_INFINITY = 0x7F800000


def _count_true(b: Builder, mask: Value, axis: int) -> Value:
    return b.sum(b.cast(mask, DType.INT32), axis)


@decomposes("LowerBound", "UpperBound")
def search_sorted(b: Builder, table: Value, values: Value, *, op: str, out_type: DType) -> Value:
    def precedes(entry: Value, value: Value) -> Value:
        return entry < value if op == "LowerBound" else ~(value < entry)

    length = dims_of(b, table, 2)[1]
    if isinstance(length, int) and 0 < length <= _LONGEST_SCANNED:
        return b.cast(_count_true(b, precedes(table[:, None], values[:, :, None]), 2), out_type)
    rounds, padded = doublings(b, length + 1), pad_axis(b, table, 1, 1, 0)

    def advance(round: Value, found: Value) -> list[Value]:
        further = b.minimum(found + b.gather(powers_of_two(b), rounds - 1 - round), length)
        entry = b.gather(padded, further, 1, batch_dims=1)
        return [b.select(precedes(entry, values), further, found)]

    return b.cast(repeat(b, rounds, advance, [b.full_like(values, 0, DType.INT32)])[0], out_type)


@decomposes("InTopK", "InTopKV2")
def in_top_k(
    b: Builder, scores: Value, targets: Value, limit: Value | None = None, *, k: int = 0
) -> Value:
    valid = b.clip(targets, 0, b.cast(b.scalar(dims_of(b, scores, 2)[1] - 1), targets.dtype))
    own = b.gather(scores, b.cast(valid, DType.INT32)[:, None], 1, batch_dims=1)
    high_enough = _count_true(b, scores > own, 1) < (as_size(b, limit) if limit else k)
    return high_enough & b.equal(valid, targets) & b.all(is_finite(b, scores), 1)


@decomposes("NthElement")
def nth_element(b: Builder, x: Value, n: Value, *, reverse: bool) -> Value:
    rank = as_size(b, n) + 1 if reverse else b.dim(x, -1) - as_size(b, n)
    return b.add_all(ops.TopK(x, b.scalar(rank)))[0][..., -1]


@decomposes("ListDiff")
def list_difference(b: Builder, x: Value, y: Value, *, out_idx: DType) -> list[Value]:
    # Values are numbered as they first appear, so those of `y` take the lowest numbers.
    _, numbers = b.add_all(ops.Unique(b.concat([y, x])))
    known = b.dim(y, 0)
    kept = true_positions(b, b.slice(numbers, [known], [-1]) > b.max(numbers[:known]))
    return [b.gather(x, kept), b.cast(kept, out_idx)]


@decomposes("UniqueWithCounts", "UniqueWithCountsV2")
def unique_with_counts(
    b: Builder, x: Value, axis: Value | None = None, *, out_idx: DType
) -> list[Value]:
    if axis is None or axis.type.shape == (0,):
        values, indices = b.add_all(ops.Unique(x, out_idx))
        count = b.dim(values, 0)
    else:
        values, indices = tf_ops(b, "UniqueV2", x, axis, out_idx=out_idx)
        count = as_size(b, b.gather(b.shape_of(values), b.scalar(as_size(b, axis) % x.rank)))
    return [values, indices, b.cast(occurrences(b, indices, count), out_idx)]


@decomposes("UnravelIndex")
def unravel_index(b: Builder, positions: Value, shape: Value) -> Value:
    return b.move_axis(unravel(b, positions, shape), -1, 0)


def _bin_counts(
    b: Builder,
    values: Value,
    size: Value,
    weights: Value,
    binary: bool = False,
    rows: tuple[Value, Size] | None = None,
) -> Value:
    """`rows` has the row of each value, and how many rows there are."""
    bins, weights = as_size(b, size), flatten(b, weights)
    ids = b.cast(values, DType.INT32)
    if rows is not None:
        ids += b.cast(rows[0], DType.INT32) * bins
    ids = flatten(b, b.select(values < b.cast(b.scalar(bins), values.dtype), ids, -1))
    if binary or weights.shape == (0,):
        weights = b.full_like(ids, 1, weights.dtype)
    elif weights.shape != ids.shape:  # it may turn out to be empty, which stands for ones
        weights = b.concat([weights, b.full_like(ids, 1, weights.dtype)])
        weights = first_along(b, weights, 0, b.dim(ids, 0))
    counts = segment_sum(b, weights, ids, bins if rows is None else rows[1] * bins)
    counts = b.minimum(counts, 1) if binary else counts
    return counts if rows is None else b.reshape(counts, [rows[1], bins])


@decomposes("Bincount")
def bincount(b: Builder, values: Value, size: Value, weights: Value) -> Value:
    return _bin_counts(b, values, size, weights)


@decomposes("DenseBincount")
def dense_bincount(
    b: Builder, values: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    rows = (b.range(count := b.dim(values, 0))[:, None], count) if values.rank == 2 else None
    return _bin_counts(b, values, size, weights, binary_output, rows)


@decomposes("SparseBincount")
def sparse_bincount(
    b: Builder,
    indices: Value,
    values: Value,
    shape: Value,
    size: Value,
    weights: Value,
    *,
    binary_output: bool,
) -> Value:
    rows = None if shape.dims(1) == (1,) else (indices[:, 0], as_size(b, shape[0]))
    return _bin_counts(b, values, size, weights, binary_output, rows)


@decomposes("RaggedBincount")
def ragged_bincount(
    b: Builder, splits: Value, values: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    rows = row_ids(b, splits, b.dim(values, 0)), b.dim(splits, 0) - 1
    return _bin_counts(b, values, size, weights, binary_output, rows)


def _bin_edges(low: float, high: float, bins: int) -> list[float]:
    """The least float32 of each bin but the first. TensorFlow finds the bin in float64."""

    def numbered(rank: Array) -> Array:
        return np.copysign(np.abs(rank).astype(np.int32).view(np.float32), rank)

    step = high / bins - low / bins
    below = np.full(bins - 1, -_RANK_OF_INFINITY)
    for bit in range(31, -1, -1):
        further = np.minimum(below + (1 << bit), _RANK_OF_INFINITY)
        outside = (numbered(further).astype(np.float64) - low) / step < np.arange(1, bins)
        below = np.where(outside, further, below)
    return [float(edge) for edge in numbered(below + 1)]


@decomposes(
    "HistogramFixedWidth",
    error="none for float32 and a constant range; else 1e-7 relative in the edges of the bins",
)
def histogram(b: Builder, values: Value, span: Value, nbins: Value, *, dtype: DType) -> Value:
    bins, values = as_size(b, nbins), b.cast(flatten(b, values), DType.FLOAT32)
    if isinstance(bins, int) and bins <= _MOST_STORED_EDGES and span.array is not None:
        start, end = span.array.tolist()
        if bins < 1 or not start < end:
            raise InvalidModelError(f"there are no {bins} bins from {start} to {end}")
        ids = b.add(ops.Bucketize(values, tuple(_bin_edges(start, end, bins))))
    else:
        (low, high), count = (
            b.unstack(b.cast(b.reshape(span, [2]), DType.FLOAT32)),
            as_float(b, bins),
        )
        ids = b.cast(b.clip((values - low) * count / (high - low), 0, count - 1), DType.INT32)
    return b.cast(occurrences(b, ids, bins), dtype)
