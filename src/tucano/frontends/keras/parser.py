"""Reads a model's JSON, in the dialect of Keras 2 or of Keras 3."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.keras.architecture import (
    MODELS,
    Arguments,
    Layer,
    Shape,
    Source,
    mapped,
    sources,
    trusting_the_configuration,
)
from tucano.frontends.keras.optimized_kinds import WRAPPERS
from tucano.frontends.keras.registry import is_known_op

DEEPEST_NESTING = 32
_OWN_PACKAGES = ("keras", "tf_keras", "keras_core", "tensorflow", "tensorflow_model_optimization")
# Keras 2 registers the first for `keras.applications`, and took the others over from the Addons.
_OWN_REGISTERED = (
    "Custom>CustomScaleLayer",
    "Addons>GroupNormalization",
    "Addons>SpectralNormalization",
)
# The keys of a configuration that hold layers, and the attributes that Keras keeps those in.
_WRAPPED = {
    "Bidirectional": {"layer": "forward_layer", "backward_layer": "backward_layer"},
    "TimeDistributed": {"layer": "layer"},
    "SpectralNormalization": {"layer": "layer"},
    "RNN": {"cell": "cell"},
    "StackedRNNCells": {"cells": "cells"},
    **{wrapper: {"layer": "layer"} for wrapper in WRAPPERS},
    **{model: {"layers": "layers"} for model in MODELS},
}


def parse_model(config: Any, version: tuple[int, int], layer_names: Collection[str] = ()) -> Layer:
    """`layer_names` are known not to be nodes of `keras.ops`."""
    with trusting_the_configuration():
        return _Parser(version, layer_names).layer(config, 0)


class _Parser:
    def __init__(self, version: tuple[int, int], layer_names: Collection[str]) -> None:
        self._layer_names = set(layer_names)
        self._keras_3 = version >= (3, 0)
        self._names_ops = version >= (3, 12)
        self._shared: dict[int, Layer] = {}

    def layer(self, entry: dict[str, Any], depth: int) -> Layer:
        if depth > DEEPEST_NESTING:
            raise UnsupportedError(f"layers are nested more than {DEEPEST_NESTING} deep")
        if (identity := entry.get("shared_object_id")) in self._shared:
            return self._shared[identity]
        kind, config = str(entry["class_name"]).rpartition(">")[2], entry["config"]
        if isinstance(config, list):  # a Sequential before Keras 2.2.3
            config = {"layers": config}
        module = "keras.ops" if self._is_unmarked_op(entry) else _module_of(entry)
        layer = Layer(kind, str(entry.get("name") or config.get("name") or kind), module, {})
        layer.origin = _origin(entry, module)
        if kind == "GroupQueryAttention" and module and not layer.is_foreign:
            layer.kind = "GroupedQueryAttention"  # the class, which was exported under that name
        layer.built_for = _built_for(entry)
        wrapped = {} if layer.is_foreign else _WRAPPED.get(kind, {})
        if kind == "Bidirectional" and wrapped and not config.get("backward_layer"):
            config = {**config, "backward_layer": _turned_round(config["layer"])}
        for key, attribute in wrapped.items():
            if key in config:
                entries = config[key] if key.endswith("s") else [config[key]]
                layer.parts[attribute] = [self.layer(inner, depth + 1) for inner in entries]
        structural = (*wrapped, "input_layers", "output_layers")
        layer.config = {k: _decoded(v) for k, v in config.items() if k not in structural}
        if layer.is_model and "input_layers" in config:
            self._connect(layer, config)
        if identity is not None:
            self._shared[identity] = layer
        return layer

    def _is_unmarked_op(self, entry: dict[str, Any]) -> bool:
        """In an `.h5` of Keras 3, the node `Add` differs from the layer by what it lacks."""
        if not self._keras_3 or "module" in entry or not entry.get("inbound_nodes"):
            return False
        if "trainable" in entry["config"] or entry.get("name") in self._layer_names:
            return False
        if self._names_ops and "name" not in entry["config"]:
            return False
        return is_known_op(entry["class_name"])

    def _connect(self, model: Layer, config: dict[str, Any]) -> None:
        read = _keras_3_call if self._keras_3 else _keras_2_call
        for layer, entry in zip(model.children, config["layers"], strict=True):
            if layer.name in model.calls:
                raise InvalidModelError(f"two layers are named {layer.name!r}", "Rename one.")
            model.calls[layer.name] = [read(call) for call in entry.get("inbound_nodes") or ()]
        model.inputs = _with_sources(_decoded(config["input_layers"]))
        model.outputs = _with_sources(_decoded(config["output_layers"]))
        self._count_calls_from_zero(model)

    def _count_calls_from_zero(self, model: Layer) -> None:
        """Some nested models count their own construction as a call, and some only in outputs."""
        first: dict[str, int] = {}
        for source in sources([[list(c) for c in calls] for calls in model.calls.values()]):
            first[source.layer] = min(source.call, first.get(source.layer, source.call))
        functional = {layer.name for layer in model.children if layer.calls}
        for source in () if self._keras_3 else sources(model.outputs):
            first[source.layer] = min(source.call, first.get(source.layer, source.call))

        def renumbered(leaf: Any, is_output: bool = False) -> Any:
            if not isinstance(leaf, Source):
                return leaf
            if len(model.calls.get(leaf.layer, ())) < 2:
                return leaf._replace(call=0)
            if self._keras_3:
                return leaf._replace(call=leaf.call - (is_output and leaf.layer in functional))
            return leaf._replace(call=leaf.call - first[leaf.layer])

        model.outputs = mapped(lambda leaf: renumbered(leaf, True), model.outputs)
        for calls in model.calls.values():
            calls[:] = [Arguments(*mapped(renumbered, list(call))) for call in calls]


def _module_of(entry: dict[str, Any]) -> str:
    """Empty if the file does not say. Keras writes null for the user's main script."""
    if "module" in entry:
        return str(entry["module"] or "__main__")
    is_adopted = entry["class_name"] in _OWN_REGISTERED and "Addons>" in entry["class_name"]
    return "keras.layers" if is_adopted else ""


def _origin(entry: dict[str, Any], module: str) -> str:
    if module:
        return "" if module.split(".")[0] in _OWN_PACKAGES else f"from {module}"
    name = str(entry["class_name"])
    return f"registered as {name}" if ">" in name and name not in _OWN_REGISTERED else ""


def _built_for(entry: dict[str, Any]) -> Shape | None:
    recorded = _decoded(entry.get("build_config"))
    if not isinstance(recorded, dict):
        return None
    shape = recorded.get("input_shape") or recorded.get("shapes_dict", {}).get("sequences_shape")
    is_shape = isinstance(shape, list) and all(isinstance(size, int | None) for size in shape)
    return tuple(shape) if is_shape else None


def _turned_round(entry: dict[str, Any]) -> dict[str, Any]:
    """The backward layer that Keras 2 derives from the forward one. The two share nothing."""

    def unshared(item: Any) -> Any:
        if isinstance(item, dict):
            return {k: unshared(v) for k, v in item.items() if k != "shared_object_id"}
        return list(map(unshared, item)) if isinstance(item, list) else item

    twin: dict[str, Any] = unshared(entry)
    twin["config"]["go_backwards"] = not twin["config"].get("go_backwards")
    return twin


def _keras_3_call(call: dict[str, Any]) -> Arguments:
    return Arguments(list(_decoded(call["args"])), dict(_decoded(call["kwargs"])))


def _keras_2_call(call: Any) -> Arguments:
    """Each tensor of the first argument is [layer, call, output], and then the other arguments."""
    named: dict[str, Any] = {}

    def first_argument(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: first_argument(inner) for key, inner in item.items()}
        if not isinstance(item[0], str):
            return [first_argument(inner) for inner in item]
        named.update(*item[3:])
        return item[2] if item[0] == "_CONSTANT_VALUE" else _source(item[:3])

    first = first_argument(_decoded(call))
    return Arguments([first], _with_sources(named))


def _source(triple: list[Any], *recorded: Any) -> Source:
    name, call, output = triple
    return Source(str(name), int(call), int(output), *recorded)


def _with_sources(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _with_sources(inner) for key, inner in item.items()}
    if not isinstance(item, list):
        return item
    is_triple = list(map(type, item)) == [str, int, int]
    return _source(item) if is_triple else [_with_sources(inner) for inner in item]


def _decoded(item: Any) -> Any:
    """With Python's objects in place of those that JSON lacks. Tuples become lists."""
    if isinstance(item, list):
        return [_decoded(inner) for inner in item]
    if not isinstance(item, dict):
        return item
    config: Any = item.get("config")
    match item.get("class_name"), item.get("type"):
        case "__keras_tensor__", _:
            return _source(config["keras_history"], tuple(config["shape"]), config["dtype"])
        case "__tuple__", _:
            return _decoded(item["items"] if config is None else config["value"])
        case "__numpy__" | "__tensor__", _:
            return np.array(config["value"], _array_dtype(config["dtype"]))
        case "__slice__", _:
            return slice(*_decoded([config["start"], config["stop"], config["step"]]))
        case "__ellipsis__", _:
            return ...
        case "TensorShape", _:
            return item["items"]
        case None, "ndarray":  # Keras 2.0 to 2.2
            return np.array(item["value"])
    return {key: _decoded(inner) for key, inner in item.items()}


def _array_dtype(name: str) -> str:
    return {"bfloat16": "float32", "string": "str"}.get(name, name)
