"""Reductions over segments of the first axis."""

from __future__ import annotations

import math

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib.sizes import as_size, larger
from tucano.ops import Builder, Size


def segment_sum(b: Builder, x: Value, ids: Value, count: Size) -> Value:
    """Rows with a negative id are dropped."""
    return b.add(ops.UnsortedSegmentSum(x, b.cast(ids, DType.INT32), b.scalar(count)))


def occurrences(b: Builder, ids: Value, count: Size) -> Value:
    """How often each id occurs."""
    return segment_sum(b, b.full_like(ids, 1, DType.INT32), ids, count)


def segment_extreme(b: Builder, x: Value, ids: Value, count: Size, *, greatest: bool) -> Value:
    """An empty segment of floats gives an infinity."""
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


def _count(b: Builder, ids: Value, given: Value | None) -> Size:
    if given is not None:
        return as_size(b, given)
    return larger(b, b.max(b.cast(ids, DType.INT32)), -1) + 1


def _divisors(b: Builder, x: Value, ids: Value, count: Size) -> Value:
    return for_rows(b, b.cast(b.maximum(occurrences(b, ids, count), 1), x.dtype), x)


@decomposes("SegmentMax", "SegmentMin")
def sorted_extreme(b: Builder, x: Value, ids: Value, *, op: str) -> Value:
    count = _count(b, ids, None)
    extreme = segment_extreme(b, x, ids, count, greatest=op == "SegmentMax")
    return b.select(for_rows(b, occurrences(b, ids, count) > 0, x), extreme, 0)


@decomposes("SegmentMaxV2", "SegmentMinV2", "SegmentProd", "SegmentProdV2", "SegmentSumV2")
def as_unsorted(b: Builder, x: Value, ids: Value, count: Value | None = None, *, op: str) -> Value:
    kind = getattr(ops, "Unsorted" + op.removesuffix("V2"))
    return b.add(kind(x, b.cast(ids, DType.INT32), b.scalar(_count(b, ids, count))))


@decomposes("SegmentMean")
def sorted_mean(b: Builder, x: Value, ids: Value) -> Value:
    count = _count(b, ids, None)
    return segment_sum(b, x, ids, count) / _divisors(b, x, ids, count)


@decomposes(
    *(
        f"SparseSegment{reduction}{suffix}"
        for reduction in ("Sum", "Mean", "SqrtN")
        for suffix in ("", "WithNumSegments")
    )
)
def sparse_segments(
    b: Builder, x: Value, rows: Value, ids: Value, segments: Value | None = None, *, op: str
) -> Value:
    count = _count(b, ids, segments)
    total = segment_sum(b, b.gather(x, rows), ids, count)
    if "Sum" in op:
        return total
    sizes = _divisors(b, x, ids, count)
    return total / (sizes if "Mean" in op else b.sqrt(sizes))
