"""Reads Keras models: `.keras` and `.h5` files without Keras, and live objects by tracing them."""

from __future__ import annotations

from pathlib import Path

from tucano.frontends.options import ImportOptions
from tucano.frontends.other_files import ZIP_MARK, archive_names, is_pytorch_archive
from tucano.frontends.source import Source


def claims(path: Path, head: bytes) -> bool:
    """Whether it is an .h5, a .keras, or the folder of an unzipped one."""
    if path.is_dir():
        return (path / "model.weights.h5").is_file()
    if head.startswith(ZIP_MARK):
        names = archive_names(path)
        is_other = is_pytorch_archive(names) or not {"saved_model.pb", "model.json"}.isdisjoint(
            names
        )
        return "config.json" in names and not is_other
    return head.startswith(b"\x89HDF\r\n\x1a\n")


def read(path: Path, options: ImportOptions) -> Source:
    """Read a Keras file, without Keras."""
    from tucano.frontends.keras.source import KerasSource

    return KerasSource(path, options)
