"""Reads and writes .tflite files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tucano.tflite.requirements import required_runtime
from tucano.tflite.writer import write_tflite

if TYPE_CHECKING:
    from pathlib import Path

    from tucano.ir import Model

__all__ = ["read_tflite", "required_runtime", "write_tflite"]


def read_tflite(path: Path) -> Model:
    """The model in a file. Its weights stay in the file until they are needed."""
    from tucano.tflite.reader import read

    return read(path)
