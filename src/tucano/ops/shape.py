"""Ops that read a shape, make a tensor of a shape, or give data another one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Array, Dim, DType, Index, Op, Shape, Symbol, TensorType, Value
from tucano.ir.dims import broadcast, fresh_dims, may_be_negative, normalize_axis, product, same_dim
from tucano.ir.traits import SameScale
from tucano.ops.kinds import Mover, View
from tucano.ops.versions import by_dtype, dtype_version, highest, rank_of


def shape_from(sizes: Value) -> Shape | None:
    """The shape that a vector of sizes stands for."""
    if (elements := sizes.elements) is None:
        return None
    if any(isinstance(size, int) and size < 0 for size in elements):
        raise InvalidModelError(f"the shape {elements} has a negative size")
    return tuple(elements)


def known_axis(axis: Value, rank: int) -> int | None:
    """The axis that a constant stands for, from zero."""
    if (axes := axis.ints) is None:
        return None
    if len(axes) != 1:
        raise InvalidModelError(f"expected one axis, got {axis.type}")
    return normalize_axis(axes[0], rank)


class ShapeOf(Op, builtin="SHAPE", options="ShapeOptions"):
    """The sizes of `x`, as a vector."""

    x: Value
    out_type: DType = DType.INT32

    gives_shape = True
    symbolic_operands = slice(0)
    quantization = SameScale()
    undefined_on = ""

    def infer(self) -> TensorType:
        return TensorType(self.out_type, (Symbol() if self.x.type.shape is None else self.x.rank,))

    def evaluate(self, x: Array) -> Any:
        return np.array(x.shape, np.int64)


class Rank(Op, builtin="RANK", options="RankOptions"):
    """The number of axes, as a scalar."""

    x: Value

    undefined_on = ""

    def infer(self) -> TensorType:
        return TensorType(DType.INT32, ())

    def evaluate(self, x: Array) -> Any:
        return np.array(x.ndim)


class Reshape(View, builtin="RESHAPE"):
    """One size in `shape` may be -1, for what the others leave."""

    shape: Index

    symbolic_operands = slice(1)
    quantization = SameScale()

    def infer(self) -> TensorType:
        if (sizes := self.shape.elements) is None:
            return self.x.type.with_shape(None)
        # A run-time integer may turn out to be the -1.
        open_ = [i for i, d in enumerate(sizes) if d == -1 or may_be_negative(d)]
        if sizes.count(-1) > 1 or any(isinstance(d, int) and d < -1 for d in sizes):
            raise InvalidModelError(f"{sizes} is not a shape")
        total = Symbol() if self.x.type.shape is None else product(self.x.shape)
        known = product(d for i, d in enumerate(sizes) if i not in open_)
        if isinstance(total, int) and isinstance(known, int):
            fits = (total % known == 0 if known else not total) if open_ else total == known
            if not fits:
                cause = f"{self.x.type} cannot be reshaped to {sizes}"
                raise InvalidModelError(cause, "Check the input shapes.")
        elif isinstance(total, int) and not open_:
            symbols = [i for i, d in enumerate(sizes) if isinstance(d, Symbol)]
            if len(symbols) == 1:
                open_, known = symbols, product(d for d in sizes if isinstance(d, int))
        for i in open_:
            sizes[i] = total // known if len(open_) == 1 and known != 0 else Symbol()
        return self.x.type.with_shape(sizes)

    def evaluate(self, x: Array, shape: Array) -> Any:
        return x.reshape(shape.ravel().tolist())


class Squeeze(View, builtin="SQUEEZE", options="SqueezeOptions"):
    """Without `squeeze_dims`, drops every axis of size one."""

    squeeze_dims: tuple[int, ...] = ()

    symbolic_operands = slice(1)
    quantization = SameScale()
    version = by_dtype(string=2)

    def infer(self) -> TensorType:
        shape = self.x.shape
        if not self.squeeze_dims:
            static = self.x.type.static_shape
            return self.x.type.with_shape(static and [d for d in static if d != 1])
        axes = {normalize_axis(axis, len(shape)) for axis in self.squeeze_dims}
        for axis in axes:
            same_dim(shape[axis], 1, "the sizes of a squeezed axis")
        return self.x.type.with_shape(d for i, d in enumerate(shape) if i not in axes)

    def evaluate(self, x: Array) -> Any:
        return x.squeeze(tuple({axis % x.ndim for axis in self.squeeze_dims}) or None)


class ExpandDims(View, builtin="EXPAND_DIMS", options="ExpandDimsOptions"):
    """Inserts an axis of size one."""

    axis: Index

    symbolic_operands = slice(1)
    quantization = SameScale()

    def infer(self) -> TensorType:
        shape = list(self.x.shape)
        if (axis := known_axis(self.axis, len(shape) + 1)) is None:
            return self.x.type.with_shape(fresh_dims(len(shape) + 1))
        shape.insert(axis, 1)
        return self.x.type.with_shape(shape)

    def evaluate(self, x: Array, axis: Array) -> Any:
        return np.expand_dims(x, axis.item())


class Transpose(Mover, builtin="TRANSPOSE", options="TransposeOptions"):
    """Axis i of the result is axis `permutation[i]` of `x`."""

    x: Value
    permutation: Index

    repeats_data = True
    symbolic_operands = slice(1)
    quantization = SameScale()

    @property
    def order(self) -> list[int] | None:
        """The permutation, from zero, if it is constant."""
        axes = self.permutation.ints
        return axes and [normalize_axis(axis, len(axes)) for axis in axes]

    def infer(self) -> TensorType:
        if (order := self.order) is None:
            return self.x.type.with_shape(fresh_dims(self.x.rank))
        if len(set(order)) != len(order):
            raise InvalidModelError(f"{order} is not a permutation")
        shape = self.x.dims(len(order))
        return self.x.type.with_shape(shape[axis] for axis in order)

    def evaluate(self, x: Array, permutation: Array) -> Any:
        return x.transpose(permutation.tolist())

    def version(self) -> int:
        rank = rank_of(self.x)
        version = dtype_version(self.x, int8=2, bool=3, int16=5, int4=7, bfloat16=8, float16=9)
        return max(version, highest((4, rank == 5), (6, rank == 6), (8, rank > 6)))


class Bitcast(Op, builtin="BITCAST", options="BitcastOptions"):
    """A narrower type gains a last axis; a wider one takes it."""

    x: Value
    dtype: DType

    def infer(self) -> TensorType:
        before, after, shape = self.x.dtype.bits, self.dtype.bits, self.x.shape
        if before < after:
            same_dim(shape[-1] if shape else 1, after // before, "the last axis and the widths")
            return TensorType(self.dtype, shape[:-1])
        return TensorType(self.dtype, (*shape, before // after) if before > after else shape)

    def infer_unranked(self) -> TensorType:
        return TensorType(self.dtype, None)

    def evaluate(self, x: Array) -> Any:
        before, after = self.x.dtype.bits, self.dtype.bits
        shape = x.shape[:-1] if before < after else x.shape
        if before > after:
            shape += (before // after,)
        return np.ascontiguousarray(x).reshape(-1).view(self.dtype.numpy).reshape(shape)


class BroadcastTo(Mover, builtin="BROADCAST_TO", options="BroadcastToOptions"):
    """Repeats `x` to fill `shape`, as NumPy does."""

    x: Value
    shape: Index

    repeats_data = True
    symbolic_operands = slice(1)
    quantization = SameScale()

    def infer(self) -> TensorType:
        if (shape := shape_from(self.shape)) is not None:
            broadcast(shape, self.x.type.shape or ())
        return self.x.type.with_shape(shape)

    def evaluate(self, x: Array, shape: Array) -> Any:
        return np.broadcast_to(x, shape.tolist())

    def version(self) -> int:
        return max(2, dtype_version(self.x, int8=3, int16=3, float8=4))


class BroadcastArgs(Op, builtin="BROADCAST_ARGS"):
    """The shape that two shapes broadcast to."""

    x: Value
    y: Value

    symbolic_operands = slice(None)

    def infer(self) -> TensorType:
        (a,), (b,) = self.x.dims(1), self.y.dims(1)
        length = max(a, b) if isinstance(a, int) and isinstance(b, int) else Symbol()
        return self.x.type.with_shape([length])

    def evaluate(self, x: Array, y: Array) -> Any:
        return np.array(broadcast(tuple(x.tolist()), tuple(y.tolist())), x.dtype)


class Fill(Mover, builtin="FILL", options="FillOptions"):
    """A tensor of `shape`, all of whose elements are the scalar `x`."""

    shape: Index
    x: Value

    repeats_data = True
    symbolic_operands = slice(1, 2)
    quantization = SameScale()
    version = by_dtype(bool=2, string=2, int8=3, int16=3, float16=4, float8=5)

    def infer(self) -> TensorType:
        return self.x.type.with_shape(shape_from(self.shape))

    def evaluate(self, shape: Array, x: Array) -> Any:
        return np.broadcast_to(x.reshape(()), shape.ravel().tolist())


class Range(Op, builtin="RANGE", options="RangeOptions"):
    """From `start` in steps of `delta`, stopping short of `limit`."""

    start: Value
    limit: Value
    delta: Value

    version = by_dtype(int64=2)
    undefined_on = "Sbc"

    def infer(self) -> TensorType:
        for bound in self.operands:
            same_dim(product(bound.type.shape or ()), 1, "the sizes of a range's bounds")
        start, limit, delta = (value.array for value in self.operands)
        length: Dim = Symbol()
        if start is not None and limit is not None and delta is not None:
            length = _range_length(start, limit, delta)
        elif self.start.uniform == 0 and self.delta.uniform == 1 and self.limit.dtype.is_integer:
            length = (self.limit.elements or [length])[0]
        return self.start.type.with_shape([length])

    def evaluate(self, start: Array, limit: Array, delta: Array) -> Any:
        return start + np.arange(_range_length(start, limit, delta), dtype=start.dtype) * delta


def _range_length(start: Array, limit: Array, delta: Array) -> int:
    if not delta or not np.isfinite([start, limit, delta]).all():
        raise InvalidModelError(f"there is no range from {start} to {limit} by {delta}")
    if start.dtype.kind in "iu":
        return len(range(start.item(), limit.item(), delta.item()))
    return max(math.ceil(((limit - start) / delta).item()), 0)
