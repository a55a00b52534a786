"""Reads a FlatBuffer that cannot be trusted: every offset and length is checked."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tucano.errors import InvalidModelError
from tucano.formats.tflite.packer import OFFSET, Layout
from tucano.ir import Array

T = TypeVar("T")
# The fields that a table has. An offset is given as the position that it points to.
Fields: TypeAlias = dict[str, Any]

# Stands for the fields that the layout does not know.
UNKNOWN_FIELDS = "?"
# Vectors may be shared, so a small file can describe a vast model. Real ones stay far below this.
_REREADS = 64
_FREE_BYTES = 16 << 20


def damaged(cause: str) -> InvalidModelError:
    """The error for a file whose tables make no sense."""
    return InvalidModelError(f"the file is damaged: {cause}", "Download or copy it again.")


def pick(items: Sequence[T], index: int, what: str) -> T:
    """The item at an index that a file gives. `what` is its noun in the error."""
    if not 0 <= index < len(items):
        raise damaged(f"it refers to {what} {index}, but has {len(items)}")
    return items[index]


class Unpacker:
    """A position of None is an absent field, which reads as empty."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.data = data
        self._size = len(data)
        self._allowance = _FREE_BYTES + _REREADS * self._size
        self._plans: dict[tuple[Layout, int], list[tuple[str, int, Any, bool]]] = {}

    def check(self, start: int, length: int) -> None:
        if start < 0 or start + length > self._size:
            raise damaged("it is truncated, or an offset points outside it")

    def take(self, start: int, length: int) -> bytes:
        self.check(start, length)
        self._allowance -= length
        if self._allowance < 0:
            raise damaged("it describes far more than it holds")
        return self.data[start : start + length]

    def root(self, layout: Layout) -> Fields:
        return self.table(layout, int.from_bytes(self.take(0, 4), "little"))

    def table(self, layout: Layout, position: int | None) -> Fields:
        if position is None:
            return {}
        vtable = position - int.from_bytes(self.take(position, 4), "little", signed=True)
        if (plan := self._plans.get((layout, vtable))) is None:
            plan = self._plans[layout, vtable] = self._plan(layout, vtable)
        data = self.data
        if plan:
            self.check(position + plan[-1][1], plan[-1][2].size)
        return {
            name: field.unpack_from(data, position + at)[0] + position + at
            if far
            else field.unpack_from(data, position + at)[0]
            for name, at, field, far in plan
        }

    def _plan(self, layout: Layout, vtable: int) -> list[tuple[str, int, Any, bool]]:
        """The fields that are present, with the one that ends last at the end."""
        length = int.from_bytes(self.take(vtable, 2), "little")
        count = max(length // 2 - 2, 0)
        positions = struct.unpack(f"<{count}H", self.take(vtable + 4, 2 * count))
        plan = [
            (name, at, struct.Struct("<" + format.replace(OFFSET, "I")), format == OFFSET)
            for name, format, at in zip(layout.slots, layout.formats, positions, strict=False)
            if at
        ]
        if any(positions[len(layout.formats) :]):
            plan.append((UNKNOWN_FIELDS, 0, struct.Struct("B"), False))
        return sorted(plan, key=lambda field: field[1] + field[2].size)

    def span(self, position: int | None, width: int = 1) -> tuple[int, int]:
        """Where a vector's elements start, and their number."""
        if position is None:
            return 0, 0
        count = int.from_bytes(self.take(position, 4), "little")
        self.check(position + 4, count * width)
        return position + 4, count

    def blob(self, position: int | None) -> bytes:
        return self.take(*self.span(position))

    def text(self, position: int | None) -> str:
        return self.blob(position).decode(errors="surrogateescape")

    def numbers(self, position: int | None, format: str = "i") -> tuple[Any, ...]:
        width = struct.calcsize(format)
        start, count = self.span(position, width)
        return struct.unpack(f"<{count}{format}", self.take(start, count * width))

    def array(self, position: int | None, dtype: Any) -> Array:
        width = np.dtype(dtype).itemsize
        start, count = self.span(position, width)
        return np.frombuffer(self.take(start, count * width), dtype)

    def positions(self, position: int | None) -> list[int]:
        """Where the elements of a vector of tables are."""
        offsets = enumerate(self.numbers(position, "I"), 1)
        return [(position or 0) + 4 * i + offset for i, offset in offsets]

    def tables(self, layout: Layout, position: int | None) -> list[Fields]:
        return [self.table(layout, element) for element in self.positions(position)]
