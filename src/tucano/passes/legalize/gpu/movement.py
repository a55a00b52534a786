"""The accelerator's faults in the ops that pad, join, reverse, pick and update elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from tucano import ops
from tucano.ir import DType, Quantization, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder
from tucano.passes.legalize.gpu.workarounds import (
    CHANNEL_GROUP,
    GPU_RANK,
    at_rank,
    copied,
    is_real,
    is_stored,
    may_take,
    stored_array,
    with_rank,
    with_wide_indices,
)
from tucano.rewrite import rule
from tucano.rewrite.axes import add_like, elements
from tucano.rewrite.operands import with_operands
from tucano.targets import kernels

_LONGEST_STORED_RANGE = 1 << 13


@rule(quantized=True)
def pad_images_for_gpu(b: Builder, op: ops.Padder) -> Value | list[Value] | None:
    """The accelerator pads only with finite floats, and takes a rank of 3 for an image."""
    if not may_take(op) or op.x.rank < 3 or not (amounts := op.paddings.ints):
        return None
    filler = stored_array(op.filler) if isinstance(op, ops.PadV2) else None
    is_finite = filler is None or bool(np.isfinite(filler).all())
    pads_first, first = amounts[:2] != [0, 0], op.x.shape[0]
    if op.x.rank == GPU_RANK and pads_first and (first == 1 or not isinstance(first, int)):
        return with_wide_indices(b, op, "paddings")  # the result alone would have a batch
    if not is_real(op.x) or not is_finite:
        return with_wide_indices(b, op, "paddings")
    if op.x.rank == GPU_RANK or (first == 1 and not pads_first):
        return None
    paddings = b.constant(np.array([0, 0, *amounts], np.int32).reshape(-1, 2))
    (result,) = add_like(b, op.replaced(x=with_rank(b, op.x, GPU_RANK), paddings=paddings), op)
    return with_rank(b, result, op.x.rank)


@rule(quantized=True)
def reverse_channels_for_gpu(b: Builder, op: ops.Reverse) -> Value | None:
    """The accelerator would reverse the channels together with what fills their last group."""
    if not may_take(op) or (rank := op.x.rank) < 2 or not op.axes.ints:
        return None
    axes, channels = {normalize_axis(axis, rank) for axis in op.axes.ints}, op.x.shape[-1]
    if rank - 1 not in axes or (isinstance(channels, int) and not channels % CHANNEL_GROUP):
        return None
    if len(axes) == 1 and isinstance(channels, int):
        return b.gather(op.x, np.arange(channels)[::-1], rank - 1)
    return op.x[tuple(slice(None, None, -1 if axis in axes else None) for axis in range(rank))]


@rule(quantized=True)
def keep_update_from_gpu(b: Builder, op: ops.DynamicUpdateSlice) -> list[Value] | None:
    """The accelerator misplaces the first axis, and would copy a loop's whole list on each trip."""
    if not may_take(op) or op.begin.constant is not None:
        return None
    return with_wide_indices(b, op, "begin")


@rule(quantized=True)
def keep_batched_gather_from_gpu(b: Builder, op: ops.Gather) -> list[Value] | None:
    """The accelerator ignores `batch_dims`."""
    if not op.batch_dims or not may_take(op) or op.indices.rank != 1:
        return None
    return with_wide_indices(b, op, "indices")


@rule
def gather_blocks_for_gpu(b: Builder, op: ops.EmbeddingLookup) -> Value | None:
    """The accelerator crashes on a table that is no matrix."""
    return b.gather(op.x, op.ids) if may_take(op) and op.x.rank > 2 else None


@rule
def keep_one_hot_from_gpu(b: Builder, op: ops.OneHot) -> list[Value] | None:
    """The accelerator is right for computed indices of one or two axes, and stored values."""
    if not may_take(op) or not op.x.dtype.is_float or op.depth.constant is None:
        return None
    shape, stored = op.indices.shape, [x.constant is not None for x in (op.indices, op.x, op.off)]
    # It compares the axis with the size of the last one, and not with its number.
    is_mistaken = op.axis not in (-1, len(shape)) and bool(shape) and shape[-1] == op.axis
    if stored == [False, True, True] and len(shape) in (1, 2) and not is_mistaken:
        return None
    return with_wide_indices(b, op, "indices")


@rule(quantized=True)
def copy_operands_for_gpu(b: Builder, op: ops.Pack | ops.Select | ops.SelectV2) -> Value | None:
    """The accelerator crashes on a tensor that it is given twice, and misreads float16 ones."""
    unsafe = [
        (position, x)
        for position, x in enumerate(op.operands)
        if x.constant is None and (x in op.inputs[:position] or is_stored(x))
    ]
    if not unsafe or not may_take(op):
        return None
    copies = {position: copied(b, x) for position, x in unsafe}
    return b.add(with_operands(op, copies), op.output.type)


@rule(quantized=True)
def drop_empty_parts_for_gpu(b: Builder, op: ops.Concatenation) -> Value | None:
    parts = [x for x in op.xs if 0 not in (x.type.shape or ())]
    if not 0 < len(parts) < len(op.xs):
        return None
    return b.add(op.replaced(xs=parts), op.output.type)


@rule(quantized=True)
def slice_used_parts_for_gpu(
    b: Builder, op: ops.Split | ops.SplitV | ops.Unpack
) -> list[Value] | None:
    """The accelerator crashes on a quantized part that nothing reads."""
    if not op.x.type.quantization or all(y.uses for y in op.outputs) or not may_take(op):
        return None
    is_unpack = isinstance(op, ops.Unpack)
    if not (axes := [op.axis] if isinstance(op, ops.Unpack) else op.axis.ints):
        return None
    axis, parts, start = normalize_axis(axes[0], op.x.rank), [], 0
    for y in op.outputs:
        if not isinstance(size := 1 if is_unpack else y.shape[axis], int):
            return None
        part = op.x[(*[slice(None)] * axis, slice(start, start + size))]
        parts.append(b.squeeze(part, axis) if is_unpack else part)
        start += size
    return parts


@rule
def keep_bitcast_from_gpu(b: Builder, op: ops.Bitcast) -> Value | None:
    """The accelerator misplaces the bytes of a scalar, and has bools of its own."""
    if not may_take(op):
        return None
    ranks = op.x.rank, op.output.rank
    if DType.BOOL not in (op.x.dtype, op.dtype) and (0 not in ranks or ranks == (0, 0)):
        return None
    return at_rank(b, op, GPU_RANK + 1)


@rule(quantized=True)
def gather_computed_index_for_gpu(b: Builder, op: ops.StridedSlice) -> Value | None:
    """With computed bounds the kernel sizes its result while it runs, which the accelerator refuses
    anywhere in a model. GATHER's result has its size from the start."""
    bounds = op.begin, op.end, op.strides
    shape, count = op.x.type.static_shape, op.begin.type.static_shape
    if all(x.constant is not None for x in bounds) or not (shape and count):
        return None
    if op.output.type.static_shape is None or not kernels.runs(ops.Gather, op.x.type):
        return None
    known: list[Any] = [elements(b, x, count[0]) for x in bounds]
    key = op.key(len(shape), *known)
    slices = [item for item in key if isinstance(item, slice)]
    if any(isinstance(n, Value) for item in slices for n in (item.start, item.stop, item.step)):
        return None
    x, items = op.x, [item for item in key if item is not None]
    for axis, item in reversed(list(enumerate(items))):
        if isinstance(item, Value):
            x = b.gather(x, item % shape[axis], axis)  # it takes no negative index
    return x[tuple(item for item in key if not isinstance(item, Value))]


@rule
def shift_stored_range_for_gpu(b: Builder, op: ops.Range) -> Value | None:
    """Likewise with a range from a computed position, if it has a fixed length."""
    end = op.limit.producer
    if not isinstance(end, ops.Add) or end.activation is not ops.Activation.NONE:
        return None
    if op.start not in end.operands or op.delta.uniform != 1 or op.start.type.shape != ():
        return None
    lengths = (end.y if end.x is op.start else end.x).ints
    if not lengths or not 0 < lengths[0] <= _LONGEST_STORED_RANGE:
        return None
    return op.start + b.constant(np.arange(lengths[0]), op.start.dtype)


@rule(quantized=True)
def give_stored_integers_a_batch_for_gpu(b: Builder, op: ops.Dequantize) -> Value | None:
    """The accelerator fails to load the DEQUANTIZE of a constant of rank 2 or 3 without one."""
    grid = op.x.type.quantization
    if op.x.constant is None or grid is None or grid.block_size or not may_take(op):
        return None
    if op.x.rank not in (2, 3) or op.x.shape[0] == 1:
        return None
    if any(isinstance(user, ops.FullyConnected) for user in op.output.users):
        return None  # XNNPACK would pack the weights anew on each call
    if not grid.per_tensor:
        grid = Quantization(grid.scale, grid.zero_point, axis=grid.axis + 1)
    stored = b.constant(op.x.constant.numpy()[None], op.x.dtype, name=op.x.name, quantization=grid)
    return with_rank(b, b.add(ops.Dequantize(stored), folding=False), op.x.rank)


RULES = [
    pad_images_for_gpu,
    reverse_channels_for_gpu,
    keep_update_from_gpu,
    keep_batched_gather_from_gpu,
    gather_blocks_for_gpu,
    keep_one_hot_from_gpu,
    copy_operands_for_gpu,
    drop_empty_parts_for_gpu,
    slice_used_parts_for_gpu,
    keep_bitcast_from_gpu,
    gather_computed_index_for_gpu,
    shift_stored_range_for_gpu,
    give_stored_integers_a_batch_for_gpu,
]
