"""The attributes and arrays of an HDF5 file. Nothing that it links to outside itself is read."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import ArrayTensor, DType, MappedTensor, Tensor

SAVE_AGAIN = "Save or download it again."
# Deflate packs no tighter than this.
MOST_COMPRESSED = 1100


@contextmanager
def reading() -> Iterator[None]:
    """h5py reports a damaged file with any of these."""
    try:
        yield
    except (OSError, KeyError, ValueError, RuntimeError, TypeError, OverflowError) as error:
        cause = f"the file is truncated or damaged ({str(error)[:160]})"
        raise InvalidModelError(cause, SAVE_AGAIN) from error


class Hdf5:
    """`place` is the file that holds the same bytes, and where they start in it."""

    def __init__(self, source: Any, place: tuple[Path, int] | None = None) -> None:
        self._place = place
        self._file = h5py.File(BytesIO(source) if isinstance(source, bytes) else source, "r")
        self._groups = {"": self._file.id}
        self._datasets: set[str] = set()
        # This follows hard links alone, which cannot leave the file.
        h5py.h5o.visit(self._file.id, self._note, info=True)

    def _note(self, name: bytes, info: Any) -> None:
        if info.type == h5py.h5o.TYPE_DATASET:
            self._datasets.add(name.decode())
        elif info.type == h5py.h5o.TYPE_GROUP:
            self._groups[name.decode()] = None

    def close(self) -> None:
        self._file.close()

    @property
    def datasets(self) -> list[str]:
        return sorted(self._datasets)

    def has_group(self, path: str) -> bool:
        return path in self._groups

    def _attribute(self, group: str, name: str) -> Any:
        return self._file[group or "/"].attrs.get(name) if self.has_group(group) else None

    def text(self, group: str, name: str) -> str | None:
        value = self._attribute(group, name)
        return None if value is None else _text(value)

    def names(self, group: str, name: str) -> list[str]:
        """A list of strings, which Keras cuts into numbered attributes if it is long."""
        numbered = (self._attribute(group, f"{name}{i}") for i in itertools.count())
        parts = itertools.takewhile(lambda part: part is not None, numbered)
        whole = self._attribute(group, name)
        return [_text(item) for part in (parts if whole is None else [whole]) for item in part]

    def tensor(self, path: str) -> Tensor:
        if path not in self._datasets:
            raise InvalidModelError(f"the weight {path!r} is not in the file", SAVE_AGAIN)
        dataset = h5py.h5d.open(self._file.id, path.encode())
        stored, shape, layout = dataset.dtype, dataset.shape, dataset.get_create_plist()
        if layout.get_external_count() or layout.get_layout() == h5py.h5d.VIRTUAL:
            raise InvalidModelError(f"the weight {path!r} leads outside the model", SAVE_AGAIN)
        # Keras 3 stores bfloat16 as two opaque bytes.
        dtype = DType.BFLOAT16 if stored == "V2" else DType.of(stored.newbyteorder("="))
        size, kept = np.prod(shape, dtype=object) * stored.itemsize, dataset.get_storage_size()
        if size > min(kept, self._file.id.get_filesize()) * MOST_COMPRESSED:
            raise InvalidModelError(f"the weight {path!r} has a size but no data", SAVE_AGAIN)
        offset = dataset.get_offset()
        if self._place and offset and size == kept and stored.isnative and stored.kind in "fiub":
            return MappedTensor(dtype, shape, self._place[0], self._place[1] + offset)
        array = np.asarray(h5py.Dataset(dataset)[()])
        return ArrayTensor(array.view(dtype.numpy) if stored == "V2" else array, dtype)


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
