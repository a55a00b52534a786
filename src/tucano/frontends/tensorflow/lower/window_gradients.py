"""Gradients of convolutions with respect to their filters, and of pools.

`dy` is the gradient that arrives, `x` the layer's input and `y` its result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.data_format import channels_last, to_channels_last
from tucano.frontends.tensorflow.lower.gradients import sent_back
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.frontends.tensorflow.lower.windows import sliding_of, window_of
from tucano.ir import DType, Value
from tucano.lib.axes import flatten, pad_axis, ranked
from tucano.lib.convolution import convolve, convolve_transposed_depthwise
from tucano.lib.patches import extract_patches, max_pool_with_indices
from tucano.lib.pooling import max_pool as pool_maxima
from tucano.lib.segments import segment_sum
from tucano.lib.sizes import as_sizes, constant_ints, dims_of, product, static_size
from tucano.lib.windows import Sliding
from tucano.ops import Builder, Size

# In three dimensions, TensorFlow gives the gradient to every element this near to the maximum.
_TIE = 1e-5


@decomposes(
    "Conv2DBackpropFilter",
    "Conv2DBackpropFilterV2",
    "Conv3DBackpropFilter",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropFilter",
)
def filter_gradient(
    b: Builder,
    x: Value,
    filter_or_sizes: Value,
    dy: Value,
    *,
    op: str,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NDHWC",
) -> Value:
    """For each group of channels, the product of the input's patches with the gradient."""
    is_filter = op in ("Conv2DBackpropFilterV2", "Conv3DBackpropFilter")
    sizes = b.shape_of(filter_or_sizes) if is_filter else filter_or_sizes
    shape = constant_ints(sizes, "the filter's shape")
    if len(shape) != len(data_format) or min(shape) < 1:
        raise InvalidModelError(f"{shape} is no shape for its filter")
    x, dy = (to_channels_last(b, image, data_format) for image in (x, dy))
    if data_format[1] == "C":
        strides, dilations = ([*s[:1], *s[2:], *s[1:2]] for s in (strides, dilations))
        explicit_paddings = [
            *explicit_paddings[:2],
            *explicit_paddings[4:],
            *explicit_paddings[2:4],
        ]
    sliding = sliding_of(len(shape) - 2, strides, padding, dilations, explicit_paddings)
    *window, depth, outputs = shape
    if op.startswith("Depthwise"):
        groups, depth, outputs = depth, 1, depth * outputs
    else:
        groups = x.shape[-1] // depth if isinstance(x.shape[-1], int) else 1
    if not groups or outputs % groups:
        raise InvalidModelError(f"{x.type} does not fit a filter of {shape}")
    patches, taps = extract_patches(b, x, sliding, window=window), math.prod(window)
    if groups == 1:
        rows = b.reshape(patches, [-1, taps * depth])
        return b.reshape(b.matmul(rows, b.reshape(dy, [-1, outputs]), adj_x=True), shape)
    rows = b.transpose(b.reshape(patches, [-1, taps, groups, depth]), [2, 1, 3, 0])
    columns = b.transpose(b.reshape(dy, [-1, groups, outputs // groups]), [1, 0, 2])
    products = b.matmul(b.reshape(rows, [groups, taps * depth, -1]), columns)
    return b.reshape(b.transpose(products, [1, 0, 2]), shape)


@decomposes("MaxPoolGrad")
@channels_last
def max_pool(
    b: Builder,
    x: Value,
    _y: Value,
    dy: Value,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
) -> Value:
    sliding = sliding_of(2, strides, padding, explicit_paddings=explicit_paddings)
    _, winners = max_pool_with_indices(b, x, sliding, window=window_of(2, ksize), across_batch=True)
    return sent_back(b, dy, winners, b.vector(dims_of(b, x, 4)))


@decomposes("MaxPoolGradV2")
def max_pool_v2(
    b: Builder,
    x: Value,
    y: Value,
    dy: Value,
    ksize: Value,
    strides: Value,
    *,
    padding: str,
    data_format: str,
) -> Value:
    window, steps = constant_ints(ksize, "the window"), constant_ints(strides, "the strides")
    return max_pool(
        b, x, y, dy, ksize=window, strides=steps, padding=padding, data_format=data_format
    )


@decomposes("MaxPoolGradWithArgmax")
def unpool(
    b: Builder, x: Value, pooled: Value, index: Value, *, include_batch_in_index: bool
) -> Value:
    dims = dims_of(b, x, 4)
    index = b.cast(index, DType.INT32)
    if not include_batch_in_index:
        index += (b.range(dims[0]) * product(dims[1:]))[:, None, None, None]
    return b.reshape(segment_sum(b, flatten(b, pooled), flatten(b, index), product(dims)), dims)


@decomposes("AvgPoolGrad")
@channels_last
def average_pool(
    b: Builder,
    input_sizes: Value,
    x: Value,
    *,
    ksize: Sequence[int],
    strides: list[int],
    padding: str,
) -> Value:
    """Here `x` is the gradient. Each window shares it among those of its pixels that exist."""
    x, sizes = ranked(b, x, 4), as_sizes(b, input_sizes)
    window = b.fill([*ksize[1:3], static_size(x, 3, "the number of channels"), 1], 1, x.dtype)
    sliding = sliding_of(2, strides, padding)
    if padding == "SAME":
        ones = b.fill([1, *sizes[1:3], 1], 1, x.dtype)
        x /= convolve(b, ones, window[:, :, :1], sliding)
    else:
        x /= ksize[1] * ksize[2]
    return convolve_transposed_depthwise(b, x, window, sliding, shape=sizes)


def _as_rows(b: Builder, x: Value) -> Value:
    """A row for each place in a volume, with the batch and the channels along it."""
    batch, *sizes, channels = b.dims(ranked(b, x, 5))
    moved = b.transpose(b.reshape(x, [batch, product(sizes), channels]), [1, 0, 2])
    return b.reshape(moved, [product(sizes), batch * channels])


def _shared_out(
    b: Builder,
    dy: Value,
    shape: Sequence[Size],
    sliding: Sliding,
    window: Sequence[int],
    shares: Callable[[Value], Value],
) -> Value:
    """`shares` takes the places under each window, [windows, taps], where padding is -1.

    It gives the part of its window's gradient that each receives, [windows, taps, rows' length].
    """
    batch, *sizes, channels = shape
    numbers = b.reshape(b.range(product(sizes) + 1, 1), [1, *sizes, 1])
    under = extract_patches(b, numbers, sliding, window=window)
    places = b.reshape(under, [-1, math.prod(window)]) - 1
    parts = flatten(b, _as_rows(b, dy)[:, None] * shares(places), 2)
    rows = segment_sum(b, parts, flatten(b, places), product(sizes))
    return b.reshape(
        b.transpose(b.reshape(rows, [product(sizes), batch, channels]), [1, 0, 2]), shape
    )


@decomposes("MaxPool3DGrad")
@channels_last
def max_pool_3d(
    b: Builder,
    x: Value,
    _y: Value,
    dy: Value,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
) -> Value:
    window, sliding = window_of(3, ksize), sliding_of(3, strides, padding)
    maxima = _as_rows(b, pool_maxima(b, x, sliding, window=window))

    def shares(places: Value) -> Value:
        elements = b.gather(pad_axis(b, _as_rows(b, x), 0, 1, 0), places + 1)
        return b.cast(b.abs(elements - maxima[:, None]) < _TIE, dy.dtype)

    return _shared_out(b, dy, dims_of(b, x, 5), sliding, window, shares)


@decomposes("AvgPool3DGrad")
@channels_last
def average_pool_3d(
    b: Builder, input_sizes: Value, x: Value, *, ksize: list[int], strides: list[int], padding: str
) -> Value:
    """Here `x` is the gradient."""

    def shares(places: Value) -> Value:
        exists = b.cast(places >= 0, x.dtype)
        return (exists / b.sum(exists, 1, keep_dims=True))[..., None]

    shape = as_sizes(b, b.reshape(input_sizes, [5]))
    return _shared_out(b, x, shape, sliding_of(3, strides, padding), window_of(3, ksize), shares)
