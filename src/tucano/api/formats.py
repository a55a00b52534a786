"""Tells a model's format from its content, and an output's from its suffix."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal, TypeAlias

from tucano.errors import InvalidModelError, UsageError

SourceFormat: TypeAlias = Literal["tflite", "keras", "tensorflow"]

_TARGET_SUFFIXES = {
    ".tflite": "tflite",
    ".lite": "tflite",
    ".cc": "c_array",
    ".cpp": "c_array",
    ".c": "c_array",
    ".pb": "graphdef",
    ".pbtxt": "graphdef",
    ".dot": "dot",
    ".gv": "dot",
}
TARGET_FORMATS = tuple(dict.fromkeys([*_TARGET_SUFFIXES.values(), "saved_model"]))
SAVED_MODEL_FILES = {"saved_model.pb", "saved_model.pbtxt"}

_SOURCES = "tucano reads GraphDef, SavedModel, Keras and .tflite models."
_TO_TFLITE = "Convert it to .tflite with its own framework's exporter first."
_EXTRACT = "Extract it, and name the model inside."
_NOT_MODELS = {
    b"version https://git-lfs": ("a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    b"\x80\x02\x8a\x0a": ("a PyTorch model", _TO_TFLITE),
    b"\x80\x02": ("a Python pickle", _SOURCES),
    b"\x80\x03": ("a Python pickle", _SOURCES),
    b"\x80\x04": ("a Python pickle", _SOURCES),
    b"\x80\x05": ("a Python pickle", _SOURCES),
    b"\x1f\x8b": ("a gzip archive", _EXTRACT),
    b"BZh": ("a bzip2 archive", _EXTRACT),
    b"\xfd7zXZ": ("an xz archive", _EXTRACT),
    b"\x93NUMPY": ("a NumPy array", _SOURCES),
    b"GGUF": ("a GGUF model", _SOURCES),
    b"<!DOCTYPE": ("a web page", "Download the raw file again."),
    b"<!doctype": ("a web page", "Download the raw file again."),
    b"<html": ("a web page", "Download the raw file again."),
    b'{"': ("a JSON file", _SOURCES),
}


def source_format(path: Path) -> SourceFormat:
    try:
        if path.is_dir():
            return "keras" if (path / "model.weights.h5").is_file() else "tensorflow"
        if path.is_fifo():
            raise UsageError("a model cannot be read from a pipe", "Save it first.", file=path)
        with open(path, "rb") as file:
            head = file.read(512)
    except OSError as error:
        remedy = "Check the path."
        if os.path.exists(f"{path}.index"):
            remedy = "It is a checkpoint's prefix: name its .meta file, or a SavedModel."
        raise UsageError(f"cannot be read: {error.strerror}", remedy, file=path) from error
    if not head:
        raise InvalidModelError("the file is empty", "Save or download it again.", file=path)
    if head[4:8] == b"TFL3":
        return "tflite"
    if head.startswith(b"\x89HDF\r\n\x1a\n"):
        return "keras"
    if head.startswith(b"PK\x03\x04"):
        _refuse_other_archives(path)
        return "keras"
    for magic, (kind, remedy) in _NOT_MODELS.items():
        if head.startswith(magic):
            raise InvalidModelError(f"this is {kind}", remedy, file=path)
    if head[0] == 0x08 and head[2:3] in (b"\x12", b"\x3a") and head[1] > 1:
        # Field 1 is an IR version; a SavedModel's schema version, in the same place, is 1.
        raise InvalidModelError("this is an ONNX model", _TO_TFLITE, file=path)
    if head[257:265] in (b"ustar\x0000", b"ustar  \0"):
        raise InvalidModelError("this is a tar archive", _EXTRACT, file=path)
    if head[8:10] == b'{"':
        raise InvalidModelError("this is a safetensors file: weights alone", _SOURCES, file=path)
    return "tensorflow"


def _refuse_other_archives(path: Path) -> None:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        cause = f"the archive is truncated or damaged ({error})"
        raise InvalidModelError(cause, "Save or download it again.", file=path) from error
    if any(name.endswith("data.pkl") for name in names):
        raise InvalidModelError("this is a PyTorch model", _TO_TFLITE, file=path)
    if names and all(name.endswith(".npy") for name in names):
        raise InvalidModelError("this is an .npz file of arrays", _SOURCES, file=path)
    if "config.json" not in names:
        raise InvalidModelError("this is a ZIP archive, not a .keras file", _EXTRACT, file=path)


def target_format(path: Path | None, chosen: str | None) -> str:
    if chosen is not None and chosen not in TARGET_FORMATS:
        raise UsageError(f"there is no format {chosen!r}", f"Use {', '.join(TARGET_FORMATS)}.")
    if chosen is not None or path is None:
        return chosen or "tflite"
    if path.name in SAVED_MODEL_FILES:
        remedy = "Name its folder to write a SavedModel, or add --to graphdef."
        raise UsageError("a GraphDef of this name would pass for a SavedModel", remedy, file=path)
    suffix = path.suffix.lower()
    if suffix in _TARGET_SUFFIXES:
        return _TARGET_SUFFIXES[suffix]
    if suffix[1:2].isalpha() and not os.path.isdir(path):
        remedy = "Use .tflite, .cc, .pb, .pbtxt or .dot, no suffix for a SavedModel, or --to."
        raise UsageError(f"the suffix {suffix!r} names no output format", remedy, file=path)
    return "saved_model"
