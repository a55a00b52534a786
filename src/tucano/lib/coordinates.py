"""Between coordinates and positions in a flattened tensor."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Value
from tucano.lib.axes import flatten
from tucano.lib.sizes import static_size
from tucano.ops import Builder


def _strides(b: Builder, shape: Value) -> Value:
    axes = b.range(static_size(shape, 0, "the rank"))
    return b.prod(b.select(axes > axes[:, None], shape, 1), 1)


def ravel(b: Builder, coordinates: Value, shape: Value) -> Value:
    """The position in a flattened tensor of this shape, of coordinates along the last axis."""
    return b.sum(coordinates * _strides(b, b.cast(shape, coordinates.dtype)), -1)


def unravel(b: Builder, positions: Value, shape: Value) -> Value:
    """The inverse of `ravel`, with the coordinates along a new last axis."""
    sizes = b.maximum(b.cast(shape, positions.dtype), 1)
    return b.expand_dims(positions, -1) // _strides(b, sizes) % sizes


def true_positions(b: Builder, mask: Value) -> Value:
    """Where a vector of bools is true, as an int64 vector."""
    return flatten(b, b.add(ops.Where(mask)))


def ascending_order(b: Builder, keys: Value) -> Value:
    """The positions that sort a vector without negative keys. Equal keys keep their order."""
    return b.add_all(ops.TopK(-keys, b.scalar(b.dim(keys, 0))))[1]
