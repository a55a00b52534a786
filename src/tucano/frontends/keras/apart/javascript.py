"""Gives the layers that TensorFlow.js itself has saved the options that Keras 2 would write."""

from __future__ import annotations

from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.architecture import entries_in

# What it means by an option that it leaves out or sets to null.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Embedding": {"mask_zero": False},
    "ReLU": {"max_value": None},
    "Dot": {"normalize": False},
    "Bidirectional": {"merge_mode": "concat"},
}
_TANH_GELU = {"class_name": "function", "config": "gelu", "module": "keras.ops"}
_UNLIKE_KERAS = "CategoryEncoding", "CenterCrop", "Resizing"


def as_keras_2(model: Any) -> None:
    """Change the JSON in place."""
    for entry in list(entries_in(model)):
        kind, config = entry["class_name"], entry.get("config")
        if not isinstance(config, dict):
            continue
        if kind == "RandomWidth":
            cause = "in TensorFlow.js, RandomWidth gives a random size at inference too"
            raise UnsupportedError(cause, "Save the model without it.", node=config.get("name"))
        if kind in _UNLIKE_KERAS:
            entry["class_name"] = f"Web{kind}"
        # It has no other classes of these names, though it leaves out keys that Keras writes.
        entry["module"] = "keras.layers"
        for key, default in _DEFAULTS.get(kind, {}).items():
            config[key] = default if config.get(key) is None else config[key]
        if kind == "DepthwiseConv2D":  # which saves a dilation, and does not apply it
            config["dilation_rate"] = [1, 1]
        if kind == "RNN":  # which repeats the options of its cell
            config.pop("cells", None)
        if config.get("activation") == "gelu_new":
            config["activation"] = _TANH_GELU
