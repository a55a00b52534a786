"""What lowerings share: sizes that are known or computed, and operands that must be constant."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import reduce

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder, Size


def constant_ints(value: Value, what: str) -> list[int]:
    if (ints := value.ints) is None:
        raise UnsupportedError(f"only the run knows {what}", "Bind it with --const.")
    return ints


def static_size(x: Value, axis: int, what: str) -> int:
    if not isinstance(size := x.shape[normalize_axis(axis, x.rank)], int):
        raise UnsupportedError(f"only the run knows {what}", "Fix the shapes with --input.")
    return size


def as_size(b: Builder, scalar: Value) -> Size:
    """The one element of an integer tensor."""
    ints = scalar.ints
    return ints[0] if ints else b.scalar(b.reshape(scalar, []))


def as_sizes(b: Builder, integers: Value) -> list[Size]:
    """The elements of a scalar or a vector whose length is known."""
    if (ints := integers.ints) is not None:
        return list(ints)
    if not integers.rank:
        return [as_size(b, integers)]
    return [as_size(b, integers[i]) for i in range(static_size(integers, 0, "a vector's length"))]


def product(sizes: Iterable[Size]) -> Size:
    factors = [size for size in sizes if size != 1]
    return reduce(operator.mul, factors) if factors else 1


def larger(b: Builder, x: Size, y: Size) -> Size:
    return max(x, y) if isinstance(x, int) and isinstance(y, int) else b.maximum(x, y)


def smaller(b: Builder, x: Size, y: Size) -> Size:
    return min(x, y) if isinstance(x, int) and isinstance(y, int) else b.minimum(x, y)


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

    return branch(*list(filter(fits, range(x.rank))) or [0])[0]
