"""The marks and the names by which a model's files are known before they are read."""

from __future__ import annotations

import os
from pathlib import Path, PureWindowsPath

from tucano.errors import InvalidModelError, UsageError

ZIP_MARK = b"PK\x03\x04"
HDF5_MARK = b"\x89HDF"
KERAS_WEIGHTS = "model.weights.h5"
# What a .keras holds beside its assets.
KERAS_MEMBERS = "config.json", "metadata.json", KERAS_WEIGHTS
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


def is_tar(head: bytes) -> bool:
    """Whether a file that starts like this is an uncompressed tar archive."""
    return head[257:265] in _TAR_MARKS


def is_packed_model(path: Path, head: bytes) -> bool:
    """Whether it is compressed, a tar archive, or a ZIP archive with what is named like a model."""
    if head.startswith(ZIP_MARK):
        names = archive_names(path)
        return any(map(is_named_like_a_model, names)) and not is_pytorch_archive(names)
    return head.startswith(tuple(COMPRESSION_MARKS)) or is_tar(head)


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
