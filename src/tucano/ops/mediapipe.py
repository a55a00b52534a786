"""The custom operators of MediaPipe's models, as its CPU kernels compute them, in float32."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from tucano.ir import Array, Dim, TensorType, Value
from tucano.ir.dims import same_dim
from tucano.ops.enums import Activation, Padding
from tucano.ops.kinds import MediaPipeOp
from tucano.ops.windows import Window


class Convolution2DTransposeBias(MediaPipeOp):
    """A transposed convolution that derives its size. Weights are [outputs, rows, columns, inputs].

    With SAME padding the kernel drops the end of the last stride for some sizes, and the delegates
    do not. `fills_strides` chooses the delegates' size.
    """

    x: Value
    weights: Value
    bias: Value
    padding: Padding
    stride_h: int
    stride_w: int
    fills_strides: bool = False

    code = "Convolution2DTransposeBias"

    def output_size(self, size: Any, span: Any, stride: int) -> Any:
        """Along one axis. The size is an int, a symbol or a Value."""
        if self.padding is Padding.VALID:
            return (size - 1) * stride + span
        if self.fills_strides:
            return size * stride
        last = (size - 1) % stride + 1
        return (size - 1) * stride + (last if span >= stride else min(span, last))

    def infer(self) -> TensorType:
        (batch, *sizes, depth), (channels, *spans, taken) = self.x.dims(4), self.weights.dims(4)
        same_dim(depth, taken, "the input's channels and the weights")
        channels = same_dim(channels, self.bias.dims(1)[0], "the weights and the bias")
        grown = map(self.output_size, sizes, spans, (self.stride_h, self.stride_w))
        return self.x.type.with_shape((batch, *grown, channels))

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Any:
        strides, spans = (self.stride_h, self.stride_w), weights.shape[1:3]
        sizes = list(map(self.output_size, x.shape[1:3], spans, strides))
        window = Window(spans, strides, (1, 1), self.padding)
        padded = window.pad(np.zeros((len(x), *sizes, len(weights)), x.dtype))
        for (row, column), part in window.taps(sizes):
            padded[part] += x @ weights[:, row, column].T
        (top, _), (left, _) = window.pads(sizes)
        return padded[:, top : top + sizes[0], left : left + sizes[1]] + bias


class MaxPoolingWithArgmax2D(MediaPipeOp):
    """Also gives the place of each window's first maximum, counted row by row within the window.

    A place is a float, with `INDEX_OFFSET` added.
    """

    INDEX_OFFSET: ClassVar[float] = 0.1

    x: Value
    filter_height: int
    filter_width: int
    padding: Padding
    stride_h: int
    stride_w: int
    activation: Activation = Activation.NONE

    code = "MaxPoolingWithArgmax2D"

    def window(self) -> Window:
        sizes, strides = (self.filter_height, self.filter_width), (self.stride_h, self.stride_w)
        return Window(sizes, strides, (1, 1), self.padding)

    def infer(self) -> list[TensorType]:
        batch, *sizes, channels = self.x.dims(4)
        return [self.x.type.with_shape((batch, *self.window().output_sizes(sizes), channels))] * 2

    def evaluate(self, x: Array) -> Any:
        padded = self.window().pad(x, -np.inf)
        taps = np.stack([padded[part] for _, part in self.window().taps(x.shape[1:3])])
        places = taps.argmax(0).astype(np.float32) + np.float32(self.INDEX_OFFSET)
        return [self.activation.clamp(taps.max(0)), places]


class MaxUnpooling2D(MediaPipeOp):
    """Makes a window of each element: zeros, but for the place that `indices` gives."""

    x: Value
    indices: Value
    filter_height: int
    filter_width: int

    code = "MaxUnpooling2D"

    def infer(self) -> TensorType:
        n, h, w, c = map(same_dim, self.x.dims(4), self.indices.dims(4))
        return self.x.type.with_shape((n, h * self.filter_height, w * self.filter_width, c))

    def evaluate(self, x: Array, indices: Array) -> Any:
        (n, h, w, c), rows, columns = x.shape, self.filter_height, self.filter_width
        places = np.arange(rows * columns).reshape(rows, 1, columns, 1)
        is_place = indices.astype(int)[:, :, None, :, None] == places
        windows = np.where(is_place, x[:, :, None, :, None], 0)
        return windows.reshape(n, h * rows, w * columns, c)


def _read_between_pixels(images: Array, y: Array, x: Array) -> Any:
    """Bilinear, with zeros around the images."""
    framed = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    which, total = np.arange(len(images))[:, None, None], np.float32(0)
    for down, across in np.ndindex(2, 2):
        row, column = np.floor(y) + down, np.floor(x) + across
        share = (1 - np.abs(y - row)) * (1 - np.abs(x - column))
        i = np.clip(row + 1, 0, framed.shape[1] - 1).astype(int)
        j = np.clip(column + 1, 0, framed.shape[2] - 1).astype(int)
        total = total + share[..., None] * framed[which, i, j]
    return total


class Resampler(MediaPipeOp):
    """Reads images at the (x, y) of each pixel of `warp`. Around them are zeros."""

    x: Value
    warp: Value

    code = "Resampler"

    def infer(self) -> TensorType:
        (batch, _, _, channels), (warps, height, width, pair) = self.x.dims(4), self.warp.dims(4)
        same_dim(pair, 2, "a warp's last size and 2")
        return self.x.type.with_shape((same_dim(batch, warps), height, width, channels))

    def evaluate(self, x: Array, warp: Array) -> Any:
        return _read_between_pixels(x, warp[..., 1], warp[..., 0])


class Landmarks2TransformMatrix(MediaPipeOp):
    """The 4 x 4 matrix from the pixels of a crop to the landmarks' coordinates.

    The crop bounds a subset of them, turned so that the line between two has a given angle.
    """

    x: Value
    subset_idxs: tuple[int, ...]
    left_rotation_idx: int
    right_rotation_idx: int
    output_height: int
    output_width: int
    scale_x: float
    scale_y: float
    target_rotation_radians: float = 0.0

    code = "Landmarks2TransformMatrix"
    code_version = 2

    def infer(self) -> TensorType:
        batch, _, coordinates = self.x.dims(3)
        same_dim(coordinates, 3, "a landmark's size and 3")
        return self.x.type.with_shape((_single(batch), 4, 4))

    def evaluate(self, x: Array) -> Any:
        points = x[0, :, :2]
        across, down = points[self.right_rotation_idx] - points[self.left_rotation_idx]
        angle = self.target_rotation_radians - np.arctan2(down, across)
        back = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        turned = points[list(self.subset_idxs)] @ back
        low, high = turned.min(0), turned.max(0)
        size = np.array([self.output_width, self.output_height])
        matrix = np.eye(4, dtype=x.dtype)
        matrix[:2, :2] = back * ((high - low) * [self.scale_x, self.scale_y] / size)
        matrix[:2, 3] = back @ (low + high) / 2 - matrix[:2, :2] @ size / 2
        return matrix[None]


class TransformLandmarks(MediaPipeOp):
    """Applies a 4 x 4 matrix to the x and y of landmarks. A z stays as it is."""

    x: Value
    matrix: Value

    code = "TransformLandmarks"
    code_version = 2

    def infer(self) -> TensorType:
        batch, count, coordinates = self.x.dims(3)
        return self.x.type.with_shape((_single(batch), count, coordinates))

    def evaluate(self, x: Array, matrix: Array) -> Any:
        rows = matrix.reshape(4, 4)[:2]
        return np.concatenate([x[..., :2] @ rows[:, :2].T + rows[:, 3], x[..., 2:]], -1)


class TransformTensorBilinear(MediaPipeOp):
    """A crop, whose pixels' centres a 4 x 4 matrix takes into the image. Outside it is zero."""

    x: Value
    matrix: Value
    output_height: int
    output_width: int

    code = "TransformTensorBilinear"
    code_version = 2

    def infer(self) -> TensorType:
        batch, _, _, channels = self.x.dims(4)
        shape = _single(batch), self.output_height, self.output_width, channels
        return self.x.type.with_shape(shape)

    def evaluate(self, x: Array, matrix: Array) -> Any:
        v, u = np.indices((self.output_height, self.output_width), np.float32)[:, None] + 0.5
        across, down = (a * u + b * v + (c - 0.5) for a, b, _, c in matrix.reshape(4, 4)[:2])
        inside = (across >= 0) & (across <= x.shape[2] - 1) & (down >= 0) & (down <= x.shape[1] - 1)
        return np.where(inside[..., None], _read_between_pixels(x, down, across), 0)


def _single(batch: Dim) -> Dim:
    return same_dim(batch, 1, "the batch size and 1")
