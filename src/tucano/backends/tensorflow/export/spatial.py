"""The nodes for a bilinear resize, a global average and a Fourier transform."""

from __future__ import annotations

from tucano import ops
from tucano.backends.tensorflow.export.nodes import node
from tucano.ir import DType, Value
from tucano.ops import Builder
from tucano.rewrite import rule


@rule
def resize_to_own_dtype(b: Builder, op: ops.ResizeBilinear) -> Value | None:
    """TensorFlow's result is always float32."""
    if op.x.dtype is DType.FLOAT32:
        return None
    type = op.output.type.with_dtype(DType.FLOAT32)
    flags = {"align_corners": op.align_corners, "half_pixel_centers": op.half_pixel_centers}
    return b.cast(node(b, "ResizeBilinear", op.operands, type, **flags), op.x.dtype)


@rule
def global_average(b: Builder, op: ops.AveragePool2D) -> Value | None:
    """AvgPool adds one pixel after another, which over a whole image loses four digits."""
    is_whole = op.x.dims(4)[1:3] == (op.filter_height, op.filter_width)
    if not is_whole or op.output.dims(4)[1:3] != (1, 1) or op.activation is not ops.Activation.NONE:
        return None
    return b.mean(op.x, [1, 2], keep_dims=True) if op.x.dtype.is_float else None


@rule
def padded_rfft(b: Builder, op: ops.Rfft2D) -> Value:
    """TensorFlow's op crops its input, but does not pad it."""
    missing = [b.maximum(op.lengths[i] - b.dim(op.x, i - 2), 0) for i in (0, 1)]
    x = b.pad(op.x, [*[(0, 0)] * (op.x.rank - 2), *((0, amount) for amount in missing)])
    return node(b, "RFFT2D", [x, op.lengths], op.output.type)


RULES = [resize_to_own_dtype, global_average, padded_rfft]
