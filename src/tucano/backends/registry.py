"""Finds the back end for `--to`, or for an output's path."""

from __future__ import annotations

from pathlib import Path

from tucano.backends.backend import Backend
from tucano.backends.c_array import CArrayBackend
from tucano.backends.report import DotBackend
from tucano.backends.tensorflow import GraphDefBackend, SavedModelBackend
from tucano.backends.tflite import TFLiteBackend
from tucano.errors import UsageError

# The first is the default, and the first to claim a path writes it.
BACKENDS: list[Backend] = [
    TFLiteBackend(),
    CArrayBackend(),
    GraphDefBackend(),
    DotBackend(),
    SavedModelBackend(),
]


def find_backend(destination: Path | None, format: str | None) -> Backend:
    """The one that `format` names, or else the one that the destination asks for."""
    if format is not None:
        return _named(format)
    if destination is None:
        return BACKENDS[0]
    for backend in BACKENDS:
        if backend.claims(destination):
            return backend
    cause = f"the suffix {destination.suffix.lower()!r} names no output format"
    remedy = "Use .tflite, .cc, .pb, .pbtxt or .dot, no suffix for a SavedModel, or --to."
    raise UsageError(cause, remedy, file=destination)


def _named(format: str) -> Backend:
    for backend in BACKENDS:
        if backend.format == format:
            return backend
    formats = ", ".join(backend.format for backend in BACKENDS)
    raise UsageError(f"there is no format {format!r}", f"Use {formats}.")
