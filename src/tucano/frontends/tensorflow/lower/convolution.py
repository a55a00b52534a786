"""Convolutions, forward and transposed, in two and three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.data_format import channels_last
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import Value
from tucano.lib.axes import ranked
from tucano.lib.sizes import as_sizes, larger, product, static_size
from tucano.ops import Builder, Padding, Size, layout


class Sliding(NamedTuple):
    """A window's attributes on the spatial axes. `pads` has a pair for every axis, or is empty."""

    strides: list[int]
    dilations: list[int]
    padding: Padding
    pads: list[tuple[int, int]]

    @staticmethod
    def of(
        strides: Sequence[int],
        padding: str,
        dilations: Sequence[int] = (),
        explicit_paddings: Sequence[int] = (),
    ) -> Sliding:
        """From TensorFlow's attributes, channels last."""
        rank = len(strides)
        dilations = dilations or [1] * rank
        explicit = explicit_paddings if padding == "EXPLICIT" else [0] * 2 * rank
        if rank < 3 or len(dilations) != rank or len(explicit) != 2 * rank:
            raise InvalidModelError("the strides, dilations and paddings differ in length")
        if min(*strides, *dilations) < 1:
            raise InvalidModelError("strides and dilations must be positive")
        if {strides[0], strides[-1], dilations[0], dilations[-1]} != {1}:
            raise UnsupportedError("a window strides over the batch or the channels")
        pads = list(zip(explicit[::2], explicit[1::2], strict=True)) if any(explicit) else []
        kind = Padding.SAME if padding == "SAME" else Padding.VALID
        return Sliding(list(strides[1:-1]), list(dilations[1:-1]), kind, pads)

    def fields(self, rank: int) -> dict[str, Any]:
        """As the attributes of an op on that many spatial axes."""
        if len(self.strides) != rank:
            raise InvalidModelError(f"expected {rank + 2} strides, got {len(self.strides) + 2}")
        fields: dict[str, Any] = {"padding": self.padding}
        for axis, stride, dilation in zip("dhw"[-rank:], self.strides, self.dilations, strict=True):
            fields[f"stride_{axis}"] = stride
            if dilation > 1:
                fields[f"dilation_{axis}_factor"] = dilation
        return fields


def _groups(channels: object, weights: Value, rank: int) -> int:
    """One, unless the input is known to have more channels than the filter."""
    depth = weights.dims(rank)[-2]
    if isinstance(channels, int) and isinstance(depth, int) and depth and not channels % depth:
        return channels // depth or 1
    return 1


@lowers("Conv2D")
@channels_last
def conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: list[int],
) -> Value:
    sliding = Sliding.of(strides, padding, dilations, explicit_paddings)
    x, fields = b.pad(x, sliding.pads), sliding.fields(2)
    if _groups(x.dims(4)[3], weights, 4) > 1 and weights.dims(4)[2] == 1:
        return b.add(ops.DepthwiseConv2D(x, b.transpose(weights, [2, 0, 1, 3]), **fields))
    return b.add(ops.Conv2D(x, b.tflite_weights(weights, layout.CONV), **fields))


@lowers("DepthwiseConv2dNative")
@channels_last
def depthwise_conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: list[int],
) -> Value:
    sliding = Sliding.of(strides, padding, dilations, explicit_paddings)
    weights = b.tflite_weights(ranked(b, weights, 4), layout.DEPTHWISE)
    return b.add(ops.DepthwiseConv2D(b.pad(x, sliding.pads), weights, **sliding.fields(2)))


@lowers("Conv3D")
@channels_last
def conv_3d(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Value:
    sliding = Sliding.of(strides, padding, dilations, explicit_paddings)
    groups = _groups(x.dims(5)[4], weights, 5)
    parts = b.split(b.pad(x, sliding.pads), groups, 4), b.split(weights, groups, 4)
    fields = sliding.fields(3)
    return b.concat([b.add(ops.Conv3D(*pair, **fields)) for pair in zip(*parts, strict=True)], 4)


@lowers("Conv")
def conv(
    b: Builder,
    x: Value,
    weights: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: list[int],
    data_format: str,
    batch_dims: int,
) -> Value:
    """Of two or three spatial axes, after any number of batch axes."""
    if weights.rank not in (4, 5) or x.rank != batch_dims + weights.rank - 1:
        raise InvalidModelError(f"{x.type} does not fit a filter of {weights.type}")
    sizes = b.dims(x)
    if batch_dims != 1:
        x = b.reshape(x, [product(sizes[:batch_dims]), *sizes[batch_dims:]])
    y: Value = (conv_2d if weights.rank == 4 else conv_3d)(  # type: ignore[call-arg]
        b,
        x,
        weights,
        strides=strides,
        padding=padding,
        dilations=dilations,
        explicit_paddings=explicit_paddings,
        data_format=data_format,
    )
    return y if batch_dims == 1 else b.reshape(y, [*sizes[:batch_dims], *b.dims(y)[1:]])


def spread(b: Builder, x: Value, axis: int, factor: int, filler: Value | None = None) -> Value:
    """Put `factor - 1` zeros, or fillers, after each element along an axis."""
    if factor == 1:
        return x
    sizes = b.dims(x)
    rows = b.reshape(x, [product(sizes[: axis + 1]), 1, product(sizes[axis + 1 :])])
    sizes[axis] *= factor
    return b.reshape(b.pad(rows, [(0, 0), (0, factor - 1), (0, 0)], filler), sizes)


def _transposed(b: Builder, sizes: Value, weights: Value, x: Value, sliding: Sliding) -> Value:
    """Of one group, with SAME or VALID padding."""
    if weights.rank == 5:
        return b.add(ops.Conv3DTranspose(sizes, weights, x, **sliding.fields(3)))
    for axis, dilation in enumerate(sliding.dilations):
        if dilation > 1:
            weights = spread(b, weights, axis, dilation)[*[slice(None)] * axis, : 1 - dilation]
    weights = b.tflite_weights(weights, layout.TRANSPOSED_CONV)
    fields = sliding._replace(dilations=[1, 1]).fields(2)
    return b.add(ops.TransposeConv(sizes, weights, x, **fields))


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2")
@channels_last
def transposed_conv(
    b: Builder,
    input_sizes: Value,
    weights: Value,
    x: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Value:
    sliding, rank = Sliding.of(strides, padding, dilations, explicit_paddings), len(strides)
    weights, x = ranked(b, weights, rank), ranked(b, x, rank)
    if input_sizes.type.shape == (rank - 2,):
        input_sizes = b.vector([b.dim(x, 0), *as_sizes(b, input_sizes), b.dim(weights, -2)])
    groups = _groups((input_sizes.elements or [0])[-1], weights, rank)
    if groups == 1 and not sliding.pads:
        return _transposed(b, b.vector(input_sizes), weights, x, sliding)

    sizes = as_sizes(b, input_sizes)
    if groups > 1 and rank == 4 and weights.shape[2] == 1:
        height, width, _, outputs = b.dims(weights)
        weights = b.reshape(weights, [height, width, groups, outputs // groups])
        return _transposed_depthwise(b, sizes, weights, x, sliding)
    pads = sliding.pads or [(0, 0)] * rank
    padded = [size + sum(pair) for size, pair in zip(sizes, pads, strict=True)]
    each = b.vector([*padded[:-1], b.dim(weights, -2)])
    parts = zip(b.split(weights, groups, rank - 1), b.split(x, groups, rank - 1), strict=True)
    y = b.concat([_transposed(b, each, *pair, sliding) for pair in parts], rank - 1)
    return b.slice(y, [before for before, _ in pads], sizes) if sliding.pads else y


@lowers("Conv2DBackpropInputV2", "Conv3DBackpropInput")
def transposed_conv_like(
    b: Builder,
    like: Value,
    weights: Value,
    x: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NHWC",
) -> Value:
    """These take a tensor of the result's shape, in place of the shape."""
    attributes: dict[str, Any] = {
        "strides": strides,
        "padding": padding,
        "dilations": dilations,
        "explicit_paddings": explicit_paddings,
        "data_format": data_format,
    }
    return transposed_conv(b, b.shape_of(like), weights, x, **attributes)


@decomposes("DepthwiseConv2dNativeBackpropInput")
@channels_last
def transposed_depthwise_conv(
    b: Builder,
    input_sizes: Value,
    weights: Value,
    x: Value,
    *,
    strides: list[int],
    padding: str,
    dilations: list[int],
    explicit_paddings: list[int],
) -> Value:
    sliding = Sliding.of(strides, padding, dilations, explicit_paddings)
    sizes = as_sizes(b, input_sizes)
    return _transposed_depthwise(b, sizes, ranked(b, weights, 4), ranked(b, x, 4), sliding)


def _transposed_depthwise(
    b: Builder, sizes: list[Size], weights: Value, x: Value, sliding: Sliding
) -> Value:
    """Spread `x` by the strides, and convolve it with the flipped filter."""
    pads: list[tuple[Size, Size]] = [(0, 0)] * 4
    begin: list[Size] = [0] * 4
    for axis, stride, dilation in zip((1, 2), sliding.strides, sliding.dilations, strict=True):
        reach = (b.dim(weights, axis - 1) - 1) * dilation
        before: Size = sliding.pads[axis][0] if sliding.pads else 0
        if sliding.padding is Padding.SAME:
            before = larger(b, (b.dim(x, axis) - 1) * stride + reach + 1 - sizes[axis], 0) // 2
        x = spread(b, x, axis, stride)
        after = sizes[axis] + before - b.dim(x, axis)
        pads[axis] = larger(b, reach - before, 0), larger(b, after, 0)
        begin[axis] = larger(b, before - reach, 0)
    flipped = b.tflite_weights(b.reverse(weights, 0, 1), layout.DEPTHWISE)
    fields = Sliding([1, 1], sliding.dilations, Padding.VALID, []).fields(2)
    y = b.add(ops.DepthwiseConv2D(b.pad(x, pads), flipped, **fields))
    if list(y.shape[1:3]) != sizes[1:3]:
        y = b.slice(y, begin, [-1, *sizes[1:3], -1])
    multiplier = static_size(weights, 3, "the depth multiplier")
    return y if multiplier == 1 else b.sum(b.reshape(y, [*sizes, multiplier]), 4)
