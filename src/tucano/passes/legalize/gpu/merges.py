"""Keeps apart the ops that the accelerator would merge wrongly."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.ir import Model, Op, Value
from tucano.ops import Builder
from tucano.passes.legalize.cures import Cure, cures
from tucano.passes.legalize.gpu.workarounds import (
    as_prelu,
    copied,
)
from tucano.passes.optimize.convolutions import pads_as_same
from tucano.passes.optimize.matching import pairs
from tucano.rewrite.operands import with_operands
from tucano.targets.gpu import Gpu
from tucano.targets.gpu.merges import (
    part_read_while_written,
    scaled_or_shifted,
    wrongly_padded_operand,
)

# Each element of a window costs a weight for each channel.
_LARGEST_WINDOW = 9


def _fenced(b: Builder, op: Op, x: Value) -> Value:
    """The op behind a subtraction of zero, which changes no bit and which nothing merges with."""
    if (quantization := x.type.quantization) is None:
        fence = x - 0
    else:  # the kernel aborts on an operand without a scale
        zero = np.array(quantization.zero_point.item(0), x.dtype.numpy)
        subtraction = ops.Sub(x, b.constant(zero, quantization=quantization), pot_scale_int16=False)
        fence = b.add(subtraction, x.type)
    changes = {position: fence for position, operand in enumerate(op.inputs) if operand is x}
    return b.add(with_operands(op, changes), op.output.type)


@cures(Gpu.scale_after_layer)
def fence_scale_after_layer_for_gpu(b: Builder, op: ops.Add | ops.Mul) -> Value | None:
    x = scaled_or_shifted(op)
    return x and _fenced(b, op, x)


@cures(Gpu.scale_before_layer, quantized=True)
def fence_scale_before_layer_for_gpu(b: Builder, op: ops.Affine | ops.BatchMatMul) -> Value:
    return _fenced(b, op, op.x)


@cures(Gpu.merged_padding, quantized=True)
def fence_padding_for_gpu(b: Builder, op: ops.Affine | ops.Pool | ops.Add) -> Value | None:
    x = wrongly_padded_operand(op)
    return x and (_as_depthwise(b, op) or _fenced(b, op, x))


def _as_depthwise(b: Builder, op: Op) -> Value | None:
    """An average that counts the zeros of a SAME padding, as PyTorch's does, then needs no PAD."""
    pad = op.data.producer
    if not isinstance(op, ops.AveragePool2D) or not isinstance(pad, ops.Pad):
        return None
    margins, channels = pairs(pad.paddings), op.x.dims(4)[3]
    window = op.filter_height, op.filter_width
    if not margins or not isinstance(channels, int) or math.prod(window) > _LARGEST_WINDOW:
        return None
    if op.padding is not ops.Padding.VALID or (margins[0], margins[3]) != ((0, 0), (0, 0)):
        return None
    if not pads_as_same(op.window(), pad.x.dims(4)[1:3], margins[1:3]):
        return None
    weights = b.constant(np.full((1, *window, channels), 1 / math.prod(window), np.float32))
    bias = b.constant(np.zeros(channels, np.float32))
    layer = ops.DepthwiseConv2D(pad.x, weights, bias, ops.Padding.SAME, op.stride_h, op.stride_w)
    return b.add(layer.replaced(activation=op.activation), op.output.type)


@cures(Gpu.sum_before_extreme)
def fence_sum_before_extreme_for_gpu(b: Builder, op: ops.ReduceMax | ops.ReduceMin) -> Value:
    return _fenced(b, op, op.x)


@cures(Gpu.rejoined_parts)
def copy_rejoined_part_for_gpu(b: Builder, op: ops.Concatenation | ops.Pack) -> Value:
    return b.add(op.replaced(xs=[copied(b, op.xs[0]), *op.xs[1:]]), op.output.type)


@cures(Gpu.combined_parts, quantized=True)
def fence_combined_part_for_gpu(b: Builder, op: ops.Binary) -> Value | None:
    part = part_read_while_written(op)
    return part and _fenced(b, op, part)


@cures(Gpu.leaky_beside_prelu)
def use_prelu_beside_prelu_for_gpu(b: Builder, op: ops.LeakyRelu) -> Value | None:
    has_fixed_channels = op.x.rank > 0 and isinstance(op.x.shape[-1], int)
    return as_prelu(b, op) if has_fixed_channels else None


def cures_for(model: Model) -> list[Cure]:
    """The check on merged padding looks back from nearly every op, so it waits for a PAD."""
    if {ops.Pad, ops.PadV2} & {type(op) for op in model.ops()}:
        return CURES
    return [cure for cure in CURES if cure is not fence_padding_for_gpu]


CURES = [
    fence_scale_after_layer_for_gpu,
    fence_scale_before_layer_for_gpu,
    fence_padding_for_gpu,
    fence_sum_before_extreme_for_gpu,
    copy_rejoined_part_for_gpu,
    fence_combined_part_for_gpu,
    use_prelu_beside_prelu_for_gpu,
]
