"""Finds the layers that Keras 3 has quantized, and the variables that each mode gives them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.calls import policy_of
from tucano.frontends.keras.containers import Saved
from tucano.frontends.keras.optimized_kinds import MODE

_PROJECTING = "int8", "int4", "float8", "ternary", "gptq", "awq"
_MODES = {"Dense": _PROJECTING, "EinsumDense": _PROJECTING, "Embedding": ("int8", "int4")}
# Keras has changed how it packs these from release to release, and no file says which way it has.
_PACKED, _PACKED_SINCE = ("int4", "gptq", "awq", "ternary"), (3, 16)
_FLOAT8 = [
    f"{side}_{role}"
    for side in ("inputs", "kernel", "outputs_grad")
    for role in ("scale", "amax_history")
]
_QUERY_KERNEL = re.compile(r"(query/kernel|query_dense/vars/0)$")


def mark_quantized_layers(root: Layer) -> None:
    """Split the policy of each into its mode and the dtype of its floats."""
    for layer in root.walk():
        mode, _, source = policy_of(layer).partition("_from_")
        if source and not layer.is_foreign and family(mode) in _MODES.get(layer.kind, ()):
            layer.config |= {MODE: mode, "dtype": source}


def refuse_unreadable(layers: Sequence[Layer], saved: Saved) -> None:
    """Of the quantized layers, those whose weights cannot be told from the file."""
    for layer in layers:
        mode = family(str(layer.config.get(MODE)))
        if "_from_" in policy_of(layer):
            cause = f"Keras has quantized this {layer.kind} in a way that tucano does not know"
        elif mode in _PACKED and saved.version < _PACKED_SINCE:
            cause = f"its {mode} weights are packed as Keras did before 3.16"
        elif MODE in layer.config and saved.legacy and layer.config.get("lora_rank"):
            cause = "an .h5 keeps its LoRA weights apart from the quantized ones"
        elif _has_quantized_heads(layer, saved):
            cause = f"Keras has quantized the projections of this {layer.kind}, and not saved how"
        else:
            continue
        raise UnsupportedError(cause, EXPORT_INSTEAD, node=layer.name)


def _has_quantized_heads(layer: Layer, saved: Saved) -> bool:
    """Keras cannot load such a file itself."""
    if layer.kind not in ("MultiHeadAttention", "GroupedQueryAttention") or layer.composite:
        return False
    kernels = filter(_QUERY_KERNEL.search, saved.weights.datasets)
    return any(saved.weights.tensor(path).dtype.is_integer for path in kernels)


def family(mode: str) -> str:
    """Without the numbers of "gptq/4/128"."""
    return mode.partition("/")[0]


def slots(config: Mapping[str, Any]) -> list[str]:
    """Named after the variables, in the order of a `.keras`."""
    mode = config[MODE]
    is_grouped = family(mode) == "int4" and mode not in ("int4", "int4/-1")
    if "output_dim" in config:
        groups = ["embeddings_zero", "g_idx"] if is_grouped else []
        return ["embeddings", "embeddings_scale", *groups]
    has_bias = config.get("bias_axes") if "equation" in config else config.get("use_bias", True)
    bias = ["bias"] if has_bias else []
    match family(mode):
        case "float8":
            return ["kernel", *bias, *_FLOAT8]
        case "gptq":
            return [*bias, "kernel", "kernel_scale", "zero_point", "g_idx"]
        case "awq":
            return [*bias, "kernel", "kernel_scale", "zero_point", "awq_scales", "g_idx"]
    return ["kernel", *bias, "kernel_scale", *(["zero_point", "g_idx"] if is_grouped else [])]
