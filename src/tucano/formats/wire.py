"""Protobuf's wire format, for leaving a message's large tensors in their file."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from tucano.errors import InvalidModelError, context

LARGEST_RANK = 32
LARGEST_DIMENSION = 2**31 - 1
COPY_AGAIN = "Copy or download the model again."

# Larger contents stay in the file.
_SMALLEST_MAPPED = 32 << 10
# Where they lie in it: an offset and a length.
FILE_SPAN = struct.Struct("<QQ")

# By field number, the routes of the message inside, or what makes the fields that stand for a
# large content from its packed `FILE_SPAN`.
Routes: TypeAlias = dict[int, "Routes | Callable[[bytes], bytes]"]


def read_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The number at a position, and the position after it. Raises IndexError if there is none."""
    number = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, position
    raise IndexError("a varint is too long")


def varint(number: int) -> bytes:
    """The encoding of a number that is not negative."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def delimited(number: int, content: bytes) -> bytes:
    """A length-delimited field."""
    return varint(number << 3 | 2) + varint(len(content)) + content


def fields(data: Any, position: int, end: int, least: int) -> Iterator[tuple[int, int, int, int]]:
    """For each length-delimited field of at least that size: its number, start, content and end."""
    while position < end:
        start = position
        tag = data[position]
        tag, position = (tag, position + 1) if tag < 0x80 else read_varint(data, position)
        if tag & 7 == 2:
            size = data[position]
            size, content = (size, position + 1) if size < 0x80 else read_varint(data, position)
            position = content + size
            if position > end:
                raise IndexError("a field is longer than its message")
            if size >= least:
                yield tag >> 3, start, content, position
        elif tag & 7 == 0:
            _, position = read_varint(data, position)
        else:
            position += 8 if tag & 7 == 1 else 4


def without_contents(data: Any, start: int, end: int, routes: Routes) -> bytes:
    """A message in which each large content at a route's end has given way to its place."""
    pieces = []
    if end - start >= _SMALLEST_MAPPED:
        for number, field, content, stop in fields(data, start, end, _SMALLEST_MAPPED):
            if (route := routes.get(number)) is None:
                continue
            if isinstance(route, dict):
                slim = delimited(number, without_contents(data, content, stop, route))
            else:
                slim = route(FILE_SPAN.pack(content, stop - content))
            pieces += [data[start:field], slim]
            start = stop
    return b"".join([*pieces, data[start:end]])


def check_shape(shape: tuple[int, ...]) -> None:
    """Hold a stored shape, in which -1 is an open size, to the limits."""
    if shape and (len(shape) > LARGEST_RANK or max(shape) > LARGEST_DIMENSION or min(shape) < -1):
        cause = f"the shape {list(shape)!s:.200} is impossible or beyond the limits"
        raise InvalidModelError(cause, f"A tensor may have {LARGEST_RANK} axes, each below 2^31.")


def refuse_lfs_pointer(head: bytes) -> None:
    """For the files inside a model's folder."""
    if head.startswith(b"version https://git-lfs"):
        raise InvalidModelError("this is a Git LFS pointer", "Fetch the file with `git lfs pull`.")


def part_size(path: Path, what: str) -> int:
    """The size of one of a model's files, which must be there. Errors call it `what`."""
    try:
        with context(file=path), path.open("rb") as file:
            refuse_lfs_pointer(file.read(64))
            return file.seek(0, 2)
    except OSError as error:
        cause = f"{what} cannot be read: {error.strerror}"
        raise InvalidModelError(cause, "Copy the model with all its files.", file=path) from error
