"""Gradients of activations, slices, resizes and batch norm. Those of windows have their own file.

`dy` is the gradient that arrives, `x` the layer's input and `y` its result.
"""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.data_format import all_but_channels, to_channels_last
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.frontends.tensorflow.lower.scatter import update_slice
from tucano.ir import Value
from tucano.lib.activations import SELU_ALPHA, SELU_SCALE
from tucano.lib.arithmetic import conjugate
from tucano.lib.axes import flatten, pad_axis, ranked
from tucano.lib.segments import segment_sum
from tucano.lib.sizes import as_sizes, constant_ints, product
from tucano.ops import Builder


@decomposes("ReluGrad")
def relu(b: Builder, dy: Value, x: Value) -> Value:
    return dy * b.cast(x > 0, dy.dtype)


@decomposes("Relu6Grad")
def relu6(b: Builder, dy: Value, x: Value) -> Value:
    return dy * b.cast((x > 0) & (x < 6), dy.dtype)


@decomposes("LeakyReluGrad")
def leaky_relu(b: Builder, dy: Value, x: Value, *, alpha: float) -> Value:
    return b.select(x > 0, dy, dy * alpha)


@decomposes("EluGrad")
def elu(b: Builder, dy: Value, y: Value) -> Value:
    return dy * (b.minimum(y, 0) + 1)


@decomposes("SoftplusGrad")
def softplus(b: Builder, dy: Value, x: Value) -> Value:
    return dy * b.sigmoid(x)


@decomposes("SoftsignGrad")
def softsign(b: Builder, dy: Value, x: Value) -> Value:
    return dy / b.square(b.abs(x) + 1)


@decomposes("SeluGrad")
def selu(b: Builder, dy: Value, y: Value) -> Value:
    return dy * b.select(y < 0, y + SELU_SCALE * SELU_ALPHA, SELU_SCALE)


@decomposes("SigmoidGrad")
def sigmoid(b: Builder, y: Value, dy: Value) -> Value:
    return dy * y * (1 - y)


@decomposes("TanhGrad")
def tanh(b: Builder, y: Value, dy: Value) -> Value:
    return dy * (1 - b.square(y))


@decomposes("SqrtGrad")
def sqrt(b: Builder, y: Value, dy: Value) -> Value:
    return dy * 0.5 / conjugate(b, y)


@decomposes("RsqrtGrad")
def rsqrt(b: Builder, y: Value, dy: Value) -> Value:
    y = conjugate(b, y)
    return (dy * y) * (y * y) * -0.5


@lowers("BiasAddGrad")
def bias_add(b: Builder, dy: Value, *, data_format: str) -> Value:
    return b.sum(dy, all_but_channels(dy, data_format))


@decomposes("ReciprocalGrad", "InvGrad")
def reciprocal(b: Builder, y: Value, dy: Value) -> Value:
    return -dy * b.square(conjugate(b, y))


def sent_back(b: Builder, dy: Value, sources: Value, shape: Value) -> Value:
    """Add each element to the place that it came from, in a flattened tensor of this shape."""
    sizes = as_sizes(b, shape)
    return b.reshape(segment_sum(b, flatten(b, dy), flatten(b, sources), product(sizes)), sizes)


def _places(b: Builder, shape: Value) -> Value:
    sizes = as_sizes(b, shape)
    return b.reshape(b.range(product(sizes)), sizes)


@decomposes("StridedSliceGrad")
def strided_slice(
    b: Builder,
    shape: Value,
    begin: Value,
    end: Value,
    strides: Value,
    dy: Value,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Value:
    return update_slice(
        b,
        *(b.fill(shape, 0, dy.dtype), begin, end, strides, dy),
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )


@decomposes("MirrorPadGrad")
def mirror_pad(b: Builder, dy: Value, paddings: Value, *, mode: str) -> Value:
    margins = constant_ints(paddings, "the paddings")
    edge = 1 if mode == "REFLECT" else 0
    if len(margins) != 2 * dy.rank:
        raise InvalidModelError(f"paddings of {paddings.type} do not fit {dy.type}")
    for axis in range(dy.rank):
        before, after = margins[2 * axis : 2 * axis + 2]
        size, lead = b.dim(dy, axis) - before - after, (slice(None),) * axis
        total = dy[*lead, before : -after or None] if before or after else dy
        if before:
            total += pad_axis(
                b, b.reverse(dy[*lead, :before], axis), axis, edge, size - before - edge
            )
        if after:
            total += pad_axis(
                b, b.reverse(dy[*lead, -after:], axis), axis, size - after - edge, edge
            )
        dy = total
    return dy


@decomposes("ResizeNearestNeighborGrad")
def resize_nearest(
    b: Builder, dy: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    batch, height, width, channels = b.dims(ranked(b, dy, 4))
    shape = b.vector([batch, *as_sizes(b, size), channels])
    resize = ops.ResizeNearestNeighbor(
        _places(b, shape), b.vector([height, width]), align_corners, half_pixel_centers
    )
    return sent_back(b, dy, b.add(resize), shape)


@decomposes("ResizeBilinearGrad")
def resize_bilinear(
    b: Builder, dy: Value, x: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    """Resizing an identity matrix tells each pixel's share in each of the result's."""
    dy, x = ranked(b, dy, 4), ranked(b, x, 4)
    for axis in (1, 2):
        places, size = b.range(b.dim(x, axis)), b.dim(dy, axis)
        identity = b.cast(b.equal(places[:, None], places), dy.dtype)[None, :, None]
        resize = ops.ResizeBilinear(
            identity, b.vector([size, 1]), align_corners, half_pixel_centers
        )
        shares = b.squeeze(b.add(resize), 0, 2)
        dy = b.move_axis(b.matmul(b.move_axis(dy, axis, -1), shares), -1, axis)
    return b.cast(dy, x.dtype)


@decomposes("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm(
    b: Builder,
    dy: Value,
    x: Value,
    scale: Value,
    mean: Value,
    variance: Value,
    *_reserved: Value,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Value]:
    dtype = dy.dtype
    dy, x = (b.cast(to_channels_last(b, v, data_format), scale.dtype) for v in (dy, x))
    inverse, others = b.rsqrt(variance + epsilon), range(dy.rank - 1)
    centred = x - mean
    d_scale, d_offset = b.sum(dy * centred, others) * inverse, b.sum(dy, others)
    if is_training:  # the statistics depend on `x` too
        count = b.cast(b.scalar(product(b.dims(x)[:-1])), dy.dtype)
        dy = dy - d_offset / count - centred * (d_scale * inverse / count)
    dx = b.cast(b.move_axis(dy * (scale * inverse), -1, data_format.index("C")), dtype)
    return [dx, d_scale, d_offset]
