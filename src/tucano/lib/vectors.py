"""Products and lengths of vectors."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Value
from tucano.ops import Builder
from tucano.ops.builder import Sizes


def cross(b: Builder, u: Value, v: Value) -> Value:
    """The cross product, along a last axis of three."""

    def rolled(x: Value) -> Value:
        return b.gather(x, b.constant([1, 2, 0]), x.rank - 1)

    return rolled(u * rolled(v) - rolled(u) * v)


def euclidean_norm(b: Builder, x: Value, axes: Sizes, *, keep_dims: bool = False) -> Value:
    """The root of the summed squared magnitudes, in the type of `x`."""
    size = b.add(ops.ComplexAbs(x)) if x.dtype.is_complex else x
    if size.dtype.bits < 32 and size.dtype.is_float:
        size = b.cast(size, DType.FLOAT32)
    total = b.sum(size * size, axes, keep_dims)
    if not total.dtype.is_float:
        total = b.cast(total, DType.FLOAT64)
    return b.cast(b.sqrt(total), x.dtype)
