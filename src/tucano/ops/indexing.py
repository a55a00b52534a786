"""Ops that gather, scatter and search by index."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Array, DType, Index, Op, Symbol, TensorType, Value
from tucano.ir.dims import normalize_axis, same_shape
from tucano.ir.traits import SameScale, Weighted
from tucano.ops.kinds import Mover
from tucano.ops.shape import shape_from
from tucano.ops.versions import by_dtype, dtype_version, highest


def _checked(indices: Array) -> Array:
    if (indices < 0).any():
        raise IndexError(f"index {indices.min()} is negative")
    return indices


def _coordinates(indices: Array) -> tuple[Array, ...]:
    return tuple(np.moveaxis(_checked(indices), -1, 0))


class Gather(Mover, builtin="GATHER", options="GatherOptions"):
    """Slices along `axis`. The first `batch_dims` axes of `x` and `indices` go together."""

    x: Value
    indices: Index
    axis: int = 0
    batch_dims: int = 0

    may_fail = True
    symbolic_operands = slice(1)
    quantization = SameScale()

    def _axes(self, rank: int, indices_rank: int) -> tuple[int, int]:
        batch = self.batch_dims + (indices_rank if self.batch_dims < 0 else 0)
        return normalize_axis(self.axis, rank), batch

    def infer(self) -> TensorType:
        shape, indices = self.x.shape, self.indices.shape
        axis, batch = self._axes(len(shape), len(indices))
        leading = same_shape(shape[:batch], indices[:batch])
        return self.x.type.with_shape(
            leading + shape[batch:axis] + indices[batch:] + shape[axis + 1 :]
        )

    def evaluate(self, x: Array, indices: Array) -> Any:
        axis, batch = self._axes(x.ndim, indices.ndim)
        if not batch:
            return np.asarray(np.take(x, _checked(indices), axis), x.dtype)
        result = np.empty(x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :], x.dtype)
        for at in np.ndindex(x.shape[:batch]):
            result[at] = np.take(x[at], _checked(indices[at]), axis - batch)
        return result

    def version(self) -> int:
        features = highest((5, self.batch_dims), (6, self.indices.dtype is DType.INT16))
        return max(features, dtype_version(self.x, int8=2, bool=3, int16=4, int4=7, float8=8))


class GatherNd(Mover, builtin="GATHER_ND", options="GatherNdOptions"):
    """The last axis of `indices` holds coordinates in the first axes of `x`."""

    x: Value
    indices: Index

    may_fail = True
    quantization = SameScale()

    def infer(self) -> TensorType:
        if not self.indices.shape:
            raise InvalidModelError("the indices are a scalar, not coordinates")
        *outer, depth = self.indices.shape
        if isinstance(depth, Symbol):
            return self.x.type.with_shape(None)
        return self.x.type.with_shape((*outer, *self.x.shape[depth:]))

    def evaluate(self, x: Array, indices: Array) -> Any:
        shape = indices.shape[:-1] + x.shape[indices.shape[-1] :]
        return np.broadcast_to(np.asarray(x[_coordinates(indices)], x.dtype), shape)

    def version(self) -> int:
        version = dtype_version(self.x, string=2, int16=3, bool=5, float8=6)
        return max(version, highest((4, self.indices.dtype is DType.INT16)))


class EmbeddingLookup(Mover, builtin="EMBEDDING_LOOKUP"):
    """Rows of a table. A quantized table may give float rows."""

    ids: Index
    x: Value

    may_fail = True
    quantization = Weighted(axis=0, weights="x")

    def infer(self) -> TensorType:
        dtype = DType.FLOAT32 if self.x.type.quantization else self.x.dtype
        return TensorType(dtype, (*self.ids.dims(1), *self.x.shape[1:]))

    def evaluate(self, ids: Array, x: Array) -> Any:
        return x[_checked(ids)]

    def version(self) -> int:
        quantization = self.x.type.quantization
        features = highest(
            (3, self.x.dtype is DType.INT8), (4, quantization and not quantization.per_tensor)
        )
        return max(features, dtype_version(self.x, int4=4, int2=5))


class ScatterNd(Op, builtin="SCATTER_ND", options="ScatterNdOptions"):
    """Zeros, plus each update at its index."""

    indices: Index
    x: Value
    shape: Index

    may_fail = True

    def infer(self) -> TensorType:
        return self.x.type.with_shape(shape_from(self.shape))

    def evaluate(self, indices: Array, x: Array, shape: Array) -> Any:
        result = np.zeros(shape.tolist(), x.dtype)
        np.add.at(result, _coordinates(indices), x)
        return result


class SparseToDense(Mover, builtin="SPARSE_TO_DENSE", options="SparseToDenseOptions"):
    """A tensor of `shape` that holds `x` at `indices`, and `default` elsewhere."""

    indices: Index
    shape: Index
    x: Value
    default: Value
    validate_indices: bool = False

    may_fail = True
    version = by_dtype(int64=2, int8=3, uint8=3)

    def infer(self) -> TensorType:
        return self.x.type.with_shape(shape_from(self.shape))

    def evaluate(self, indices: Array, shape: Array, x: Array, default: Array) -> Any:
        result = np.full(shape.tolist(), default)
        result[_coordinates(indices.reshape(-1, result.ndim))] = x
        return result


class OneHot(Mover, builtin="ONE_HOT", options="OneHotOptions"):
    """`x` is the value that is on."""

    indices: Index
    depth: Index
    x: Value
    off: Value
    axis: int = -1

    def infer(self) -> TensorType:
        shape = list(self.indices.shape)
        depth = (self.depth.elements or [Symbol()])[0]
        shape.insert(normalize_axis(self.axis, len(shape) + 1), depth)
        return self.x.type.with_shape(shape)

    def evaluate(self, indices: Array, depth: Array, on: Array, off: Array) -> Any:
        hot = indices[..., None] == np.arange(depth.item())
        return np.moveaxis(np.where(hot, on, off), -1, self.axis)


class Where(Op, builtin="WHERE", options="WhereOptions"):
    """The coordinates of the elements that are not zero."""

    x: Value

    def infer(self) -> TensorType:
        rank = Symbol() if self.x.type.shape is None else self.x.rank
        return TensorType(DType.INT64, (Symbol(), rank))

    def evaluate(self, x: Array) -> Any:
        return np.argwhere(x)

    def version(self) -> int:
        return 1 if self.x.dtype is DType.BOOL else 2


class Unique(Op, builtin="UNIQUE", options="UniqueOptions"):
    """A vector's distinct values in order of appearance, and each element's index among them."""

    x: Value
    idx_out_type: DType = DType.INT32

    undefined_on = ""

    def infer(self) -> list[TensorType]:
        return [self.x.type.with_shape([Symbol()]), TensorType(self.idx_out_type, self.x.dims(1))]

    def evaluate(self, x: Array) -> Any:
        _, first, inverse = np.unique(x, True, True, equal_nan=False)
        return [x[np.sort(first)], np.argsort(np.argsort(first))[inverse]]


class Bucketize(Op, builtin="BUCKETIZE", options="BucketizeOptions"):
    """For each element, how many of the sorted `boundaries` it reaches."""

    x: Value
    boundaries: tuple[float, ...]

    elementwise = True

    def infer(self) -> TensorType:
        return self.x.type.with_dtype(DType.INT32)

    def evaluate(self, x: Array) -> Any:
        return np.searchsorted(np.array(self.boundaries, np.float32), x, "right")


class SegmentSum(Op, builtin="SEGMENT_SUM", options="SegmentSumOptions"):
    """The kernel wants ids that start at 0 and skip no value."""

    x: Value
    ids: Index

    may_fail = True

    def infer(self) -> TensorType:
        count = Symbol() if self.ids.ints is None else max(self.ids.ints, default=-1) + 1
        return self.x.type.with_shape((count, *self.x.shape[1:]))

    def evaluate(self, x: Array, ids: Array) -> Any:
        result = np.zeros((ids.max(initial=-1) + 1, *x.shape[1:]), x.dtype)
        np.add.at(result, _checked(ids), x)
        return result


class UnsortedSegment(Op):
    """Rows with a negative id are dropped."""

    x: Value
    ids: Index
    count: Index

    may_fail = True
    function: ClassVar[np.ufunc]

    def infer(self) -> TensorType:
        count = (self.count.elements or [Symbol()])[0]
        return self.x.type.with_shape((count, *self.x.shape[self.ids.rank :]))

    def evaluate(self, x: Array, ids: Array, count: Array) -> Any:
        empty = self.function.identity
        if empty is None:
            limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" else np.finfo(x.dtype)
            empty = limits.min if self.function is np.maximum else limits.max
        result = np.full((count.item(), *x.shape[ids.ndim :]), empty, x.dtype)
        self.function.at(result, ids[ids >= 0], x[ids >= 0])
        return result


class UnsortedSegmentSum(
    UnsortedSegment, builtin="UNSORTED_SEGMENT_SUM", options="UnsortedSegmentSumOptions"
):
    """The sum of the rows that have each id."""

    function = np.add


class UnsortedSegmentProd(
    UnsortedSegment, builtin="UNSORTED_SEGMENT_PROD", options="UnsortedSegmentProdOptions"
):
    """The product of the rows that have each id."""

    function = np.multiply


class UnsortedSegmentMax(
    UnsortedSegment, builtin="UNSORTED_SEGMENT_MAX", options="UnsortedSegmentMaxOptions"
):
    """The greatest of the rows that have each id."""

    function = np.maximum


class UnsortedSegmentMin(
    UnsortedSegment, builtin="UNSORTED_SEGMENT_MIN", options="UnsortedSegmentMinOptions"
):
    """The least of the rows that have each id."""

    function = np.minimum


class MatrixSetDiag(Mover, builtin="MATRIX_SET_DIAG", options="MatrixSetDiagOptions"):
    """Replaces the main diagonal of each matrix in the last two axes."""

    x: Value
    diagonal: Value

    def infer(self) -> TensorType:
        return self.x.type

    def evaluate(self, x: Array, diagonal: Array) -> Any:
        result, at = x.copy(), np.arange(diagonal.shape[-1])
        result[..., at, at] = diagonal
        return result


class MatrixDiag(Mover, builtin="MATRIX_DIAG", options="MatrixDiagOptions"):
    """Square matrices that have the last axis of `x` as their diagonal."""

    x: Value

    def infer(self) -> TensorType:
        return self.x.type.with_shape((*self.x.shape, *self.x.shape[-1:]))

    def evaluate(self, x: Array) -> Any:
        return np.where(np.eye(x.shape[-1], dtype=bool), x[..., None], x.dtype.type(0))
