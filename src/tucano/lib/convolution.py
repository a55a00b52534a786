"""Convolutions, forward and transposed, over one to three spatial axes, with the channels last."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.ir import Value
from tucano.lib.axes import dilate, ranked, spread
from tucano.lib.sizes import as_sizes, larger, static_size
from tucano.lib.windows import Sliding, as_one_row
from tucano.ops import Builder, Padding, Size, layout
from tucano.ops.builder import Sizes


def _groups(channels: object, weights: Value, rank: int) -> int:
    """One, unless the input is known to have more channels than the filter."""
    depth = weights.dims(rank)[-2]
    if isinstance(channels, int) and isinstance(depth, int) and depth and not channels % depth:
        return channels // depth or 1
    return 1


def convolve(b: Builder, x: Value, weights: Value, sliding: Sliding) -> Value:
    """`weights` is [spatial..., inputs, outputs]. If `x` has more channels, they are in groups."""
    if sliding.rank == 1:
        return as_one_row(b, convolve, x, weights, sliding=sliding)
    x, fields = sliding.padded(b, x), sliding.fields()
    rank = sliding.rank + 2
    groups = _groups(x.dims(rank)[-1], weights, rank)
    if sliding.rank == 3:
        parts = zip(b.split(x, groups, 4), b.split(weights, groups, 4), strict=True)
        return b.concat([b.add(ops.Conv3D(*pair, **fields)) for pair in parts], 4)
    if groups > 1 and weights.dims(4)[2] == 1:
        return b.add(ops.DepthwiseConv2D(x, b.transpose(weights, [2, 0, 1, 3]), **fields))
    return b.add(ops.Conv2D(x, b.tflite_weights(weights, layout.CONV), **fields))


def convolve_depthwise(b: Builder, x: Value, weights: Value, sliding: Sliding) -> Value:
    """Each channel by itself. `weights` is [one or two spatial axes, channels, multiplier]."""
    if sliding.rank == 1:
        return as_one_row(b, convolve_depthwise, x, weights, sliding=sliding)
    weights = b.tflite_weights(ranked(b, weights, 4), layout.DEPTHWISE)
    return b.add(ops.DepthwiseConv2D(sliding.padded(b, x), weights, **sliding.fields()))


def convolve_transposed(
    b: Builder, x: Value, weights: Value, sliding: Sliding, *, shape: Sizes
) -> Value:
    """The gradient of `convolve` with these `weights` and this `sliding`, for an input of `shape`.

    So `weights` is [spatial..., the result's channels in one group, the channels of `x`].
    """
    if sliding.rank == 1:
        batch, width, channels = as_sizes(b, shape) if isinstance(shape, Value) else shape
        build = partial(convolve_transposed, shape=b.vector([batch, 1, width, channels]))
        return as_one_row(b, build, x, weights, sliding=sliding)
    rank = sliding.rank + 2
    shape = b.vector(shape)
    weights, x = ranked(b, weights, rank), ranked(b, x, rank)
    groups = _groups((shape.elements or [0])[-1], weights, rank)
    if groups == 1 and not sliding.has_pads:
        return _transposed(b, shape, weights, x, sliding)

    sizes = as_sizes(b, shape)
    if groups > 1 and rank == 4 and weights.shape[2] == 1:
        height, width, _, outputs = b.dims(weights)
        weights = b.reshape(weights, [height, width, groups, outputs // groups])
        return convolve_transposed_depthwise(b, x, weights, sliding, shape=sizes)
    pads = [(0, 0), *sliding.pads, (0, 0)]
    padded = [size + sum(pair) for size, pair in zip(sizes, pads, strict=True)]
    each = b.vector([*padded[:-1], b.dim(weights, -2)])
    parts = zip(b.split(weights, groups, rank - 1), b.split(x, groups, rank - 1), strict=True)
    y = b.concat([_transposed(b, each, *pair, sliding) for pair in parts], rank - 1)
    return b.slice(y, [before for before, _ in pads], sizes) if sliding.has_pads else y


def _transposed(b: Builder, shape: Value, weights: Value, x: Value, sliding: Sliding) -> Value:
    """Of one group, and without the `pads`."""
    if sliding.rank == 3:
        return b.add(ops.Conv3DTranspose(shape, weights, x, **sliding.fields()))
    weights = b.tflite_weights(dilate(b, weights, sliding.dilations), layout.TRANSPOSED_CONV)
    undilated = Sliding(sliding.strides, sliding.padding)
    return b.add(ops.TransposeConv(shape, weights, x, **undilated.fields()))


def convolve_transposed_depthwise(
    b: Builder, x: Value, weights: Value, sliding: Sliding, *, shape: Sequence[Size]
) -> Value:
    """The gradient of `convolve_depthwise` over two spatial axes, for an input of `shape`.

    It spreads `x` by the strides, and convolves that with the flipped filter.
    """
    if len(shape) != 4:
        raise InvalidModelError(f"the result's shape has {len(shape)} sizes, not 4")
    weights, x = ranked(b, weights, 4), ranked(b, x, 4)
    pads: list[tuple[Size, Size]] = [(0, 0)] * 4
    begin: list[Size] = [0] * 4
    for axis, stride, dilation in zip((1, 2), sliding.strides, sliding.dilations, strict=True):
        reach = (b.dim(weights, axis - 1) - 1) * dilation
        before: Size = sliding.pads[axis - 1][0]
        if sliding.padding is Padding.SAME:
            before = larger(b, (b.dim(x, axis) - 1) * stride + reach + 1 - shape[axis], 0) // 2
        x = spread(b, x, axis, stride)
        after = shape[axis] + before - b.dim(x, axis)
        pads[axis] = larger(b, reach - before, 0), larger(b, after, 0)
        begin[axis] = larger(b, before - reach, 0)
    flipped = b.tflite_weights(b.reverse(weights, 0, 1), layout.DEPTHWISE)
    fields = Sliding([1, 1], dilations=sliding.dilations).fields()
    y = b.add(ops.DepthwiseConv2D(b.pad(x, pads), flipped, **fields))
    if list(y.shape[1:3]) != list(shape[1:3]):
        y = b.slice(y, begin, [-1, *shape[1:3], -1])
    multiplier = static_size(weights, 3, "the depth multiplier")
    return y if multiplier == 1 else b.sum(b.reshape(y, [*shape, multiplier]), 4)
