"""Sizes that are known, or that the model computes: reading them, and arithmetic on them."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import reduce

from tucano.errors import GIVE_SHAPES, InvalidModelError, UnsupportedError
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder, Size


def constant_ints(value: Value, what: str) -> list[int]:
    """The elements of an operand that must be constant. `what` names it in the refusal."""
    if (ints := value.ints) is None:
        raise UnsupportedError(f"only the run knows {what}", "Bind it with --const.")
    return ints


def constant_int(value: Value, what: str) -> int:
    """The same, of an operand that has one element."""
    if len(ints := constant_ints(value, what)) != 1:
        raise InvalidModelError(f"{what} must be one number, not {len(ints)}")
    return ints[0]


def static_size(x: Value, axis: int, what: str) -> int:
    """The size of an axis that must be known. `what` names it in the refusal."""
    if not isinstance(size := x.shape[normalize_axis(axis, x.rank)], int):
        raise UnsupportedError(f"only the run knows {what}", GIVE_SHAPES)
    return size


def dims_of(b: Builder, x: Value, rank: int) -> list[Size]:
    """The sizes of a value that must have this rank."""
    dims = enumerate(x.dims(rank))
    return [size if isinstance(size, int) else b.shape_of(x)[axis] for axis, size in dims]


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


def height_and_width(b: Builder, size: Value) -> list[Size]:
    """The elements of an operand that must have two."""
    return as_sizes(b, b.reshape(size, [2]))


def product(sizes: Iterable[Size]) -> Size:
    """Adds no op for a factor of one."""
    factors = [size for size in sizes if size != 1]
    return reduce(operator.mul, factors) if factors else 1


def larger(b: Builder, x: Size, y: Size) -> Size:
    """The maximum, which stays an int if both are."""
    return max(x, y) if isinstance(x, int) and isinstance(y, int) else b.maximum(x, y)


def smaller(b: Builder, x: Size, y: Size) -> Size:
    """The minimum, which stays an int if both are."""
    return min(x, y) if isinstance(x, int) and isinstance(y, int) else b.minimum(x, y)


def as_float(b: Builder, size: Size) -> Value:
    """A size as a float32 scalar."""
    return b.cast(b.scalar(size), DType.FLOAT32)


def ramp(b: Builder, count: Size) -> Value:
    """0.0, 1.0, 2.0 and so on."""
    return b.cast(b.range(count), DType.FLOAT32)
