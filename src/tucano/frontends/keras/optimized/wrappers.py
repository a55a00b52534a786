"""The layers of tensorflow-model-optimization."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError, context
from tucano.frontends.keras.annotations import misfit
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.layers.activations import activate
from tucano.frontends.keras.optimized.quantizers import (
    Quantizer,
    function_name,
    quantizer_of,
    rounding_of,
)
from tucano.frontends.keras.optimized_kinds import CLUSTERING, PRUNING, QUANTIZING
from tucano.frontends.keras.registry import layer
from tucano.frontends.keras.slots import Slot, slot_names
from tucano.ir import Array, DerivedTensor, Value, constant
from tucano.lib.fake_quant import fake_quant, fake_quant_by_operands

# The weights that the library prunes and clusters.
_KERNELS = "kernel", "recurrent_kernel", "pointwise_kernel", "embeddings"
_ROUNDED_BEFORE = "softmax", "sigmoid", "tanh", "gelu"
_ROUNDED_AFTER = "linear", "relu", "swish", "gelu"


def kernels(wrapper: Layer) -> list[Slot]:
    """The weights that have a mask or centroids, in the order of those."""
    inside = list(wrapper.walk())[1:]
    if unknown := next((inner for inner in inside if slot_names(inner) is None), None):
        cause = f"the file does not say which weights of this {unknown.kind} it changes"
        remedy = "Save the model after strip_pruning or strip_clustering."
        raise UnsupportedError(cause, remedy, node=wrapper.name)
    slots = (Slot(inner, name) for inner in inside for name in slot_names(inner) or ())
    return [slot for slot in slots if slot.role in _KERNELS]


def apply_masks_and_clusters(wrapper: Layer) -> None:
    """The library does so in each call, so a file has the weights as the optimizer left them."""
    if wrapper.kind not in (PRUNING, *CLUSTERING) or not wrapper.weights:
        return
    slots, variables = kernels(wrapper), list(wrapper.weights.values())
    with context(node=wrapper.name):
        if len(slots) != len(variables):
            raise misfit(f"it has {len(variables)} masks or clusterings for {len(slots)} weights")
        change = _pruned if wrapper.kind == PRUNING else partial(_clustered, wrapper)
        for (inner, name), variable in zip(slots, variables, strict=True):
            old = inner.weights[name]
            inner.weights[name] = constant(change(old, variable), name=old.name)
    wrapper.weights = {}


def _pruned(weights: Value, mask: Value) -> DerivedTensor:
    assert weights.constant is not None and mask.constant is not None
    if mask.shape != weights.shape:
        raise misfit(f"its mask is {mask.type}, and its weights are {weights.type}")
    parts = weights.constant, mask.constant
    # Adding zero turns -0.0 into 0.0, which compresses better.
    return DerivedTensor(weights.dtype, parts[0].shape, lambda w, kept: w * kept + 0, parts)


def _clustered(wrapper: Layer, weights: Value, centroids: Value) -> DerivedTensor:
    assert weights.constant is not None and centroids.array is not None
    table, shape = centroids.array.copy(), weights.constant.shape
    # The library takes this for the kernel's axis of channels.
    axis = 1 if wrapper.children[0].config.get("data_format") == "channels_first" else 3
    fits = table.ndim == 1 or (table.ndim == 2 and shape[axis : axis + 1] == table.shape[:1])
    if not (fits and table.size):
        raise misfit(f"its centroids are {centroids.type}, and its weights are {weights.type}")
    if wrapper.config.get("preserve_sparsity"):
        np.put_along_axis(table, np.abs(table).argmin(-1)[..., None], 0, -1)
    spread = [-1] + [1] * (len(shape) - 1 - axis) if table.ndim == 2 else []
    choices = [column.reshape(spread) for column in np.moveaxis(table, -1, 0)]

    def nearest(array: Array) -> Array:
        best = np.broadcast_to(choices[0], shape)
        for choice in choices[1:]:
            best = np.where(np.abs(array - choice) < np.abs(array - best), choice, best)
        return best

    return DerivedTensor(weights.dtype, shape, nearest, [weights.constant])


def _call_inner(c: Call, inner: Layer) -> list[Value]:
    """A wrapper hands its arguments on, masks included, and passes no mask on itself."""
    return [y.value for y in c.run(inner, c.given["inputs"], **c.given.get("others", {}))]


@layer(PRUNING, *CLUSTERING, "QuantizeAnnotate", ignores=None)
def plain_wrapper(c: Call, inputs: Any, **others: Any) -> list[Value]:
    return _call_inner(c, c.part("layer"))


def _rounded(c: Call, x: Value, quantizer: Quantizer | None, variables: Iterator[Value]) -> Value:
    """Takes the next two of the layer's variables as the range, unless that is fixed."""
    if quantizer is None:
        return x
    bits, narrow, fixed = quantizer
    if fixed:
        return fake_quant(c.b, c.real(x), *map(np.array, fixed), bits=bits, narrow=narrow)
    low, high = next(variables, None), next(variables, None)
    if low is None or high is None:
        raise misfit("it has fewer ranges than its configuration needs")
    return fake_quant_by_operands(
        c.b, c.real(x), low, high, bits=bits, narrow=narrow, per_channel=low.rank > 0
    )


@layer("QuantizeLayer")
def quantize_layer(c: Call, inputs: Value, *, quantizer: Any) -> Value:
    return _rounded(c, inputs, quantizer_of(quantizer), iter(c.layer.weights.values()))


@layer(*QUANTIZING, ignores=["name_prefix"])
def quantize_wrapper(c: Call, inputs: Any, *, quantize_config: Any, **others: Any) -> list[Value]:
    inner = copy.copy(c.part("layer"))
    inner.weights, inner.config = dict(inner.weights), dict(inner.config)
    rounding, variables = rounding_of(c.layer), iter(c.layer.weights.values())
    for name, quantizer in rounding.weights.items():
        if name not in inner.weights:
            raise misfit(f"its {inner.kind} has no {name!r}")
        inner.weights[name] = _rounded(c, inner.weights[name], quantizer, variables)
    function = _activation(inner.config.get("activation"))
    if "activation" in inner.config:
        inner.config["activation"] = "linear" if rounding.activation else function
    y, *rest = _call_inner(c, inner)
    if rounding.activation and function:
        kind = function_name(function)
        y = _rounded(c, y, rounding.activation if kind in _ROUNDED_BEFORE else None, variables)
        y = activate(c, y, function)
        y = _rounded(c, y, rounding.activation if kind in _ROUNDED_AFTER else None, variables)
    y = _rounded(c, y, rounding.output, variables)
    if next(variables, None):
        raise misfit("it has more ranges than its configuration needs")
    return [y, *rest]


def _activation(saved: Any) -> Any:
    """Without the library's classes around it. None for the one that asks for no rounding."""
    kind = saved.get("class_name") if isinstance(saved, dict) else None
    if kind == "QuantizeAwareActivation" and isinstance(saved.get("config"), dict):
        return _activation(saved["config"].get("activation"))
    return None if kind == "NoOpActivation" else saved
