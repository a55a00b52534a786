"""Parses what `marshal.dumps` makes of a function's code into plain tuples."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias

from tucano.errors import UnsupportedError

# The first release of Python that writes a code object's fields in that way.
Layout: TypeAlias = Literal["3.6", "3.8", "3.11"]
_LAYOUTS: tuple[Layout, ...] = ("3.6", "3.8", "3.11")
_IS_REFERRED_TO = 0x80
_IS_FREE = 0x80
_DEEPEST = 20
_LONGEST_INTEGER = 8
_SINGLETONS = {"N": None, "F": False, "T": True, ".": ...}


class Code(NamedTuple):
    """The fields of a code object that tell what it computes."""

    layout: Layout
    name: str
    flags: int
    # The parameters that may be given by position come first, and then the keyword-only ones.
    parameters: tuple[str, ...]
    positional: int
    instructions: bytes
    constants: tuple[Any, ...]
    names: tuple[str, ...]
    # What the instructions on local variables count in, and those on cells.
    locals: tuple[str, ...]
    cells: tuple[str, ...]
    free: tuple[str, ...]
    file: str


class _MalformedError(Exception):
    """The bytes are not in this layout."""


def readings(data: bytes) -> Iterator[Code]:
    """The code in each layout that accounts for all of the bytes."""
    for layout in _LAYOUTS:
        with suppress(_MalformedError):
            reader = _Reader(data, layout)
            if isinstance(code := reader.item(0), Code) and reader.at == len(data):
                # Keras 2 on Windows makes a slash of each backslash, in the numbers too.
                if reader.has_slash and re.match(r"[A-Za-z]:/", code.file) and b"\\" not in data:
                    raise UnsupportedError(
                        "saving it on Windows may have altered one of its numbers"
                    )
                yield code


class _Reader:
    def __init__(self, data: bytes, layout: Layout) -> None:
        self._data, self._layout = data, layout
        self._referred: list[Any] = []
        self.at = 0
        # Whether a number has a slash among the bytes that matter in float32.
        self.has_slash = False

    def _take(self, count: int) -> bytes:
        if not 0 <= count <= len(self._data) - self.at:
            raise _MalformedError
        self.at += count
        return self._data[self.at - count : self.at]

    def _int(self) -> int:
        return int.from_bytes(self._take(4), "little", signed=True)

    def _number(self, form: str, negligible: int = 0) -> Any:
        data = self._take(struct.calcsize(form))
        self.has_slash |= b"/" in data[negligible:]
        return struct.unpack(form, data)[0]

    def item(self, depth: int) -> Any:
        (mark,) = self._take(1)
        if depth > _DEEPEST:
            raise _MalformedError
        place = len(self._referred)
        if mark & _IS_REFERRED_TO:
            self._referred.append(None)
        value = self._body(chr(mark & ~_IS_REFERRED_TO), depth + 1)
        if mark & _IS_REFERRED_TO:
            self._referred[place] = value
        return value

    def _body(self, kind: str, depth: int) -> Any:
        match kind:
            case "i":
                return self._number("<i")
            case "g":
                return self._number("<d", negligible=3)
            case "y":
                return complex(self._number("<d"), self._number("<d"))
            case "l" if abs(count := self._int()) <= _LONGEST_INTEGER:
                size = sum(self._number("<H") << 15 * place for place in range(abs(count)))
                return -size if count < 0 else size
            case "s":
                return self._take(self._int())
            case "z" | "Z":
                return self._take(self._take(1)[0]).decode(errors="replace")
            case "a" | "A" | "t" | "u":
                return self._take(self._int()).decode(errors="replace")
            case "(" | ")" | ">":
                count = self._take(1)[0] if kind == ")" else self._int()
                items = tuple(self.item(depth) for _ in range(count))
                # Only `in` takes a frozenset, and it is never converted.
                return NotImplemented if kind == ">" else items
            case "r" if 0 <= (place := self._int()) < len(self._referred):
                return self._referred[place]
            case "c":
                return self._code(depth)
            case _ if kind in _SINGLETONS:
                return _SINGLETONS[kind]
        raise _MalformedError

    def _code(self, depth: int) -> Code:
        def field(kind: type) -> Any:
            if type(value := self.item(depth)) is not kind:
                raise _MalformedError
            return value

        def names() -> tuple[str, ...]:
            items = field(tuple)
            if any(type(name) is not str for name in items):
                raise _MalformedError
            return tuple(items)

        layout = self._layout
        counts = [self._int() for _ in range(6 if layout == "3.8" else 5)]
        positional, keyword_only = counts[0], counts[1 if layout == "3.6" else 2]
        instructions, constants, used, variables = field(bytes), field(tuple), names(), names()
        if layout == "3.11":
            kinds = zip(variables, field(bytes), strict=False)
            free, cells = tuple(name for name, kind in kinds if kind & _IS_FREE), variables
        else:
            free = names()
            cells = names() + free
        file, name = field(str), field(str)
        if layout == "3.11":
            field(str)  # its qualified name
        self._int(), field(bytes)  # its lines
        if layout == "3.11":
            field(bytes)  # where its handlers start, whose instructions are refused
        if not 0 <= positional <= positional + keyword_only <= len(variables):
            raise _MalformedError
        parameters = variables[: positional + keyword_only]
        head = layout, name, counts[-1], parameters, positional
        return Code(*head, instructions, constants, used, variables, cells, free, file)
