"""A model of TensorFlow's, as the API sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tucano.errors import UnknownNameError
from tucano.formats.tensorflow.loading import load
from tucano.formats.tensorflow.program import Program
from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source
from tucano.frontends.tensorflow.importer import import_program
from tucano.ir import Model

if TYPE_CHECKING:
    from tucano.runtime.runners import Runner

_FOLDER_PARTS = (
    "saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb",
    "tfhub_module.pb", "variables/*", "debug/*", "assets/**/*",
)  # fmt: skip


class TensorFlowSource(Source):
    """A GraphDef, a MetaGraph with its checkpoint, or a SavedModel."""

    def __init__(self, path: Path, options: ImportOptions, program: Program | None = None) -> None:
        """`program` is given if the file is in no format of TensorFlow's own."""
        self._program = program = program or load(path, options.tags)
        counts, self._is_cut_in_module = program.op_counts, False
        try:
            model = import_program(program, options)
        except UnknownNameError:
            if "XlaCallModule" not in counts:
                raise
            model, self._is_cut_in_module = _cut_in_module(program, options), True
        super().__init__(path, options, model, counts)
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
        from tucano.frontends.tensorflow.runner import GraphRunner, TracedRunner
        from tucano.runtime.runners import Runner, with_fallback

        if self._is_cut_in_module:
            return Runner(self.path, self.model, "TensorFlow runs only a whole module")
        runner = TracedRunner if self._program.traces else GraphRunner
        return with_fallback(self.path, self.model, lambda: runner(self, self._program))


def _cut_in_module(program: Program, options: ImportOptions) -> Model:
    """The ops of a StableHLO module are no nodes, and have names only once it is lowered."""
    from tucano.rewrite.cut import cut_model

    signatures = options.signatures or list(program.signatures)[:1]
    keys = {key for signature in program.signatures.values() for key in signature.inputs}
    shapes = {name: shape for name, shape in options.inputs.items() if name in keys}
    whole = options._replace(signatures=signatures, inputs=shapes, outputs=(), constants={})
    model = import_program(program, whole)
    cut_model(model, (), options.inputs, options.outputs, options.constants)
    return model
