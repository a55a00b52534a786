"""Ops that join, split, repeat, reverse and pad tensors."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Array, Dim, Index, Symbol, TensorType, UnknownRankError, Value
from tucano.ir.dims import fresh_dims, may_be_negative, normalize_axis, same_dim, same_shape
from tucano.ir.traits import SameScale
from tucano.ops.binary import require_one_dtype
from tucano.ops.enums import MirrorMode
from tucano.ops.kinds import Mover
from tucano.ops.shape import known_axis
from tucano.ops.versions import by_dtype, dtype_version, highest, rank_of


def _common_rank(xs: list[Value]) -> int:
    require_one_dtype(*xs)
    for x in xs:
        if x.type.shape is not None:
            return x.rank
    raise UnknownRankError


class Concatenation(Mover, builtin="CONCATENATION", options="ConcatenationOptions"):
    """Joins along an axis that the operands have."""

    xs: list[Value]
    axis: int = 0

    symbolic_operands = slice(None)
    quantization = SameScale()
    version = by_dtype(int8=2, int16=3, uint32=4, int4=5, float16=6, float8=7)

    def infer(self) -> TensorType:
        rank = _common_rank(self.xs)
        axis = normalize_axis(self.axis, rank)
        shapes = [x.dims(rank) for x in self.xs]
        rest = reduce(same_shape, (shape[:axis] + shape[axis + 1 :] for shape in shapes))
        length = sum(shape[axis] for shape in shapes)
        return self.data.type.with_shape((*rest[:axis], length, *rest[axis:]))

    def evaluate(self, *xs: Array) -> Any:
        return np.concatenate(xs, self.axis)


class Pack(Mover, builtin="PACK", options="PackOptions"):
    """Stacks operands of one shape along a new axis."""

    xs: list[Value]
    axis: int = 0

    symbolic_operands = slice(None)
    quantization = SameScale()
    version = by_dtype(int8=2, int16=3, uint32=4, float8=5)

    @property
    def values_count(self) -> int:
        return len(self.inputs)

    def infer(self) -> TensorType:
        rank = _common_rank(self.xs)
        shape = list(reduce(same_shape, (x.dims(rank) for x in self.xs)))
        shape.insert(normalize_axis(self.axis, rank + 1), len(self.inputs))
        return self.data.type.with_shape(shape)

    def evaluate(self, *xs: Array) -> Any:
        return np.stack(xs, self.axis)


class Unpack(Mover, builtin="UNPACK", options="UnpackOptions"):
    """The `num` slices along `axis`, each without that axis."""

    x: Value
    num: int
    axis: int = 0

    quantization = SameScale()
    version = by_dtype(int8=2, uint8=2, bool=3, int16=4, float16=5, bfloat16=5, float8=6)

    def infer(self) -> list[TensorType]:
        if self.x.type.shape is None:
            return [self.x.type] * self.num
        shape = list(self.x.shape)
        same_dim(shape.pop(normalize_axis(self.axis, len(shape))), self.num, "the unpacked counts")
        return [self.x.type.with_shape(shape)] * self.num

    def evaluate(self, x: Array) -> Any:
        rows = np.moveaxis(x, self.axis, 0)
        return [rows[i, ...] for i in range(self.num)]


def _pieces(x: Value, axis: Value, count: int, sizes: list[Dim] | None) -> list[TensorType]:
    """The types of `x` cut into pieces of these sizes, one of which may be -1, or equal ones."""
    if x.type.shape is None or (at := known_axis(axis, x.rank)) is None:
        return [x.type.with_shape(x.type.shape and fresh_dims(x.rank)) for _ in range(count)]
    total = x.shape[at]
    if sizes is None:
        sizes = [total // count] * count
    elif any(map(may_be_negative, sizes)):
        sizes = [size if isinstance(size, int) and size >= 0 else Symbol() for size in sizes]
    else:
        sizes = [total - sum(sizes) - 1 if size == -1 else size for size in sizes]
    same_dim(sum(sizes), total, "the sizes of the pieces and of the whole")
    return [x.type.with_shape((*x.shape[:at], size, *x.shape[at + 1 :])) for size in sizes]


class Split(Mover, builtin="SPLIT", options="SplitOptions"):
    """Equal pieces. The axis is the first operand."""

    axis: Index
    x: Value
    num_splits: int

    quantization = SameScale()
    version = by_dtype(int8=2, int32=3, int16=4, float8=5)

    def infer(self) -> list[TensorType]:
        return _pieces(self.x, self.axis, self.num_splits, None)

    def evaluate(self, axis: Array, x: Array) -> Any:
        return np.split(x, self.num_splits, axis.item())


class SplitV(Mover, builtin="SPLIT_V", options="SplitVOptions"):
    """Pieces of these `sizes`, of which one may be -1 for the rest."""

    x: Value
    sizes: Index
    axis: Index
    num_splits: int

    quantization = SameScale()
    version = by_dtype(int8=2, float8=3)

    def infer(self) -> list[TensorType]:
        sizes = self.sizes.elements or list(fresh_dims(self.num_splits))
        return _pieces(self.x, self.axis, self.num_splits, sizes)

    def evaluate(self, x: Array, sizes: Array, axis: Array) -> Any:
        sizes = np.where(sizes < 0, x.shape[axis.item()] - sizes.sum() - 1, sizes)
        return np.split(x, sizes.cumsum()[:-1], axis.item())


class Tile(Mover, builtin="TILE", options="TileOptions"):
    """Repeats the whole of `x`, as often along each axis as `multiples` says."""

    x: Value
    multiples: Index

    repeats_data = True
    symbolic_operands = slice(1)
    quantization = SameScale()
    version = by_dtype(string=2, int8=3)

    def infer(self) -> TensorType:
        if (multiples := self.multiples.elements) is None:
            return self.x.type.with_shape(fresh_dims(self.x.rank))
        shape = self.x.dims(len(multiples))
        return self.x.type.with_shape(d * m for d, m in zip(shape, multiples, strict=True))

    def evaluate(self, x: Array, multiples: Array) -> Any:
        return np.tile(x, multiples.tolist())


class Reverse(Mover, builtin="REVERSE_V2", options="ReverseV2Options"):
    """The kernel wants adjacent axes."""

    x: Value
    axes: Index

    symbolic_operands = slice(1)
    quantization = SameScale()
    version = by_dtype(bool=2, int8=3, float8=4)

    def infer(self) -> TensorType:
        return self.x.type

    def evaluate(self, x: Array, axes: Array) -> Any:
        return np.flip(x, tuple(axes.ravel().tolist()))


class ReverseSequence(Mover, builtin="REVERSE_SEQUENCE", options="ReverseSequenceOptions"):
    """Reverses the first `lengths[i]` steps of each sequence, and keeps the rest."""

    x: Value
    lengths: Index
    seq_dim: int
    batch_dim: int = 0

    def infer(self) -> TensorType:
        return self.x.type

    def evaluate(self, x: Array, lengths: Array) -> Any:
        result = x.copy()
        rows = np.moveaxis(result, (self.batch_dim, self.seq_dim), (0, 1))
        for row, length in zip(rows, lengths, strict=True):
            row[:length] = row[:length][::-1].copy()
        return result


class Padder(Mover):
    """`paddings` has a row for each axis: how much to add before, and how much after."""

    x: Value
    paddings: Index

    quantization = SameScale()

    def infer(self) -> TensorType:
        if (amounts := self.paddings.elements) is None:
            return self.x.type.with_shape(fresh_dims(self.x.rank))
        if any(isinstance(amount, int) and amount < 0 for amount in amounts):
            raise InvalidModelError(f"the paddings {amounts} are negative")
        shape = self.x.dims(len(amounts) // 2)
        return self.x.type.with_shape(
            d + amounts[2 * i] + amounts[2 * i + 1] for i, d in enumerate(shape)
        )

    def version(self) -> int:
        version = dtype_version(self.x, int8=2, int16=3, bool=5, float8=6)
        return max(version, highest((4, rank_of(self.x) > 4)))


class Pad(Padder, builtin="PAD", options="PadOptions"):
    """Pads with zeros."""

    def evaluate(self, x: Array, paddings: Array) -> Any:
        filler = b"" if x.dtype == object else 0
        return np.pad(x, paddings, constant_values=filler) if x.ndim else x


class PadV2(Padder, builtin="PADV2", options="PadV2Options"):
    """Pads with `filler`, which has one element."""

    filler: Value

    def evaluate(self, x: Array, paddings: Array, filler: Array) -> Any:
        return np.pad(x, paddings, constant_values=filler.reshape(())) if x.ndim else x


class MirrorPad(Padder, builtin="MIRROR_PAD", options="MirrorPadOptions"):
    """Pads with a mirror image. SYMMETRIC repeats the edge, and REFLECT does not."""

    mode: MirrorMode = MirrorMode.REFLECT

    version = by_dtype(int8=2, int16=3)

    def evaluate(self, x: Array, paddings: Array) -> Any:
        reflects = self.mode is MirrorMode.REFLECT
        return np.pad(x, paddings, "reflect" if reflects else "symmetric") if x.ndim else x
