"""Tells whether Keras itself may load a file, to be the reference for `verify`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from tucano.frontends.keras.architecture import entries_in
from tucano.frontends.keras.containers import Saved
from tucano.frontends.keras.custom import is_custom
from tucano.frontends.keras.model import input_keys, read_layers
from tucano.frontends.keras.opening import open_saved
from tucano.frontends.keras.registry import words
from tucano.frontends.keras.slots import is_tfmot_layer
from tucano.frontends.keras.weight_lists import is_out_of_order
from tucano.ir import Model

_HARMLESS_MODULES = words(
    """layers ops models engine initializers regularizers constraints activations dtype_policies
    mixed_precision applications quantizers"""
)


class Reference(NamedTuple):
    keras_2: bool
    # Why Keras cannot be the reference, if it cannot.
    obstacle: str
    # The file to load weights from, if they are apart from the layers.
    weights: str | None = None
    # The layers as JSON, if Keras cannot load them from their file.
    layers: str | None = None


def as_reference(
    path: Path, weights: Path | None, model: Model, recovered_padding: bool
) -> Reference:
    """`model` and `recovered_padding` are what `read_keras` gave for the file."""
    with open_saved(path, weights) as saved:
        if obstacle := _other_writer(saved):
            return Reference(True, obstacle)
        root = read_layers(saved)
        obstacle = ""
        if any(map(is_tfmot_layer, root.walk())):
            obstacle = "Keras alone cannot load the layers of tensorflow-model-optimization"
        elif any(map(is_custom, root.walk())) or not all(
            map(_is_harmless, entries_in(saved.config["config"]))
        ):
            obstacle = "Keras would run code to load the file"
        elif saved.legacy and any(layer.is_op for layer in root.walk()):
            obstacle = "Keras cannot load the nodes of keras.ops from an .h5"
        elif list(input_keys(root)) != model.signatures[0].input_keys:
            obstacle = "Keras cannot run a cut model"
        elif saved.legacy and is_out_of_order(root, saved):
            obstacle = "Keras would mix up the weights of frozen layers"
        elif recovered_padding:
            obstacle = "Keras would lose an output_padding"
        apart = str(saved.files[0]).removesuffix(".index") if saved.files else None
        uncompiled = {key: item for key, item in saved.config.items() if key != "compile_config"}
        layers = json.dumps(uncompiled) if saved.container == "json" else None
        return Reference(saved.version < (3, 0), obstacle, apart, layers)


def _other_writer(saved: Saved) -> str:
    if saved.container == "tfjs":
        return "Keras cannot load a model of TensorFlow.js"
    if saved.version < (2, 0) or saved.layout == "keras 1":
        return "Keras no longer loads the files of Keras 1"
    return "Keras no longer runs on Theano" if saved.backend == "theano" else ""


def _is_harmless(entry: dict[str, Any]) -> bool:
    package, *inner = [
        part for part in str(entry.get("module", "keras")).split(".") if part != "src"
    ]
    is_code = entry["class_name"] in ("Lambda", "__lambda__", "function")
    return (
        not is_code
        and package in ("keras", "tf_keras")
        and set(inner[:1]) <= set(_HARMLESS_MODULES)
    )
