"""Convolutions in one to three dimensions: plain, grouped, depthwise, separable, transposed."""

from __future__ import annotations

from typing import Any

from tucano.frontends.keras.arguments import KernelForm, Steps, per_axis, require_rank
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.custom import redefined_convolution
from tucano.frontends.keras.layers.activations import activate
from tucano.frontends.keras.layers.windows import kernel_and_sliding, with_channels_last
from tucano.frontends.keras.registry import in_ranks, layer, with_bias
from tucano.ir import Value
from tucano.lib import convolution
from tucano.lib.sizes import static_size
from tucano.lib.windows import with_one_batch_axis
from tucano.ops import Size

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
    require_rank("its kernel", kernel, 3, 5)
    b, rank = c.b, kernel.rank - 2
    if padding == "causal":
        reach = per_axis(dilation_rate, rank)[0] * (b.dim(kernel, 0) - 1)
        x, padding = b.pad(x, [(0, 0), (reach, 0), (0, 0)]), "valid"
    form: KernelForm = "depthwise" if depthwise else "plain"
    kernel, sliding = kernel_and_sliding(c, kernel, strides, padding, dilation_rate, form=form)
    if redefined := redefined_convolution(c, x, kernel, sliding, depthwise):
        return redefined
    build = convolution.convolve_depthwise if depthwise else convolution.convolve
    return build(b, x, kernel, sliding)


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
def convolution_layer(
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

    batch_axes = max(inputs.rank - kernel.rank + 1, 1)
    y = with_one_batch_axis(
        c.b, c.real(inputs), batch_axes, lambda x: with_channels_last(c.b, x, data_format, build)
    )
    return activate(c, y, activation)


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
    require_rank("its kernel", kernel, 3, 5)
    b, rank = c.b, kernel.rank - 2
    window = strides, padding, dilation_rate
    kernel, sliding = kernel_and_sliding(c, kernel, *window, form="transposed")
    same = padding.lower() == "same"
    sizes: list[Size] = []
    for axis, stride in enumerate(sliding.strides):
        span = (static_size(kernel, axis, "a kernel's size") - 1) * sliding.dilations[axis] + 1
        if output_padding is None:
            last = stride if same else max(span, stride)
        else:
            last = (span % 2 if same else span) + per_axis(output_padding, rank)[axis]
        if padding == "full":
            last = 2 - span + per_axis(output_padding or 0, rank)[axis]
        size = b.dim(x, axis + 1) * stride
        sizes.append(size if last == stride else size + (last - stride))
    shape = [b.dim(x, 0), *sizes, b.dim(kernel, -2)]
    return convolution.convolve_transposed(b, x, kernel, sliding, shape=shape)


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
    return activate(c, apply(c, inputs, output_padding), activation)


def _possible_paddings(kernel: Value, strides: Steps, padding: str, dilation: Steps) -> list[range]:
    """For each axis, those whose result the forward convolution would bring back to the input."""
    rank, choices = kernel.rank - 2, []
    for axis, stride in enumerate(per_axis(strides, rank)):
        gaps = static_size(kernel, axis, "a kernel's size") - 1
        least = gaps * per_axis(dilation, rank)[axis] % 2 if padding == "same" else 0
        choices.append(range(least, least + stride))
    return choices
