"""Reductions over segments of the first axis, where `ids` gives the segment of each row."""

from __future__ import annotations

import math

from tucano import ops
from tucano.ir import DType, Value
from tucano.lib.axes import pad_axis
from tucano.ops import Builder, Size


def segment_sum(b: Builder, x: Value, ids: Value, count: Size) -> Value:
    """The sum of the rows with each id below `count`. Rows with a negative id are dropped."""
    return b.add(ops.UnsortedSegmentSum(x, b.cast(ids, DType.INT32), b.scalar(count)))


def occurrences(b: Builder, ids: Value, count: Size) -> Value:
    """How often each id below `count` occurs, as int32."""
    return segment_sum(b, b.full_like(ids, 1, DType.INT32), ids, count)


def segment_extreme(b: Builder, x: Value, ids: Value, count: Size, *, greatest: bool) -> Value:
    """The greatest or the least of each segment. An empty segment of floats gives an infinity."""
    kind = ops.UnsortedSegmentMax if greatest else ops.UnsortedSegmentMin
    extreme = b.add(kind(x, b.cast(ids, DType.INT32), b.scalar(count)))
    if not x.dtype.is_float:
        return extreme
    # The builtin starts from the last finite float, and so never gives this infinity.
    start = -math.inf if greatest else math.inf
    others = segment_sum(b, b.cast(b.not_equal(x, start), DType.INT32), ids, count)
    return b.select(others > 0, extreme, start)


def for_rows(b: Builder, vector: Value, x: Value) -> Value:
    """A value for each row, shaped to broadcast against `x`."""
    return b.expand_dims(vector, *[-1] * (x.rank - 1))


def segment_divisors(b: Builder, x: Value, ids: Value, count: Size) -> Value:
    """The size of each segment, or one if it is empty, in the form to divide sums of `x` by."""
    return for_rows(b, b.cast(b.maximum(occurrences(b, ids, count), 1), x.dtype), x)


def segment_mean(b: Builder, x: Value, ids: Value, count: Size) -> Value:
    """An empty segment gives zero."""
    return segment_sum(b, x, ids, count) / segment_divisors(b, x, ids, count)


def segment_extreme_or_zero(
    b: Builder, x: Value, ids: Value, count: Size, *, greatest: bool
) -> Value:
    """`segment_extreme`, but an empty segment gives zero."""
    extreme = segment_extreme(b, x, ids, count, greatest=greatest)
    return b.select(for_rows(b, occurrences(b, ids, count) > 0, x), extreme, 0)


def splits_of(b: Builder, lengths: Value) -> Value:
    """Where each of consecutive segments starts, and then where the last ends."""
    return b.add(ops.Cumsum(pad_axis(b, lengths, 0, 1, 0), b.constant(0)))


def ids_of(b: Builder, splits: Value, total: Size) -> Value:
    """The segment of each of `total` rows, from what `splits_of` gives."""
    return b.add(ops.Cumsum(occurrences(b, splits[1:], total + 1), b.constant(0)))[:-1]
