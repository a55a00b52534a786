"""The functions of `keras.activations`, by name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tucano import ops
from tucano.frontends.keras.arguments import Axes, axes_of
from tucano.frontends.keras.lattice import as_converted
from tucano.ir import Value
from tucano.lib import activations
from tucano.ops import Builder


def relu(
    b: Builder,
    x: Value,
    negative_slope: float = 0.0,
    max_value: float | None = None,
    threshold: float = 0.0,
) -> Value:
    if threshold == 0 and max_value is None:
        return leaky_relu(b, x, negative_slope) if negative_slope else b.relu(x)
    if threshold == 0 and max_value == 6:
        y = b.relu6(x)
    else:
        y = b.select(x > as_converted(threshold), x, 0) if threshold else x
        y = y if max_value is None else b.clip(y, 0, max_value)
    return y - b.relu(threshold - x) * negative_slope if negative_slope else y


def leaky_relu(b: Builder, x: Value, negative_slope: float = 0.2) -> Value:
    return b.add(ops.LeakyRelu(x, float(negative_slope)))


def gelu(b: Builder, x: Value, approximate: bool = False) -> Value:
    return b.add(ops.Gelu(x, bool(approximate)))


def _hard_silu(b: Builder, x: Value) -> Value:
    return b.add(ops.HardSwish(x))


def _hard_shrink(b: Builder, x: Value, threshold: float = 0.5) -> Value:
    return b.select(b.abs(x) > threshold, x, 0)


def _soft_shrink(b: Builder, x: Value, threshold: float = 0.5) -> Value:
    return x - b.clip(x, -threshold, threshold)


def _squareplus(builder: Builder, x: Value, b: float = 4) -> Value:
    return (x + builder.sqrt(builder.square(x) + b)) * 0.5


def _threshold(b: Builder, x: Value, threshold: float, default_value: float) -> Value:
    return b.select(x > threshold, x, default_value)


def softmax(b: Builder, x: Value, axis: Axes = -1, *, log: bool = False) -> Value:
    return activations.softmax(b, x, axes_of(x, axis), log=log)


# With the parameters, and their defaults, of `keras.activations`.
ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "linear": lambda b, x: x,
    "relu": relu,
    "relu6": Builder.relu6,
    "leaky_relu": leaky_relu,
    "elu": activations.elu,
    "selu": activations.selu,
    "celu": activations.celu,
    "gelu": gelu,
    "glu": activations.glu,
    "sigmoid": Builder.sigmoid,
    "tanh": Builder.tanh,
    "exponential": Builder.exp,
    "softplus": lambda b, x: b.add(ops.Softplus(x)),
    "softsign": activations.softsign,
    "softmax": softmax,
    "log_softmax": partial(softmax, log=True),
    "sparsemax": activations.sparsemax,
    "silu": activations.silu,
    "swish": activations.silu,
    "mish": activations.mish,
    "log_sigmoid": activations.log_sigmoid,
    "hard_sigmoid": lambda b, x: b.relu6(x + 3) / 6,
    "hard_silu": _hard_silu,
    "hard_swish": _hard_silu,
    "hard_tanh": lambda b, x: b.clip(x, -1, 1),
    "hard_shrink": _hard_shrink,
    "soft_shrink": _soft_shrink,
    "tanh_shrink": lambda b, x: x - b.tanh(x),
    "sparse_sigmoid": lambda b, x: (b.clip(x, -1, 1) + 1) * 0.5,
    "sparse_plus": lambda b, x: b.select(x < 1, b.square(b.relu(x + 1)) * 0.25, x),
    "squareplus": _squareplus,
    "threshold": _threshold,
}
