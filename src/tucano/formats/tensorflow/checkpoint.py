"""Checkpoints. Data is mapped when it is needed, and its checksum verified as it goes by."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from tucano.errors import InvalidModelError, UnsupportedError, context
from tucano.files import require_inside
from tucano.formats.crc32c import crc32c
from tucano.formats.tensorflow import tensors
from tucano.formats.tensorflow.schema.checkpoint_pb2 import BundleEntryProto, BundleHeaderProto
from tucano.formats.tensorflow.sstable import masked_crc, read_table
from tucano.formats.wire import COPY_AGAIN, part_size
from tucano.ir import Array, ArrayTensor, DerivedTensor, DType, MappedTensor, Tensor

M = TypeVar("M", BundleEntryProto, BundleHeaderProto)
# For each axis, a start and a length. A length of -1 is the whole axis.
Extents: TypeAlias = Sequence[tuple[int, int]]


class CheckedTensor(MappedTensor):
    """Mapped data whose checksum is verified the first time that it is read."""

    __slots__ = ("_crc", "_key")

    def __init__(self, entry: BundleEntryProto, path: Path, key: str) -> None:
        dtype, shape = tensors.dtype_from_proto(entry.dtype), tensors.stored_shape(entry.shape)
        super().__init__(dtype, shape, path, entry.offset)
        self._key = key
        self._crc: int | None = entry.crc32c

    def numpy(self) -> Array:
        array = super().numpy()
        if self._crc is not None:
            self._verify(crc32c(array.reshape(-1).view(np.uint8)))
        return array

    def chunks(self) -> Iterator[Array]:
        crc = 0
        for chunk in super().chunks():
            if self._crc is not None:
                crc = crc32c(chunk.view(np.uint8), crc)
            yield chunk
        self._verify(crc)

    def _verify(self, crc: int) -> None:
        if self._crc is not None:
            _check_crc(crc, self._crc, self._key, self.path)
        self._crc = None


def _check_crc(crc: int, stored: int, key: str, path: Path) -> None:
    if masked_crc(crc) != stored:
        raise InvalidModelError(f"the checksum of variable {key!r} fails", COPY_AGAIN, file=path)


class Checkpoint:
    """The files `<prefix>.index` and `<prefix>.data-*`. Nothing is opened before it is needed."""

    def __init__(self, prefix: Path, graph_file: Path | None = None) -> None:
        self._prefix = prefix
        self._index = Path(f"{prefix}.index")
        self._graph_file = graph_file or self._index
        self._shards: dict[int, tuple[Path, int]] = {}
        # What errors call a variable, by its key, where the key itself says too little.
        self.names: dict[bytes, str] = {}

    @cached_property
    def _entries(self) -> dict[bytes, bytes]:
        if not self._index.exists() and self._prefix.is_file():
            cause = "this checkpoint is in the single-file format of TensorFlow before 0.12"
            raise UnsupportedError(cause, "Restore it and save it again.", file=self._prefix)
        require_inside(self._index, self._graph_file)
        part_size(self._index, "the checkpoint's index")
        return read_table(self._index.read_bytes())

    @cached_property
    def _header(self) -> BundleHeaderProto:
        header = self._entry(BundleHeaderProto, b"", "its header")
        if header.endianness != BundleHeaderProto.LITTLE:
            raise UnsupportedError("the checkpoint is big-endian", "Save it on another machine.")
        return header

    def __contains__(self, key: bytes) -> bool:
        with context(file=self._index):
            return key in self._entries

    def _entry(self, kind: type[M], key: bytes, what: str) -> M:
        if key not in self._entries:
            remedy = "Use the checkpoint that was saved with this graph."
            raise InvalidModelError(f"the checkpoint lacks {what}", remedy)
        try:
            return kind.FromString(self._entries[key])
        except DecodeError as error:
            raise InvalidModelError(f"the entry for {what} is damaged", COPY_AGAIN) from error

    def tensor(self, key: bytes, spec: bytes = b"") -> Tensor:
        """A variable, or the part of it that a `spec` such as `200 2 0,100:-` names."""
        name = key.decode(errors="replace").removesuffix("/.ATTRIBUTES/VARIABLE_VALUE")
        name = self.names.get(key) or name
        with context(file=self._index):
            entry = self._entry(BundleEntryProto, key, f"the variable {name!r}")
            if not (spec or entry.slices):
                return self._stored(entry, name)
            shape = tensors.stored_shape(entry.shape)
            parts = [] if entry.slices else [(_box([(0, -1)] * len(shape), shape, name), entry)]
            for part in entry.slices:
                extents = [(e.start, e.length if e.HasField("length") else -1) for e in part.extent]
                box, what = _box(extents, shape, name), f"a part of the variable {name!r}"
                parts.append((box, self._entry(BundleEntryProto, _slice_key(key, extents), what)))
            wanted = _box(_parse_spec(spec, shape, name), shape, name)
            return _assemble(wanted, [(box, self._stored(part, name)) for box, part in parts], name)

    def _stored(self, entry: BundleEntryProto, name: str) -> Tensor:
        if entry.shard_id not in self._shards:
            path = Path(f"{self._prefix}.data-{entry.shard_id:05}-of-{self._header.num_shards:05}")
            require_inside(path, self._graph_file)
            self._shards[entry.shard_id] = path, part_size(path, "this shard of the checkpoint")
        path, size = self._shards[entry.shard_id]
        if not 0 <= entry.offset <= entry.offset + entry.size <= size:
            cause = f"the file is cut short: it ends before the variable {name!r} does"
            raise InvalidModelError(cause, COPY_AGAIN, file=path)
        tensor = CheckedTensor(entry, path, name)
        if tensor.dtype is DType.STRING:
            return _strings(entry, path, name)
        if tensor.dtype.numpy.hasobject:
            raise UnsupportedError(f"the variable {name!r} is of type {tensor.dtype}")
        if tensor.size * tensor.dtype.numpy.itemsize != entry.size:
            raise InvalidModelError(f"the size of {name!r} does not fit its shape", COPY_AGAIN)
        return tensor


def _strings(entry: BundleEntryProto, path: Path, name: str) -> Tensor:
    data = MappedTensor(DType.UINT8, [entry.size], path, entry.offset).numpy().tobytes()
    shape = tensors.stored_shape(entry.shape)
    strings = tensors.split_strings(data, math.prod(shape), gap=4)
    # The checksum takes the lengths as 32-bit numbers, and then the rest as it is.
    lengths = np.array([len(string) for string in strings], "<u4")
    rest = data[len(data) - int(lengths.sum()) - 4 :]
    _check_crc(crc32c(lengths.tobytes() + rest), entry.crc32c, name, path)
    return ArrayTensor(strings.reshape(shape))


def _parse_spec(spec: bytes, shape: tuple[int, ...], name: str) -> Extents:
    if not spec:
        return [(0, -1)] * len(shape)
    try:
        *sizes, axes = spec.split()
        if tuple(map(int, sizes)) != shape:
            raise ValueError
        pairs = [(b"0", b"-1") if axis == b"-" else axis.split(b",") for axis in axes.split(b":")]
        return [(int(start), int(length)) for start, length in pairs]
    except ValueError:
        raise _misfit(name) from None


def _misfit(name: str) -> InvalidModelError:
    cause = f"the parts of the variable {name!r} do not fit together"
    return InvalidModelError(cause, "Use the checkpoint that was saved with this graph.")


def _box(extents: Extents, shape: tuple[int, ...], name: str) -> list[range]:
    pairs = zip(extents, shape, strict=False)
    box = [range(size) if n == -1 else range(start, start + n) for (start, n), size in pairs]
    if len(extents) != len(shape) or not all(
        0 <= axis.start <= axis.stop <= size for axis, size in zip(box, shape, strict=True)
    ):
        raise _misfit(name)
    return box


def _slice_key(key: bytes, extents: Extents) -> bytes:
    escaped = b"".join({0: b"\x00\xff", 255: b"\xff\x00"}.get(c, bytes([c])) for c in key)
    rank = bytes([1, len(extents)]) if extents else b"\x00"
    numbers = (_ordered_number(number) for extent in extents for number in extent)
    return b"".join([b"\x00", escaped, b"\x00\x01", rank, *numbers])


def _ordered_number(number: int) -> bytes:
    """As many leading one bits as it has bytes, so that keys sort as their numbers do."""
    if number < 0:
        return bytes([0x80 + number])
    size = number.bit_length() // 7 + 1
    return (((1 << size) - 1) << 7 * size | number).to_bytes(size, "big")


def _assemble(wanted: list[range], parts: list[tuple[list[range], Tensor]], name: str) -> Tensor:
    def within(inner: list[range], outer: list[range]) -> tuple[slice, ...]:
        pairs = zip(inner, outer, strict=True)
        return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)

    copies, covered = [], 0
    for box, tensor in parts:
        if tensor.shape != tuple(map(len, box)) or tensor.dtype is not parts[0][1].dtype:
            raise _misfit(name)
        if box == wanted:
            return tensor
        pairs = zip(box, wanted, strict=True)
        common = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs]
        if all(common):
            copies.append((within(common, wanted), tensor, within(common, box)))
            covered += math.prod(map(len, common))
    dtype, shape = parts[0][1].dtype, tuple(map(len, wanted))
    if covered != math.prod(shape):
        raise _misfit(name)

    def compute() -> Array:
        whole = np.zeros(shape, dtype.numpy)
        for destination, tensor, source in copies:
            whole[destination] = tensor.numpy()[source]
        return whole

    return DerivedTensor(dtype, shape, compute)
