"""The layers of Keras 1 that have no like in Keras 2."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tucano import ops
from tucano.frontends.keras.annotations import conformed
from tucano.frontends.keras.arguments import Steps, counted, require_rank
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.layers import merging
from tucano.frontends.keras.layers.activations import activate
from tucano.frontends.keras.layers.windows import kernel_and_sliding, with_channels_last
from tucano.frontends.keras.registry import layer, with_bias
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.lib.convolution import convolve_transposed
from tucano.lib.normalization import along, scale_and_shift, standardize

_EPSILON = 1e-7


@layer("Deconvolution2D", slots=with_bias("kernel"), ignores=["filters", "kernel_size", "use_bias"])
def deconvolution(
    c: Call,
    inputs: Value,
    *,
    output_shape: Sequence[int | None],
    strides: Steps,
    padding: str,
    activation: Any,
    data_format: str,
) -> Value:
    """The size of its result is an option."""
    counted("sizes in output_shape", output_shape, 4)
    stated = output_shape[2:] if data_format == "channels_first" else output_shape[1:3]

    def build(x: Value) -> Value:
        require_rank("its kernel", c.weight("kernel"), 4, 4)
        kernel, sliding = kernel_and_sliding(
            c, c.weight("kernel"), strides, padding, form="transposed"
        )
        sizes = [conformed("output_shape", size, int) for size in stated]
        shape = [c.b.dim(x, 0), *sizes, c.b.dim(kernel, -2)]
        return c.biased(convolve_transposed(c.b, x, kernel, sliding, shape=shape))

    return activate(c, with_channels_last(c.b, c.real(inputs), data_format, build), activation)


@layer("MaxoutDense", slots=with_bias("kernel"), ignores=["units", "nb_feature", "use_bias"])
def maxout(c: Call, inputs: Value) -> Value:
    b, kernel = c.b, c.weight("kernel")
    require_rank("its kernel", kernel, 3, 3)
    pieces, size, units = b.dims(kernel)
    y = b.matmul(c.real(inputs), b.reshape(b.move_axis(kernel, 0, 1), [size, -1]))
    return b.max(c.biased(b.reshape(y, [b.dim(y, 0), pieces, units])), 1)


def _highway_slots(config: Mapping[str, Any]) -> list[str]:
    biases = ["bias", "carry_bias"] if config.get("use_bias", True) else []
    return ["kernel", "carry_kernel", *biases]


@layer("Highway", slots=_highway_slots, ignores=["use_bias", "transform_bias"])
def highway(c: Call, inputs: Value, *, activation: Any) -> Value:
    b, x = c.b, c.real(inputs)
    share = b.sigmoid(c.biased(b.matmul(x, c.weight("carry_kernel")), "carry_bias"))
    changed = activate(c, c.biased(b.matmul(x, c.weight("kernel"))), activation)
    return changed * share + (1 - share) * x


@layer("ParametricSoftplus", slots=lambda _: ["alphas", "betas"], keeps_mask=True)
def parametric_softplus(c: Call, inputs: Value) -> Value:
    return c.b.add(ops.Softplus(c.real(inputs) * c.weight("betas"))) * c.weight("alphas")


@layer("SReLU", slots=lambda _: ["t_left", "a_left", "t_right", "a_right"], keeps_mask=True)
def s_shaped_relu(c: Call, inputs: Value) -> Value:
    b, left, width = c.b, c.weight("t_left"), c.b.abs(c.weight("t_right"))
    x = c.real(inputs) - left
    below = b.relu(-x) * c.weight("a_left")
    if c.tracer.backend == "theano":  # which caps the left branch too
        centre = b.minimum(b.relu(x) - below, width)
    else:
        centre = b.minimum(b.relu(x), width) - below
    return left + centre + b.relu(x - width) * c.weight("a_right")


@layer("CosineMerge", ignores=None)
def cosine_merge(c: Call, inputs: list[Value], mask: Any = None, *, dot_axes: Steps) -> Value:
    b, (x, y) = c.b, counted("inputs", inputs, 2)

    def dot(first: Value, second: Value) -> Value:
        return merging.dot(c, [first, second], axes=dot_axes, normalize=False)

    length = b.sqrt(b.relu(dot(x, x) * dot(y, y)))
    return b.expand_dims(dot(x, y) / b.maximum(length, _EPSILON), 1)


@layer(
    "EarlyBatchNormalization",
    slots=lambda _: ["gamma", "beta", "moving_mean", "moving_variance"],
    keeps_mask=True,
    ignores=["momentum"],
)
def early_batch_normalization(
    c: Call,
    inputs: Value,
    *,
    mode: int,
    axis: int,
    epsilon: float,
    statistic: Literal["deviation", "root", "variance"],
) -> Value:
    """Mode 1 has each sample's statistics, and mode 2 those of the batch, in inference too."""
    b, x = c.b, c.real(inputs)
    axis = x.rank - 1 if mode == 1 else normalize_axis(axis, x.rank)
    if mode == 2:
        y = standardize(b, x, [other for other in range(x.rank) if other != axis], epsilon)
    elif mode == 1:
        centred = x - b.mean(x, axis, True)
        y = centred / (b.sqrt(b.mean(b.square(centred), axis, True) + epsilon) + epsilon)
    else:
        stored = c.weight("moving_variance")
        deviation = stored if statistic == "deviation" else b.sqrt(stored)
        mean, gain = c.weight("moving_mean"), 1 / (deviation + epsilon)
        y = (x - along(b, mean, x, [axis])) * along(b, gain, x, [axis])
    return scale_and_shift(b, y, [axis], c.weight("gamma"), c.weight("beta"))
