"""Convolutions, pools and frames as functions, under the names of `keras.ops` and of TensorFlow."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.calls import EXPORT_INSTEAD, Call
from tucano.frontends.keras.functions.promotion import tensor
from tucano.frontends.keras.layers.convolution import convolve
from tucano.frontends.keras.layers.pooling import pooled
from tucano.frontends.keras.layers.windows import per_axis, with_channels_last
from tucano.frontends.tensorflow.lower.registry import tf_op
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.lib.sizes import larger


def _convolution(
    depthwise: bool,
    c: Call,
    inputs: Value,
    kernel: Any,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Value:
    options = tensor(c.b, kernel, inputs.dtype), strides, padding, dilation_rate, depthwise
    return with_channels_last(c.b, inputs, data_format, lambda x: convolve(c, x, *options))


def _pool(
    op: str,
    c: Call,
    inputs: Value,
    pool_size: Any,
    strides: Any = None,
    padding: Any = "valid",
    data_format: str | None = None,
) -> Value:
    return pooled(c, op, inputs, pool_size, strides, padding, data_format)


def _patches(
    c: Call,
    images: Value,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Value:
    if data_format == "channels_first" or images.rank != 4:
        raise UnsupportedError("these are not images with their channels last", EXPORT_INSTEAD)
    sizes, steps, gaps = ([1, *per_axis(x, 2), 1] for x in (size, strides or size, dilation_rate))
    return _tf_patches(c, images, sizes, steps, gaps, padding.upper())


KERAS_OPS: dict[str, Callable[..., Value]] = {
    "Conv": partial(_convolution, False),
    "DepthwiseConv": partial(_convolution, True),
    "MaxPool": partial(_pool, "MaxPool"),
    "AveragePool": partial(_pool, "AvgPool"),
    "ExtractPatches": _patches,
}


def _layout(data_format: str | None) -> str:
    return "channels_first" if (data_format or "").startswith("NC") else "channels_last"


def _spatial(x: Value, given: Any, data_format: str | None) -> list[int]:
    """TensorFlow takes one size, one for each spatial axis, or one for every axis."""
    sizes: list[int] = np.ravel(1 if given is None else given).tolist()
    if len(sizes) != x.rank:
        return sizes * (x.rank - 2) if len(sizes) == 1 else sizes
    if sizes.pop(1 if _layout(data_format) == "channels_first" else -1) != 1 or sizes.pop(0) != 1:
        raise UnsupportedError("its window moves over the batch or the channels", EXPORT_INSTEAD)
    return sizes


def _tf_convolution(
    depthwise: bool,
    c: Call,
    x: Value,
    filters: Any = None,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    *,
    filter: Any = None,
    stride: Any = None,
    rate: Any = None,
    use_cudnn_on_gpu: Any = None,
) -> Value:
    steps, gaps = (_spatial(x, s, data_format) for s in (strides or stride, dilations or rate))
    kernel = filter if filters is None else filters
    return _convolution(depthwise, c, x, kernel, steps, padding, _layout(data_format), gaps)


def _tf_pool(
    op: str, c: Call, x: Value, ksize: Any, strides: Any, padding: Any, data_format: Any = None
) -> Value:
    sizes, steps = (_spatial(x, given, data_format) for given in (ksize, strides))
    return pooled(c, op, x, sizes, steps, padding, _layout(data_format))


def _tf_patches(c: Call, x: Value, sizes: Any, strides: Any, rates: Any, padding: str) -> Value:
    steps = {"ksizes": sizes, "strides": strides, "rates": rates}
    return tf_op(c.b, "ExtractImagePatches", x, padding=padding, **steps)


def _frames(
    c: Call,
    x: Value,
    frame_length: int,
    frame_step: int,
    pad_end: bool = False,
    pad_value: float = 0,
    axis: int = -1,
) -> Value:
    b, axis = c.b, normalize_axis(axis, x.rank)
    size = b.dim(x, axis)
    count = larger(b, (size + (frame_step - (1 if pad_end else frame_length))) // frame_step, 0)
    if pad_end:
        margins = [(0, (frame_length - 1) * (a == axis)) for a in range(x.rank)]
        x = b.pad(x, margins, pad_value or None)
    return b.gather(x, (b.range(count) * frame_step)[:, None] + b.range(frame_length), axis)


def _stft(
    c: Call,
    x: Value,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    pad_end: bool = False,
) -> Value:
    """TensorFlow's Hann window is periodic only if its length is even."""
    window = np.hanning(frame_length + 1 - frame_length % 2)[:frame_length]
    frames = _frames(c, x, frame_length, frame_step, pad_end) * tensor(c.b, window, x.dtype)
    return tf_op(
        c.b, "RFFT", frames, c.b.vector([fft_length or 1 << (frame_length - 1).bit_length()])
    )


_RANKS = ("1d", "2d", "3d")
TF_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{f"max_pool{rank}": partial(_tf_pool, "MaxPool") for rank in ("", *_RANKS)},
    **{f"avg_pool{rank}": partial(_tf_pool, "AvgPool") for rank in ("", *_RANKS)},
    **{f"conv{rank}": partial(_tf_convolution, False) for rank in ("olution", *_RANKS)},
    "depthwise_conv2d": partial(_tf_convolution, True),
    "extract_patches": _tf_patches,
    "frame": _frames,
    "stft": _stft,
}
