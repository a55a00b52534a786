"""Reductions over segments of the first axis."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib.segments import segment_divisors, segment_extreme_or_zero, segment_mean, segment_sum
from tucano.lib.sizes import as_size, larger
from tucano.ops import Builder, Size

_AS_UNSORTED = {
    "SegmentMaxV2": ops.UnsortedSegmentMax,
    "SegmentMinV2": ops.UnsortedSegmentMin,
    "SegmentProd": ops.UnsortedSegmentProd,
    "SegmentProdV2": ops.UnsortedSegmentProd,
    "SegmentSumV2": ops.UnsortedSegmentSum,
}


def _count(b: Builder, ids: Value, given: Value | None = None) -> Size:
    if given is not None:
        return as_size(b, given)
    return larger(b, b.max(b.cast(ids, DType.INT32)), -1) + 1


@decomposes("SegmentMax", "SegmentMin")
def sorted_extreme(b: Builder, x: Value, ids: Value, *, op: str) -> Value:
    return segment_extreme_or_zero(b, x, ids, _count(b, ids), greatest=op == "SegmentMax")


@decomposes(*_AS_UNSORTED)
def as_unsorted(b: Builder, x: Value, ids: Value, count: Value | None = None, *, op: str) -> Value:
    return b.add(_AS_UNSORTED[op](x, b.cast(ids, DType.INT32), b.scalar(_count(b, ids, count))))


@decomposes("SegmentMean")
def sorted_mean(b: Builder, x: Value, ids: Value) -> Value:
    return segment_mean(b, x, ids, _count(b, ids))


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
    sizes = segment_divisors(b, x, ids, count)
    return total / (sizes if "Mean" in op else b.sqrt(sizes))
