"""Models that a JSON file describes: those of Keras's `to_json`, and of TensorFlow.js."""

from __future__ import annotations

from pathlib import Path

from tucano.formats.json_text import is_json_object
from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source

# Before 1.0, TensorFlow.js kept a graph in a binary file, with this beside it.
OLD_MANIFEST = "weights_manifest.json"


def claims(path: Path, head: bytes) -> bool:
    """Whether it is such a file, or a folder with a model.json and no SavedModel."""
    if path.is_dir():
        return (path / "model.json").is_file() and not any(path.glob("saved_model.pb*"))
    if path.name in ("tensorflowjs_model.pb", "web_model.pb"):
        return path.with_name(OLD_MANIFEST).is_file()
    return is_json_object(head)


def read(path: Path, options: ImportOptions) -> Source:
    """Read it, with the files of its weights."""
    from tucano.frontends.json_models.source import read_described

    return read_described(path / "model.json" if path.is_dir() else path, options)
