"""Stands in for `tf.lite.experimental`. Each name is imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import Any

_INTERPRETER = "ai_edge_litert.interpreter"
_HOMES = {
    "Analyzer": "tucano.compat._analyzer",
    "OpResolverType": _INTERPRETER,
    "QuantizationDebugOptions": "tucano.compat._debugger",
    "QuantizationDebugger": "tucano.compat._debugger",
    "convert_op_hints_to_stubs": "tucano.frontends.tensorflow.hints.stubs",
    "load_delegate": _INTERPRETER,
}


def __getattr__(name: str) -> Any:
    if name == "authoring":
        return import_module("tucano.compat.authoring")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _HOMES[name] == _INTERPRETER:
        import_module("tucano.runtime.litert").require(f"lite.experimental.{name}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "authoring"])
