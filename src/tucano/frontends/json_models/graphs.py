"""A graph model of TensorFlow.js, as the API sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tucano.formats.tfjs.graph import graph_program
from tucano.formats.tfjs.manifest import Manifest
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.source import TensorFlowSource


class GraphModelSource(TensorFlowSource):
    """`model` is the file's JSON."""

    takes_weights = True

    def __init__(self, path: Path, options: ImportOptions, model: Mapping[str, Any]) -> None:
        manifest = Manifest(model.get("weightsManifest") or [], path, options.weights)
        program = graph_program(model, manifest, path)
        super().__init__(path, options, program)
        self._shards = manifest.files
        self.format, self.is_self_contained = "tfjs", False
        self.has_guessed_interface = not program.signatures

    def parts(self) -> Iterator[Path]:
        yield from super().parts()
        yield from self._shards

    def bytes_beside(self) -> int:
        return sum(shard.stat().st_size for shard in self._shards)
