"""The LevelDB table that is a checkpoint's index."""

from __future__ import annotations

from collections.abc import Iterator

from tucano.errors import InvalidModelError
from tucano.formats.crc32c import crc32c
from tucano.formats.wire import read_varint

TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
FOOTER_BYTES = 48
_LONGEST_KEY = 1 << 14


def masked_crc(crc: int) -> int:
    """A CRC-32C in the form in which it is stored."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(data: bytes) -> dict[bytes, bytes]:
    try:
        if len(data) < FOOTER_BYTES or not data.endswith(TABLE_MAGIC):
            raise ValueError("it has no footer")
        footer = data[-FOOTER_BYTES:]
        _, _, position = _handle(footer, 0)
        index = _block(data, *_handle(footer, position)[:2])
        table: dict[bytes, bytes] = {}
        reached = 0
        for _, handle in _entries(index):
            offset, size, _ = _handle(handle, 0)
            if offset < reached:
                raise ValueError("its blocks overlap")
            table.update(_entries(_block(data, offset, size)))
            reached = offset + size
    except (IndexError, ValueError) as error:
        cause = f"the checkpoint's index is cut short or damaged ({error})"
        raise InvalidModelError(cause, "Copy or download the model again.") from error
    return table


def _handle(data: bytes, position: int) -> tuple[int, int, int]:
    offset, position = read_varint(data, position)
    size, position = read_varint(data, position)
    return offset, size, position


def _block(data: bytes, offset: int, size: int) -> bytes:
    end = offset + size
    compressed = data[end]
    stored = int.from_bytes(data[end + 1 : end + 5], "little")
    if masked_crc(crc32c(data[offset : end + 1])) != stored:
        raise ValueError("a checksum fails")
    return _decompress(data[offset:end]) if compressed else data[offset:end]


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    restarts = int.from_bytes(block[-4:], "little")
    end, position, key = len(block) - 4 * restarts - 4, 0, b""
    while position < end:
        shared, position = read_varint(block, position)
        fresh, size, position = _handle(block, position)
        if shared + fresh > _LONGEST_KEY:
            raise ValueError("a key is too long")
        key = key[:shared] + block[position : position + fresh]
        position += fresh + size
        yield key, block[position - size : position]


def _decompress(data: bytes) -> bytes:
    """Raw Snappy, which old releases used. It cannot grow more than 22-fold."""
    size, position = read_varint(data, 0)
    result = bytearray()
    while position < len(data):
        kind, length = data[position] & 3, (data[position] >> 2) + 1
        width = (max(length - 60, 0), 1, 2, 4)[kind]
        number = int.from_bytes(data[position + 1 : position + 1 + width], "little")
        position += 1 + width
        if kind == 0:
            length = number + 1 if width else length
            result += data[position : position + length]
            position += length
            continue
        if kind == 1:
            number, length = number | (length - 1) >> 3 << 8, (length - 1) % 8 + 4
        if not 0 < number <= len(result):
            raise ValueError("a block refers to data before its start")
        start = len(result) - number
        result += (result[start : start + length] * (length // number + 1))[:length]
    if len(result) != size:
        raise ValueError("a block has the wrong size")
    return bytes(result)
