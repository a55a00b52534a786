"""Pools, resizes, and ops that move blocks of pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.convolution import Sliding
from tucano.frontends.tensorflow.lower.data_format import channels_last
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers, tf_op
from tucano.ir import DType, Value
from tucano.lib.axes import ranked
from tucano.lib.sizes import constant_ints, product
from tucano.ops import Builder


def _pool_2d(
    b: Builder, op: str, x: Value, window: Sequence[int], strides: Sequence[int], kind: ops.Padding
) -> Value:
    if min(window) < 1:
        raise InvalidModelError(f"a pool's window is {window}")
    if max(*window, *strides) == 1:
        return x
    pool = ops.MaxPool2D if op.startswith("Max") else ops.AveragePool2D
    return b.add(pool(x, window[0], window[1], kind, strides[0], strides[1]))


def _spatial_window(ksize: list[int], strides: list[int], rank: int) -> list[int]:
    if not len(ksize) == len(strides) == rank:
        raise InvalidModelError(f"a window of {ksize} by {strides} is not of rank {rank}")
    if ksize[0] != 1 or ksize[-1] != 1:
        raise UnsupportedError("a pool's window spans the batch or the channels")
    return ksize[1:-1]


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
    window = _spatial_window(ksize, strides, 4)
    sliding = Sliding.of(strides, padding, explicit_paddings=explicit_paddings)
    if sliding.pads:
        x = b.pad(x, sliding.pads, -math.inf if x.dtype.is_float else x.dtype.limits[0])
    return _pool_2d(b, op, x, window, sliding.strides, sliding.padding)


@lowers("MaxPoolV2")
def max_pool_v2(
    b: Builder, x: Value, ksize: Value, strides: Value, *, padding: str, data_format: str
) -> Value:
    return tf_op(
        b,
        "MaxPool",
        x,
        ksize=constant_ints(ksize, "the window"),
        strides=constant_ints(strides, "the strides"),
        padding=padding,
        data_format=data_format,
    )


@decomposes("MaxPool3D", "AvgPool3D")
@channels_last
def pool_3d(
    b: Builder, x: Value, *, op: str, ksize: list[int], strides: list[int], padding: str
) -> Value:
    """Over height and width, then over depth. The count of a padded window factors likewise."""
    window, sliding = _spatial_window(ksize, strides, 5), Sliding.of(strides, padding)
    batch, depth, height, width, channels = b.dims(ranked(b, x, 5))
    planes = b.reshape(x, [product([batch, depth]), height, width, channels])
    planes = _pool_2d(b, op, planes, window[1:], sliding.strides[1:], sliding.padding)
    height, width = b.dims(planes)[1:3]
    stacks = b.reshape(planes, [batch, depth, product([height, width]), channels])
    stacks = _pool_2d(b, op, stacks, [window[0], 1], [sliding.strides[0], 1], sliding.padding)
    return b.reshape(stacks, [batch, b.dim(stacks, 1), height, width, channels])


@lowers("ResizeBilinear")
def resize_bilinear(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    real = b.cast(x, DType.FLOAT32)
    return b.add(ops.ResizeBilinear(real, size, align_corners, half_pixel_centers))


@lowers("ResizeNearestNeighbor")
def resize_nearest_neighbor(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    return b.add(ops.ResizeNearestNeighbor(x, size, align_corners, half_pixel_centers))


@lowers("DepthToSpace")
@channels_last
def depth_to_space(b: Builder, x: Value, *, block_size: int) -> Value:
    return b.add(ops.DepthToSpace(x, block_size))


@lowers("SpaceToDepth")
@channels_last
def space_to_depth(b: Builder, x: Value, *, block_size: int) -> Value:
    return b.add(ops.SpaceToDepth(x, block_size))


@lowers("SpaceToBatchND", "BatchToSpaceND")
def shuffle_batch(b: Builder, x: Value, block_shape: Value, margins: Value, *, op: str) -> Value:
    shuffle = ops.SpaceToBatch if op.startswith("Space") else ops.BatchToSpace
    return b.add(shuffle(x, block_shape, margins))


@lowers("SpaceToBatch", "BatchToSpace")
def shuffle_batch_2d(b: Builder, x: Value, margins: Value, *, op: str, block_size: int) -> Value:
    return shuffle_batch(b, x, b.vector([block_size] * 2), margins, op=op)
