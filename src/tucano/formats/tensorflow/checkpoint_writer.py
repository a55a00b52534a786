"""A tensor bundle: the data of a checkpoint, streamed, and the LevelDB table that indexes it."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tucano.formats.crc32c import crc32c
from tucano.formats.tensorflow.schema.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto
from tucano.formats.tensorflow.schema.graph_pb2 import VersionDef
from tucano.formats.tensorflow.sstable import FOOTER_BYTES, TABLE_MAGIC, masked_crc
from tucano.formats.tensorflow.tensors import dtype_to_proto, shape_to_proto
from tucano.formats.wire import varint
from tucano.ir import DType, Tensor
from tucano.ir.tensor import CHUNK_BYTES

_UINT32 = struct.Struct("<I")
_UNCOMPRESSED = b"\0"


def write_checkpoint(prefix: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write the index and one data shard, in files whose names start with `prefix`."""
    header = BundleHeaderProto(num_shards=1, version=VersionDef(producer=1))
    entries = {b"": header.SerializeToString()}
    with open(prefix.with_name(f"{prefix.name}.data-00000-of-00001"), "wb") as file:
        for key, tensor in tensors.items():
            offset = file.tell()
            write = _write_strings if tensor.dtype is DType.STRING else _write_numbers
            crc = write(file, tensor)
            entries[key.encode()] = BundleEntryProto(
                dtype=dtype_to_proto(tensor.dtype),
                shape=shape_to_proto(tensor.shape),
                offset=offset,
                size=file.tell() - offset,
                crc32c=masked_crc(crc),
            ).SerializeToString()
    with open(prefix.with_name(f"{prefix.name}.index"), "wb") as file:
        _write_table(file, sorted(entries.items()))


def _pieces(tensor: Tensor) -> Iterator[bytes]:
    for chunk in tensor.chunks():
        data = chunk.view(np.uint8)
        for start in range(0, len(data), CHUNK_BYTES):
            yield data[start : start + CHUNK_BYTES].tobytes()


def _write_numbers(file: BinaryIO, tensor: Tensor) -> int:
    crc = 0
    for piece in _pieces(tensor):
        file.write(piece)
        crc = crc32c(piece, crc)
    return crc


def _write_strings(file: BinaryIO, tensor: Tensor) -> int:
    """The lengths are stored as varints, but checksummed as uint32s."""
    strings: list[bytes] = tensor.numpy().ravel().tolist()
    crc = crc32c(np.array([len(s) for s in strings], "<u4").tobytes())
    rest = _UINT32.pack(masked_crc(crc)) + b"".join(strings)
    file.write(b"".join(varint(len(s)) for s in strings) + rest)
    return crc32c(rest, crc)


def _write_table(file: BinaryIO, entries: list[tuple[bytes, bytes]]) -> None:
    data = _write_block(file, entries)
    handles = _write_block(file, []) + _write_block(file, [(entries[-1][0], data)])
    file.write(handles.ljust(FOOTER_BYTES - len(TABLE_MAGIC), b"\0") + TABLE_MAGIC)


def _write_block(file: BinaryIO, entries: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Returns the block's handle. Every key is stored whole, so a search can start at any."""
    block, restarts = bytearray(), []
    for key, value in entries:
        restarts.append(len(block))
        block += varint(0) + varint(len(key)) + varint(len(value)) + key + value
    restarts = restarts or [0]
    block += b"".join(map(_UINT32.pack, [*restarts, len(restarts)]))
    handle = varint(file.tell()) + varint(len(block))
    typed = bytes(block) + _UNCOMPRESSED
    file.write(typed + _UINT32.pack(masked_crc(crc32c(typed))))
    return handle
