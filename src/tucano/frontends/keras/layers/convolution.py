"""Convolutions in one to three dimensions: plain, grouped, depthwise, separable, transposed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.custom import call_op
from tucano.frontends.keras.layers.windows import padding_of, per_axis, slide, with_channels_last
from tucano.frontends.keras.registry import in_ranks, layer, with_bias
from tucano.frontends.tensorflow.lower.registry import tf_op
from tucano.ir import Value
from tucano.lib.sizes import static_size
from tucano.ops import Size

Steps: TypeAlias = int | Sequence[int]
_TOLD_BY_WEIGHTS = ["filters", "kernel_size", "groups", "depth_multiplier", "use_bias"]


def convolve(
    c: Call,
    x: Value,
    kernel: Value,
    strides: Steps = 1,
    padding: str = "valid",
    dilation_rate: Steps = 1,
    depthwise: bool = False,
) -> Value:
    """With the channels last."""
    b, rank = c.b, kernel.rank - 2
    dilations = per_axis(dilation_rate, rank)
    if padding == "causal":
        reach = dilations[0] * (b.dim(kernel, 0) - 1)
        x, padding = b.pad(x, [(0, 0), (reach, 0), (0, 0)]), "valid"
    op = "DepthwiseConv2dNative" if depthwise else "Conv3D" if rank == 3 else "Conv2D"
    build = partial(call_op, c, op, padding=padding_of(c, padding))
    return slide(b, x, build, kernel, strides=per_axis(strides, rank), dilations=dilations)


@layer(*in_ranks("Conv#D"), slots=with_bias("kernel"), ignores=_TOLD_BY_WEIGHTS)
@layer(
    *in_ranks("DepthwiseConv#D", ranks=(1, 2)),
    slots=with_bias("depthwise_kernel"),
    ignores=_TOLD_BY_WEIGHTS,
)
@layer(
    *in_ranks("SeparableConv#D", ranks=(1, 2)),
    slots=with_bias("depthwise_kernel", "pointwise_kernel"),
    ignores=_TOLD_BY_WEIGHTS,
)
def convolution(
    c: Call,
    inputs: Value,
    *,
    strides: Steps,
    padding: str,
    activation: Any,
    data_format: str | None = None,
    dilation_rate: Steps = 1,
) -> Value:
    depthwise, pointwise = c.optional("depthwise_kernel"), c.optional("pointwise_kernel")
    kernel = depthwise or c.weight("kernel")

    def build(x: Value) -> Value:
        y = convolve(c, x, kernel, strides, padding, dilation_rate, depthwise is not None)
        return c.biased(convolve(c, y, pointwise) if pointwise else y)

    y = with_channels_last(c.b, c.real(inputs), data_format, build, kernel.rank - 2)
    return c.activate(y, activation)


def convolve_transposed(
    c: Call,
    x: Value,
    kernel: Value,
    strides: Steps = 1,
    padding: str = "valid",
    output_padding: Steps | None = None,
    dilation_rate: Steps = 1,
) -> Value:
    """With the channels last."""
    b, rank, padding = c.b, kernel.rank - 2, padding_of(c, padding)
    steps, dilations = per_axis(strides, rank), per_axis(dilation_rate, rank)
    sizes: list[Size] = []
    for axis, stride in enumerate(steps):
        span = (static_size(kernel, axis, "a kernel's size") - 1) * dilations[axis] + 1
        if output_padding is None:
            last = stride if padding == "SAME" else max(span, stride)
        else:
            last = (span % 2 if padding == "SAME" else span) + per_axis(output_padding, rank)[axis]
        size = b.dim(x, axis + 1) * stride
        sizes.append(size if last == stride else size + (last - stride))
    shape = b.vector([b.dim(x, 0), *[1] * (rank == 1), *sizes, b.dim(kernel, -2)])
    op = "Conv3DBackpropInputV2" if rank == 3 else "Conv2DBackpropInput"

    def build(x: Value, kernel: Value, **attributes: Any) -> Value:
        return tf_op(b, op, shape, kernel, x, padding=padding, **attributes)

    return slide(b, x, build, kernel, strides=steps, dilations=dilations)


@layer(*in_ranks("Conv#DTranspose"), slots=with_bias("kernel"), ignores=_TOLD_BY_WEIGHTS)
def transposed_convolution(
    c: Call,
    inputs: Value,
    *,
    strides: Steps,
    padding: str,
    activation: Any,
    data_format: str | None = None,
    output_padding: Steps | None = None,
    dilation_rate: Steps = 1,
) -> Value:
    def apply(c: Call, x: Value, extra: Steps | None) -> Value:
        def build(x: Value) -> Value:
            options = strides, padding, extra, dilation_rate
            return c.biased(convolve_transposed(c, x, c.weight("kernel"), *options))

        return with_channels_last(c.b, c.real(x), data_format, build)

    if c.keras_3 and "output_padding" not in c.layer.config:
        from tucano.frontends.keras.layers.output_padding import recovered_padding

        choices = _possible_paddings(c.weight("kernel"), strides, padding, dilation_rate)
        output_padding = recovered_padding(c, inputs, choices, apply)
    return c.activate(apply(c, inputs, output_padding), activation)


def _possible_paddings(kernel: Value, strides: Steps, padding: str, dilation: Steps) -> list[range]:
    """For each axis, those whose result the forward convolution would bring back to the input."""
    rank, choices = kernel.rank - 2, []
    for axis, stride in enumerate(per_axis(strides, rank)):
        gaps = static_size(kernel, axis, "a kernel's size") - 1
        least = gaps * per_axis(dilation, rank)[axis] % 2 if padding == "same" else 0
        choices.append(range(least, least + stride))
    return choices
