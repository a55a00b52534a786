"""Pools, resizes and transforms whose TensorFlow counterparts accept less."""

from __future__ import annotations

from tucano import ops
from tucano.backends.tensorflow.export.nodes import node
from tucano.ir import DType, Value
from tucano.ops import Builder
from tucano.rewrite import rule


@rule
def l2_pool(b: Builder, op: ops.L2Pool2D) -> Value:
    return b.sqrt(b.add(ops.AveragePool2D.create([b.square(op.x)], op.attributes)))


@rule
def resize_to_own_dtype(b: Builder, op: ops.ResizeBilinear) -> Value | None:
    """TensorFlow's result is always float32."""
    if op.x.dtype is DType.FLOAT32:
        return None
    type = op.output.type.with_dtype(DType.FLOAT32)
    flags = {"align_corners": op.align_corners, "half_pixel_centers": op.half_pixel_centers}
    return b.cast(node(b, "ResizeBilinear", op.operands, type, **flags), op.x.dtype)


@rule
def move_as_real_numbers(
    b: Builder, op: ops.ResizeNearestNeighbor | ops.BatchShuffle
) -> Value | None:
    """TensorFlow's kernels lack some types, although they only copy elements."""
    if op.x.dtype.is_complex:
        real, imaginary = (b.add(op.replaced(x=b.add(part(op.x)))) for part in (ops.Real, ops.Imag))
        return b.add(ops.Complex(real, imaginary))
    if op.x.dtype in (DType.BOOL, DType.UINT32, DType.UINT64):
        return b.cast(b.add(op.replaced(x=b.cast(op.x, DType.INT64))), op.x.dtype)
    return None


@rule
def resize_with_both_flags(b: Builder, op: ops.ResizeNearestNeighbor) -> Value | None:
    if not (op.align_corners and op.half_pixel_centers):
        return None
    x = op.x
    for axis in (1, 2):
        before, after = b.shape_of(x)[axis], op.size[axis - 1]
        corner = b.cast(after > 1, DType.INT32)
        scale = b.cast(before - corner, DType.FLOAT32) / b.cast(after - corner, DType.FLOAT32)
        centres = (b.cast(b.range(after), DType.FLOAT32) + 0.5) * scale
        nearest = b.cast(b.cast(centres, DType.FLOAT64) + 0.5, DType.INT32)
        x = b.gather(x, b.minimum(nearest, before - 1), axis)
    return x


@rule
def blocks_of_one(b: Builder, op: ops.BlockShuffle) -> Value | None:
    return op.x if op.block_size == 1 else None


@rule
def padded_rfft(b: Builder, op: ops.Rfft2D) -> Value:
    """TensorFlow's op crops its input, but does not pad it."""
    missing = [b.maximum(op.lengths[i] - b.dim(op.x, i - 2), 0) for i in (0, 1)]
    x = b.pad(op.x, [*[(0, 0)] * (op.x.rank - 2), *((0, amount) for amount in missing)])
    return node(b, "RFFT2D", [x, op.lengths], op.output.type)


@rule
def padded_addend(b: Builder, op: ops.Pad) -> Value | None:
    """With oneDNN, TensorFlow takes a Pad that is added to a convolution for that one's input.

    It then crashes. It leaves PadV2 alone.
    """
    if op.x.dtype.is_float and any(isinstance(u, ops.Add | ops.AddN) for u in op.output.users):
        return b.add(ops.PadV2(op.x, op.paddings, b.constant(0, op.x.dtype)), op.output.type)
    return None


RULES = [
    padded_addend,
    l2_pool,
    resize_to_own_dtype,
    move_as_real_numbers,
    resize_with_both_flags,
    blocks_of_one,
    padded_rfft,
]
