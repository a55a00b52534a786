"""How many values fall into each of some bins."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.ir import Array, DType, Value
from tucano.lib.axes import first_along, flatten
from tucano.lib.segments import occurrences, segment_sum
from tucano.lib.sizes import as_float
from tucano.ops import Builder, Size

_MOST_STORED_EDGES = 1 << 16
# Positive floats are in the order of their bits.
_RANK_OF_INFINITY = 0x7F800000


def bincount(
    b: Builder,
    values: Value,
    bins: Size,
    weights: Value,
    *,
    binary: bool = False,
    rows: tuple[Value, Size] | None = None,
) -> Value:
    """For each integer below `bins`, the summed weights of the values that equal it.

    Empty weights stand for ones. With `binary`, a bin only tells whether it has a value. `rows`
    has the row of each value and how many rows there are; each row then has bins of its own.
    """
    weights = flatten(b, weights)
    ids = b.cast(values, DType.INT32)
    if rows is not None:
        ids += b.cast(rows[0], DType.INT32) * bins
    ids = flatten(b, b.select(values < b.cast(b.scalar(bins), values.dtype), ids, -1))
    if binary or weights.shape == (0,):
        weights = b.full_like(ids, 1, weights.dtype)
    elif weights.shape != ids.shape:  # they may turn out to be empty
        weights = b.concat([weights, b.full_like(ids, 1, weights.dtype)])
        weights = first_along(b, weights, 0, b.dim(ids, 0))
    counts = segment_sum(b, weights, ids, bins if rows is None else rows[1] * bins)
    counts = b.minimum(counts, 1) if binary else counts
    return counts if rows is None else b.reshape(counts, [rows[1], bins])


def _bin_edges(low: float, high: float, bins: int) -> list[float]:
    """The least float32 of each bin but the first. A value's bin is that which float64 gives."""

    def numbered(rank: Array) -> Array:
        return np.copysign(np.abs(rank).astype(np.int32).view(np.float32), rank)

    step = high / bins - low / bins
    below = np.full(bins - 1, -_RANK_OF_INFINITY)
    for bit in range(31, -1, -1):
        further = np.minimum(below + (1 << bit), _RANK_OF_INFINITY)
        outside = (numbered(further).astype(np.float64) - low) / step < np.arange(1, bins)
        below = np.where(outside, further, below)
    return [float(edge) for edge in numbered(below + 1)]


def histogram(b: Builder, values: Value, span: Value, bins: Size) -> Value:
    """The int32 counts of equal bins between the two ends in `span`.

    Values beyond an end count in the bin at that end.
    """
    values = b.cast(flatten(b, values), DType.FLOAT32)
    if isinstance(bins, int) and bins <= _MOST_STORED_EDGES and span.array is not None:
        if span.array.shape != (2,):
            raise InvalidModelError(f"a range has two ends, and is no {span.type}")
        start, end = span.array.tolist()
        if bins < 1 or not start < end:
            raise InvalidModelError(f"there are no {bins} bins from {start} to {end}")
        ids = b.add(ops.Bucketize(values, tuple(_bin_edges(start, end, bins))))
    else:
        low, high = b.unstack(b.cast(b.reshape(span, [2]), DType.FLOAT32))
        count = as_float(b, bins)
        ids = b.cast(b.clip((values - low) * count / (high - low), 0, count - 1), DType.INT32)
    return occurrences(b, ids, bins)
