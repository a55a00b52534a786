"""Rewrites the JSON of Keras 1 with the classes and options of Keras 2."""

from __future__ import annotations

import re
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.architecture import entries_in
from tucano.frontends.keras.containers import Saved, release_numbers
from tucano.frontends.keras.early.sequentials import connect_branches, name_sequentials
from tucano.frontends.keras.registry import is_known_layer
from tucano.ir import Note

_KINDS = {
    **{f"{atrous}Convolution{n}D": f"Conv{n}D" for n in "123" for atrous in ("", "Atrous")},
    "SeparableConvolution2D": "SeparableConv2D",
    "TimeDistributedDense": "Dense",
}
_OPTIONS = {
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "border_mode": "padding",
    "dropout_U": "recurrent_dropout",
    "dropout_W": "dropout",
    "inner_activation": "recurrent_activation",
    "input_dtype": "dtype",
    "length": "size",
    "nb_filter": "filters",
    "output_dim": "units",
    "p": "rate",
    "pool_length": "pool_size",
    "sigma": "stddev",
    "stride": "strides",
    "subsample": "strides",
}
_KERNEL_SIZES = "filter_length", "nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3"
_DATA_FORMATS = {"th": "channels_first", "tf": "channels_last"}
# These had a dimension order, and did not save it.
_UNORDERED = re.compile(r"(ZeroPadding|Cropping|UpSampling)[23]D")
_SAVE_AGAIN = "Load it with Keras 2, and save it again."


def upgraded(saved: Saved) -> Saved:
    """Its JSON is changed in place."""
    name_sequentials(saved.config)
    connect_branches(saved.config)
    if saved.version >= (2, 0):
        return saved
    saved = _with_backend(saved)
    entries = [x for x in entries_in(saved.config) if isinstance(x.get("config"), dict)]
    orders = {entry["config"].get("dim_ordering") for entry in entries} - {None}
    for entry in entries:
        config = entry["config"]
        if _UNORDERED.fullmatch(entry["class_name"]) and "dim_ordering" not in config:
            if len(orders) != 1:
                cause = (
                    "Keras 1 did not save this layer's dim_ordering, and no other layer tells it"
                )
                raise UnsupportedError(cause, _SAVE_AGAIN, node=config.get("name"))
            (config["dim_ordering"],) = orders
        entry["class_name"], entry["config"] = _layer(entry["class_name"], config, saved)
    return saved


def _with_backend(saved: Saved) -> Saved:
    """No file of Keras 1 names it, but only TensorFlow ends the name of a weight in ":0"."""
    paths = [path for path in saved.weights.datasets if path.startswith(saved.group)]
    if saved.backend or not paths or any(path.endswith(":0") for path in paths):
        return saved._replace(backend=saved.backend or "tensorflow")
    note = Note("notice", "the names of the weights are Theano's, so the model computes as there")
    return saved._replace(backend="theano", notes=[*saved.notes, note])


def _layer(kind: str, old: dict[str, Any], saved: Saved) -> tuple[str, dict[str, Any]]:
    kind = _KINDS.get(kind, kind)
    if not (is_known_layer(kind) or kind == "InputLayer"):  # a Composite takes its options by name
        return kind, old
    config = {
        key if (kind, key) == ("Embedding", "output_dim") else _OPTIONS.get(key, key): value
        for key, value in old.items()
        if not key.endswith("init") and key not in ("consume_less", *_KERNEL_SIZES)
    }
    if sizes := [old[key] for key in _KERNEL_SIZES if key in old]:
        config["kernel_size"] = sizes
        config.setdefault("strides", [config.pop("subsample_length", 1)] * len(sizes))
    if "dim_ordering" in config:
        config["data_format"] = _DATA_FORMATS[config.pop("dim_ordering")]
    match kind:
        case "ZeroPadding1D" | "ZeroPadding2D":
            config["padding"] = _margins(config["padding"], kind == "ZeroPadding2D")
        case "PReLU":
            config["shared_axes"] = None
        case "ConvLSTM2D":
            config["dilation_rate"] = [1, 1]
        case "Merge" if config["mode"] == "cos":
            return "CosineMerge", config
        case "BatchNormalization":
            return _batch_normalization(config, saved)
    return kind, config


def _margins(padding: Any, is_planar: bool) -> Any:
    if isinstance(padding, dict):
        sides = ("top", "bottom", "left", "right") if is_planar else ("left", "right")
        padding = [padding.get(f"{side}_pad", 0) for side in sides]
    return [padding[:2], padding[2:]] if is_planar and len(padding) == 4 else padding


def _batch_normalization(config: dict[str, Any], saved: Saved) -> tuple[str, dict[str, Any]]:
    """The weight that is named a deviation became a variance, on each backend in its own time."""
    release, on_theano = release_numbers(saved.release), saved.backend == "theano"
    if release < (1, 0, 7 if on_theano else 6):
        statistic = "deviation"
    else:
        statistic = "root" if on_theano and release == (1, 0, 7) else "variance"
    mode = config.pop("mode", 0)
    if mode == 0 and statistic == "variance":
        return "BatchNormalization", config | {"center": True, "scale": True}
    if mode != 0 and (mode not in (1, 2) or release < (1, 0, 8)):
        cause = f"mode {mode!r:.20} of BatchNormalization in Keras {saved.release} is not read"
        raise UnsupportedError(cause, "Save the model with Keras 1.2.", node=config.get("name"))
    return "EarlyBatchNormalization", config | {"mode": mode, "statistic": statistic}
