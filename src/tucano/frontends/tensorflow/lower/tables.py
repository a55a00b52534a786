"""Hash tables whose contents are settled when the model is loaded.

The kernel maps only string to int64 and int64 to string. Other tables find a key's position among
constant keys, and gather the value that is there.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tucano.errors import InvalidModelError, UnsupportedError, context
from tucano.frontends.tensorflow.lower.registry import ValueOrHandle, as_value, lowers
from tucano.frontends.tensorflow.lower.resources import Resource, Resources
from tucano.ir import Array, DType, Value
from tucano.ops import Builder, Hashtable, HashtableFind, HashtableImport

_WHOLE_LINE, _LINE_NUMBER = -2, -1
# Integer keys index an array directly if that has at most this many slots, or four for each key.
_SMALL_RANGE = 256
_INITIALIZERS = re.compile(r"InitializeTable|LookupTableImport")


class Table(Resource):
    noun = "hash table"

    def __init__(self, resources: Resources, name: str) -> None:
        super().__init__(resources, name)
        self.number = len(resources)
        self.nodes: set[str] = set()
        self.key_dtype = self.value_dtype = DType.UNKNOWN
        self.is_mutable = False
        # The keys that mark the free slots of a dense table.
        self.free_keys: list[Any] = []
        self._load: Callable[[], tuple[Array, Array]] | None = None
        self._contents: tuple[Array, Array] | None = None

    @property
    def identity(self) -> int:
        return self.number

    def fill(self, b: Builder, load: Callable[[], tuple[Array, Array]]) -> None:
        """Say where the contents come from. They are read only if the table is used."""
        if self.is_mutable and not self.resources.initializing:
            raise UnsupportedError("a .tflite cannot change a hash table")
        self.note_first_value(b)
        if self.is_mutable or self._load is None:
            self._load = load

    def contents(self) -> tuple[Array, Array]:
        """The keys, sorted and unique, and their values."""
        if self._contents is None:
            self._find_initializer()
            keys, values = self._load() if self._load else self._empty()
            if keys.ndim != 1 or keys.shape != values.shape[:1]:
                raise UnsupportedError(f"the table {self.name!r} has not one value for each key")
            for array, dtype in (keys, self.key_dtype), (values, self.value_dtype):
                if (array.dtype == object) != (dtype is DType.STRING):
                    cause = f"the table {self.name!r} is filled with {DType.of(array.dtype)}"
                    raise InvalidModelError(f"{cause}, not {dtype}")
            used = ~np.isin(keys, self.free_keys) if self.free_keys else slice(None)
            keys, values = keys[used], values[used]
            unique, last, group = np.unique(keys[::-1], return_index=True, return_inverse=True)
            chosen = values[::-1][last]
            agree = np.array_equal(chosen[group], values[::-1], equal_nan=values.dtype.kind == "f")
            if not (agree or self.is_mutable):
                raise InvalidModelError(f"the table {self.name!r} has two values for one key")
            self._contents = unique, chosen
        return self._contents

    def _find_initializer(self) -> None:
        self.resources.restore()
        if self._load is None:  # a plain graph does not say what to run first
            self.resources.run_initializers(
                [
                    name
                    for name, node in self.resources.program.nodes.items()
                    if _INITIALIZERS.match(node.op) and node.inputs
                    if node.inputs[0][0] in self.nodes
                ]
            )
        if self.unknown_writer:
            raise UnsupportedError(f"the table {self.name!r} is filled by {self.unknown_writer}")

    def _empty(self) -> tuple[Array, Array]:
        if not self.is_mutable:
            remedy = "Convert the SavedModel, or keep the table's initializer in the frozen graph."
            raise InvalidModelError(f"nothing fills the table {self.name!r}", remedy)
        raise UnsupportedError(f"the table {self.name!r} is filled only while the model runs")

    @property
    def is_direct(self) -> bool:
        """Whether the kernel's table holds the values themselves, and not their positions."""
        if self.contents()[1].ndim != 1:
            return False
        if self.key_dtype is DType.STRING:
            return self.value_dtype in (DType.INT32, DType.INT64)
        return self.value_dtype is DType.STRING

    def handle(self, b: Builder) -> Value:
        if self.key_dtype is DType.STRING:
            return b.add(Hashtable(self.number, DType.STRING, DType.INT64))
        return b.add(Hashtable(self.number, DType.INT64, DType.STRING))

    def initialize(self, b: Builder) -> None:
        keys, values = self.contents()
        stored = [keys, values if self.is_direct else np.arange(len(keys))]
        constants = [b.constant(a if a.dtype == object else a.astype(np.int64)) for a in stored]
        b.add_all(HashtableImport(self.handle(b), *constants))


def _table(x: ValueOrHandle) -> Table:
    if not isinstance(x, Table):
        raise UnsupportedError("which table this is cannot be told before the model runs")
    return x


def _array(b: Builder, x: ValueOrHandle) -> Array:
    if (array := as_value(b, x).array) is None:
        raise UnsupportedError("the table's contents are not constant")
    return array


@lowers("HashTable", "HashTableV2", "MutableHashTable", "MutableHashTableV2")
@lowers("MutableHashTableOfTensors", "MutableHashTableOfTensorsV2")
@lowers("MutableDenseHashTable", "MutableDenseHashTableV2")
def declare(
    b: Builder,
    *free_keys: Value,
    op: str,
    node: str,
    resources: Resources,
    key_dtype: DType,
    value_dtype: DType,
    container: str,
    shared_name: str,
) -> Table:
    if key_dtype not in (DType.STRING, DType.INT32, DType.INT64):
        raise UnsupportedError(f"a table cannot have keys of {key_dtype}")
    table = resources.find(Table, node, container, shared_name)
    table.nodes.add(node)
    table.key_dtype, table.value_dtype = key_dtype, value_dtype
    table.is_mutable = op.startswith("Mutable")
    if any(key.type.shape != () for key in free_keys):
        raise UnsupportedError("the table's keys are vectors")
    table.free_keys = [_array(b, key).item() for key in free_keys]
    return table


@lowers("InitializeTable", "InitializeTableV2", handles=True)
@lowers("LookupTableImport", "LookupTableImportV2", handles=True)
def import_contents(
    b: Builder, handle: ValueOrHandle, keys: ValueOrHandle, values: ValueOrHandle
) -> None:
    table = _table(handle)
    # Tensors of the checkpoint stay unread for now; a variable is read at this point.
    sides = [as_value(b, x) if isinstance(x, Resource) else x for x in (keys, values)]
    if any(isinstance(side, Value) and side.constant is None for side in sides):
        raise UnsupportedError("the table's contents are not constant")

    def load() -> tuple[Array, Array]:
        key_array, value_array = (_array(b, side) for side in sides)
        if table.free_keys and value_array.shape[1:] == (1,):  # a dense table stores columns
            value_array = value_array[:, 0]
        return key_array.reshape(-1) if table.free_keys else key_array, value_array

    table.fill(b, load)


@lowers("InitializeTableFromTextFile", "InitializeTableFromTextFileV2", handles=True)
def import_text_file(
    b: Builder,
    handle: ValueOrHandle,
    filename: ValueOrHandle,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    table, names = _table(handle), _array(b, filename)
    if names.size != 1 or names.dtype != object:
        raise InvalidModelError("the name of the table's file is not one string")
    name = names.item()
    separator = delimiter.encode(errors="surrogateescape")

    def column(lines: list[bytes], index: int, dtype: DType) -> Array:
        if index == _LINE_NUMBER:
            return (np.arange(len(lines)) + offset).astype(dtype.numpy)
        cells = lines if index == _WHOLE_LINE else [line.split(separator)[index] for line in lines]
        if dtype is DType.STRING:
            return np.array(cells, object)
        numbers = [float(cell) if dtype.is_float else int(cell) for cell in cells]
        # TensorFlow adds the offset to parsed numbers only if they are 32-bit integers.
        return np.array(
            [n + offset for n in numbers] if dtype is DType.INT32 else numbers, dtype.numpy
        )

    def load() -> tuple[Array, Array]:
        path = table.resources.asset(name.decode(errors="replace"))
        with context(file=path):
            lines = _lines(path.read_bytes(), vocab_size)
            try:
                keys = column(lines, key_index, table.key_dtype)
                return keys, column(lines, value_index, table.value_dtype)
            except (IndexError, ValueError, OverflowError) as error:
                cause = f"a line does not have the columns that the table needs ({error})"
                raise InvalidModelError(cause, "Mend the file.") from error

    table.fill(b, load)


def _lines(data: bytes, count: int) -> list[bytes]:
    """A `count` of -1 asks for all of them."""
    lines = data.replace(b"\r", b"").removesuffix(b"\n").split(b"\n") if data else []
    if len(lines) < count:
        raise InvalidModelError(f"the table needs {count} lines, but the file has {len(lines)}")
    lines = lines if count < 0 else lines[:count]
    if b"" in lines:
        raise InvalidModelError(f"line {lines.index(b'') + 1} is empty", "Mend the file.")
    return lines


@lowers("LookupTableSize", "LookupTableSizeV2", handles=True)
def size(b: Builder, table: ValueOrHandle) -> Value:
    return b.constant(len(_table(table).contents()[0]), DType.INT64)


@lowers("LookupTableFind", "LookupTableFindV2", handles=True)
def find(
    b: Builder, handle: ValueOrHandle, wanted: ValueOrHandle, fallback: ValueOrHandle
) -> Value:
    table, queries, default = _table(handle), as_value(b, wanted), as_value(b, fallback)
    keys, values = table.contents()
    if (queries.dtype, default.dtype) != (table.key_dtype, table.value_dtype):
        cause = f"the table {table.name!r} maps {table.key_dtype} to {table.value_dtype}"
        raise InvalidModelError(f"{cause}, not {queries.dtype} to {default.dtype}")
    row = values.shape[1:]
    if default.type.shape not in (row, (1,)):
        raise UnsupportedError("the lookup has a default of its own for each key")
    if not len(keys):
        sizes = b.concat([b.shape_of(queries), b.vector(row)])
        return b.broadcast_to(b.reshape(default, row), sizes)
    if table.is_direct:
        found = b.add(HashtableFind(table.handle(b), _wide(b, queries), _wide(b, default)))
        return b.cast(found, table.value_dtype)
    if table.key_dtype is DType.STRING:
        absent = b.constant(len(keys), DType.INT64)
        positions = b.add(HashtableFind(table.handle(b), queries, absent))
    else:
        positions = _positions(b, keys, queries)
    choices = b.concat([b.constant(values, table.value_dtype), b.reshape(default, [1, *row])])
    return b.gather(choices, positions)


def _wide(b: Builder, x: Value) -> Value:
    return x if x.dtype is DType.STRING else b.cast(x, DType.INT64)


def _positions(b: Builder, keys: Array, queries: Value) -> Value:
    """Where each query is among the sorted keys, or `len(keys)`."""
    count, low, high = len(keys), int(keys[0]), int(keys[-1])
    least, greatest = queries.dtype.limits
    if high - low < max(_SMALL_RANGE, 4 * count) and least < low and high < greatest:
        slots = np.full(high - low + 3, count, np.int32)
        slots[keys - keys[0] + 1] = np.arange(count)
        return b.gather(b.constant(slots), b.clip(queries, low - 1, high + 1) - (low - 1))
    # A binary search for the last key that is not above the query.
    steps = (count - 1).bit_length()
    padded = b.constant(np.pad(keys, (0, 2**steps - count), "edge"), queries.dtype)
    position = b.constant(0)
    for step in reversed(range(steps)):
        further = position + 2**step
        position = b.select(b.gather(padded, further) <= queries, further, position)
    found = b.equal(b.gather(padded, position), queries)
    return b.select(found, b.minimum(position, count - 1), count)
