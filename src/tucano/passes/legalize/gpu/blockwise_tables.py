"""The accelerator aborts on a table in blocks, so its codes and its scales are looked up apart."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Op, Quantization, Value, constant
from tucano.ops import Builder
from tucano.passes.legalize.cures import cures
from tucano.rewrite import rule
from tucano.targets.gpu import Gpu


@cures(Gpu.table_blocks, quantized=True)
def scale_blocks_after_lookup_for_gpu(b: Builder, op: ops.EmbeddingLookup) -> Value | None:
    """A GATHER needs no scale for each row, but the accelerator leaves it to the CPU."""
    if (codes := _codes_of_blocks(op, 1.0)) is None:
        return None
    return _scaled_by_blocks(b, op, b.add(ops.Dequantize(b.add(ops.Gather(codes, op.ids)))))


@rule(quantized=True)
def look_up_codes_of_blocks_for_gpu(b: Builder, op: ops.EmbeddingLookup) -> Value | None:
    if op.x.constant is None or not (
        codes := _codes_of_blocks(op, np.ones(op.x.constant.shape[0]))
    ):
        return None
    return _scaled_by_blocks(b, op, b.add(op.replaced(x=codes)))


def _codes_of_blocks(op: ops.EmbeddingLookup, ones: Array | float) -> Value | None:
    """The table as whole numbers, if it is a matrix with blocks along its rows."""
    tensor, blocks = op.x.constant, op.x.type.quantization
    if tensor is None or blocks is None or not blocks.block_size or blocks.zero_point.any():
        return None
    if (op.x.rank, blocks.axis, op.output.dtype) != (2, 1, DType.FLOAT32):
        return None
    return constant(tensor, name=op.x.name, quantization=Quantization(ones))


def _scaled_by_blocks(b: Builder, op: ops.EmbeddingLookup, codes: Value) -> Value:
    blocks = op.x.type.quantization
    assert blocks is not None
    count, size = blocks.scale.shape[1], blocks.block_size
    table = constant(blocks.stored_scale, name="scales")
    scales = b.reshape(b.cast(b.gather(table, op.ids), DType.FLOAT32), [1, -1, count, 1])
    return b.reshape(b.reshape(codes, [1, -1, count, size]) * scales, [-1, count * size])


@rule(quantized=True)
def join_codes_and_scales(b: Builder, op: ops.Mul) -> Value | None:
    """Undoes `scale_blocks_after_lookup_for_gpu`, for a table that is to be quantized anew."""
    codes, scales = _lookup_behind(op.x, ops.Dequantize), _lookup_behind(op.y, ops.Cast)
    if not codes or not scales or codes.indices is not scales.indices or codes.indices.rank != 1:
        return None
    tensor, factors, (count, size) = codes.x.constant, scales.x.array, op.x.shape[-2:]
    if tensor is None or factors is None or codes.output.type.quantization != Quantization(1.0):
        return None
    if not (isinstance(count, int) and isinstance(size, int)):
        return None
    if factors.shape != (tensor.shape[0], count) or tensor.shape[1] != count * size:
        return None
    if (
        op.y.shape[-2:] != (count, 1)
        or scales.is_quantized
        or op.activation is not ops.Activation.NONE
    ):
        return None
    table = constant(tensor, name=codes.x.name, quantization=Quantization(factors, 0, 1, size))
    return b.reshape(b.add(ops.EmbeddingLookup(codes.indices, table)), [1, -1, count, size])


def _lookup_behind(x: Value, conversion: type[Op]) -> ops.Gather | None:
    """For x = reshape(conversion(rows of a matrix)), in four axes of which the first is one."""
    view, shape = x.producer, x.type.shape or ()
    if not isinstance(view, ops.Reshape) or len(shape) != 4 or shape[0] != 1:
        return None
    lookup = view.x.producer.data.producer if isinstance(view.x.producer, conversion) else None
    if not isinstance(lookup, ops.Gather) or lookup.axis or lookup.batch_dims:
        return None
    return lookup if len(lookup.x.type.shape or ()) == 2 else None
