"""Ops that move blocks of pixels between space and the depth or the batch."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.data_format import channels_last
from tucano.frontends.tensorflow.lower.registry import lowers
from tucano.ir import Value
from tucano.ops import Builder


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
