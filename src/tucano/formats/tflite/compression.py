"""Weights that TFLite Micro's tools have compressed: as indices into tables, or without zeros.

Newer files decode them with an operator. Older ones list them in a metadata entry.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tucano.errors import UnsupportedError
from tucano.formats.tflite.packer import Layout
from tucano.formats.tflite.unpacker import Unpacker, damaged
from tucano.ir import Array, DerivedTensor, DType, Tensor, TensorType

_METADATA = Layout("version:I subgraphs")
_SUBGRAPH = Layout("tensors")
_TENSOR = Layout("tensor:i values:I bits:B")

# The operator's second operand starts with a header: the method, and its version and parameters.
_HEADER_BYTES = 16
_TABLES, _PRUNED = 0, 2
_WIDEST_INDEX = 7
_ONE_TABLE = 15


class Lookup(NamedTuple):
    """How a tensor of an older file is compressed."""

    bits: int
    # The index of the buffer that holds the tables.
    values: int


def read_lookups(entry: bytes) -> list[dict[int, Lookup]]:
    """For each subgraph, its compressed tensors by their indices."""
    file = Unpacker(entry)
    root = file.root(_METADATA)
    if root.get("version", 1) > 1:
        raise UnsupportedError("its weights are compressed for Micro in a newer format")
    return [
        {
            table.get("tensor", 0): Lookup(table.get("bits", 0), table.get("values", 0))
            for table in file.tables(_TENSOR, graph.get("tensors"))
        }
        for graph in file.tables(_SUBGRAPH, root.get("subgraphs"))
    ]


def looked_up(
    packed: Tensor, bits: int, values: bytes, type: TensorType, count: int, axis: int
) -> Tensor:
    """`values` holds `count` tables of one length: one, or one for each index along `axis`."""
    shape, dtype = type.static_shape or (), type.dtype
    size = math.prod(shape)
    if not 0 < bits <= _WIDEST_INDEX or size * bits > 8 * packed.size or not _is_plain(dtype):
        raise damaged(f"the indices of a compressed {type} do not fit it")
    length = len(values) // (count * dtype.bits // 8)
    tables = np.frombuffer(values, dtype.numpy, count * length).reshape(count, length)
    channels = np.arange(count).reshape([count if a == axis else 1 for a in range(len(shape))])

    def decode(data: Array) -> Array:
        fields = np.unpackbits(data, count=size * bits).reshape(size, bits)
        indices = (np.packbits(fields, axis=1) >> (8 - bits)).reshape(shape)
        if size and indices.max() >= length:
            raise damaged("an index of a compressed tensor points outside its table")
        return np.asarray(tables[channels, indices])

    return DerivedTensor(dtype, shape, decode, [packed])


def _is_plain(dtype: DType) -> bool:
    return dtype.kind in "biuf" and dtype.bits >= 8


def decoded(packed: Tensor, extra: Tensor, type: TensorType) -> Tensor | None:
    """What the decoding operator makes of two of its operands. None for an unknown method."""
    if type.static_shape is None or not _is_plain(type.dtype):
        return None
    if not (_is_plain(packed.dtype) and _is_plain(extra.dtype)):
        return None
    stored = extra.numpy().tobytes()
    header, values = stored[:_HEADER_BYTES], stored[_HEADER_BYTES:]
    if len(header) < _HEADER_BYTES or (header[1], header[4]) != (1, 1):
        return None
    data = DerivedTensor(DType.UINT8, [packed.nbytes], lambda a: a.ravel().view("u1"), [packed])
    if header[0] == _PRUNED:
        return _unpruned(data, values, type)
    if header[0] != _TABLES or not header[6]:
        return None
    table_bytes = header[6] * type.dtype.bits // 8
    count = len(values) // table_bytes
    axis = 0 if count == 1 else _table_axis(header[5] >> 4, count, type)
    if axis is None:
        return None
    return looked_up(data, header[5] & 7, values[: count * table_bytes], type, count, axis)


def _table_axis(stated: int, count: int, type: TensorType) -> int | None:
    """Older tools state zero and mean the axis of the scales. None if the two readings differ."""
    shape: Sequence[int] = type.static_shape or ()
    axes = set() if stated == _ONE_TABLE else {stated}
    if not stated and type.quantization and not type.quantization.per_tensor:
        axes.add(type.quantization.axis)
    fitting = [axis for axis in axes if axis < len(shape) and shape[axis] == count > 0]
    return fitting[0] if len(fitting) == 1 else None


def _unpruned(mask: Tensor, values: bytes, type: TensorType) -> Tensor:
    """A bit for each element tells whether it is the next of `values`, or the zero point."""
    shape, dtype, quantization = type.static_shape or (), type.dtype, type.quantization
    size = math.prod(shape)
    if size > 8 * mask.size:
        raise damaged(f"the mask of a pruned {type} does not fit it")
    kept = np.frombuffer(values, dtype.numpy, len(values) // (dtype.bits // 8))

    def decode(data: Array) -> Array:
        is_kept = np.unpackbits(data, count=size).reshape(shape).astype(bool)
        if (count := int(is_kept.sum())) > len(kept):
            raise damaged("a pruned tensor lacks some of its values")
        dense = np.zeros(shape, dtype.numpy)
        if quantization is not None:
            dense = quantization.quantize(dense.astype(np.float32), dtype)
        dense[is_kept] = kept[:count]
        return dense

    return DerivedTensor(dtype, shape, decode, [mask])
