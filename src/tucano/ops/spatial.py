"""Pools, resizes, and ops that move blocks of pixels. Tensors are channels-last."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Array, Index, Op, TensorType, Value
from tucano.ir.dims import fresh_dims, product, same_dim
from tucano.ir.traits import SameScale
from tucano.ops.enums import Activation, Padding
from tucano.ops.kinds import Activated, Mover
from tucano.ops.shape import shape_from
from tucano.ops.versions import by_dtype, dtype_version, highest, rank_of
from tucano.ops.windows import Window


class Pool(Op, Activated):
    """Reduces a sliding window of each channel of an NHWC image."""

    x: Value
    filter_height: int
    filter_width: int
    padding: Padding = Padding.VALID
    stride_h: int = 1
    stride_w: int = 1
    activation: Activation = Activation.NONE

    quantization = SameScale()
    version = by_dtype(int8=2, int16=3)

    def window(self) -> Window:
        sizes, strides = (self.filter_height, self.filter_width), (self.stride_h, self.stride_w)
        return Window(sizes, strides, (1, 1), self.padding)

    def infer(self) -> TensorType:
        batch, *sizes, channels = self.x.dims(4)
        return self.x.type.with_shape((batch, *self.window().output_sizes(sizes), channels))

    def _combine(self, function: np.ufunc, x: Array, filler: float) -> Any:
        padded = self.window().pad(x, filler)
        return reduce(function, (padded[part] for _, part in self.window().taps(x.shape[1:3])))

    def _mean(self, x: Array) -> Any:
        """Padding does not count."""
        return self._combine(np.add, x, 0) / self._combine(np.add, np.ones_like(x[:1, ..., :1]), 0)


class MaxPool2D(Pool, builtin="MAX_POOL_2D", options="Pool2DOptions"):
    """The greatest of each window. Padding does not count."""

    def evaluate(self, x: Array) -> Any:
        lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
        return self.activation.clamp(self._combine(np.maximum, x, lowest))


class AveragePool2D(Pool, builtin="AVERAGE_POOL_2D", options="Pool2DOptions"):
    """The mean of each window. Padding does not count."""

    def evaluate(self, x: Array) -> Any:
        return self.activation.clamp(self._mean(x))


class L2Pool2D(Pool, builtin="L2_POOL_2D", options="Pool2DOptions"):
    """The root of the mean square of each window."""

    quantization = None  # type: ignore[assignment]

    def evaluate(self, x: Array) -> Any:
        return self.activation.clamp(np.sqrt(self._mean(np.square(x))))


class Resize(Op):
    """Gives an NHWC image the height and width in `size`."""

    x: Value
    size: Index
    align_corners: bool = False
    half_pixel_centers: bool = False

    quantization = SameScale()

    def infer(self) -> TensorType:
        batch, _, _, channels = self.x.dims(4)
        return self.x.type.with_shape((batch, *(shape_from(self.size) or fresh_dims(2)), channels))

    def _positions(self, before: int, after: int) -> Array:
        """Where each output pixel's centre lies in the input, in float32 as the kernels do it."""
        centres = np.arange(after, dtype=np.float32) + self._centre
        if self.align_corners and after > 1:
            before, after = before - 1, after - 1
        return centres * (np.float32(before) / np.float32(after))

    @property
    def _centre(self) -> float:
        return 0.5 if self.half_pixel_centers else 0.0


class ResizeBilinear(Resize, builtin="RESIZE_BILINEAR", options="ResizeBilinearOptions"):
    """Interpolates between the four nearest pixels, with no antialiasing."""

    undefined_on = "Sb"

    def evaluate(self, x: Array, size: Array) -> Any:
        for axis in (1, 2):
            last = x.shape[axis] - 1
            at = self._positions(x.shape[axis], int(size[axis - 1])) - self._centre
            low, high = (
                np.take(x, np.clip(edge(at).astype(int), 0, last), axis)
                for edge in (np.floor, np.ceil)
            )
            x = low + (high - low) * (at - np.floor(at)).reshape([-1] + [1] * (3 - axis))
        return x

    def version(self) -> int:
        return max(dtype_version(self.x, int8=2, int16=4), highest((3, self.half_pixel_centers)))


class ResizeNearestNeighbor(
    Resize, Mover, builtin="RESIZE_NEAREST_NEIGHBOR", options="ResizeNearestNeighborOptions"
):
    """Rounds a position down, or to the nearest with `align_corners`."""

    def evaluate(self, x: Array, size: Array) -> Any:
        for axis in (1, 2):
            at = self._positions(x.shape[axis], int(size[axis - 1])).astype(np.float64)
            nearest = np.floor(at + 0.5 if self.align_corners else at).astype(int)
            x = np.take(x, np.minimum(nearest, x.shape[axis] - 1), axis)
        return x

    def version(self) -> int:
        flags = self.half_pixel_centers or self.align_corners
        return max(dtype_version(self.x, int8=2, int16=4), highest((3, flags)))


class BlockShuffle(Mover):
    """Trades square blocks of pixels for channels, or the reverse."""

    x: Value
    block_size: int

    quantization = SameScale()
    version = by_dtype(int8=2)

    @property
    def _block(self) -> int:
        if self.block_size < 1:
            raise InvalidModelError(f"the block size is {self.block_size}")
        return self.block_size


class DepthToSpace(BlockShuffle, builtin="DEPTH_TO_SPACE", options="DepthToSpaceOptions"):
    """Spreads a pixel's channels over a block, row by row."""

    def infer(self) -> TensorType:
        (n, h, w, c), k = self.x.dims(4), self._block
        same_dim(c % (k * k), 0, "the channels and the block size")
        return self.x.type.with_shape((n, h * k, w * k, c // (k * k)))

    def evaluate(self, x: Array) -> Any:
        (n, h, w, c), k = x.shape, self.block_size
        return x.reshape(n, h, w, k, c // k).swapaxes(2, 3).reshape(n, h * k, w * k, c // k**2)


class SpaceToDepth(BlockShuffle, builtin="SPACE_TO_DEPTH", options="SpaceToDepthOptions"):
    """Gathers a block's pixels into channels, row by row."""

    def infer(self) -> TensorType:
        (n, h, w, c), k = self.x.dims(4), self._block
        same_dim(h % k + w % k, 0, "the image size and the block size")
        return self.x.type.with_shape((n, h // k, w // k, c * k * k))

    def evaluate(self, x: Array) -> Any:
        (n, h, w, c), k = x.shape, self.block_size
        blocks = x.reshape(n, h // k, k, w // k, k * c).swapaxes(2, 3)
        return blocks.reshape(n, h // k, w // k, c * k * k)


class BatchShuffle(Mover):
    """`margins` are the paddings before, or the crops after. Kernels take one or two block axes."""

    x: Value
    block_shape: Index
    margins: Index

    quantization = SameScale()

    def infer(self) -> TensorType:
        shape, block, margins = self.x.shape, self.block_shape.elements, self.margins.elements
        if block is None or margins is None:
            return self.x.type.with_shape(fresh_dims(len(shape)))
        if 0 in block or len(margins) != 2 * len(block) or len(shape) <= len(block):
            raise InvalidModelError(f"the block shape {block} does not fit {self.x.type}")
        axes = [(shape[i + 1], k, margins[2 * i] + margins[2 * i + 1]) for i, k in enumerate(block)]
        if isinstance(self, SpaceToBatch):
            sizes = [shape[0] * product(block), *((d + m) // k for d, k, m in axes)]
        else:
            sizes = [shape[0] // product(block), *(d * k - m for d, k, m in axes)]
        return self.x.type.with_shape((*sizes, *shape[len(sizes) :]))

    def version(self) -> int:
        return max(dtype_version(self.x, int8=2, int16=4), highest((3, rank_of(self.x) != 4)))


class SpaceToBatch(BatchShuffle, builtin="SPACE_TO_BATCH_ND", options="SpaceToBatchNDOptions"):
    """Pads, and then makes a batch of each position within a block."""

    def evaluate(self, x: Array, block: Array, paddings: Array) -> Any:
        amounts = [(0, 0), *paddings, *[(0, 0)] * (x.ndim - 1 - len(block))]
        padded = np.pad(x, amounts, constant_values=b"" if x.dtype == object else 0)
        phases = np.ndindex(*block)
        return np.concatenate([padded[(slice(None), *_phase(at, block))] for at in phases])


class BatchToSpace(BatchShuffle, builtin="BATCH_TO_SPACE_ND", options="BatchToSpaceNDOptions"):
    """Undoes `SpaceToBatch`, and then crops."""

    def evaluate(self, x: Array, block: Array, crops: Array) -> Any:
        sizes, parts = x.shape[1 : len(block) + 1] * block, np.split(x, block.prod())
        result = np.empty((len(parts[0]), *sizes, *x.shape[len(block) + 1 :]), x.dtype)
        for at, part in zip(np.ndindex(*block), parts, strict=True):
            result[(slice(None), *_phase(at, block))] = part
        kept = (slice(a, size - b) for (a, b), size in zip(crops, sizes, strict=True))
        return result[(slice(None), *kept)]


def _phase(offsets: tuple[int, ...], block: Array) -> list[slice]:
    return [slice(offset, None, step) for offset, step in zip(offsets, block, strict=True)]
