"""A model of TensorFlow's, as the API sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tucano.formats.tensorflow.loading import load
from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source
from tucano.frontends.tensorflow.importer import import_program

if TYPE_CHECKING:
    from tucano.runtime.runners import Runner

_FOLDER_PARTS = (
    "saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb",
    "tfhub_module.pb", "variables/*", "debug/*", "assets/**/*",
)  # fmt: skip


class TensorFlowSource(Source):
    """A GraphDef, a MetaGraph with its checkpoint, or a SavedModel."""

    def __init__(self, path: Path, options: ImportOptions) -> None:
        self._program = program = load(path, options.tags)
        super().__init__(path, options, import_program(program, options), program.op_counts())
        is_saved_model = program.kind == "SavedModel"
        self.format = "saved_model" if is_saved_model else "graphdef"
        self.root = program.path or path
        self.has_guessed_interface = not is_saved_model
        self.is_self_contained = program.kind == "GraphDef"

    def parts(self) -> Iterator[Path]:
        if self.root.is_dir():
            for pattern in _FOLDER_PARTS:
                yield from self.root.glob(pattern)
            # A SavedModel's own .tflite is often kept there, and written again.
            yield from (f for f in self.root.glob("assets.extra/**/*") if f.suffix != ".tflite")
        yield from self._program.asset_files
        if (prefix := self._program.checkpoint) and prefix.parent.is_dir():
            shard = re.compile(
                rf"checkpoint|{re.escape(prefix.name)}\.(index|meta|data-\d+-of-\d+)"
            )
            yield from (file for file in prefix.parent.iterdir() if shard.fullmatch(file.name))

    def open_runner(self) -> Runner:
        from tucano.frontends.tensorflow.runner import GraphRunner
        from tucano.runtime.runners import with_fallback

        return with_fallback(self.path, self.model, lambda: GraphRunner(self, self._program))
