"""GraphDefs and SavedModels: cut, structured and lowered to the IR."""

from __future__ import annotations

from pathlib import Path

from tucano.frontends.options import ImportOptions
from tucano.frontends.other_files import other_kind
from tucano.frontends.source import Source


def claims(path: Path, head: bytes) -> bool:
    """A protocol buffer has no mark, so this takes whatever is not known to be something else."""
    return other_kind(path, head) is None


def read(path: Path, options: ImportOptions) -> Source:
    """Read a GraphDef, a MetaGraph or a SavedModel, without TensorFlow."""
    from tucano.frontends.tensorflow.source import TensorFlowSource

    return TensorFlowSource(path, options)
