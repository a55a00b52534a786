"""Recognizes the files that users mistake for models, to say what each is."""

from __future__ import annotations

from pathlib import Path

from tucano.errors import InvalidModelError
from tucano.frontends.sniffing import (
    ZIP_MARK,
    archive_names,
    is_named_like_a_model,
    is_pytorch_archive,
    is_tar,
)

SOURCES = "tucano reads GraphDef, SavedModel, Keras, TensorFlow.js, ONNX, jax.export and .tflite."
_TO_ONNX = "Export it with torch.onnx.export, and convert the .onnx file."
EXTRACT = "Extract it, and name the model inside."
_BY_MARK = {
    b"version https://git-lfs": ("a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    b"\x80\x02\x8a\x0a": ("a PyTorch model", _TO_ONNX),
    b"\x80\x02": ("a Python pickle", SOURCES),
    b"\x80\x03": ("a Python pickle", SOURCES),
    b"\x80\x04": ("a Python pickle", SOURCES),
    b"\x80\x05": ("a Python pickle", SOURCES),
    b"\x1f\x8b": ("a gzip archive", EXTRACT),
    b"BZh": ("a bzip2 archive", EXTRACT),
    b"\xfd7zXZ": ("an xz archive", EXTRACT),
    b"\x93NUMPY": ("a NumPy array", SOURCES),
    b"GGUF": ("a GGUF model", SOURCES),
    b"<!DOCTYPE": ("a web page", "Download the raw file again."),
    b"<!doctype": ("a web page", "Download the raw file again."),
    b"<html": ("a web page", "Download the raw file again."),
}


def other_kind(path: Path, head: bytes) -> tuple[str, str] | None:
    """What a file that starts with `head` is, and what to do with it. None if it is not known."""
    if head.startswith(ZIP_MARK):
        return _archive_kind(archive_names(path))
    for mark, kind in _BY_MARK.items():
        if head.startswith(mark):
            return kind
    if head.startswith((b'{"', b"[{")):
        return "a JSON file", SOURCES
    if head[4:8] == b"ORTM":
        return (
            "a model in ONNX Runtime's own format",
            "Convert the .onnx file instead.",
        )
    if is_tar(head):
        return "a tar archive", EXTRACT
    if head[8:10] == b'{"':
        return "a safetensors file: weights alone", SOURCES
    return None


def refusal(path: Path, head: bytes) -> InvalidModelError:
    """The error for a file that no front end has claimed."""
    kind, remedy = other_kind(path, head) or ("no model", SOURCES)
    return InvalidModelError(f"this is {kind}", remedy, file=path)


def _archive_kind(names: list[str]) -> tuple[str, str]:
    if is_pytorch_archive(names):
        return "a PyTorch model", _TO_ONNX
    if names and all(name.endswith(".npy") for name in names):
        return "an .npz file of arrays", SOURCES
    if any(map(is_named_like_a_model, names)):  # within another archive
        return "a ZIP archive", EXTRACT
    return "a ZIP archive with no file that is named like a source model", EXTRACT
