"""Works round the accelerator's faults in convolutions."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.ir import DType, Quantization, Value
from tucano.ops import Builder, Padding
from tucano.passes.legalize.cures import cures
from tucano.rewrite.axes import add_like
from tucano.targets.gpu import Gpu
from tucano.targets.gpu.convolutions import leading_margins

# A filter of up to this many weights costs less, doubled, than one more operator does.
_SMALL_FILTER = 1 << 12


def _subsampled(b: Builder, op: ops.Conv2D) -> Value | None:
    if op.is_grouped or math.prod(op.weights.type.static_shape or ()) <= _SMALL_FILTER:
        return None
    x = _copied_with_strides(b, op) or op.x[:, :: op.stride_h, :: op.stride_w]
    return b.add(op.replaced(x=x, stride_h=1, stride_w=1), op.output.type)


def _copied_with_strides(b: Builder, op: ops.Conv2D) -> Value | None:
    """XNNPACK takes a depthwise filter of ones, where a strided slice would cut its graph."""
    own, depth = op.x.type.quantization, op.x.dims(4)[3]
    if own is None or op.x.dtype is not DType.INT8 or not isinstance(depth, int):
        return None
    ones = b.constant(np.ones((1, 1, 1, depth), np.int8), quantization=Quantization(1.0))
    zeros = b.constant(np.zeros(depth, np.int32), quantization=Quantization(own.scale))
    return b.add(ops.DepthwiseConv2D(op.x, ones, zeros, op.padding, op.stride_h, op.stride_w))


@cures(Gpu.pointwise_filter, quantized=True)
def subsample_integers_for_gpu(b: Builder, op: ops.Conv2D) -> Value | None:
    return _subsampled(b, op) if op.x.type.quantization else None


@cures(Gpu.pointwise_filter, quantized=True)
def subsample_floats_for_gpu(b: Builder, op: ops.Conv2D) -> Value | None:
    """A hybrid layer then quantizes fewer values, so it may round differently."""
    return None if op.x.type.quantization else _subsampled(b, op)


@cures(Gpu.pointwise_filter, quantized=True)
def widen_pointwise_filter_for_gpu(b: Builder, op: ops.Conv2D) -> Value | None:
    """A second column of zeros gives the same bits."""
    if (weights := op.weights.array) is None:
        return None
    wide = b.constant(
        np.concatenate([weights, np.zeros_like(weights)], 2),
        op.weights.dtype,
        name=op.weights.name,
        quantization=op.weights.type.quantization,
    )
    layer = op.replaced(
        weights=wide, padding=Padding.SAME, dilation_h_factor=1, dilation_w_factor=1
    )
    return b.add(layer, op.output.type)


@cures(Gpu.computed_groups)
def split_computed_groups_for_gpu(b: Builder, op: ops.Conv2D) -> Value:
    groups = op.x.shape[3] // op.weights.shape[3]
    assert isinstance(groups, int)
    biases = [None] * groups if op.bias is None else _split_rows(b, op.bias, groups)
    parts = zip(b.split(op.x, groups, 3), _split_rows(b, op.weights, groups), biases, strict=True)
    return b.concat([b.add(op.replaced(x=x, weights=w, bias=bias)) for x, w, bias in parts], 3)


def _split_rows(b: Builder, x: Value, count: int) -> list[Value]:
    """Dequantized weights are cut as they are stored, since XNNPACK takes no computed ones."""
    source = x.producer.x if isinstance(x.producer, ops.Dequantize) else x
    array, quantization = source.array, source.type.quantization
    if array is None or quantization is None or quantization.block_size:
        return b.split(x, count)
    parts = []
    for rows in np.split(np.arange(len(array)), count):
        own = quantization
        if quantization.axis == 0 and not quantization.per_tensor:
            own = Quantization(quantization.scale[rows], quantization.zero_point[rows])
        parts.append(b.add(ops.Dequantize(b.constant(array[rows], source.dtype, quantization=own))))
    return parts


@cures(Gpu.depth_multiplier, quantized=True)
def repeat_channels_for_gpu(b: Builder, op: ops.DepthwiseConv2D) -> Value:
    assert isinstance(op.channels, int)
    sources = np.arange(op.channels) // op.depth_multiplier
    return b.add(op.replaced(x=b.gather(op.x, sources, 3)), op.output.type)


@cures(Gpu.transposed_padding, quantized=True)
def crop_transposed_convolution_for_gpu(b: Builder, op: ops.TransposeConv) -> Value:
    x, weights, result = (v.type.static_shape or () for v in (op.x, op.weights, op.output))
    axes = zip(x[1:3], op.strides, weights[1:3], result[1:3], strict=True)
    whole = [max((size - 1) * stride + span, least) for size, stride, span, least in axes]
    shape = b.vector([result[0], *whole, result[3]])
    (uncropped,) = add_like(b, op.replaced(output_shape=shape, padding=Padding.VALID), op)
    return b.slice(uncropped, [0, *leading_margins(op, result), 0], result)


CURES = [
    subsample_integers_for_gpu,
    widen_pointwise_filter_for_gpu,
    split_computed_groups_for_gpu,
    repeat_channels_for_gpu,
    crop_transposed_convolution_for_gpu,
]
# These may change the last bits, so they are not for a file that was quantized before.
ROUNDING_CURES = [subsample_floats_for_gpu]
