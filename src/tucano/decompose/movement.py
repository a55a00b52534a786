"""Ops that reshape, repeat, join or reorder elements."""

from __future__ import annotations

import math
from functools import reduce

from tucano import ops
from tucano.decompose.table import decomposition
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder

_HALF_OF_INT32 = 1 << 16


@decomposition(quantized=True)
def leave_a_scalar_alone(
    b: Builder, op: ops.Fill | ops.BroadcastTo | ops.Transpose | ops.Padder
) -> Value | None:
    return op.x if op.output.type.shape == () else None


@decomposition(quantized=True, last_resort=True)
def broadcast_by_tiling(b: Builder, op: ops.BroadcastTo) -> Value | None:
    if (sizes := op.shape.elements) is None or op.x.type.shape is None:
        return None
    x = b.expand_dims(op.x, *[0] * (len(sizes) - op.x.rank))
    return b.tile(x, b.vector(op.shape) // b.maximum(b.shape_of(x), 1))


@decomposition(last_resort=True)
def broadcast_shapes(b: Builder, op: ops.BroadcastArgs) -> Value | None:
    (length,) = op.output.dims(1)
    if not isinstance(length, int):
        return None
    x, y = (b.pad(v, [[length - b.dim(v, 0), 0]], 1) for v in op.operands)
    return b.add(ops.Select(b.equal(x, 1), y, x))  # SELECT_V2 may itself need this op


@decomposition(quantized=True, last_resort=True)
def tile_by_broadcasting(b: Builder, op: ops.Tile) -> Value | None:
    shape, multiples = op.x.type.static_shape, op.multiples.ints
    if shape is None or multiples is None:
        return None
    x, sizes = op.x, list(shape)
    for axis, count in enumerate(multiples):
        if count != 1:
            outer, inner = math.prod(sizes[:axis]), math.prod(sizes[axis:])
            x = b.broadcast_to(b.reshape(x, [outer, 1, inner]), [outer, count, inner])
            sizes[axis] *= count
    return b.reshape(x, sizes)


@decomposition(quantized=True)
def expand_by_reshaping(b: Builder, op: ops.ExpandDims) -> Value | None:
    shape = op.output.type.static_shape
    return None if shape is None else b.reshape(op.x, shape)


@decomposition(quantized=True)
def transpose_by_positive_axes(b: Builder, op: ops.Transpose) -> Value | None:
    if min(axes := op.permutation.ints or [0]) >= 0:
        return None
    permutation = b.vector([normalize_axis(axis, len(axes)) for axis in axes])
    return b.add(op.replaced(permutation=permutation), op.output.type)


@decomposition
def concatenation_of_one(b: Builder, op: ops.Concatenation) -> Value | None:
    return op.data if len(op.xs) == 1 else None


@decomposition(last_resort=True)
def concatenate_in_pairs(b: Builder, op: ops.Concatenation) -> Value | None:
    if len(op.xs) <= 2:
        return None
    return reduce(lambda x, y: b.concat([x, y], op.axis), op.xs)


@decomposition(quantized=True)
def reverse_each_axis(b: Builder, op: ops.Reverse) -> Value | None:
    if (axes := op.axes.ints) is None or op.axes.type.shape == (1,):
        return None
    x = op.x
    for axis in axes:
        x = b.reverse(x, normalize_axis(axis, x.rank))
    return x


@decomposition(last_resort=True)
def pad_with_a_filler(b: Builder, op: ops.Pad) -> Value | None:
    if op.x.dtype is DType.STRING:
        return None
    return b.add(ops.PadV2(op.x, op.paddings, b.constant(0, op.x.dtype)), op.output.type)


@decomposition(last_resort=True)
def move_in_two_halves(
    b: Builder, op: ops.Gather | ops.GatherNd | ops.Transpose | ops.MirrorPad | ops.BlockShuffle
) -> Value | None:
    """A float32 holds half of an int32 exactly."""
    if op.x.dtype is not DType.INT32:
        return None
    upper = op.x / _HALF_OF_INT32
    high, low = (
        b.cast(b.add(op.replaced(x=b.cast(half, DType.FLOAT32))), DType.INT32)
        for half in (upper, op.x - upper * _HALF_OF_INT32)
    )
    return high * _HALF_OF_INT32 + low
