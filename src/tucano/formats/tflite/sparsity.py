"""Finds the smallest of the sparse layouts that DENSIFY expands."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tucano.formats.tflite.storage import INDEX_TYPES, Level, SparseTensor
from tucano.ir import Array, DerivedTensor, Tensor

# The lengths of the runs in which weights are commonly pruned.
_BLOCKS = 1, 2, 4, 8, 16


class _Layout(NamedTuple):
    """Rows along `axis`, which is compressed in runs of `block` elements."""

    axis: int
    block: int

    def runs(self, array: Array) -> Array:
        """As [rows, runs, block]."""
        length = array.shape[self.axis]
        return np.moveaxis(array, self.axis, -1).reshape(-1, length // self.block, self.block)

    def kept(self, present: Array) -> Array:
        """Whether each run has an element that is not zero."""
        return np.asarray(self.runs(present).any(2))


def sparse_form(tensor: Tensor, most_bytes: float) -> SparseTensor | None:
    """The same elements without the zeros, if that takes no more than so many bytes."""
    present = tensor.numpy() != 0
    each = tensor.dtype.bits // 8
    if np.count_nonzero(present) * each > most_bytes:
        return None
    sizes = {layout: _bytes(layout, present, each) for layout in _layouts(tensor.shape)}
    layout = min(sizes, key=sizes.__getitem__)
    return _compressed(tensor, layout, present) if sizes[layout] <= most_bytes else None


def _layouts(shape: tuple[int, ...]) -> Iterator[_Layout]:
    for axis in {0, len(shape) - 1}:
        yield from (_Layout(axis, block) for block in _BLOCKS if shape[axis] % block == 0)


def _index_type(largest: int) -> np.dtype[np.integer]:
    return next(dtype for dtype in INDEX_TYPES[::-1] if largest <= np.iinfo(dtype).max)


def _bytes(layout: _Layout, present: Array, each: int) -> int:
    kept = layout.kept(present)
    (rows, runs), count = kept.shape, int(np.count_nonzero(kept))
    per_run = layout.block * each + _index_type(runs - 1).itemsize
    return int(count * per_run + (rows + 1) * _index_type(count).itemsize)


def _compressed(tensor: Tensor, layout: _Layout, present: Array) -> SparseTensor:
    kept = layout.kept(present)
    kept[0, 0] |= not kept.any()  # a tensor without data would count as no constant
    ends = np.concatenate([[0], kept.sum(1).cumsum()])
    segments = ends.astype(_index_type(ends[-1]))
    indices = kept.nonzero()[1].astype(_index_type(kept.shape[1] - 1))
    rank = len(tensor.shape)
    order = [axis for axis in range(rank) if axis != layout.axis]
    levels = [*(Level(tensor.shape[axis]) for axis in order), Level(0, segments, indices)]
    order.append(layout.axis)
    if has_blocks := layout.block > 1:
        order.append(rank)
        levels.append(Level(layout.block))

    def values(array: Array) -> Array:
        rows = np.repeat(np.arange(len(segments) - 1), np.diff(ends))
        return np.asarray(layout.runs(array)[rows, indices])

    stored = DerivedTensor(tensor.dtype, [len(indices) * layout.block], values, [tensor])
    return SparseTensor(tensor.shape, stored, order, [layout.axis] if has_blocks else [], levels)
