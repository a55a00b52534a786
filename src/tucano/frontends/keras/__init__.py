"""Reads Keras models: `.keras` and `.h5` files without Keras, and live objects by tracing them."""

from __future__ import annotations

from pathlib import Path

from tucano.frontends.options import ImportOptions
from tucano.frontends.sniffing import (
    HDF5_MARK,
    KERAS_MEMBERS,
    KERAS_WEIGHTS,
    ZIP_MARK,
    archive_names,
    is_named_like_a_model,
    is_pytorch_archive,
)
from tucano.frontends.source import Source


def claims(path: Path, head: bytes) -> bool:
    """Whether it is an .h5, a .keras, or the folder of an unzipped one."""
    if path.is_dir():
        return (path / KERAS_WEIGHTS).is_file()
    if head.startswith(ZIP_MARK):
        names = archive_names(path)
        # Hubs put a config.json beside models of any format.
        others = (x for x in names if x not in KERAS_MEMBERS and not x.startswith("assets/"))
        is_other = is_pytorch_archive(names) or any(map(is_named_like_a_model, others))
        return "config.json" in names and not is_other
    return head.startswith(HDF5_MARK + b"\r\n\x1a\n")


def read(path: Path, options: ImportOptions) -> Source:
    """Read a Keras file, without Keras."""
    from tucano.frontends.keras.source import KerasSource

    return KerasSource(path, options)
