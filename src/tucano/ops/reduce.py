"""Reductions and scans."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from tucano.ir import Array, DType, Index, Op, Symbol, TensorType, Value
from tucano.ir.dims import fresh_dims, normalize_axis
from tucano.ir.traits import FreeOutput, SameScale
from tucano.ops.shape import known_axis
from tucano.ops.versions import by_dtype, highest


class Reduction(Op):
    """Axes may be negative or repeated. No axes means no reduction."""

    x: Value
    axes: Index
    keep_dims: bool = False

    function: ClassVar[Any]

    @property
    def reduced(self) -> tuple[int, ...] | None:
        """The axes, in order and from zero, if they and the rank are known."""
        if (axes := self.axes.ints) is None or self.x.type.shape is None:
            return None
        return tuple(sorted({normalize_axis(axis, self.x.rank) for axis in axes}))

    def infer(self) -> TensorType:
        shape, axes = self.x.shape, self.reduced
        if axes is not None:
            kept = [1 if i in axes else d for i, d in enumerate(shape)]
            dropped = [d for i, d in enumerate(shape) if i not in axes]
            return self.x.type.with_shape(kept if self.keep_dims else dropped)
        if self.keep_dims:
            return self.x.type.with_shape(1 if d == 1 else Symbol() for d in shape)
        # Several unknown axes may repeat, which leaves the rank open.
        single = self.axes.type.shape in ((), (1,)) and shape
        return self.x.type.with_shape(fresh_dims(len(shape) - 1) if single else None)

    def evaluate(self, x: Array, axes: Array) -> Any:
        unique = tuple({normalize_axis(int(axis), x.ndim) for axis in axes.flat})
        return self.reduce(x, unique)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return type(self).function(x, axes, keepdims=self.keep_dims)


class Sum(Reduction, builtin="SUM", options="ReducerOptions"):
    """The sum, which is 0 for no elements."""

    function = np.sum
    symbolic_operands = slice(1)
    quantization = FreeOutput()
    version = by_dtype(int8=2)


class ReduceProd(Reduction, builtin="REDUCE_PROD", options="ReducerOptions"):
    """The product, which is 1 for no elements."""

    function = np.prod
    symbolic_operands = slice(1)
    # It accepts quantized operands too, and may overflow or ignore the result's scale.
    version = by_dtype(int8=2, int16=2)


class Mean(Reduction, builtin="MEAN", options="ReducerOptions"):
    """Integers are rounded toward zero."""

    quantization = FreeOutput()
    version = by_dtype(int8=2, int16=3)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        count = int(np.prod([x.shape[axis] for axis in axes]))
        if x.dtype.kind not in "iu":
            wide = np.result_type(x.dtype, np.float64)
            return x.sum(axes, wide, keepdims=self.keep_dims) / count
        total = x.sum(axes, keepdims=self.keep_dims)
        return np.sign(total) * (np.abs(total) // max(count, 1))


class ReduceMax(Reduction, builtin="REDUCE_MAX", options="ReducerOptions"):
    """Of no elements, it is -inf or the lowest integer."""

    quantization = SameScale()
    version = by_dtype(int8=2, int16=3)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
        initial = False if x.dtype == bool else lowest
        return x.max(axes, keepdims=self.keep_dims, initial=initial)


class ReduceMin(Reduction, builtin="REDUCE_MIN", options="ReducerOptions"):
    """Of no elements, it is inf or the greatest integer."""

    quantization = SameScale()
    version = by_dtype(int8=2, int16=3)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        greatest = np.iinfo(x.dtype).max if x.dtype.kind in "iu" else np.inf
        return x.min(axes, keepdims=self.keep_dims, initial=greatest)


class ReduceAny(Reduction, builtin="REDUCE_ANY", options="ReducerOptions"):
    """Whether any is true."""

    function = np.any


class ReduceAll(Reduction, builtin="REDUCE_ALL", options="ReducerOptions"):
    """Whether all are true, as they are if there are none."""

    function = np.all


class ArgReduction(Op):
    """Ties go to the lowest index."""

    x: Value
    axis: Index
    output_type: DType = DType.INT32

    function: ClassVar[Any]
    quantization = FreeOutput()
    version = by_dtype(int8=2, bool=3)

    def infer(self) -> TensorType:
        shape = list(self.x.shape)
        if (axis := known_axis(self.axis, len(shape))) is None:
            return TensorType(self.output_type, fresh_dims(len(shape) - 1))
        del shape[axis]
        return TensorType(self.output_type, tuple(shape))

    def infer_unranked(self) -> TensorType:
        return TensorType(self.output_type, None)

    def evaluate(self, x: Array, axis: Array) -> Any:
        return type(self).function(x, axis.item())


class ArgMax(ArgReduction, builtin="ARG_MAX", options="ArgMaxOptions"):
    """The index of the greatest along `axis`."""

    function = np.argmax


class ArgMin(ArgReduction, builtin="ARG_MIN", options="ArgMinOptions"):
    """The index of the least along `axis`."""

    function = np.argmin


class Cumsum(Op, builtin="CUMSUM", options="CumsumOptions"):
    """Running sums. With `exclusive`, each leaves out its own element."""

    x: Value
    axis: Index
    exclusive: bool = False
    reverse: bool = False

    def infer(self) -> TensorType:
        return self.x.type

    def evaluate(self, x: Array, axis: Array) -> Any:
        step = -1 if self.reverse else 1
        total = np.moveaxis(x, axis.item(), 0)[::step].cumsum(0)
        if self.exclusive:
            total = np.concatenate([np.zeros_like(total[:1]), total[:-1]])
        return np.moveaxis(total[::step], 0, axis.item())


class TopK(Op, builtin="TOPK_V2", options="TopKV2Options"):
    """The `k` greatest along the last axis, sorted, and their indices. Ties keep their order."""

    x: Value
    k: Index
    index_type: DType = DType.INT32

    may_fail = True
    quantization = SameScale()

    def infer(self) -> list[TensorType]:
        shape = self.x.type.shape and (*self.x.shape[:-1], (self.k.elements or [Symbol()])[0])
        return [self.x.type.with_shape(shape), TensorType(self.index_type, shape)]

    def evaluate(self, x: Array, k: Array) -> Any:
        if k.item() > x.shape[-1]:
            raise ValueError(f"k is {k.item()}, but there are only {x.shape[-1]} values")
        # A stable ascending sort of the reversed row, reversed, needs no negation.
        order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], -1, kind="stable")[..., ::-1]
        return [np.take_along_axis(x, order[..., : k.item()], -1), order[..., : k.item()]]

    def version(self) -> int:
        dtypes = self.x.dtype, self.k.dtype, self.index_type
        return highest((2, self.x.dtype is DType.INT8), (3, DType.INT16 in dtypes))
