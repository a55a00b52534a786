"""The convolutions, pools and frames among TensorFlow's Python functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD
from tucano.frontends.keras.arguments import numbers
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.functions.windows import convolution, pool
from tucano.frontends.keras.promotion import tensor
from tucano.frontends.tensorflow.lower.registry import tf_op
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.lib.fft import real_fft
from tucano.lib.patches import frames
from tucano.lib.pooling import average_pool, max_pool


def _layout(data_format: str | None) -> str:
    return "channels_first" if (data_format or "").startswith("NC") else "channels_last"


def _spatial(x: Value, given: Any, data_format: str | None) -> list[int]:
    """TensorFlow takes one size, one for each spatial axis, or one for every axis."""
    sizes: list[int] = numbers("window", 1 if given is None else given).astype(int).ravel().tolist()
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
    return convolution(depthwise, c, x, kernel, steps, padding, _layout(data_format), gaps)


def _tf_pool(
    build: Callable[..., Value],
    c: Call,
    x: Value,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
) -> Value:
    sizes, steps = (_spatial(x, given, data_format) for given in (ksize, strides))
    return pool(build, c, x, sizes, steps, padding, _layout(data_format))


def _tf_patches(
    c: Call, x: Value, sizes: list[int], strides: list[int], rates: list[int], padding: str
) -> Value:
    steps = {"ksizes": sizes, "strides": strides, "rates": rates}
    return tf_op(c.b, "ExtractImagePatches", x, padding=padding, **steps)


def _frames(
    c: Call,
    x: Value,
    frame_length: int,
    frame_step: int,
    pad_end: bool = False,
    pad_value: float | Value = 0,
    axis: int = -1,
) -> Value:
    filler = pad_value if pad_end else None
    return frames(c.b, x, normalize_axis(axis, x.rank), frame_length, frame_step, filler)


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
    tapered = _frames(c, x, frame_length, frame_step, pad_end) * tensor(c.b, window, x.dtype)
    return real_fft(c.b, tapered, [fft_length or 1 << (frame_length - 1).bit_length()])


_RANKS = ("1d", "2d", "3d")
TF_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{f"max_pool{rank}": partial(_tf_pool, max_pool) for rank in ("", *_RANKS)},
    **{f"avg_pool{rank}": partial(_tf_pool, average_pool) for rank in ("", *_RANKS)},
    **{f"conv{rank}": partial(_tf_convolution, False) for rank in _RANKS},
    "convolution": partial(_tf_convolution, False),
    "depthwise_conv2d": partial(_tf_convolution, True),
    "extract_patches": _tf_patches,
    "frame": _frames,
    "stft": _stft,
}
