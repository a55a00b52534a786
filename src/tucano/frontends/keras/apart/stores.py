"""Arrays that are spread over several files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from tucano.errors import InvalidModelError
from tucano.frontends.keras.hdf5 import SAVE_AGAIN
from tucano.ir import Tensor


class Scattered:
    """`arrays` has the path of each, in the files' order, and what reads it."""

    def __init__(self, arrays: Sequence[tuple[str, Callable[[], Tensor]]]) -> None:
        self._arrays = dict(arrays)
        if len(self._arrays) < len(arrays):
            ((twice, _),) = Counter(path for path, _ in arrays).most_common(1)
            cause = f"several weights are named {twice!r}, so their layers cannot be told"
            raise InvalidModelError(cause, "Convert the Keras model that these were made from.")

    @property
    def datasets(self) -> list[str]:
        return list(self._arrays)

    def names(self, group: str, name: str) -> list[str]:
        return []

    def tensor(self, path: str) -> Tensor:
        if path not in self._arrays:
            raise InvalidModelError(f"the weight {path!r} is not in the file", SAVE_AGAIN)
        return self._arrays[path]()
