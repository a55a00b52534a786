"""ONNX's quantized tensors are plain integers, and each op that reads one is told its scale.

Where a scale is constant, the real values get a FakeQuant that `is_encoding`. A later stage makes
integer kernels of the ops between those. All else is exact arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.ir import DType, Formula, Quantization, Value
from tucano.ir.dims import normalize_axis, same_dim
from tucano.lib.axes import pad_axis, ranked
from tucano.lib.sizes import static_size
from tucano.ops import Builder

# How many ops that only move integers may lie between their rounding and their use.
_LONGEST_WAY = 12
_MOVING = (
    ops.View, ops.Transpose, ops.Concatenation, ops.Split, ops.SplitV, ops.Slice, ops.StridedSlice,
    ops.Padder, ops.Gather, ops.BlockShuffle, ops.MaxPool2D, ops.ResizeNearestNeighbor,
    ops.ReduceMax,
)  # fmt: skip

_Formula = Callable[[Value, Value, Value | None], Value]


class Scaling(NamedTuple):
    """real = scale * (q - zero_point): for a tensor, along an axis, or in blocks along it."""

    scale: Value
    zero_point: Value | None = None
    axis: int = 1
    block_size: int = 0

    def known(self, rank: int) -> Quantization | None:
        """None unless it is constant and positive, and has no blocks."""
        scale = None if self.block_size else self.scale.array
        zero = np.array(0) if self.zero_point is None else self.zero_point.array
        if scale is None or zero is None or not scale.size or zero.size not in (1, scale.size):
            return None
        scale = scale.astype(np.float32).ravel()
        if not (np.isfinite(scale) & (scale > 0)).all():
            return None
        axis = 0 if scale.size == 1 else normalize_axis(self.axis, rank)
        return Quantization(scale, zero.ravel(), axis)

    def applied(self, b: Builder, x: Value, formula: _Formula) -> Value:
        """`formula(x, scale, zero_point)`, all as floats that broadcast. A zero of 0 is None."""
        if self.scale.type.static_shape in ((), (1,)) and (number := self.scale.array) is not None:
            _require_finite(float(number.item()))
        scale, zero = b.cast(self.scale, DType.FLOAT32), self.zero_point
        zero = None if zero is None or zero.uniform == 0 else as_floats(b, zero)
        if self.block_size <= 0:
            return formula(x, self._spread(b, scale, x), zero and self._spread(b, zero, x))
        axis = normalize_axis(self.axis, x.rank)
        sizes, blocks = (
            b.dims(x),
            static_size(ranked(b, scale, x.rank), axis, "the number of blocks"),
        )
        missing = blocks * self.block_size - sizes[axis]
        if isinstance(missing, int) and missing < 0:
            raise InvalidModelError(f"{x.type} has no {blocks} blocks of {self.block_size}")
        before, after = sizes[:axis], sizes[axis + 1 :]
        x = b.reshape(pad_axis(b, x, axis, 0, missing), [*before, blocks, self.block_size, *after])
        zero = zero and b.expand_dims(ranked(b, zero, scale.rank), axis + 1)
        y = formula(x, b.expand_dims(scale, axis + 1), zero)
        y = b.reshape(y, [*before, blocks * self.block_size, *after])
        return y if missing == 0 else b.slice(y, [0] * y.rank, sizes)

    def _spread(self, b: Builder, parameter: Value, x: Value) -> Value:
        if all(size == 1 for size in parameter.shape):
            return b.reshape(parameter, [])
        axis = normalize_axis(self.axis, x.rank)
        same_dim(parameter.dims(1)[0], x.shape[axis], "the sizes of the axis and of its scales")
        return b.expand_dims(parameter, *[-1] * (x.rank - 1 - axis))


def _require_finite(scale: float) -> None:
    if not np.isfinite(scale):
        cause = (
            f"its scale is {scale}, so every value becomes NaN; ONNX Runtime's quantizer writes "
            "that for a tensor that holds an infinity, such as an attention's mask"
        )
        remedy = (
            "Convert the float model with --quantize int8, or leave the nodes around that "
            "tensor out of that quantizer with nodes_to_exclude."
        )
        raise InvalidModelError(cause, remedy)


class WholeNumbers(Formula):
    """Marks the ops that give integers which are at hand as `floats` too."""

    __slots__ = ("floats", "rounded")

    def __init__(self, floats: Value, rounded: tuple[Value, Scaling] | None = None) -> None:
        self.floats = floats
        # The real values that they were quantized from, and how.
        self.rounded = rounded


@contextmanager
def marked(b: Builder, mark: WholeNumbers) -> Iterator[None]:
    """Give the mark to the ops that are added meanwhile."""
    outer, b.formula = b.formula, mark
    try:
        yield
    finally:
        b.formula = outer


def _mark_of(q: Value) -> WholeNumbers | None:
    is_cast = isinstance(q.producer, ops.Cast)
    formula = q.producer.formula if q.producer and is_cast else None
    return formula if isinstance(formula, WholeNumbers) else None


def as_floats(b: Builder, q: Value) -> Value:
    """As float32, with no way through integers where they were computed as floats."""
    mark = _mark_of(q)
    return b.cast(q, DType.FLOAT32) if mark is None else mark.floats


def quantize(b: Builder, x: Value, scaling: Scaling, dtype: DType) -> Value:
    """Round half to even, and saturate."""
    if not dtype.is_integer or dtype.bits > 16:
        raise UnsupportedError(f"LiteRT cannot round to {dtype}")
    x = b.cast(x, DType.FLOAT32)

    def rounded(x: Value, scale: Value, zero: Value | None) -> Value:
        return b.round(x / scale) if zero is None else b.round(x / scale) + zero

    steps = b.clip(scaling.applied(b, x, rounded), *dtype.limits)
    with marked(b, WholeNumbers(steps, (x, scaling))):
        return b.cast(steps, dtype)


def dequantize(b: Builder, q: Value, scaling: Scaling) -> Value:
    """The real values, as float32."""
    is_narrow = q.dtype.is_integer and q.dtype.bits <= 16 and q.type.shape is not None
    known = scaling.known(q.rank) if is_narrow else None
    if known is None:
        return _scaled(b, q, scaling)
    if q.constant is None and (real := _before_rounding(b, q, q.dtype, known, _LONGEST_WAY)):
        return real
    return _encoded(b, _scaled(b, q, scaling), q.dtype, known)


def _scaled(b: Builder, q: Value, scaling: Scaling) -> Value:
    def real(steps: Value, scale: Value, zero: Value | None) -> Value:
        steps = steps if zero is None else steps - zero
        return steps if scale.uniform == 1 else steps * scale

    return scaling.applied(b, as_floats(b, q), real)


def _encoded(b: Builder, x: Value, dtype: DType, known: Quantization) -> Value:
    scale = known.scale.astype(np.float64)  # in which these products are exact
    low, high = ((limit - known.zero_point) * scale for limit in dtype.limits)
    if known.per_tensor:
        return b.add(ops.FakeQuant(x, low.item(), high.item(), dtype.bits, is_encoding=True))
    ranges = tuple(low.tolist()), tuple(high.tolist())
    return b.add(ops.FakeQuant(x, *ranges, dtype.bits, axis=known.axis, is_encoding=True))


def _before_rounding(
    b: Builder, q: Value, dtype: DType, known: Quantization, reach: int
) -> Value | None:
    """The real values of `q` from those that were rounded, with the ops that moved them since."""
    if (mark := _mark_of(q)) and mark.rounded:
        x, scaling = mark.rounded
        is_same = q.dtype is dtype and scaling.known(q.rank) == known
        return _encoded(b, x, dtype, known) if is_same else None
    if not known.per_tensor or not reach:
        return None
    zero = int(known.zero_point.item())
    if q.constant is not None:
        real = (b.cast(q, DType.FLOAT32) - zero) * known.scale.item()
        return _encoded(b, real, dtype, known) if q.dtype is dtype and q.constant.size > 1 else real
    op = q.producer
    if isinstance(op, ops.Cast) and dtype in (op.x.dtype, q.dtype) and _is_wider(op, dtype):
        return _before_rounding(b, op.x, dtype, known, reach - 1)
    if not isinstance(op, _MOVING) or ops.fused_activation(op):
        return None
    if isinstance(op, ops.Pad):
        op = ops.PadV2(op.x, op.paddings, b.constant(0, q.dtype))
    inputs = list(op.inputs)
    for position, value in enumerate(inputs):
        if value and value.dtype is q.dtype and position not in op.index_positions:
            inputs[position] = _before_rounding(b, value, dtype, known, reach - 1)
            if inputs[position] is None:
                return None
    results = b.add_all(op.create(inputs, op.attributes))
    return results[op.outputs.index(q) if op.outputs else 0]


def _is_wider(cast: ops.Cast, dtype: DType) -> bool:
    """Whether its other type holds every integer of this one."""
    return {cast.x.dtype, cast.out_data_type} - {dtype} <= {DType.FLOAT32, DType.INT32}
