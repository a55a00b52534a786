"""Gathering by indices whose last axis holds coordinates, and masking those out of range."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Value
from tucano.lib.arithmetic import zero_of
from tucano.lib.sizes import static_size
from tucano.ops import Builder, Size


def index_depth(indices: Value) -> int:
    """How many coordinates an index has."""
    return static_size(indices, -1, "the length of an index")


def from_end(b: Builder, indices: Value, size: Size) -> Value:
    """Indices along an axis of this size, of which the negative ones counted from its end."""
    return b.select(indices < 0, indices + b.cast(b.scalar(size), indices.dtype), indices)


def is_inside(b: Builder, indices: Value, shape: Value) -> Value:
    """Whether each index, along the last axis, lies in a tensor of that shape."""
    limits = b.cast(shape[: index_depth(indices)], indices.dtype)
    return b.all((indices >= 0) & (indices < limits), -1)


def zero_unless(b: Builder, condition: Value, x: Value) -> Value:
    """`x` where the condition, which covers its leading axes, holds."""
    condition = b.expand_dims(condition, *range(condition.rank, x.rank))
    return b.select(condition, x, b.constant(zero_of(x.dtype), x.dtype))


def gather_nd(b: Builder, x: Value, indices: Value, *, skip_outside: bool = False) -> Value:
    """With `skip_outside`, an index out of range gives zeros; without, it is an error."""
    if indices.type.shape and indices.shape[-1] == 0:
        return b.broadcast_to(x, [*b.dims(indices)[:-1], *b.dims(x)])
    if not skip_outside:
        return b.add(ops.GatherNd(x, indices))
    inside = is_inside(b, indices, b.shape_of(x))
    return zero_unless(b, inside, b.add(ops.GatherNd(x, zero_unless(b, inside, indices))))
