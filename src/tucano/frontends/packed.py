"""A model in a ZIP or tar archive, or compressed alone."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tucano.errors import TucanoError, context
from tucano.frontends.archives import unpack_model
from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source
from tucano.ir import DType, Model, Note

if TYPE_CHECKING:
    from tucano.runtime.runners import Runner


class PackedSource(Source):
    """The unpacked files last as long as the model, whose weights stay in them."""

    is_self_contained = False

    def __init__(
        self, path: Path, options: ImportOptions, read: Callable[[Path, ImportOptions], Source]
    ) -> None:
        scratch = Path(tempfile.mkdtemp(prefix="tucano-"))
        folder = scratch / path.name
        try:
            inner = unpack_model(path, folder)
            with context(file=inner):
                self._inner = source = read(inner, _with_member(options, [inner.parent, folder]))
        except BaseException as error:
            shutil.rmtree(scratch, ignore_errors=True)
            if isinstance(error, TucanoError) and Path(str(error.file)).is_relative_to(folder):
                error.file = path / Path(str(error.file)).relative_to(folder)
            raise
        weakref.finalize(source.model, shutil.rmtree, scratch, ignore_errors=True)
        super().__init__(path, options, source.model, source.operators)
        self.format, self.written_for = source.format, source.written_for
        self.has_guessed_interface = source.has_guessed_interface
        self.takes_weights = source.takes_weights
        self.unpacked = inner
        if inner != folder:
            name = inner.relative_to(folder).as_posix()
            self.model.notes.append(Note("notice", f"the model in the archive is {name!r}"))

    def parts(self) -> Iterable[Path]:
        return self._inner.parts()

    def metadata(self) -> dict[str, Any]:
        return self._inner.metadata()

    def stored_model(self) -> Model | None:
        return self._inner.stored_model()

    def hidden_dtypes(self) -> set[DType]:
        return self._inner.hidden_dtypes()

    def open_runner(self) -> Runner:
        return self._inner.open_runner()


def _with_member(options: ImportOptions, folders: Sequence[Path]) -> ImportOptions:
    """Weights that are nowhere outside the archive may be in it."""
    if options.weights is None or os.path.lexists(options.weights):
        return options
    members = (folder / options.weights for folder in folders)
    return options._replace(weights=next(filter(os.path.isfile, members), options.weights))
