"""Activations: by name, and as layers."""

from __future__ import annotations

from typing import Any

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.keras.activations import ACTIVATIONS, gelu, leaky_relu, relu, softmax
from tucano.frontends.keras.annotations import conformed, misfit
from tucano.frontends.keras.architecture import trusting_the_configuration
from tucano.frontends.keras.arguments import Axes
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.custom import assign_composites, composite_named, expand
from tucano.frontends.keras.lattice import as_float
from tucano.frontends.keras.origin import function_named, mark_users_layers
from tucano.frontends.keras.parser import parse_model
from tucano.frontends.keras.registry import layer
from tucano.frontends.keras.slots import slot_names
from tucano.ir import DType, Value
from tucano.lib.activations import elu

MASKED_LOGIT = -1e9
_SOFTMAX_ROUNDS_MASKS = (3, 13)
_WAYS_ON = (
    "Write a Composite of that name and pass it with --composites.\nOr export a SavedModel where "
    "the model's code is, and convert that."
)
_ON_INTEGERS = ("linear", "relu", "relu6", "hard_tanh", "hard_shrink")
# TensorFlow's own functions, which a model may name too.
_ALIASES = {"softmax_v2": "softmax", "log_softmax_v2": "log_softmax", "exp": "exponential"}


def floats(c: Call, x: Value) -> Value:
    return c.b.cast(x, as_float(x.dtype, c.version))


def activate(c: Call, x: Value, activation: Any) -> Value:
    """`activation` is a name, a serialized function, or a serialized layer."""
    saved = activation.get("config") if isinstance(activation, dict) else activation or "linear"
    if isinstance(conformed("activation", saved, str | dict), dict):
        return _through_layer(c, x, activation)
    name, library = function_named(activation or "linear", c.version)
    spellings = [name]
    if library == "keras 3":  # which saves "swish" as "silu", and "hard_swish" as "hard_silu"
        spellings.append(name.replace("silu", "swish"))
    for spelling in spellings:
        if composite := composite_named(spelling, c.tracer.options):
            return expand(c.tracer, composite, [x], {})[0]
    if library is None or _ALIASES.get(name, name) not in ACTIVATIONS:
        raise UnsupportedError(f"the activation {name!r} is a custom function", _WAYS_ON)
    if name == "threshold":
        raise misfit("the activation 'threshold' needs arguments")
    if name not in _ON_INTEGERS:
        x = floats(c, x)
    if name == "hard_sigmoid" and library == "keras 2":
        return c.b.clip(x * 0.2 + 0.5, 0, 1)
    if name == "gelu" and library == "keras.ops":
        return gelu(c.b, x, approximate=True)
    with c.b.one_formula():
        return ACTIVATIONS[_ALIASES.get(name, name)](c.b, x)


def _through_layer(c: Call, x: Value, entry: dict[str, Any]) -> Value:
    with trusting_the_configuration():
        inner = parse_model(entry, c.version)
        mark_users_layers(inner, c.version)
        has_weights = any(slot_names(part) for part in inner.walk())
    assign_composites(inner, c.tracer.options)
    if has_weights:
        cause = f"its activation is a {inner.kind}, which has weights"
        raise UnsupportedError(cause, "Make that a layer of its own.")
    return c.run(inner, Masked(x))[0].value


@layer("Activation", keeps_mask=True)
def named_activation(c: Call, inputs: Value, *, activation: Any) -> Value:
    return activate(c, inputs, activation)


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
def softmax_layer(c: Call, inputs: Value, mask: Value | None = None, *, axis: Axes) -> Value:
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
