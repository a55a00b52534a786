"""Working along an axis: choosing it, and merging, padding or cutting it."""

from __future__ import annotations

from collections.abc import Callable

from tucano.errors import InvalidModelError
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.lib.sizes import as_size, product
from tucano.ops import Builder, Size


def ranked(b: Builder, x: Value, rank: int) -> Value:
    """`x`, which the op demands to have this rank, with a type that says so."""
    if x.type.shape is not None:
        x.dims(rank)
        return x
    shape = b.shape_of(x)
    return b.reshape(x, [shape[axis] for axis in range(rank)])


def along_axis(b: Builder, x: Value, axis: Value, build: Callable[[int], Value]) -> Value:
    """`build(axis)`. If only the run knows which axis of `x` it is, a branch for each that fits."""
    if axis.ints:
        known = axis.ints[0]
        return build(known if x.type.shape is None else normalize_axis(known, x.rank))

    def fits(candidate: int) -> bool:
        try:
            b.trace(lambda: [build(candidate)], []).graph.clear()
        except InvalidModelError:
            return False
        return True

    chosen = as_size(b, axis) % x.rank

    def branch(first: int, *others: int) -> list[Value]:
        if not others:
            return [build(first)]
        return b.cond(b.equal(chosen, first), lambda: [build(first)], lambda: branch(*others))

    # Where none fits, the first raises its error.
    candidates = list(filter(fits, range(x.rank))) or [0]
    return branch(*candidates)[0]


def flatten(b: Builder, x: Value, axes: int | None = None) -> Value:
    """Merge that many leading axes into one; by default, all."""
    if axes is None:
        return b.reshape(x, [-1])
    dims = b.dims(x)
    return b.reshape(x, [product(dims[:axes]), *dims[axes:]])


def pad_axis(
    b: Builder, x: Value, axis: int, before: Size, after: Size, filler: Value | float | None = None
) -> Value:
    """Pad one axis, by default with zeros."""
    amounts = [(before, after) if a == axis % x.rank else (0, 0) for a in range(x.rank)]
    return b.pad(x, amounts, filler)


def first_along(b: Builder, x: Value, axis: int, count: Size) -> Value:
    """The first `count` entries of an axis that has at least as many."""
    if [x.shape[axis]] == b.scalar(count).elements:
        return x
    sizes = [count if a == axis % x.rank else -1 for a in range(x.rank)]
    return b.slice(x, [0] * x.rank, sizes)
