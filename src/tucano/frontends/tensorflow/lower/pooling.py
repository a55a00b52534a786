"""Maximum and average pools. Those that tell where the maxima lie are in `patches`."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.frontends.tensorflow.lower.data_format import channels_last
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.frontends.tensorflow.lower.windows import sliding_of, window_of
from tucano.ir import Value
from tucano.lib.axes import ranked
from tucano.lib.pooling import average_pool, max_pool
from tucano.lib.sizes import constant_ints
from tucano.ops import Builder


@lowers("MaxPool", "AvgPool")
@channels_last
def pool_2d(
    b: Builder,
    x: Value,
    *,
    op: str,
    ksize: list[int],
    strides: list[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
) -> Value:
    if op == "MaxPool" and ksize == strides and ksize[:-1] == [1, 1, 1] and ksize[-1] > 1:
        *outer, channels = b.dims(ranked(b, x, 4))
        return b.max(b.reshape(x, [*outer, channels // ksize[-1], ksize[-1]]), 4)
    pool = max_pool if op == "MaxPool" else average_pool
    window = window_of(2, ksize)
    sliding = sliding_of(2, strides, padding, explicit_paddings=explicit_paddings)
    return pool(b, x, sliding, window=window)


@lowers("MaxPoolV2")
def max_pool_v2(
    b: Builder, x: Value, ksize: Value, strides: Value, *, padding: str, data_format: str
) -> Value:
    window, steps = constant_ints(ksize, "the window"), constant_ints(strides, "the strides")
    return pool_2d(
        b, x, op="MaxPool", ksize=window, strides=steps, padding=padding, data_format=data_format
    )


@decomposes("MaxPool3D", "AvgPool3D")
@channels_last
def pool_3d(
    b: Builder, x: Value, *, op: str, ksize: list[int], strides: list[int], padding: str
) -> Value:
    pool = max_pool if op == "MaxPool3D" else average_pool
    window = window_of(3, ksize)
    return pool(b, x, sliding_of(3, strides, padding), window=window)
