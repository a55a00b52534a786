"""Recognizes the files that users mistake for models, to say what each is."""

from __future__ import annotations

import os
from pathlib import Path, PureWindowsPath

from tucano.errors import InvalidModelError, UsageError

ZIP_MARK = b"PK\x03\x04"
# The names of the models in an archive. An earlier row wins, as an export does over a checkpoint.
MODEL_FILES = (
    ("saved_model.pb", "saved_model.pbtxt"),
    ("*.json",),
    ("*.keras", "*.h5", "*.hdf5"),
    ("*.pb", "*.onnx"),
    ("*.meta",),
    ("*.tflite", "*.lite"),
)
# Of the files that Keras's weights may be in.
WEIGHT_SUFFIXES = ".h5", ".hdf5", ".hd5", ".hdf", ".weights", ".keras", ".weights.json", ".index"
_HEAD_BYTES = 512
_TAR_MARKS = b"ustar\x0000", b"ustar  \0"
# With the module that reads each.
COMPRESSION_MARKS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}

SOURCES = "tucano reads GraphDef, SavedModel, Keras, TensorFlow.js, ONNX, jax.export and .tflite."
_TO_ONNX = "Export it with torch.onnx.export, and convert the .onnx file."
_EXTRACT = "Extract it, and name the model inside."
_BY_MARK = {
    b"version https://git-lfs": ("a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    b"\x80\x02\x8a\x0a": ("a PyTorch model", _TO_ONNX),
    b"\x80\x02": ("a Python pickle", SOURCES),
    b"\x80\x03": ("a Python pickle", SOURCES),
    b"\x80\x04": ("a Python pickle", SOURCES),
    b"\x80\x05": ("a Python pickle", SOURCES),
    b"\x1f\x8b": ("a gzip archive", _EXTRACT),
    b"BZh": ("a bzip2 archive", _EXTRACT),
    b"\xfd7zXZ": ("an xz archive", _EXTRACT),
    b"\x93NUMPY": ("a NumPy array", SOURCES),
    b"GGUF": ("a GGUF model", SOURCES),
    b"<!DOCTYPE": ("a web page", "Download the raw file again."),
    b"<!doctype": ("a web page", "Download the raw file again."),
    b"<html": ("a web page", "Download the raw file again."),
}


def head_of(path: Path) -> bytes:
    """The start of a file, which must exist and hold something. Empty for a folder."""
    try:
        if path.is_dir():
            return b""
        if path.is_fifo():
            raise UsageError("a model cannot be read from a pipe", "Save it first.", file=path)
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        remedy = "Check the path."
        if os.path.exists(f"{path}.index"):
            remedy = "It is a checkpoint's prefix: name its .meta file, or a SavedModel."
        raise UsageError(f"cannot be read: {error.strerror}", remedy, file=path) from error
    if not head:
        raise InvalidModelError("the file is empty", "Save or download it again.", file=path)
    return head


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
    if head[257:265] in _TAR_MARKS:
        return "a tar archive", _EXTRACT
    if head[8:10] == b'{"':
        return "a safetensors file: weights alone", SOURCES
    return None


def refusal(path: Path, head: bytes) -> InvalidModelError:
    """The error for a file that no front end has claimed."""
    kind, remedy = other_kind(path, head) or ("no model", SOURCES)
    return InvalidModelError(f"this is {kind}", remedy, file=path)


def is_packed_model(path: Path, head: bytes) -> bool:
    """Whether it is compressed, a tar archive, or a ZIP archive with what is named like a model."""
    if head.startswith(ZIP_MARK):
        names = archive_names(path)
        return any(map(is_named_like_a_model, names)) and not is_pytorch_archive(names)
    return head.startswith(tuple(COMPRESSION_MARKS)) or head[257:265] in _TAR_MARKS


def is_named_like_a_model(member: str) -> bool:
    """Whether the name of an archive's member is in `MODEL_FILES`."""
    return any(PureWindowsPath(member).match(pattern) for row in MODEL_FILES for pattern in row)


def archive_names(path: Path) -> list[str]:
    """The members of a ZIP archive. A damaged one is refused."""
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        cause = f"the archive is truncated or damaged ({error})"
        raise InvalidModelError(cause, "Save or download it again.", file=path) from error


def is_pytorch_archive(names: list[str]) -> bool:
    """Whether a ZIP archive of these members is what `torch.save` writes."""
    return any(name.endswith("data.pkl") for name in names)


def _archive_kind(names: list[str]) -> tuple[str, str]:
    if is_pytorch_archive(names):
        return "a PyTorch model", _TO_ONNX
    if names and all(name.endswith(".npy") for name in names):
        return "an .npz file of arrays", SOURCES
    if any(map(is_named_like_a_model, names)):  # within another archive
        return "a ZIP archive", _EXTRACT
    return "a ZIP archive with no file that is named like a source model", _EXTRACT
