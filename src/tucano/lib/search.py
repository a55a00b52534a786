"""Searches and ranks."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Value
from tucano.lib.axes import pad_axis
from tucano.lib.coordinates import true_positions
from tucano.lib.floats import is_finite
from tucano.lib.loops import doublings, powers_of_two, repeat
from tucano.lib.sizes import dims_of
from tucano.ops import Builder, Size

# Comparing with every entry of a table this short is faster than halving it.
_LONGEST_SCANNED = 32


def _count_true(b: Builder, mask: Value, axis: int) -> Value:
    return b.sum(b.cast(mask, DType.INT32), axis)


def search_sorted(b: Builder, table: Value, values: Value, *, right: bool = False) -> Value:
    """Where each value would go in the sorted row of `table` that has its row's number, as int32.

    Both are matrices. A value goes before the entries that equal it, or with `right`, after them.
    """

    def precedes(entry: Value, value: Value) -> Value:
        return ~(value < entry) if right else entry < value

    length = dims_of(b, table, 2)[1]
    if isinstance(length, int) and 0 < length <= _LONGEST_SCANNED:
        return _count_true(b, precedes(table[:, None], values[:, :, None]), 2)
    rounds, padded = doublings(b, length + 1), pad_axis(b, table, 1, 1, 0)

    def advance(round: Value, found: Value) -> list[Value]:
        further = b.minimum(found + b.gather(powers_of_two(b), rounds - 1 - round), length)
        entry = b.gather(padded, further, 1, batch_dims=1)
        return [b.select(precedes(entry, values), further, found)]

    return repeat(b, rounds, advance, [b.full_like(values, 0, DType.INT32)])[0]


def in_top_k(b: Builder, scores: Value, labels: Value, k: Size) -> Value:
    """For each row of scores, whether fewer than `k` exceed that of the row's label.

    False where the label is out of range, or a score is not finite.
    """
    last = b.cast(b.scalar(dims_of(b, scores, 2)[1] - 1), labels.dtype)
    valid = b.clip(labels, 0, last)
    own = b.gather(scores, b.cast(valid, DType.INT32)[:, None], 1, batch_dims=1)
    high_enough = _count_true(b, scores > own, 1) < k
    return high_enough & b.equal(valid, labels) & b.all(is_finite(b, scores), 1)


def nth_element(b: Builder, x: Value, n: Size, *, descending: bool = False) -> Value:
    """What would stand at position `n` of the last axis if that were sorted."""
    rank = n + 1 if descending else b.dim(x, -1) - n
    return b.add_all(ops.TopK(x, b.scalar(rank)))[0][..., -1]


def positions_not_in(b: Builder, x: Value, y: Value) -> Value:
    """The positions of the elements of the vector `x` that the vector `y` lacks, as int64."""
    # Values are numbered as they first appear, so those of `y` take the lowest numbers.
    _, numbers = b.add_all(ops.Unique(b.concat([y, x])))
    known = b.dim(y, 0)
    return true_positions(b, b.slice(numbers, [known], [-1]) > b.max(numbers[:known]))
