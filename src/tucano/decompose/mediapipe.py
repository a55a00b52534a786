"""MediaPipe's custom operators."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.decompose.table import decomposition
from tucano.ir import DType, Value
from tucano.lib.sampling import sample_bilinear
from tucano.lib.sizes import as_float, ramp
from tucano.ops import Builder, Padding, Size, mediapipe

_INDEX_OFFSET = np.float32(mediapipe.MaxPoolingWithArgmax2D.INDEX_OFFSET)


@decomposition
def transposed_convolution(b: Builder, op: mediapipe.Convolution2DTransposeBias) -> Value:
    (batch, *sizes, _), (channels, *spans, _) = b.dims(op.x), b.dims(op.weights)
    grown = map(op.output_size, sizes, spans, (op.stride_h, op.stride_w))
    shape = b.vector([batch, *grown, channels])
    return b.add(
        ops.TransposeConv(shape, op.weights, op.x, op.bias, op.padding, op.stride_h, op.stride_w)
    )


@decomposition
def pool_and_argmax(b: Builder, op: mediapipe.MaxPoolingWithArgmax2D) -> list[Value]:
    greatest = b.add(ops.MaxPool2D.create([op.x], op.attributes))
    batch, height, width, channels = b.dims(greatest)
    rows, columns = op.filter_height, op.filter_width
    x, top = _side_by_side(b, op.x, 1, height, rows, op.stride_h, op.padding)
    x, left = _side_by_side(b, x, 2, width, columns, op.stride_w, op.padding)
    x = b.transpose(b.reshape(x, [batch * height, rows, width, columns * channels]), [0, 2, 1, 3])
    windows = b.reshape(x, [batch * height, width, rows * columns, channels])
    places = b.reshape(b.add(ops.ArgMax(windows, b.constant(2))), b.dims(greatest))
    if top.uniform != 0 or left.uniform != 0:  # a copy of the edge has won in its place
        row = b.maximum(places // columns, b.reshape(top, [-1, 1, 1]))
        places = row * columns + b.maximum(places % columns, b.reshape(left, [-1, 1]))
    return [greatest, b.cast(places, DType.FLOAT32) + _INDEX_OFFSET]


def _side_by_side(
    b: Builder, x: Value, axis: int, count: Size, span: int, stride: int, padding: Padding
) -> tuple[Value, Value]:
    """The `count` windows of an axis one after another, and how much of each lies before the image.

    Padding repeats the edge, since an infinity would spoil the range for a quantization.
    """
    size = b.dim(x, axis)
    if span == stride and isinstance(size, int) and size % span == 0:
        return x, b.constant(0)
    starts = b.range(count) * stride
    if padding is Padding.SAME:
        starts -= b.maximum(b.scalar((count - 1) * stride + span - size), 0) // 2
    positions = b.reshape(b.expand_dims(starts, 1) + b.range(span), [-1])
    return b.gather(x, b.clip(positions, 0, size - 1), axis), b.maximum(-starts, 0)


@decomposition
def unpool_by_selecting(b: Builder, op: mediapipe.MaxUnpooling2D) -> Value:
    (batch, height, width, channels), places = b.dims(op.x), _whole_places(b, op.indices)
    rows, columns = op.filter_height, op.filter_width
    taps = [b.select(b.equal(places, place), op.x, 0) for place in range(rows * columns)]
    lines = [b.concat(taps[row * columns : (row + 1) * columns], 3) for row in range(rows)]
    return b.reshape(b.concat(lines, 2), [batch, height * rows, width * columns, channels])


def _whole_places(b: Builder, indices: Value) -> Value:
    """Those of a pool are taken while they are integers, which no quantization will round."""
    added = indices.producer
    if isinstance(added, ops.Add) and added.y.uniform == _INDEX_OFFSET:
        cast, is_plain = added.x.producer, added.activation is ops.Activation.NONE
        if is_plain and isinstance(cast, ops.Cast) and cast.x.dtype is DType.INT32:
            return cast.x
    return b.cast(indices, DType.INT32)


@decomposition
def resample(b: Builder, op: mediapipe.Resampler) -> Value:
    return sample_bilinear(b, op.x, op.warp[..., 1], op.warp[..., 0], b.constant(0.0))


@decomposition
def crop_by_matrix(b: Builder, op: mediapipe.TransformTensorBilinear) -> Value:
    u, v = ramp(b, op.output_width) + 0.5, ramp(b, op.output_height)[:, None] + 0.5
    m = b.split(b.reshape(op.matrix, [1, 1, 16])[..., :8], 8, 2)
    x, y = (m[row] * u + m[row + 1] * v + (m[row + 3] - 0.5) for row in (0, 4))
    last_y, last_x = (as_float(b, size - 1) for size in b.dims(op.x)[1:3])
    outside = ((y < 0) | (y > last_y)) | ((x < 0) | (x > last_x))
    return b.select(outside[..., None], 0, sample_bilinear(b, op.x, y, x, b.constant(0.0)))


@decomposition
def landmarks_by_matrix(b: Builder, op: mediapipe.TransformLandmarks) -> Value:
    columns = b.transpose(b.reshape(op.matrix, [4, 4])[:2], [1, 0])
    moved = op.x[..., :1] * columns[0] + op.x[..., 1:2] * columns[1] + columns[3]
    return moved if op.x.shape[-1] == 2 else b.concat([moved, op.x[..., 2:]], 2)


@decomposition
def matrix_of_landmarks(b: Builder, op: mediapipe.Landmarks2TransformMatrix) -> Value:
    points = op.x[0, :, :2]
    line = points[op.right_rotation_idx] - points[op.left_rotation_idx]
    length = b.sqrt(b.sum(line * line, 0, keep_dims=True))
    direction = b.select(length > 0, line / length, b.constant([1.0, 0.0]))
    # The crop's axes in the image: that direction less the target's angle, and a right angle on.
    cos, sin = math.cos(op.target_rotation_radians), math.sin(op.target_rotation_radians)
    turns = np.array([[[cos, sin], [-sin, cos]], [[sin, -cos], [cos, sin]]], np.float32)
    axes = b.sum(b.constant(turns) * direction, 2)
    subset = b.gather(points, b.constant(list(op.subset_idxs)))
    turned = b.sum(b.expand_dims(subset, 1) * axes, 2)
    low, high = b.min(turned, 0), b.max(turned, 0)
    extents = (high - low) * b.constant([op.scale_x, op.scale_y])
    columns = b.transpose(axes, [1, 0])
    linear = columns * (extents / b.constant([op.output_width, op.output_height], DType.FLOAT32))
    corner = b.sum(columns * ((low + high - extents) * 0.5), 1, keep_dims=True)
    upper = b.concat([b.pad(linear, [(0, 0), (0, 1)]), corner], 1)
    return b.reshape(b.concat([upper, b.constant(np.eye(4, dtype=np.float32)[2:])]), [1, 4, 4])
