"""The data of constants, loaded only when needed so that memory follows the largest tensor."""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir.dtypes import Array, DType

CHUNK_BYTES = 4 << 20
_TILE = 128
_LARGEST_KEPT = 16 << 10


class Tensor:
    """Immutable data of a known dtype and shape."""

    __slots__ = ("dtype", "shape")

    # How many computations `numpy()` takes.
    steps = 0
    # Whether a file holds only some of the elements, with their places.
    is_sparse = False

    def __init__(self, dtype: DType, shape: Sequence[int]) -> None:
        self.dtype = dtype
        self.shape = tuple(shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size in a file, where narrow types are packed. For strings, an estimate."""
        return (self.size * self.dtype.bits + 7) // 8

    def numpy(self) -> Array:
        """The data, which must not be modified. Holding on to it keeps it in memory."""
        raise NotImplementedError

    def chunks(self) -> Iterator[Array]:
        """The elements in row-major order, as flat contiguous arrays of bounded size."""
        array = self.numpy()
        if array.flags.c_contiguous:
            yield array.reshape(-1)
            return
        rows = max(CHUNK_BYTES * len(array) // array.nbytes, 1)
        for start in range(0, len(array), rows):
            yield _contiguous(array[start : start + rows]).reshape(-1)


def _contiguous(view: Array) -> Array:
    """Copy a transposed view in bands that fit the cache, which NumPy does not do itself."""
    result = np.empty(view.shape, view.dtype)
    for start in range(0, view.shape[-1], _TILE):
        result[..., start : start + _TILE] = view[..., start : start + _TILE]
    return result


class ArrayTensor(Tensor):
    """Data in memory."""

    __slots__ = ("_array",)

    def __init__(self, array: Array, dtype: DType | None = None) -> None:
        self.dtype = dtype or DType.of(array.dtype)
        self.shape = array.shape
        self._array = array.astype(self.dtype.numpy, copy=False)

    def numpy(self) -> Array:
        return self._array


class SplatTensor(Tensor):
    """One element, repeated."""

    __slots__ = ("element",)

    def __init__(self, dtype: DType, shape: Sequence[int], element: object) -> None:
        super().__init__(dtype, shape)
        self.element: Array = np.asarray(element, dtype.numpy).reshape(())

    def numpy(self) -> Array:
        return np.broadcast_to(self.element, self.shape)

    def chunks(self) -> Iterator[Array]:
        count = CHUNK_BYTES // self.element.itemsize
        for start in range(0, self.size, count):
            yield np.full(min(count, self.size - start), self.element)


class MappedTensor(Tensor):
    """Raw little-endian data in a file. It is mapped for as long as an array of it lives."""

    __slots__ = ("_kept", "offset", "path")

    def __init__(self, dtype: DType, shape: Sequence[int], path: Path, offset: int) -> None:
        super().__init__(dtype, shape)
        self.path = path
        self.offset = offset
        self._kept: Array | None = None

    def _map(self, first: int, count: int) -> Array:
        dtype = self.dtype.numpy
        if not count:
            return np.empty(0, dtype)
        start = self.offset + first * dtype.itemsize
        lead = start % mmap.ALLOCATIONGRANULARITY
        try:
            with open(self.path, "rb", buffering=0) as file:
                length = lead + count * dtype.itemsize
                view = mmap.mmap(
                    file.fileno(), length, offset=start - lead, access=mmap.ACCESS_READ
                )
        except (OSError, ValueError) as error:
            cause, remedy = f"a tensor's data cannot be read ({error})", "Copy the model again."
            raise InvalidModelError(cause, remedy, file=self.path) from error
        return np.frombuffer(view, dtype, count, lead)

    def numpy(self) -> Array:
        if self._kept is not None:
            return self._kept
        array = self._map(0, self.size).reshape(self.shape)
        if array.nbytes <= _LARGEST_KEPT:  # rules look at biases and scales again and again
            array = self._kept = array.copy()
        return array

    def chunks(self) -> Iterator[Array]:
        count = CHUNK_BYTES // self.dtype.numpy.itemsize
        for first in range(0, self.size, count):
            yield self._map(first, min(count, self.size - first))


class DerivedTensor(Tensor):
    """Data that is computed from other tensors, again each time it is needed."""

    __slots__ = ("_compute", "_sources", "steps")

    def __init__(
        self,
        dtype: DType,
        shape: Sequence[int],
        compute: Callable[..., Array],
        sources: Sequence[Tensor] = (),
    ) -> None:
        super().__init__(dtype, shape)
        self._compute = compute
        self._sources = sources
        self.steps = 1 + sum(source.steps for source in sources)

    def numpy(self) -> Array:
        with np.errstate(all="ignore"):
            result = self._compute(*(source.numpy() for source in self._sources))
            return np.asarray(result).astype(self.dtype.numpy, copy=False).reshape(self.shape)
