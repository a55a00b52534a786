"""Reads a file's tensors: their types, and their data, which stays in the file if it is large."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tflite import schema
from tucano.formats.tflite.options import dtype_of
from tucano.formats.tflite.storage import (
    INDEX_TYPES,
    Level,
    SparseTensor,
    open_size,
    unpack_narrow,
    unpack_strings,
)
from tucano.formats.tflite.unpacker import Fields, Unpacker, damaged, pick
from tucano.ir import (
    ArrayTensor,
    DerivedTensor,
    DType,
    MappedTensor,
    Quantization,
    Shape,
    Tensor,
    TensorType,
)

if TYPE_CHECKING:
    from tucano.formats.tflite.compression import Lookup

_LARGEST_COPIED = 1 << 12
_LARGEST_RANK = 32
_LARGEST_DENSE = 1 << 31


class StoredTensor(NamedTuple):
    """A tensor as the file describes it. `signature` is its `shape_signature`, or empty."""

    name: str
    dtype: DType
    sizes: tuple[int, ...]
    signature: tuple[int, ...]
    # None if the file does not say.
    has_rank: bool | None
    quantization: Quantization | None
    data: Tensor | None
    is_variable: bool
    # The scale on a tensor that is said to be float, for when its kernel makes it an integer.
    unused_quantization: Quantization | None = None

    @property
    def shape(self) -> Shape:
        """The stored shape, with new symbols for its open dimensions."""
        pairs = zip(self.sizes, self.signature or self.sizes, strict=True)
        return tuple(open_size(abs(size)) if min(size, mark) < 0 else size for size, mark in pairs)

    def typed(self, shape: Shape | None) -> TensorType:
        return TensorType(self.dtype, shape, self.quantization)


class _Region(NamedTuple):
    path: Path
    start: int
    length: int


class TensorReader:
    """Reads the tensors of the subgraphs of `model`, a file's root table."""

    def __init__(self, file: Unpacker, path: Path, model: Fields) -> None:
        self._file = file
        self._path = path
        self._model = model
        self._buffers = [self._region(b) for b in file.tables(schema.BUFFER, model.get("buffers"))]
        external = file.tables(schema.EXTERNAL_BUFFER, model.get("external_buffers"))
        self._external = {buffer.get("id", 0): buffer for buffer in external}
        self._data: dict[Any, Tensor] = {}
        self.weight_files: set[Path] = set()

    def _region(self, buffer: Fields) -> _Region:
        if buffer.get("offset", 0) > 1:
            self._file.check(buffer["offset"], buffer.get("size", 0))
            return _Region(self._path, buffer["offset"], buffer.get("size", 0))
        return _Region(self._path, *self._file.span(buffer.get("data")))

    def _external_region(self, id: int) -> _Region:
        if (buffer := self._external.get(id)) is None:
            raise damaged(f"it has no external buffer {id}")
        if (packing := self._file.text(buffer.get("packing"))) not in ("", "unpacked"):
            raise UnsupportedError(f"external weights are packed as {packing!r}")
        groups = self._file.tables(schema.EXTERNAL_GROUP, self._model.get("external_buffer_groups"))
        name = self._file.text(pick(groups, buffer.get("group", 0), "weights file").get("name"))
        start, length, folder = buffer.get("offset", 0), buffer.get("length", 0), self._path.parent
        try:
            if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
                raise InvalidModelError(f"its weights file {name!r} lies outside its folder")
            whole = path.is_file() and start + length <= path.stat().st_size
        except (OSError, ValueError):
            whole = False
        if not whole:
            cause = f"its weights file {name!r} is missing or truncated"
            raise InvalidModelError(cause, "Copy that file next to the model.")
        self.weight_files.add(path)
        return _Region(path, start, length)

    def buffer(self, index: int) -> bytes:
        return self._file.take(*pick(self._buffers, index, "buffer")[1:])

    def read_all(
        self, position: int | None, encoded: Collection[int], lookups: Mapping[int, Lookup]
    ) -> list[StoredTensor]:
        """The `encoded` tensors are bytes, which may still bear the scales of what they encode."""
        tables = self._file.tables(schema.TENSOR, position)
        for index in encoded:
            pick(tables, index, "tensor").pop("quantization", None)
        return [self._read(table, tables, lookups.get(i)) for i, table in enumerate(tables)]

    def _read(self, table: Fields, others: list[Fields], lookup: Lookup | None) -> StoredTensor:
        file, name = self._file, self._file.text(table.get("name"))
        try:
            dtype, sizes = dtype_of(table.get("type", 0)), file.numbers(table.get("shape"))
            signature = file.numbers(table["shape_signature"]) if "shape_signature" in table else ()
            if len(sizes) > _LARGEST_RANK or len(signature) not in (0, len(sizes)):
                raise damaged("a tensor's shape makes no sense")
            quantization = unused_quantization = None
            if "quantization" in table and dtype.is_integer:
                quantization = self._quantization(table["quantization"], sizes, others)
            elif "quantization" in table:
                with suppress(InvalidModelError, UnsupportedError):
                    unused_quantization = self._quantization(table["quantization"], sizes, others)
            if lookup is None:
                data = self._constant(table, dtype, sizes)
            else:
                data = self._looked_up(table, lookup, TensorType(dtype, sizes, quantization))
        except (InvalidModelError, UnsupportedError) as error:
            raise error.at(node=name) from None
        has_rank, is_variable = table.get("has_rank"), table.get("is_variable", False)
        return StoredTensor(
            name,
            dtype,
            sizes,
            signature,
            has_rank,
            quantization,
            data,
            is_variable,
            unused_quantization,
        )

    def _looked_up(self, table: Fields, lookup: Lookup, type: TensorType) -> Tensor:
        from tucano.formats.tflite.compression import looked_up

        if min(type.static_shape or (), default=0) < 0:
            raise damaged(f"a constant cannot be {type}")
        region = pick(self._buffers, table.get("buffer", 0), "buffer")
        packed = self._dense(region, DType.UINT8, [region.length])
        scales = type.quantization
        count, axis = (1, 0) if scales is None else (scales.scale.size, scales.axis)
        return looked_up(packed, lookup.bits, self.buffer(lookup.values), type, count, axis)

    def _constant(self, table: Fields, dtype: DType, sizes: tuple[int, ...]) -> Tensor | None:
        if table.get("external_buffer"):
            region = self._external_region(table["external_buffer"])
        elif index := table.get("buffer"):
            region = pick(self._buffers, index, "buffer")
        else:
            region = _Region(self._path, 0, 0)
        if not region.length and "sparsity" not in table:
            return None
        if min(sizes, default=0) < 0 or (dtype in (DType.RESOURCE, DType.VARIANT)):
            raise damaged(f"a constant cannot be {dtype}{list(sizes)}")
        if "sparsity" in table:
            return self._sparse(table["sparsity"], region, dtype, sizes)
        if (key := (region, dtype, sizes)) not in self._data:
            self._data[key] = self._dense(region, dtype, sizes)
        return self._data[key]

    def _dense(self, region: _Region, dtype: DType, sizes: Sequence[int]) -> Tensor:
        count = math.prod(sizes)
        if dtype is DType.STRING:
            data = self._dense(region, DType.UINT8, [region.length]).numpy().tobytes()
            return ArrayTensor(unpack_strings(data, count).reshape(sizes), dtype)
        if (length := (count * dtype.bits + 7) // 8) > region.length:
            raise damaged(f"a constant of {dtype}{list(sizes)} has {region.length} bytes")
        if dtype.bits < 8:
            packed = self._dense(region, DType.UINT8, [length])
            return DerivedTensor(dtype, sizes, lambda a: unpack_narrow(a, dtype, count), [packed])
        if length > _LARGEST_COPIED or region.path is not self._path:
            return MappedTensor(dtype, sizes, region.path, region.start)
        array = np.frombuffer(self._file.take(region.start, length), dtype.numpy)
        return ArrayTensor(array.reshape(sizes), dtype)

    def _quantization(
        self, position: int, sizes: tuple[int, ...], others: list[Fields]
    ) -> Quantization | None:
        table = self._file.table(schema.QUANTIZATION, position)
        axis = table.get("quantized_dimension", 0)
        if table.get("details_type") == schema.BLOCKWISE_DETAILS:
            return self._blockwise(table.get("details"), sizes, others)
        if table.get("details_type"):
            raise UnsupportedError("custom and multi-axis quantization are not supported")
        scale = self._file.array(table.get("scale"), "<f4")
        zero = self._file.array(table.get("zero_point"), "<i8")
        if not scale.size:
            return None
        if len(sizes) == 1:
            axis = 0  # old files give a bias the axis of its weights
        fits = scale.size == 1 or (0 <= axis < len(sizes) and sizes[axis] == scale.size)
        if not fits or zero.size not in (0, 1, scale.size):
            raise damaged("a tensor's scales do not fit its shape")
        return Quantization(scale, zero if zero.size else 0, axis if scale.size > 1 else 0)

    def _blockwise(
        self, position: int | None, sizes: tuple[int, ...], others: list[Fields]
    ) -> Quantization:
        details = self._file.table(schema.BLOCKWISE, position)
        if self._file.numbers(details.get("block_shape")):
            raise UnsupportedError("quantization in blocks over several axes is not supported")
        block = details.get("block_size", 0)

        def parameter(name: str) -> Any:
            table = pick(others, details.get(name, 0), "tensor")
            shape = self._file.numbers(table.get("shape"))
            data = self._constant(table, dtype_of(table.get("type", 0)), shape)
            if not data or data.size * block != math.prod(sizes) or data.dtype.kind not in "fiu":
                raise damaged("a tensor's blockwise scales do not fit its shape")
            return data.numpy()

        scale = parameter("scales")
        zero = (
            parameter("zero_points") if details.get("zero_points", 0) >= 0 else np.zeros_like(scale)
        )
        shapes = [
            (*sizes[:a], size // block, *sizes[a + 1 :]) for a, size in enumerate(sizes) if block
        ]
        axis = shapes.index(scale.shape) if scale.shape in shapes and block > 1 else len(sizes) - 1
        if not shapes or sizes[axis] % block:
            raise damaged("a tensor's blocks do not fit its shape")
        return Quantization(scale.reshape(shapes[axis]), zero.reshape(shapes[axis]), axis, block)

    def _sparse(
        self, position: int, region: _Region, dtype: DType, sizes: tuple[int, ...]
    ) -> SparseTensor:
        file = self._file
        table = file.table(schema.SPARSITY, position)
        order, blocks = (file.numbers(table.get(name)) for name in ("traversal_order", "block_map"))
        levels = [self._level(d) for d in file.tables(schema.DIMENSION, table.get("dim_metadata"))]
        if sorted(order) != list(range(len(sizes) + len(blocks))) or len(levels) != len(order):
            raise damaged("a sparse tensor's dimensions do not fit its shape")
        if math.prod(sizes) > _LARGEST_DENSE or dtype is DType.STRING:
            raise UnsupportedError(f"a sparse tensor of {dtype}{list(sizes)} is not supported")
        tensor = SparseTensor(sizes, Tensor(dtype, ()), order, blocks, levels)
        count = 1
        for (_, segments, indices), (size, _) in zip(levels, tensor.extents(), strict=True):
            if segments is None or indices is None:
                count *= size
                continue
            steps = np.diff(segments.astype(np.int64), prepend=0)
            inside = not indices.size or 0 <= indices.min() <= indices.max() < size
            if len(segments) != count + 1 or steps[0] or steps.min() < 0 or not inside:
                raise damaged("a sparse tensor's indices point outside it")
            if (count := int(segments[-1])) != len(indices):
                raise damaged("a sparse tensor's indices are incomplete")
        tensor.values = self._dense(region, dtype, [count])
        return tensor

    def _level(self, dimension: Fields) -> Level:
        vectors = []
        for name in ("segments", "indices") if dimension.get("format") else ():
            dtype = pick(INDEX_TYPES, dimension.get(f"{name}_type", 0) - 1, "index type")
            vector = self._file.table(schema.INDEX_VECTOR, dimension.get(name))
            vectors.append(self._file.array(vector.get("values"), dtype))
        return Level(dimension.get("dense_size", 0), *vectors)
