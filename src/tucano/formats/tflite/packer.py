"""Builds a FlatBuffer, back to front, with one `struct` call a table.

The flatbuffers package makes several Python calls for each field, which is ten times slower.
A place in the buffer is its distance from the end.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

ALIGNMENT = 16
OFFSET = "o"


class Layout:
    """A table's fields in slot order, as `name:format` or, for an offset, as just `name`."""

    def __init__(self, fields: str) -> None:
        pairs = [field.partition(":") for field in fields.split()]
        self.slots = {name: slot for slot, (name, _, _) in enumerate(pairs)}
        self.formats = [format or OFFSET for _, _, format in pairs]


class _Plan(NamedTuple):
    """How tables with one set of fields are packed."""

    packing: struct.Struct
    # Each field's name, its position in the table, and whether it is an offset.
    fields: list[tuple[str, int, bool]]
    vtable: int
    has_wide_fields: bool


class Packer:
    """Equal vectors, strings and vtables are stored once."""

    def __init__(self, tail: bytes = b"") -> None:
        """New tables may refer to what is in `tail`, an earlier buffer."""
        self._pieces = [tail + bytes(-len(tail) % ALIGNMENT)]
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._vectors: dict[tuple[bytes, int, int], int] = {}
        self.size = len(self._pieces[0])

    def _prepend(self, piece: bytes) -> int:
        self._pieces.append(piece)
        self.size += len(piece)
        return self.size

    def vector(self, data: bytes, count: int, alignment: int = 4) -> int:
        key = data, count, alignment
        if (place := self._vectors.get(key)) is None:
            padding = bytes(-(self.size + len(data)) % alignment)
            place = self._vectors[key] = self._prepend(count.to_bytes(4, "little") + data + padding)
        return place

    def numbers(self, values: Sequence[Any], format: str = "i") -> int:
        data = struct.pack(f"<{len(values)}{format}", *values)
        return self.vector(data, len(values), 8 if format in "qQd" else 4)

    def text(self, text: str) -> int:
        data = text.encode(errors="surrogateescape")
        return self.vector(data + b"\0", len(data))

    def tables(self, places: Sequence[int]) -> int:
        first = self.size + 4 * len(places)
        offsets = [first - 4 * i - place for i, place in enumerate(places)]
        return self._prepend(struct.pack(f"<{len(places) + 1}I", len(places), *offsets))

    def table(self, layout: Layout, **values: Any) -> int:
        """A table of the given fields. Those that are None are left out."""
        key = layout, *[name for name, value in values.items() if value is not None]
        packing, fields, vtable, wide = self._plans.get(key) or self._plan(key)
        if wide and (self.size + packing.size) % 8 == 0:
            self._prepend(bytes(4))
        place = self.size = self.size + packing.size
        row = [place - at - values[name] if far else values[name] for name, at, far in fields]
        self._pieces.append(packing.pack(vtable - place, *row))
        return place

    def _plan(self, key: tuple[Any, ...]) -> _Plan:
        layout, *names = key
        formats = {name: layout.formats[layout.slots[name]] for name in names}
        widths = {name: struct.calcsize(formats[name].replace(OFFSET, "I")) for name in names}
        positions = [0] * (max((layout.slots[name] for name in names), default=-1) + 1)
        fields, size = [], 4
        for name in sorted(names, key=lambda name: -widths[name]):
            positions[layout.slots[name]] = size
            fields.append((name, size, formats[name] == OFFSET))
            size += widths[name]
        row = "".join(formats[name] for name, _, _ in fields).replace(OFFSET, "I")
        vtable = struct.pack(f"<{len(positions) + 2}H", 4 + 2 * len(positions), size, *positions)
        place = self._prepend(vtable + bytes(-len(vtable) % 4))
        packing = struct.Struct(f"<i{row}{-size % 4}x")
        plan = self._plans[key] = _Plan(packing, fields, place, 8 in widths.values())
        return plan

    def finish(self, root: int, identifier: bytes) -> bytearray:
        """The whole buffer. Its length is a multiple of the alignment."""
        padding = bytes(-(self.size + 8) % ALIGNMENT)
        offset = self.size + len(padding) + 8 - root
        self._prepend(offset.to_bytes(4, "little") + identifier + padding)
        return bytearray().join(reversed(self._pieces))


def field_position(buffer: bytearray, place: int, layout: Layout, name: str) -> int:
    """Where a field of a table lies in the finished buffer, so that it can be patched."""
    table = len(buffer) - place
    vtable = table - struct.unpack_from("<i", buffer, table)[0]
    return table + int(struct.unpack_from("<H", buffer, vtable + 4 + 2 * layout.slots[name])[0])
