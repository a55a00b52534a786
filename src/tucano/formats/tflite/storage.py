"""How constants are stored: strings, types narrower than a byte, and sparse tensors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Array, Dim, DType, Symbol, Tensor

# The types of a sparse dimension's index vectors, by their tags less one.
INDEX_TYPES = np.dtype("<i4"), np.dtype("<u2"), np.dtype("u1")


# The size of an open dimension until the caller resizes it, in the rare case that it is not 1.
_INITIAL_SIZES: dict[Dim, int] = {}


def open_size(initial: int) -> Symbol:
    """A new open dimension, for which a file states this size."""
    symbol = Symbol()
    if initial != 1:
        _INITIAL_SIZES[symbol] = initial
    return symbol


def initial_size(dim: Dim) -> int:
    """The size that a file states for a dimension, even if it is open."""
    return _INITIAL_SIZES.get(dim, 1) if isinstance(dim, Symbol) else dim


class Level(NamedTuple):
    """One dimension in traversal order: dense, or compressed as in CSR."""

    dense_size: int
    segments: Array | None = None
    indices: Array | None = None


class SparseTensor(Tensor):
    """Holds only `values`. The last `levels` are blocks, cut from the axes in `block_map`."""

    is_sparse = True

    def __init__(
        self,
        shape: Sequence[int],
        values: Tensor,
        traversal_order: Sequence[int],
        block_map: Sequence[int],
        levels: Sequence[Level],
    ) -> None:
        super().__init__(values.dtype, shape)
        self.values = values
        self.traversal_order = traversal_order
        self.block_map = block_map
        self.levels = levels

    @property
    def nbytes(self) -> int:
        indices = (v.nbytes for level in self.levels for v in level[1:] if v is not None)
        return self.values.nbytes + sum(indices)

    def extents(self) -> list[tuple[int, int]]:
        """Each level's size, and how far a step along it moves in the dense tensor."""
        rank, order = len(self.shape), self.traversal_order
        sizes = list(self.shape)
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(rank)]
        for block, axis in enumerate(self.block_map, rank):
            size = self.levels[order.index(block)].dense_size
            if not 0 <= axis < rank or size <= 0 or sizes[axis] % size:
                raise InvalidModelError("a sparse tensor's blocks do not fit its shape")
            sizes.append(size)
            strides.append(strides[axis])
            sizes[axis] //= size
            strides[axis] *= size
        return [(sizes[axis], strides[axis]) for axis in order]

    def numpy(self) -> Array:
        positions = np.zeros(1, np.int64)
        for level, (size, stride) in zip(self.levels, self.extents(), strict=True):
            if level.segments is None or level.indices is None:
                positions = (positions[:, None] + np.arange(size) * stride).ravel()
            else:
                counts = np.diff(level.segments.astype(np.int64)).astype(np.intp)
                positions = positions.repeat(counts) + level.indices.astype(np.int64) * stride
        dense = np.zeros(self.size, self.dtype.numpy)
        dense[positions] = self.values.numpy()
        return dense.reshape(self.shape)


def stored_chunks(tensor: Tensor) -> Iterator[Array]:
    """A numeric tensor's bytes as they are in a file, in pieces."""
    if (bits := tensor.dtype.bits) >= 8:
        yield from (chunk.view(np.uint8) for chunk in tensor.chunks())
        return
    waiting = np.zeros(0, np.uint8)
    for chunk in tensor.chunks():
        elements = np.concatenate([waiting, chunk.view(np.uint8)])
        whole = len(elements) - len(elements) % (8 // bits)
        waiting = elements[whole:]
        yield _pack(elements[:whole], bits)
    yield _pack(np.pad(waiting, (0, -len(waiting) % (8 // bits))), bits)


def stored_bytes(tensor: Tensor) -> bytes:
    if tensor.dtype is DType.STRING:
        strings = [s.encode() if isinstance(s, str) else s for s in tensor.numpy().flat]
        offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
        return np.array([len(strings), *offsets], "<i4").tobytes() + b"".join(strings)
    if tensor.dtype.bits >= 8:
        return tensor.numpy().tobytes()
    return b"".join(chunk.tobytes() for chunk in stored_chunks(tensor))


def _pack(elements: Array, bits: int) -> Array:
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    fields = (elements.reshape(-1, len(shifts)) & (1 << bits) - 1) << shifts
    return np.asarray(np.bitwise_or.reduce(fields, 1))


def unpack_narrow(packed: Array, dtype: DType, count: int) -> Array:
    # Each field goes to the top of a byte and back down, which extends its sign if it has one.
    shifts = np.arange(8 - dtype.bits, -1, -dtype.bits, dtype=np.uint8)
    fields: Array = (packed[:, None] << shifts).view(dtype.numpy) >> 8 - dtype.bits
    return fields.ravel()[:count]


def unpack_strings(data: bytes, count: int) -> Array:
    if len(data) >= 4 * (count + 2):
        stored_count, *offsets = np.frombuffer(data, "<i4", count + 2).tolist()
        if stored_count == count and [0, *offsets, len(data)] == sorted([0, *offsets, len(data)]):
            return np.array([data[offsets[i] : offsets[i + 1]] for i in range(count)], object)
    raise InvalidModelError("a string tensor's offsets point outside it")
