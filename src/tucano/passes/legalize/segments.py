"""Segment reductions without their kernels."""

from __future__ import annotations

import math

from tucano import ops
from tucano.ir import DType, Value
from tucano.ops import Builder


def reduce_masked_rows(b: Builder, op: ops.UnsortedSegment) -> Value | None:
    """Each segment reduces all of `x`, with a neutral element where the id is another."""
    if op.x.type.shape is None or op.ids.type.shape is None:
        return None
    largest = DType.FLOAT32.largest
    least, greatest = (-largest, largest) if op.x.dtype.is_float else DType.INT32.limits
    reduction, neutral = {
        ops.UnsortedSegmentSum: (b.sum, 0),
        ops.UnsortedSegmentProd: (b.prod, 1),
        ops.UnsortedSegmentMax: (b.max, least),
        ops.UnsortedSegmentMin: (b.min, greatest),
    }[type(op)]
    count, inner = b.reshape(op.count, []), b.dims(op.x)[op.ids.rank :]
    length = math.prod(b.dims(op.ids))
    mine = b.equal(b.reshape(b.range(count), [count, 1, 1]), b.reshape(op.ids, [1, length, 1]))
    rows = b.reshape(op.x, [1, length, math.prod(inner)])
    candidates = b.select(mine, rows, neutral)
    if not isinstance(length, int) or not length:  # one more row, for the case that there are none
        candidates = b.pad(candidates, [[0, 0], [0, 1], [0, 0]], neutral)
    return b.reshape(reduction(candidates, [1]), [count, *inner])
