"""The nodes for a bilinear resize, a global average and a Fourier transform."""

from __future__ import annotations

import math

from tucano import ops
from tucano.backends.tensorflow.export.nodes import node
from tucano.ir import DType, Value
from tucano.ops import Builder
from tucano.rewrite import rule

_MOST_SUMMED = 256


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
    """TensorFlow adds one pixel after another, which over a large image loses four digits."""
    window = op.filter_height, op.filter_width
    is_whole = op.x.dims(4)[1:3] == window and op.output.dims(4)[1:3] == (1, 1)
    is_plain = op.x.dtype.is_float and op.activation is ops.Activation.NONE
    if not (is_whole and is_plain and math.prod(window) > _MOST_SUMMED):
        return None
    return b.mean(b.mean(op.x, [1], keep_dims=True), [2], keep_dims=True)


@rule
def padded_rfft(b: Builder, op: ops.Rfft2D) -> Value:
    """TensorFlow's op crops its input, but does not pad it."""
    missing = [b.maximum(op.lengths[i] - b.dim(op.x, i - 2), 0) for i in (0, 1)]
    x = b.pad(op.x, [*[(0, 0)] * (op.x.rank - 2), *((0, amount) for amount in missing)])
    return node(b, "RFFT2D", [x, op.lengths], op.output.type)


RULES = [resize_to_own_dtype, global_average, padded_rfft]
