"""Convolutions, forward and transposed, in two and three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.data_format import channels_last
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.frontends.tensorflow.lower.windows import sliding_of
from tucano.ir import Value
from tucano.lib import convolution
from tucano.lib.axes import ranked
from tucano.lib.sizes import as_sizes
from tucano.lib.windows import with_one_batch_axis
from tucano.ops import Builder


@lowers("Conv2D", "Conv3D")
@channels_last
def conv(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    op: str,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Value:
    sliding = sliding_of(_spatial_rank(op), strides, padding, dilations, explicit_paddings)
    return convolution.convolve(b, x, weights, sliding)


def _spatial_rank(op: str) -> int:
    return 3 if op.startswith("Conv3D") else 2


@lowers("DepthwiseConv2dNative")
@channels_last
def depthwise_conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: list[int],
) -> Value:
    sliding = sliding_of(2, strides, padding, dilations, explicit_paddings)
    return convolution.convolve_depthwise(b, x, weights, sliding)


@lowers("Conv")
def batched_conv(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: list[int],
    data_format: str,
    batch_dims: int,
) -> Value:
    """Of two or three spatial axes, after any number of batch axes."""
    if weights.rank not in (4, 5) or x.rank != batch_dims + weights.rank - 1:
        raise InvalidModelError(f"{x.type} does not fit a filter of {weights.type}")
    attributes: dict[str, Any] = {
        "op": "Conv2D" if weights.rank == 4 else "Conv3D",
        "strides": strides,
        "padding": padding,
        "dilations": dilations,
        "explicit_paddings": explicit_paddings,
        "data_format": data_format,
    }
    return with_one_batch_axis(b, x, batch_dims, lambda x: conv(b, x, weights, **attributes))


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2")
@channels_last
def transposed_conv(
    b: Builder,
    input_sizes: Value,
    weights: Value,
    x: Value,
    *,
    op: str,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Value:
    sliding = sliding_of(_spatial_rank(op), strides, padding, dilations, explicit_paddings)
    if input_sizes.type.shape == (sliding.rank,):  # the spatial sizes alone
        weights, x = ranked(b, weights, len(strides)), ranked(b, x, len(strides))
        input_sizes = b.vector([b.dim(x, 0), *as_sizes(b, input_sizes), b.dim(weights, -2)])
    return convolution.convolve_transposed(b, x, weights, sliding, shape=input_sizes)


@lowers("Conv2DBackpropInputV2", "Conv3DBackpropInput")
def transposed_conv_like(
    b: Builder,
    like: Value,
    weights: Value,
    x: Value,
    *,
    op: str,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NHWC",
) -> Value:
    """These take a tensor of the result's shape, in place of the shape."""
    attributes: dict[str, Any] = {
        "op": op,
        "strides": strides,
        "padding": padding,
        "dilations": dilations,
        "explicit_paddings": explicit_paddings,
        "data_format": data_format,
    }
    return transposed_conv(b, b.shape_of(like), weights, x, **attributes)


@decomposes("DepthwiseConv2dNativeBackpropInput")
@channels_last
def transposed_depthwise_conv(
    b: Builder,
    input_sizes: Value,
    weights: Value,
    x: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: list[int],
) -> Value:
    sliding = sliding_of(2, strides, padding, dilations, explicit_paddings)
    shape = as_sizes(b, input_sizes)
    return convolution.convolve_transposed_depthwise(b, x, weights, sliding, shape=shape)
