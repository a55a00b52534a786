"""GraphDef and SavedModel output: `export` makes nodes of ops, and `write` stores them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from tucano.backends.backend import BESIDE_IT, Backend, WriteOptions
from tucano.errors import UsageError
from tucano.frontends.source import Source
from tucano.ir import Model
from tucano.targets.target import Target

SAVED_MODEL_FILES = {"saved_model.pb", "saved_model.pbtxt"}


class _TensorFlowBackend(Backend):
    def own_target(self) -> Target:
        from tucano.targets.tensorflow import TensorFlow

        return TensorFlow()


class GraphDefBackend(_TensorFlowBackend):
    """A frozen graph, binary or as text."""

    format = "graphdef"
    suffixes = ".pb", ".pbtxt"

    def claims(self, destination: Path) -> bool:
        if destination.name in SAVED_MODEL_FILES:
            cause = "a GraphDef of this name would pass for a SavedModel"
            remedy = "Name its folder to write a SavedModel, or add --to graphdef."
            raise UsageError(cause, remedy, file=destination)
        return super().claims(destination)

    def write(self, model: Model, path: Path, options: WriteOptions) -> Mapping[str, int]:
        from tucano.backends.tensorflow.write import write_graph_def

        return write_graph_def(
            model,
            path,
            text=path.suffix.lower() == ".pbtxt",
            fake_quant=options.fake_quant,
            allow_custom_ops=options.allow_custom_ops,
        )


class SavedModelBackend(_TensorFlowBackend):
    """A folder that TensorFlow 2 can serve and train."""

    format = "saved_model"
    is_one_file = False

    def claims(self, destination: Path) -> bool:
        """A folder, or a name without a suffix. The end of `model_1.5` is none."""
        has_suffix = destination.suffix[1:2].isalpha()
        return not has_suffix or os.path.isdir(destination)

    def write(self, model: Model, path: Path, options: WriteOptions) -> Mapping[str, int]:
        from tucano.backends.tensorflow.write import write_saved_model

        return write_saved_model(
            model, path, fake_quant=options.fake_quant, allow_custom_ops=options.allow_custom_ops
        )

    def require_replaceable(self, destination: Path) -> None:
        from tucano.backends.tensorflow.folder import require_only_model

        require_only_model(destination)

    def require_nothing_lost(self, source: Source, destination: Path) -> None:
        if (destination / "keras_metadata.pb").is_file() and destination.samefile(source.root):
            cause = "this is the model, and Keras could not load what would replace it"
            raise UsageError(cause, BESIDE_IT, file=destination)

    def carry_over(self, old: Path, new: Path) -> None:
        from tucano.backends.tensorflow.folder import carry_assets

        carry_assets(old, new)
