"""A file's buffers, each stored once. Large ones are streamed to the file after the tables."""

from __future__ import annotations

import struct
from typing import BinaryIO

from tucano.formats.crc32c import crc32c
from tucano.formats.tflite.packer import ALIGNMENT, Packer, field_position
from tucano.formats.tflite.schema import BUFFER, TENSOR
from tucano.formats.tflite.storage import stored_bytes, stored_chunks
from tucano.ir import DType, Tensor
from tucano.ir.tensor import CHUNK_BYTES

LARGEST_INLINE = 1 << 10
LARGEST_FLATBUFFER = (1 << 31) - (1 << 20)
# Stands for an index or an offset that is known only once the data is written.
PENDING = 1


class Buffers:
    """Add the data, `pack` the vector of buffers into the root table, then `write` the file."""

    def __init__(self, packer: Packer) -> None:
        self._packer = packer
        self._tables = [packer.table(BUFFER)]
        # An empty constant gets a buffer too. Without one it counts as computed, which makes the
        # result of a RESHAPE to a scalar dynamic, and CompiledModel loses or refuses that.
        self._inline: dict[bytes, int] = {}
        # Each large tensor, and the tables of the tensors that hold it.
        self._streamed: dict[Tensor, list[int]] = {}
        self._streamed_tables: list[int] = []
        self._vector = 0

    def add_bytes(self, data: bytes) -> int:
        """The index of the buffer that holds them."""
        if (index := self._inline.get(data)) is None:
            index = self._inline[data] = len(self._tables)
            vector = self._packer.vector(data, len(data), ALIGNMENT)
            self._tables.append(self._packer.table(BUFFER, data=vector))
        return index

    def add(self, tensor: Tensor) -> int | Tensor:
        """A small tensor's buffer index. A large one is returned, to be given to `stream_for`."""
        if tensor.dtype is not DType.STRING and tensor.nbytes > LARGEST_INLINE:
            return tensor
        return self.add_bytes(stored_bytes(tensor))

    def stream_for(self, table: int, tensor: Tensor) -> None:
        """Have a tensor's table, whose buffer is PENDING, refer to this data."""
        self._streamed.setdefault(tensor, []).append(table)

    @property
    def exceeds_flatbuffer(self) -> bool:
        streamed = sum(tensor.nbytes + 4 * ALIGNMENT for tensor in self._streamed)
        return self._packer.size + streamed > LARGEST_FLATBUFFER

    def pack(self, outside: bool) -> int:
        """The vector of buffers. `outside` chooses offsets from the start of the file."""
        fields = {"offset": PENDING, "size": PENDING} if outside else {"data": 0}
        self._streamed_tables = [self._packer.table(BUFFER, **fields) for _ in self._streamed]
        self._vector = self._packer.tables(self._tables + self._streamed_tables)
        return self._vector

    def write(self, file: BinaryIO, tables: bytearray, outside: bool) -> None:
        """Write the large tensors behind the room for the tables, then the patched tables."""
        start = file.tell()
        file.write(tables)
        indices: dict[int, int] = {}
        stream = _Stream(file, start)
        for tensor, holders in self._streamed.items():
            if (offset := stream.add(tensor)) not in indices:
                table = self._streamed_tables[len(indices)]
                indices[offset] = len(self._tables) + len(indices)
                if outside:
                    for name, number in ("offset", offset), ("size", tensor.nbytes):
                        at = field_position(tables, table, BUFFER, name)
                        struct.pack_into("<Q", tables, at, number)
                else:
                    at = field_position(tables, table, BUFFER, "data")
                    struct.pack_into("<I", tables, at, offset - 4 - at)
            for holder in holders:
                at = field_position(tables, holder, TENSOR, "buffer")
                struct.pack_into("<I", tables, at, indices[offset])
        # Duplicates leave the last entries unused.
        count = len(self._tables) + len(indices)
        struct.pack_into("<I", tables, len(tables) - self._vector, count)
        end = file.tell()
        file.truncate()
        file.seek(start)
        file.write(tables)
        file.seek(end)


class _Stream:
    """Appends vectors, and takes one back if it repeats an earlier one.

    Comparing them beforehand would compute each lazy tensor twice.
    """

    def __init__(self, file: BinaryIO, origin: int) -> None:
        self._file = file
        self._origin = origin
        self._seen: dict[tuple[int, int], int] = {}

    def add(self, tensor: Tensor) -> int:
        """Where the tensor's data starts."""
        file, size = self._file, tensor.nbytes
        before = file.tell()
        file.write(bytes(-(before - self._origin + 4) % ALIGNMENT))
        file.write(struct.pack("<I", size & 0xFFFFFFFF))
        position, checksum = file.tell(), 0
        for chunk in stored_chunks(tensor):
            checksum = crc32c(chunk, checksum)
            file.write(chunk.data)
        earlier = self._seen.setdefault((size, checksum), position)
        if earlier != position and self._equal(earlier, position, size):
            file.seek(before)
            return earlier - self._origin
        file.seek(position + size)
        return position - self._origin

    def _equal(self, first: int, second: int, size: int) -> bool:
        def read(position: int, done: int) -> bytes:
            self._file.seek(position + done)
            return self._file.read(min(CHUNK_BYTES, size - done))

        return all(read(first, done) == read(second, done) for done in range(0, size, CHUNK_BYTES))
