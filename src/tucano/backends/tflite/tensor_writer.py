"""Numbers, names and packs the tensors of one subgraph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tucano.errors import UnsupportedError
from tucano.formats.tflite import schema
from tucano.formats.tflite.buffer_writer import PENDING, Buffers
from tucano.formats.tflite.memory_plan import SPARE_TENSORS, UNPLANNED, UNREACHABLE
from tucano.formats.tflite.options import dtype_code
from tucano.formats.tflite.packer import Packer
from tucano.formats.tflite.storage import INDEX_TYPES, SparseTensor, initial_size
from tucano.ir import Array, DType, Quantization, Tensor, TensorType, Value, constant
from tucano.ops import ReadVariable

_LONGEST_NAME = 60
_LONGEST_STEM = 16
_LARGEST_SIZE = (1 << 31) - 1


class Entry(NamedTuple):
    """All of a tensor but its name. `buffer` is an index, or data that is still to be streamed."""

    type: TensorType
    buffer: int | Tensor = 0
    sparse: SparseTensor | None = None
    is_variable: bool = False


class TensorList:
    def __init__(self, packer: Packer, buffers: Buffers, has_names: bool = True) -> None:
        self._has_names = has_names
        self._packer = packer
        self._buffers = buffers
        self.entries: list[Entry] = []
        self._labels: list[str] = []
        self._exact_names: dict[int, str] = {}
        self._indices: dict[Value | None, int] = {None: -1}
        self._constants: dict[Entry, int] = {}
        self._spares: list[int] = []
        self._fields: dict[TensorType, dict[str, Any]] = {}

    def add(self, entry: Entry, label: str) -> int:
        self.entries.append(entry)
        self._labels.append(label)
        return len(self.entries) - 1

    def define(self, value: Value, is_variable: bool = False) -> int:
        type = value.type
        if isinstance(value.producer, ReadVariable) and type.static_shape is None:
            type = type.with_shape(None)  # else the kernel would keep to the stored size
        index = self.add(Entry(type, 0, None, is_variable), value.label)
        self._indices[value] = index
        return index

    def index(self, value: Value | None) -> int:
        """The number of a value that is defined already, or constant. -1 if it is absent."""
        if (index := self._indices.get(value)) is not None:
            return index
        assert value is not None
        entry = self._constant_entry(value)
        if (index := self._constants.get(entry)) is None:
            index = self._constants[entry] = self.add(entry, value.name)
        self._indices[value] = index
        return index

    def _constant_entry(self, value: Value) -> Entry:
        tensor = value.constant
        assert tensor is not None, f"{value} is used before it is computed"
        sparse = tensor if isinstance(tensor, SparseTensor) else None
        return Entry(value.type, self._buffers.add(sparse.values if sparse else tensor), sparse)

    def name_exactly(self, value: Value, name: str) -> int:
        """An input or output of the model. A value that is several keeps its first name."""
        if value.constant is None:
            index = self._indices[value]
        else:
            index = self.add(self._constant_entry(value), name)
        self._exact_names.setdefault(index, name)
        return index

    def add_spares(self) -> None:
        """The tensors that guard an offline memory plan."""
        spare = self._constant_entry(constant([0], DType.INT8))
        self._spares = [self.add(spare, "spare") for _ in range(SPARE_TENSORS)]

    def offsets(self, planned: Mapping[Value, int]) -> list[int]:
        """Each tensor's entry in an offline memory plan."""
        offsets = [UNPLANNED] * len(self.entries)
        for index in self._spares:
            offsets[index] = UNREACHABLE
        for value, index in self._indices.items():
            if value is not None and value in planned:
                offsets[index] = planned[value]
        return offsets

    def pack(self) -> int:
        packer, places = self._packer, []
        taken = set(self._exact_names.values())
        # Blockwise scales join the list on the way.
        for index, (type, buffer, sparse, is_variable) in enumerate(self.entries):
            fields = self._fields.get(type) or self._type_fields(type)
            if (name := self._exact_names.get(index)) is None:
                name = _short_name(self._labels[index], index, taken)
            else:
                # This shows a reader that the file marks its open dimensions.
                fields = fields | {"has_rank": type.shape is not None}
            place = packer.table(
                schema.TENSOR,
                name=packer.text(name) if self._has_names else None,
                buffer=(buffer or None) if isinstance(buffer, int) else PENDING,
                is_variable=is_variable or None,
                sparsity=sparse and self._sparsity(sparse),
                **fields,
            )
            if not isinstance(buffer, int):
                self._buffers.stream_for(place, buffer)
            places.append(place)
        return packer.tables(places)

    def _type_fields(self, type: TensorType) -> dict[str, Any]:
        dims = type.shape or ()
        signature = [d if isinstance(d, int | np.integer) else -1 for d in dims]
        if max(signature, default=0) > _LARGEST_SIZE:
            raise UnsupportedError(f"a tensor of {type} is too large for a .tflite")
        fields = self._fields[type] = {
            "shape": self._packer.numbers([initial_size(d) for d in dims]),
            "type": dtype_code(type.dtype) or None,
            "quantization": type.quantization and self._quantization(type.quantization, len(dims)),
            "shape_signature": self._packer.numbers(signature) if -1 in signature else None,
            "has_rank": None if dims else type.shape is not None,
        }
        return fields

    def _array(self, array: Array) -> int:
        return self._packer.vector(array.tobytes(), array.size, max(array.itemsize, 4))

    def _quantization(self, quantization: Quantization, rank: int) -> int:
        if quantization.block_size:
            return self._blockwise(quantization, rank)
        return self._packer.table(
            schema.QUANTIZATION,
            scale=self._array(quantization.scale),
            zero_point=self._array(quantization.zero_point),
            quantized_dimension=None if quantization.per_tensor else quantization.axis or None,
        )

    def _blockwise(self, quantization: Quantization, rank: int) -> int:
        scales, zero = constant(quantization.stored_scale, name="scales"), quantization.zero_point
        zeros = constant(zero.astype(np.int32), name="zero_points") if zero.any() else None
        details = self._packer.table(
            schema.BLOCKWISE,
            scales=self.index(scales),
            zero_points=self.index(zeros),
            block_size=quantization.block_size,
        )
        return self._packer.table(
            schema.QUANTIZATION,
            details_type=schema.BLOCKWISE_DETAILS,
            details=details,
            # Kernels cut blocks from the last axis, and expect to find 0 here.
            quantized_dimension=None if quantization.axis == rank - 1 else quantization.axis,
        )

    def _sparsity(self, tensor: SparseTensor) -> int:
        packer, levels = self._packer, []
        for size, segments, indices in tensor.levels:
            fields = {"dense_size": size or None}
            if segments is not None and indices is not None:
                fields["format"] = 1
                for name, array in ("segments", segments), ("indices", indices):
                    fields[f"{name}_type"] = INDEX_TYPES.index(array.dtype) + 1
                    fields[name] = packer.table(schema.INDEX_VECTOR, values=self._array(array))
            levels.append(packer.table(schema.DIMENSION, **fields))
        return packer.table(
            schema.SPARSITY,
            traversal_order=packer.numbers(tensor.traversal_order),
            block_map=packer.numbers(tensor.block_map),
            dim_metadata=packer.tables(levels),
        )


def _short_name(label: str, index: int, taken: set[str]) -> str:
    """Some tools know a tensor only by its name, so no two are alike."""
    name = label.partition(";")[0][-_LONGEST_NAME:]
    if not name or name in taken:
        name = f"{name.rpartition('/')[2][:_LONGEST_STEM]}_{index}"
        while name in taken:
            name += "_"
    taken.add(name)
    return name
