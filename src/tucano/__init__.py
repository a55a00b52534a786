"""Convert models to and from TensorFlow Lite, with no framework installed."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from tucano._version import VERSION as __version__
from tucano.errors import (
    InvalidModelError,
    TucanoError,
    UnsupportedError,
    UsageError,
    VerificationError,
)

if TYPE_CHECKING:
    from tucano.api.conversion import Conversion, convert
    from tucano.api.inspection import inspect
    from tucano.api.running import run
    from tucano.api.summary import ModelInfo
    from tucano.api.verification import Verification, verify
    from tucano.frontends.tensorflow.composites.callables import Composite
    from tucano.frontends.tensorflow.hints.authoring import OpHint
    from tucano.frontends.tensorflow.hints.stubs import (
        convert_op_hints_to_stubs,
        find_all_hinted_output_nodes,
    )

__all__ = [
    "Composite",
    "Conversion",
    "InvalidModelError",
    "ModelInfo",
    "OpHint",
    "TucanoError",
    "UnsupportedError",
    "UsageError",
    "Verification",
    "VerificationError",
    "__version__",
    "convert",
    "convert_op_hints_to_stubs",
    "find_all_hinted_output_nodes",
    "inspect",
    "run",
    "verify",
]

# Imported on first use, so that `tucano --help` does not wait for NumPy.
_HOMES = {
    "Composite": "frontends.tensorflow.composites.callables",
    "Conversion": "api.conversion",
    "ModelInfo": "api.summary",
    "OpHint": "frontends.tensorflow.hints.authoring",
    "Verification": "api.verification",
    "convert": "api.conversion",
    "convert_op_hints_to_stubs": "frontends.tensorflow.hints.stubs",
    "find_all_hinted_output_nodes": "frontends.tensorflow.hints.stubs",
    "inspect": "api.inspection",
    "run": "api.running",
    "verify": "api.verification",
}
_COMMANDS = "convert", "inspect", "run", "verify"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "raw_ops":
            return import_module("tucano.raw_ops")
        if name not in _HOMES:
            raise AttributeError(f"module 'tucano' has no attribute {name!r}")
        found = getattr(import_module(f"tucano.{_HOMES[name]}"), name)
        if name in _COMMANDS:
            found = import_module("tucano.callers").for_python(found)
        return globals().setdefault(name, found)
