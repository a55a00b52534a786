"""A .tflite as a model of the IR."""

from __future__ import annotations

from pathlib import Path

from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source


def claims(path: Path, head: bytes) -> bool:
    """Whether it has the flatbuffer's identifier."""
    return head[4:8] == b"TFL3"


def read(path: Path, options: ImportOptions) -> Source:
    """Read a .tflite."""
    from tucano.frontends.tflite.source import TFLiteSource

    return TFLiteSource(path, options)
