"""Counted loops: written out when they are short, a WHILE when they are long or open."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tucano import ops
from tucano.ir import Value
from tucano.lib.sizes import as_size
from tucano.ops import Builder, Size

MOST_UNROLLED = 24


def repeat(
    b: Builder,
    count: Size,
    step: Callable[..., Sequence[Value]],
    state: Sequence[Value],
    unrolled: int = MOST_UNROLLED,
) -> list[Value]:
    """state = step(i, *state) for each i below `count`. `i` is an int32 scalar."""
    if isinstance(count, int) and count <= unrolled:
        for i in range(count):
            state = step(b.constant(i), *state)
        return list(state)
    start = [b.constant(0), *state]
    return b.while_loop(lambda i, *_: i < count, lambda i, *xs: [i + 1, *step(i, *xs)], start)[1:]


def collect(
    b: Builder,
    count: Size,
    step: Callable[..., tuple[Sequence[Value], Sequence[Value]]],
    blanks: Sequence[Value],
    state: Sequence[Value] = (),
    unrolled: int = MOST_UNROLLED,
) -> list[Value]:
    """rows, state = step(i, *state), with each kind of row stacked.

    `blanks` have the shapes of the results, and supply the rows from `count` on.
    """
    if isinstance(count, int) and 0 < count <= unrolled and blanks[0].shape[0] == count:
        made = []
        for i in range(count):
            rows, state = step(b.constant(i), *state)
            made.append(rows)
        return [b.stack(column) for column in zip(*made, strict=True)]

    def write(i: Value, *xs: Value) -> list[Value]:
        rows, after = step(i, *xs[len(blanks) :])
        tables = [
            b.add(ops.DynamicUpdateSlice(table, row[None], b.vector([i] + [0] * row.rank)))
            for table, row in zip(xs, rows, strict=False)
        ]
        return [*tables, *after]

    return repeat(b, count, write, [*blanks, *state], unrolled)[: len(blanks)]


def powers_of_two(b: Builder) -> Value:
    """Those that an int32 holds, as a table to look an exponent up in."""
    return b.constant([1 << bit for bit in range(31)])


def doublings(b: Builder, size: Size) -> Size:
    """How often 1 must be doubled to reach `size`."""
    powers = powers_of_two(b)
    return as_size(b, b.sum(b.cast(powers < size, powers.dtype)))
