"""Weights of a few bits in blocks, packed into bytes.

They keep 4 bits where LiteRT's blocks hold them exactly, and else become floats of the same values.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError, listing
from tucano.formats.onnx.tensors import dtype_from_proto
from tucano.frontends.onnx.lower.operands import floats, from_start, require
from tucano.frontends.onnx.lower.registry import MICROSOFT, lowers
from tucano.frontends.onnx.quantization import Scaling, dequantize
from tucano.ir import Array, DerivedTensor, DType, Quantization, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder

_EXPANDED = "weights in blocks are read as floats, and are small only with --quantize int4 or int8"
# The accuracy level at which the input of a product may be rounded to 8 bits, as LiteRT's is.
_INT8_INPUTS = 4
# What XNNPACK and the builtin kernel need of a dense layer's blocks.
_BLOCK_MULTIPLE, _FEWEST_ROWS = 32, 4


def _unpacked(b: Builder, packed: Value, bits: int, rows: Sequence[int], length: int) -> Value:
    """The first `length` numbers of each row. The first of a byte is in its lowest bits."""
    if packed.constant is None:
        raise UnsupportedError("its packed weights are computed at run time")
    size, count = packed.constant.size, math.prod(rows)
    fits = packed.dtype is DType.UINT8 and count > 0 and size % count == 0
    require(fits and 0 < length <= size // count * 8 // bits, f"{packed.type} is not its weights")

    def unpack(data: Array) -> Array:
        numbers = data.reshape(count, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
        return np.asarray(numbers.reshape(count, -1)[:, :length] & np.uint8((1 << bits) - 1))

    tensor = DerivedTensor(DType.UINT8, (*rows, length), unpack, [packed.constant])
    return b.constant(tensor, name=packed.name)


def _real_weights(b: Builder, q: Value, scaling: Scaling) -> Value:
    b.note("notice", _EXPANDED)
    return b.cast(dequantize(b, q, scaling), floats(scaling.scale).dtype)


def _kept_in_blocks(b: Builder, q: Value, scaling: Scaling) -> Value | None:
    """A matrix of 4-bit codes as LiteRT has it: with no zero points, and scales in float16."""
    tensor, scale, size = q.constant, scaling.scale.array, scaling.block_size
    zero = 0 if scaling.zero_point is None else scaling.zero_point.array
    if (
        tensor is None
        or scale is None
        or zero is None
        or q.rank != 2
        or scaling.axis not in (1, -1)
    ):
        return None
    rows, columns = tensor.shape
    if size % _BLOCK_MULTIPLE or columns % size or scale.shape != (rows, columns // size):
        return None
    middle = 0 if q.dtype is DType.INT4 else -DType.INT4.limits[0]
    blocks = Quantization(scale, 0, 1, size)
    is_exact = blocks.stored_scale.dtype == np.float16 and np.all(zero == middle)
    if not is_exact or rows < _FEWEST_ROWS or not np.isfinite(blocks.scale).all():
        return None
    codes = DerivedTensor(DType.INT4, tensor.shape, lambda a: a.astype(np.int8) - middle, [tensor])
    return b.constant(codes, name=q.name, quantization=blocks)


@lowers("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    b: Builder,
    x: Value,
    weights: Value,
    scales: Value,
    zero_points: Value | None = None,
    blocks_of_columns: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Value:
    """`weights` has `N` rows of `K`. An accuracy level permits a runtime to round `x`."""
    require(min(K, N, block_size) > 0, "its sizes must be positive")
    blocks = -(-K // block_size)
    q, scales = _unpacked(b, weights, bits, [N], K), b.reshape(scales, [N, blocks])
    if zero_points is None:
        zero_points = b.constant(np.full((1, 1), 1 << bits - 1, np.uint8))
    elif zero_points.dtype is DType.UINT8:
        zero_points = _unpacked(b, zero_points, bits, [N], blocks)
    else:
        zero_points = b.reshape(zero_points, [N, blocks])
    if blocks_of_columns is not None:
        raise UnsupportedError("its columns are in another order", "Quantize it without g_idx.")
    scaling = Scaling(scales, zero_points, 1, block_size)
    may_keep = bits == 4 and accuracy_level == _INT8_INPUTS and floats(x).dtype is DType.FLOAT32
    kept = _kept_in_blocks(b, q, scaling) if may_keep and x.type.shape else None
    # XNNPACK fails on a scale that is not positive.
    if kept and kept.type.quantization and (kept.type.quantization.scale > 0).all():
        b.note(
            "notice", "its 4-bit weights are kept, and its input is rounded to 8 bits as it allows"
        )
        y = b.add(
            ops.FullyConnected(x, kept, keep_num_dims=x.rank != 2, asymmetric_quantize_inputs=True)
        )
    else:
        y = b.matmul(floats(x), _real_weights(b, q, scaling), adj_y=True)
    return y if bias is None else y + bias


@lowers("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(
    b: Builder,
    table: Value,
    indices: Value,
    scales: Value,
    zero_points: Value | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    """A table of uint8 is packed along its last axis, and its zero is in the middle by default."""
    shape, blocks = table.type.static_shape, scales.type.static_shape
    if not shape or not blocks:
        raise UnsupportedError("the shape of its table is unknown")
    require(block_size > 0, f"its blocks have {block_size} elements")
    if table.dtype is DType.UINT8:
        table = _unpacked(b, table, bits, shape[:-1], shape[-1] * 8 // bits)
        middle = b.constant(np.full([1] * len(shape), 1 << bits - 1, np.uint8))
        zero_points = (
            _unpacked(b, zero_points, bits, blocks[:-1], blocks[-1]) if zero_points else middle
        )
    scaling = Scaling(scales, zero_points, quantize_axis, block_size)
    axis = normalize_axis(gather_axis, table.rank)
    has_4_bits = bits == 4 if table.dtype is DType.UINT8 else table.dtype.bits == 4
    may_keep = has_4_bits and axis == 0 and indices.type.shape is not None
    if may_keep and (kept := _kept_in_blocks(b, table, scaling)):
        ids = b.cast(b.reshape(from_start(b, indices, shape[0]), [-1]), DType.INT32)
        rows = b.reshape(b.add(ops.EmbeddingLookup(ids, kept)), [*b.dims(indices), b.dim(kept, 1)])
        return b.cast(rows, floats(scales).dtype)
    real = _real_weights(b, table, scaling)
    return b.gather(real, from_start(b, indices, b.dim(real, axis)), axis)


# GGUF's blocks of 32 numbers: their bytes, their bits, and whether a minimum follows the scale.
_GGUF = {
    "gguf:q4_0": (18, 4, False),
    "gguf:q4_1": (20, 4, True),
    "gguf:q5_0": (22, 5, False),
    "gguf:q5_1": (24, 5, True),
    "gguf:q8_0": (34, 8, False),
}
_GGUF_BLOCK = 32


@lowers("DequantizePacked")
def dequantize_packed(
    b: Builder, x: Value, *, format: str, shape: Sequence[int], output_dtype: int = 1
) -> Value:
    if format not in _GGUF:
        raise UnsupportedError(f"its format {format!r} is none of {listing(_GGUF)}")
    size, bits, has_minimum = _GGUF[format]
    require(x.dtype is DType.UINT8, f"bytes are needed, not {x.type}")
    require(shape and min(shape) >= 0 and shape[-1] % _GGUF_BLOCK == 0, f"{shape} has no blocks")
    if 0 in shape:
        return b.fill(shape, 0, dtype_from_proto(output_dtype))
    blocks = b.cast(b.reshape(x, [math.prod(shape) // _GGUF_BLOCK, size]), DType.INT32)
    if bits == 8:
        steps = (blocks[:, 2:] + 128) % 256 - 128
    else:
        nibbles = blocks[:, -16:]
        steps = b.concat([nibbles % 16, nibbles // 16], 1)
        if bits == 5:
            fifth = blocks[:, -20:-16, None] // (1 << np.arange(8)) % 2
            steps = steps + b.reshape(fifth, b.dims(steps)) * 16
        steps = steps if has_minimum else steps - (1 << bits - 1)
    real = b.cast(steps, DType.FLOAT32) * _float16(b, blocks, 0)
    real = real + _float16(b, blocks, 2) if has_minimum else real
    return b.cast(b.reshape(real, shape), dtype_from_proto(output_dtype))


def _float16(b: Builder, blocks: Value, start: int) -> Value:
    """The finite number in two bytes of each block. The high one has its sign and its exponent."""
    high = np.arange(256, dtype=np.uint16) << 8
    with np.errstate(all="ignore"):
        first, second = (bits.view(np.float16).astype(np.float32) for bits in (high, high + 1))
        tables = b.constant(first), b.constant(second - first)
    base, step = (b.gather(table, blocks[:, start + 1 : start + 2]) for table in tables)
    return base + step * b.cast(blocks[:, start : start + 1], DType.FLOAT32)
