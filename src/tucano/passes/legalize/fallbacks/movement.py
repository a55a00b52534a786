"""Fallbacks for ops that only move elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder
from tucano.passes.legalize.fallbacks.fallback import fallback, quantized_fallback
from tucano.rewrite.rule import Outcome
from tucano.targets.kernels import kernel_of
from tucano.targets.litert import LiteRT
from tucano.targets.micro import GREATEST_RANK, MOST_CONCATENATED, Micro
from tucano.targets.requirements import has_short_bounds


@quantized_fallback
def broadcast_by_tiling(b: Builder, op: ops.BroadcastTo, target: LiteRT) -> Value | None:
    if (sizes := op.shape.elements) is None or op.x.type.shape is None or not target.has(ops.Tile):
        return None
    x = b.expand_dims(op.x, *[0] * (len(sizes) - op.x.rank))
    return b.tile(x, b.vector(op.shape) // b.maximum(b.shape_of(x), 1))


@fallback
def broadcast_shapes(b: Builder, op: ops.BroadcastArgs, target: LiteRT) -> Value | None:
    (length,) = op.output.dims(1)
    if not isinstance(length, int) or target.has(ops.BroadcastArgs):
        return None
    x, y = (b.pad(v, [[length - b.dim(v, 0), 0]], 1) for v in op.operands)
    return b.select(b.equal(x, 1), y, x)


@quantized_fallback
def tile_by_broadcasting(b: Builder, op: ops.Tile, target: LiteRT) -> Value | None:
    shape, multiples = op.x.type.static_shape, op.multiples.ints
    if shape is None or multiples is None or not target.has(ops.BroadcastTo):
        return None
    if target.has(ops.Tile):
        return None
    x, sizes = op.x, list(shape)
    for axis, count in enumerate(multiples):
        if count != 1:
            outer, inner = math.prod(sizes[:axis]), math.prod(sizes[axis:])
            x = b.broadcast_to(b.reshape(x, [outer, 1, inner]), [outer, count, inner])
            sizes[axis] *= count
    return b.reshape(x, sizes)


@quantized_fallback
def expand_by_reshaping(b: Builder, op: ops.ExpandDims, target: LiteRT) -> Value | None:
    shape = op.output.type.static_shape
    return None if shape is None else b.reshape(op.x, shape)


@quantized_fallback
def merge_axes_above_the_greatest_rank(b: Builder, op: Op, target: LiteRT) -> Outcome:
    if not (isinstance(target, Micro) and kernel_of(op) and target.has(type(op))):
        return None
    if (shape := op.output.type.static_shape) is None or len(shape) <= GREATEST_RANK:
        return None
    if op.elementwise and all(x.type.shape == shape for x in op.operands):
        flat = op.create([b.reshape(x, [-1]) for x in op.operands], op.attributes)
        return b.reshape(b.add(flat, op.output.type.with_shape([math.prod(shape)])), shape)
    from tucano.passes.legalize.ranks.lowering import Limits, lower_rank

    return lower_rank(b, op, Limits(4, 4))


@quantized_fallback
def leave_a_scalar_alone(
    b: Builder, op: ops.Fill | ops.BroadcastTo | ops.Transpose | ops.Padder, target: LiteRT
) -> Value | None:
    return op.x if op.output.type.shape == () else None


@quantized_fallback
def transpose_by_positive_axes(b: Builder, op: ops.Transpose, target: LiteRT) -> Value | None:
    if min(axes := op.permutation.ints or [0]) >= 0:
        return None
    permutation = b.vector([normalize_axis(axis, len(axes)) for axis in axes])
    return b.add(op.replaced(permutation=permutation), op.output.type)


@quantized_fallback
def concatenate_in_stages(b: Builder, op: ops.Concatenation, target: LiteRT) -> Value | None:
    if not isinstance(target, Micro) or len(op.xs) <= MOST_CONCATENATED:
        return None
    starts = range(0, len(op.xs), MOST_CONCATENATED)
    return b.concat([b.concat(op.xs[i : i + MOST_CONCATENATED], op.axis) for i in starts], op.axis)


@quantized_fallback
def reverse_each_axis(b: Builder, op: ops.Reverse, target: LiteRT) -> Value | None:
    if (axes := op.axes.ints) is None or op.axes.type.shape == (1,):
        return None
    x = op.x
    for axis in axes:
        x = b.reverse(x, normalize_axis(axis, x.rank))
    return x


@quantized_fallback
def pad_before_batching(b: Builder, op: ops.SpaceToBatch, target: LiteRT) -> Value | None:
    if not isinstance(target, Micro) or op.margins.uniform == 0:
        return None
    if (margins := op.margins.array) is None:
        return None
    padded = b.pad(op.x, [[0, 0], *margins.tolist(), [0, 0]][: op.x.rank])
    return b.add(op.replaced(x=padded, margins=b.constant(np.zeros_like(margins))), op.output.type)


@quantized_fallback
def batch_as_images(b: Builder, op: ops.BatchShuffle, target: LiteRT) -> Value | None:
    if op.block_shape.type.shape != (1,) or target.has_version(op.name, 3):
        return None
    block, margins = b.pad(op.block_shape, [[0, 1]], 1), b.pad(op.margins, [[0, 1], [0, 0]])
    wide = op.replaced(x=b.expand_dims(op.x, 2), block_shape=block, margins=margins)
    return b.squeeze(b.add(wide), 2)


@quantized_fallback
def slice_plainly(b: Builder, op: ops.StridedSlice, target: LiteRT) -> Value | None:
    """With bounds for every axis, and without an ellipsis, new axes or offsets."""
    if not (op.ellipsis_mask or op.new_axis_mask or op.offset or has_short_bounds(op)):
        return None
    if op.x.type.shape is None or op.begin.elements is None:
        return None
    count = len(op.begin.elements)
    bounds: list[Any] = [v.ints or [v[i] for i in range(count)] for v in op.operands[1:]]
    key = op.key(op.x.rank, *bounds)
    return b.index(op.x, tuple(slice(None) if k == slice(None, None, 1) else k for k in key))


@quantized_fallback
def slice_at_computed_index(b: Builder, op: ops.StridedSlice, target: LiteRT) -> Value | None:
    """As in x[i], where SLICE takes a computed start and STRIDED_SLICE does not."""
    if not isinstance(target, Micro) or (op.begin.constant and op.end.constant):
        return None
    shape, result, key = op.x.type.static_shape, op.output.type.static_shape, op.symbolic_key
    if shape is None or result is None or key is None or op.strides.uniform != 1:
        return None
    if op.ellipsis_mask or op.new_axis_mask:
        return None
    begin: list[Any] = []
    sizes = []
    for axis, (item, size) in enumerate(zip(key, shape, strict=True)):
        if isinstance(item, slice):
            if any(not isinstance(bound, int | None) for bound in (item.start, item.stop)):
                return None
            kept = range(size)[item]
            begin.append(kept.start)
            sizes.append(len(kept))
            continue
        index = b.reshape(b.slice(b.vector(op.begin), [axis], [1]), [])
        wrapped = index + b.cast(index < 0, DType.INT32) * size
        begin.append(item % size if isinstance(item, int) else wrapped)
        sizes.append(1)
    return b.reshape(b.slice(op.x, begin, sizes), result)


@quantized_fallback
def gather_from_flat_batches(b: Builder, op: ops.Gather, target: LiteRT) -> Value | None:
    if not op.batch_dims or target.has_version("GATHER", 5):
        return None
    batch_dims = op.batch_dims + (op.indices.rank if op.batch_dims < 0 else 0)
    axis = normalize_axis(op.axis, op.x.rank)
    x = b.move_axis(op.x, axis, batch_dims)
    dims, index_dims = b.dims(x), b.dims(op.indices)
    batches = b.scalar(math.prod(dims[:batch_dims]))
    starts = b.range(batches) * b.scalar(dims[batch_dims])
    starts = b.reshape(starts, [*dims[:batch_dims], *[1] * (len(index_dims) - batch_dims)])
    rows = b.reshape(x, [batches * b.scalar(dims[batch_dims]), *dims[batch_dims + 1 :]])
    y = b.gather(rows, b.cast(op.indices, DType.INT32) + starts)
    # The axes that lay between the batch and the gathered one go back before the indices'.
    between = range(len(index_dims), len(index_dims) + axis - batch_dims)
    picked = range(batch_dims, len(index_dims))
    return b.transpose(y, [*range(batch_dims), *between, *picked, *range(between.stop, y.rank)])


@quantized_fallback
def update_by_concatenation(b: Builder, op: ops.DynamicUpdateSlice, target: LiteRT) -> Value | None:
    if target.has(ops.DynamicUpdateSlice) or None in (op.x.type.shape, op.update.type.shape):
        return None
    rank, begin = op.x.rank, b.vector(op.begin)

    def part(x: Value, axis: int, start: Any, size: Any) -> Value:
        starts, sizes = [0] * rank, [-1] * rank
        starts[axis], sizes[axis] = start, size
        return b.slice(x, starts, sizes)

    def updated(x: Value, axis: int) -> Value:
        if axis == rank:
            return op.update
        if op.x.shape[axis] == op.update.shape[axis]:
            return updated(x, axis + 1)
        length = b.scalar(b.dim(op.update, axis))
        start = b.clip(begin[axis], 0, b.scalar(b.dim(op.x, axis)) - length)
        middle = updated(part(x, axis, start, length), axis + 1)
        return b.concat([part(x, axis, 0, start), middle, part(x, axis, start + length, -1)], axis)

    return updated(op.x, 0)


@quantized_fallback
def select_with_broadcasting(b: Builder, op: ops.Select, target: LiteRT) -> Value | None:
    condition = op.condition
    if (target.has(ops.Select) and condition.type.shape != ()) or not target.has(ops.SelectV2):
        return None
    if condition.rank == 1:
        condition = b.expand_dims(condition, *[-1] * (op.x.rank - 1))
    return b.add(ops.SelectV2(condition, op.x, op.y), op.output.type)


@quantized_fallback
def select_among_equal_shapes(b: Builder, op: ops.SelectV2, target: LiteRT) -> Value | None:
    if target.has(ops.SelectV2) or not target.has(ops.Select) or op.output.type.shape is None:
        return None
    if op.output.rank > 4:  # the general rules first merge its axes
        return None
    shape = b.shape_of(op.condition)
    for value in op.x, op.y:
        shape = b.add(ops.BroadcastArgs(shape, b.shape_of(value)))
    condition, x, y = (b.broadcast_to(value, shape) for value in op.operands)
    return b.add(ops.Select(condition, x, y), op.output.type)


FALLBACKS = [
    broadcast_by_tiling,
    broadcast_shapes,
    tile_by_broadcasting,
    expand_by_reshaping,
    leave_a_scalar_alone,
    transpose_by_positive_axes,
    concatenate_in_stages,
    reverse_each_axis,
    pad_before_batching,
    batch_as_images,
    slice_plainly,
    slice_at_computed_index,
    gather_from_flat_batches,
    update_by_concatenation,
    select_with_broadcasting,
    select_among_equal_shapes,
    merge_axes_above_the_greatest_rank,
]
