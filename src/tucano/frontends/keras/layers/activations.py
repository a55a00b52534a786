"""Activations: by name, and as layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.keras.architecture import parse_model
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.custom import assign_composites, composite_named
from tucano.frontends.keras.functions.lattice import as_converted, as_float
from tucano.frontends.keras.origin import function_named, mark_users_layers
from tucano.frontends.keras.registry import find_recipe, layer
from tucano.frontends.tensorflow.lower.registry import tf_op
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.lib.sizes import product
from tucano.ops import Builder

MASKED_LOGIT = -1e9
_SOFTMAX_ROUNDS_MASKS = (3, 13)
_WAYS_ON = (
    "Write a Composite of that name and pass it with --composites.\nOr export a SavedModel where "
    "the model's code is, and convert that."
)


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
    return tf_op(b, "LeakyRelu", x, alpha=float(negative_slope))


def elu(b: Builder, x: Value, alpha: float = 1.0) -> Value:
    y = tf_op(b, "Elu", x)
    return y if alpha == 1 else b.select(x > 0, y, y * alpha)


def gelu(b: Builder, x: Value, approximate: bool = False) -> Value:
    return b.add(ops.Gelu(x, bool(approximate)))


def softmax(b: Builder, x: Value, axis: int | Sequence[int] | None = -1, op: str = "") -> Value:
    given = range(x.rank) if axis is None else [axis] if isinstance(axis, int) else axis
    axes = sorted(normalize_axis(a, x.rank) for a in given)
    order = [*(a for a in range(x.rank) if a not in axes), *axes]
    moved = b.transpose(x, order)
    if len(axes) == 1:
        y = tf_op(b, op or "Softmax", moved)
    else:
        sizes = b.dims(moved)
        rows = b.reshape(moved, [*sizes[: -len(axes)], product(sizes[-len(axes) :])])
        y = b.reshape(tf_op(b, op or "Softmax", rows), sizes)
    return b.transpose(y, [order.index(a) for a in range(x.rank)])


def glu(b: Builder, x: Value, axis: int = -1) -> Value:
    signal, gate = b.split(x, 2, normalize_axis(axis, x.rank))
    return signal * b.sigmoid(gate)


def sparsemax(b: Builder, x: Value, axis: int = -1) -> Value:
    """The projection onto the simplex."""
    rows = b.move_axis(x, axis, -1)
    count = b.dim(rows, -1)
    ordered = tf_op(b, "TopKV2", rows, b.scalar(count))
    totals = tf_op(b, "Cumsum", ordered, b.constant(x.rank - 1))
    cut = b.max((totals - 1) / b.cast(b.range(count + 1, 1), x.dtype), -1, keep_dims=True)
    return b.move_axis(b.relu(rows - cut), -1, axis)


def _op(name: str) -> Callable[[Builder, Value], Value]:
    return lambda b, x: tf_op(b, name, x)


def _silu(b: Builder, x: Value) -> Value:
    return x * b.sigmoid(x)


def _hard_silu(b: Builder, x: Value) -> Value:
    return b.add(ops.HardSwish(x))


# With the parameters, and their defaults, of `keras.activations`.
ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "linear": lambda b, x: x,
    "relu": relu,
    "relu6": _op("Relu6"),
    "leaky_relu": leaky_relu,
    "elu": elu,
    "selu": _op("Selu"),
    "celu": lambda b, x, alpha=1.0: b.relu(x) + tf_op(b, "Elu", b.minimum(x, 0) / alpha) * alpha,
    "gelu": gelu,
    "glu": glu,
    "sigmoid": _op("Sigmoid"),
    "tanh": _op("Tanh"),
    "exponential": _op("Exp"),
    "softplus": _op("Softplus"),
    "softsign": _op("Softsign"),
    "softmax": softmax,
    "log_softmax": lambda b, x, axis=-1: softmax(b, x, axis, "LogSoftmax"),
    "sparsemax": sparsemax,
    "silu": _silu,
    "swish": _silu,
    "mish": lambda b, x: x * b.tanh(tf_op(b, "Softplus", x)),
    "log_sigmoid": lambda b, x: -tf_op(b, "Softplus", -x),
    "hard_sigmoid": lambda b, x: b.relu6(x + 3) / 6,
    "hard_silu": _hard_silu,
    "hard_swish": _hard_silu,
    "hard_tanh": lambda b, x: b.clip(x, -1, 1),
    "hard_shrink": lambda b, x, threshold=0.5: b.select(b.abs(x) > threshold, x, 0),
    "soft_shrink": lambda b, x, threshold=0.5: x - b.clip(x, -threshold, threshold),
    "tanh_shrink": lambda b, x: x - b.tanh(x),
    "sparse_sigmoid": lambda b, x: (b.clip(x, -1, 1) + 1) * 0.5,
    "sparse_plus": lambda b, x: b.select(x < 1, b.square(b.relu(x + 1)) * 0.25, x),
    "squareplus": lambda builder, x, b=4: (x + builder.sqrt(builder.square(x) + b)) * 0.5,
    "threshold": lambda b, x, threshold, default_value: b.select(x > threshold, x, default_value),
}
_ON_INTEGERS = ("linear", "relu", "relu6", "hard_tanh", "hard_shrink", "threshold")
# TensorFlow's own functions, which a model may name too.
_ALIASES = {"softmax_v2": "softmax", "log_softmax_v2": "log_softmax", "exp": "exponential"}


def floats(c: Call, x: Value) -> Value:
    return c.b.cast(x, as_float(x.dtype, c.version))


def activate(c: Call, x: Value, activation: Any) -> Value:
    """`activation` is a name, a serialized function, or a serialized layer."""
    if isinstance(activation, dict) and isinstance(activation["config"], dict):
        return _through_layer(c, x, activation)
    name, library = function_named(activation or "linear", c.version)
    # Keras 3 saves "swish" as "silu", and "hard_swish" as "hard_silu".
    for spelling in (name, *([name.replace("silu", "swish")] if library == "keras 3" else [])):
        if composite := composite_named(spelling, c.tracer.options):
            from tucano.frontends.tensorflow.composites.expander import expand

            return expand(c.b, composite, [x], {}, c.tracer.options, strict=False)[0]
    if library is None or _ALIASES.get(name, name) not in ACTIVATIONS:
        raise UnsupportedError(f"the activation {name!r} is a custom function", _WAYS_ON)
    if name not in _ON_INTEGERS:
        x = floats(c, x)
    if name == "hard_sigmoid" and library == "keras 2":
        return c.b.clip(x * 0.2 + 0.5, 0, 1)
    if name == "gelu" and library == "keras.ops":
        return gelu(c.b, x, approximate=True)
    with c.b.one_formula():
        return ACTIVATIONS[_ALIASES.get(name, name)](c.b, x)


def _through_layer(c: Call, x: Value, entry: dict[str, Any]) -> Value:
    inner = parse_model(entry, c.version)
    mark_users_layers(inner, c.version)
    assign_composites(inner, c.tracer.options)
    if (recipe := find_recipe(inner)) and recipe.slots and recipe.slots(inner.config):
        cause = f"its activation is a {inner.kind}, which has weights"
        raise UnsupportedError(cause, "Make that a layer of its own.")
    return c.run(inner, Masked(x))[0].value


@layer("Activation", keeps_mask=True)
def named_activation(c: Call, inputs: Value, *, activation: Any) -> Value:
    return c.activate(inputs, activation)


@layer("ReLU", keeps_mask=True)
def relu_layer(
    c: Call,
    inputs: Value,
    *,
    max_value: float | None,
    negative_slope: float = 0.0,
    threshold: float = 0.0,
) -> Masked:
    mask = c.mask_as_given("inputs") if c.version >= (2, 4) or c.tracer.standalone else None
    if mask and c.version == (2, 4):
        c.b.note("warning", "the mask passes through this ReLU; TensorFlow 2.3 dropped it here")
    if negative_slope:
        inputs = floats(c, inputs)
    limit = None if max_value is None else float(max_value)
    return Masked(relu(c.b, inputs, float(negative_slope), limit, float(threshold)), mask)


@layer("LeakyReLU", keeps_mask=True)
def leaky_relu_layer(
    c: Call, inputs: Value, *, alpha: float = 0.3, negative_slope: float | None = None
) -> Value:
    return leaky_relu(c.b, floats(c, inputs), alpha if negative_slope is None else negative_slope)


@layer("ELU", keeps_mask=True)
def elu_layer(c: Call, inputs: Value, *, alpha: float = 1.0) -> Value:
    return elu(c.b, floats(c, inputs), float(alpha))


@layer("ThresholdedReLU", keeps_mask=True)
def thresholded_relu(c: Call, inputs: Value, *, theta: float) -> Value:
    return c.b.select(inputs > float(theta), inputs, 0)


@layer("PReLU", slots=lambda _: ["alpha"], keeps_mask=True, ignores=["shared_axes"])
def prelu(c: Call, inputs: Value) -> Value:
    return c.b.binary(ops.Prelu, inputs, c.weight("alpha"))


@layer("Softmax", keeps_mask=True, ignores=["robust_masking"])
def softmax_layer(c: Call, inputs: Value, mask: Value | None = None, *, axis: Any) -> Value:
    if c.version >= (2, 5):  # before, it only passed a mask on
        mask = c.mask_as_given("inputs", mask)
    return masked_softmax(c, inputs, mask, axis, c.version >= (3, 10))


def masked_softmax(c: Call, x: Value, mask: Value | None, axis: Any, zeroes: bool) -> Value:
    """A row that is masked throughout comes out as zeros if `zeroes`, else as equal shares."""
    b, x = c.b, floats(c, x)
    if mask is None:
        return softmax(b, x, axis)
    if mask.dtype is not DType.BOOL and c.version < _SOFTMAX_ROUNDS_MASKS:
        weights = b.cast(mask, x.dtype)
        y = softmax(b, x + (1 - weights) * MASKED_LOGIT, axis)
        return y * weights if zeroes else y
    if mask.dtype is not DType.BOOL:
        mask = b.cast(mask, x.dtype) > 0.5
    y = softmax(b, b.select(mask, x, MASKED_LOGIT), axis)
    return b.select(mask, y, 0) if zeroes else y
