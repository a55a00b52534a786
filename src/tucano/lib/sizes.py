"""Reshaping and cutting by sizes that are known, or that the model computes."""

from __future__ import annotations

from tucano.ir import DType, Value
from tucano.lib.operands import as_sizes, product
from tucano.ops import Builder, Size


def dims_of(b: Builder, x: Value, rank: int) -> list[Size]:
    """The sizes of a value that must have this rank."""
    dims = enumerate(x.dims(rank))
    return [size if isinstance(size, int) else b.shape_of(x)[axis] for axis, size in dims]


def height_and_width(b: Builder, size: Value) -> list[Size]:
    return as_sizes(b, b.reshape(size, [2]))


def as_float(b: Builder, size: Size) -> Value:
    return b.cast(b.scalar(size), DType.FLOAT32)


def ramp(b: Builder, count: Size) -> Value:
    """0.0, 1.0, 2.0 and so on."""
    return b.cast(b.range(count), DType.FLOAT32)


def flatten(b: Builder, x: Value, axes: int | None = None) -> Value:
    """Merge that many leading axes into one; by default, all."""
    if axes is None:
        return b.reshape(x, [-1])
    dims = b.dims(x)
    return b.reshape(x, [product(dims[:axes]), *dims[axes:]])


def pad_axis(
    b: Builder, x: Value, axis: int, before: Size, after: Size, filler: Value | float | None = None
) -> Value:
    amounts = [(before, after) if a == axis % x.rank else (0, 0) for a in range(x.rank)]
    return b.pad(x, amounts, filler)


def first_along(b: Builder, x: Value, axis: int, count: Size) -> Value:
    """The first `count` entries of an axis that has at least as many."""
    if [x.shape[axis]] == b.scalar(count).elements:
        return x
    sizes = [count if a == axis % x.rank else -1 for a in range(x.rank)]
    return b.slice(x, [0] * x.rank, sizes)
