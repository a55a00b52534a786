"""The convolutions, pools and patches of `keras.ops`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD
from tucano.frontends.keras.arguments import Steps, per_axis
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.layers.convolution import convolve
from tucano.frontends.keras.layers.pooling import pooled
from tucano.frontends.keras.layers.windows import sliding_of, with_channels_last
from tucano.frontends.keras.promotion import tensor
from tucano.ir import Value
from tucano.lib.patches import extract_patches
from tucano.lib.pooling import average_pool, max_pool


def convolution(
    depthwise: bool,
    c: Call,
    inputs: Value,
    kernel: Any,
    strides: Steps = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Steps = 1,
) -> Value:
    options = tensor(c.b, kernel, inputs.dtype), strides, padding, dilation_rate, depthwise
    return with_channels_last(c.b, inputs, data_format, lambda x: convolve(c, x, *options))


def pool(
    build: Callable[..., Value],
    c: Call,
    inputs: Value,
    pool_size: Steps,
    strides: Steps | None = None,
    padding: Any = "valid",
    data_format: str | None = None,
) -> Value:
    return pooled(c, build, inputs, pool_size, strides, padding, data_format)


def _patches(
    c: Call,
    images: Value,
    size: Steps,
    strides: Steps | None = None,
    dilation_rate: Steps = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Value:
    if data_format == "channels_first" or images.rank != 4:
        raise UnsupportedError("these are not images with their channels last", EXPORT_INSTEAD)
    window, sliding = per_axis(size, 2), sliding_of(c, 2, strides or size, padding, dilation_rate)
    return extract_patches(c.b, images, sliding, window=window)


KERAS_OPS: dict[str, Callable[..., Value]] = {
    "Conv": partial(convolution, False),
    "DepthwiseConv": partial(convolution, True),
    "MaxPool": partial(pool, max_pool),
    "AveragePool": partial(pool, average_pool),
    "ExtractPatches": _patches,
}
