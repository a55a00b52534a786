"""A Keras model, as the API sees it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tucano.frontends.keras.calls import HALF_FLOATS, policy_of
from tucano.frontends.keras.model import read_keras
from tucano.frontends.keras.opening import open_saved
from tucano.frontends.keras.parser import parse_model
from tucano.frontends.options import ImportOptions
from tucano.frontends.sniffing import KERAS_MEMBERS
from tucano.frontends.source import Source
from tucano.ir import DType

if TYPE_CHECKING:
    from tucano.runtime.runners import Runner

_FOLDER_PARTS = *KERAS_MEMBERS, "assets/**/*"


class KerasSource(Source):
    """A .keras or .h5 file, the folder of an unzipped .keras, or the JSON of some layers."""

    takes_weights = True

    def __init__(self, path: Path, options: ImportOptions) -> None:
        model, layers, self._recovered_padding, saved = read_keras(path, options)
        super().__init__(path, options, model, layers)
        self.format = "tfjs" if saved.container == "tfjs" else "keras"
        self._weight_files = saved.files

    def parts(self) -> Iterator[Path]:
        yield from self._weight_files
        if self.path.is_dir():
            for pattern in _FOLDER_PARTS:
                yield from self.path.glob(pattern)

    def bytes_beside(self) -> int:
        return sum(file.stat().st_size for file in self._weight_files)

    def hidden_dtypes(self) -> set[DType]:
        with open_saved(self.path, self.options.weights) as saved:
            root = parse_model(saved.config, saved.version, saved.layer_names)
            policies = {policy_of(layer).removeprefix("mixed_") for layer in root.walk()}
        return {dtype for dtype in HALF_FLOATS if str(dtype) in policies}

    def open_runner(self) -> Runner:
        from tucano.frontends.keras.runner import KerasRunner
        from tucano.runtime.runners import with_fallback

        return with_fallback(
            self.path, self.model, lambda: KerasRunner(self, self._recovered_padding)
        )
