"""Opens a model's layers and its weights, whether they are in one file or apart."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tucano.errors import InvalidModelError
from tucano.formats.json_text import is_json_object
from tucano.frontends.keras.architecture import trusting_the_configuration
from tucano.frontends.keras.containers import Saved, open_container
from tucano.frontends.keras.hdf5 import reading
from tucano.frontends.sniffing import head_of

_ADD_LAYERS = (
    "Name the file that model.to_json() or model.save() wrote, and give this one with --weights."
)


@contextmanager
def open_saved(path: Path, weights: Path | None = None) -> Iterator[Saved]:
    """`weights` is the file that the user names for them."""
    with ExitStack() as stack:
        saved = _open(path, weights, stack)
        if saved.version < (2, 3):
            from tucano.frontends.keras.early.configuration import upgraded

            with trusting_the_configuration():
                saved = upgraded(saved)
        yield saved


def _open(path: Path, weights: Path | None, stack: ExitStack) -> Saved:
    if is_json_object(head_of(path)):
        from tucano.frontends.keras.apart.described import open_described

        return open_described(path, weights, stack)
    with reading():
        saved = open_container(path, stack)
    if saved.config is None:
        raise InvalidModelError("this is a weights-only file: it has no layers", _ADD_LAYERS)
    if weights is None:
        return saved
    from tucano.frontends.keras.apart.weight_files import joined, open_weights

    return joined(saved, open_weights(weights, stack))
