"""The inverse deviation of a layer norm or an RMS norm, where its plain integer form is too coarse.

A square has twice the bits of its root. So beside one large channel the others' squares round to
zero, and beside a loud row so does a quiet one's variance. A matrix product sums the squares
unrounded, and a second pass over the roughly normalized rows finds them all of one size.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Op, Quantization, Value
from tucano.ops import Builder
from tucano.passes.optimize.matching import is_unclamped, squared, with_number
from tucano.passes.quantize.fixed_point import (
    beside,
    computed,
    quantization_of,
    span_of,
    spanning,
    step_of,
    times,
)
from tucano.passes.quantize.statistics import Statistics
from tucano.targets.litert import LiteRT

# By the activations' bits, the power of a relative error that is not worth more ops.
_NEGLIGIBLE = {8: 3e-4, 16: 1e-5}
# How many of the operand's steps lie between two entries of the table for RSQRT in int16.
_TABLE_STRIDE = 128
# How many times smaller than the largest a variance may be, and still be roughly known.
_GAIN_OF_A_PASS = {8: 128, 16: 256}
# Room for unseen rows, and for what the first pass gets wrong.
HEADROOM = 1.1
_LARGEST_ROUGH_VARIANCE = 1.5


class Norm(NamedTuple):
    """x * rsqrt(`factor` * sum(x * x, `axes`) + `epsilon`), or with the maximum for the sum."""

    x: Value
    axes: tuple[int, ...]
    factor: float
    epsilon: float
    is_floored: bool
    # From the square to the root.
    steps: list[Op]
    product: ops.Mul

    @property
    def terms(self) -> int:
        return math.prod(size for axis in self.axes if isinstance(size := self.x.shape[axis], int))


def norm_of(root: Op) -> Norm | None:
    """The norm whose RSQRT this is."""
    if not isinstance(root, ops.Rsqrt):
        return None
    steps: list[Op] = [root]
    value, epsilon, guard = root.x, 0.0, root.x.producer
    if isinstance(guard, ops.Add | ops.Maximum) and is_unclamped(guard):
        if (pair := with_number(guard)) is None or pair[1] < 0:
            return None
        value, epsilon = pair
        steps.append(guard)
    if isinstance(view := value.producer, ops.View):
        steps.append(view)
        value = view.x
    total = value.producer
    if total is None or (found := _summed(total)) is None:
        return None
    (axes, factor), square = found, total.data.producer
    if square is None or (x := squared(square)) is None:
        return None
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    products = [op for op in root.output.users if isinstance(op, ops.Mul) and x in op.operands]
    if root.x.type.shape != kept or not products or not is_unclamped(products[0]):
        return None
    steps = [square, total, *steps[::-1]]
    return Norm(x, axes, factor, epsilon, isinstance(guard, ops.Maximum), steps, products[0])


def mean_taken_off(op: Op | None) -> ops.Mean | ops.FullyConnected | None:
    """The mean, if the op is x - mean(x). For an NPU, that is a dense layer."""
    if not isinstance(op, ops.Sub):
        return None
    mean = op.y.producer
    return mean if isinstance(mean, ops.Mean | ops.FullyConnected) and mean.x is op.x else None


def _summed(op: Op) -> tuple[tuple[int, ...], float] | None:
    """The axes over which it sums, and the factor. For an NPU, a mean is a dense layer."""
    if not isinstance(op, ops.Mean | ops.Sum | ops.FullyConnected) or not op.x.type.shape:
        return None
    if isinstance(op, ops.FullyConnected):
        weight = op.weights.uniform
        is_sum = op.weights.type.shape == (1, op.x.shape[-1]) and op.bias is None
        return ((op.x.rank - 1,), weight) if is_sum and (weight or 0) > 0 else None
    sizes = [size for axis in op.reduced or () if isinstance(size := op.x.shape[axis], int)]
    if not op.reduced or len(sizes) < len(op.reduced) or 0 in sizes:
        return None
    return op.reduced, 1 / math.prod(sizes) if isinstance(op, ops.Mean) else 1.0


class InverseDeviation:
    """Builds it for the quantized `x` of a norm whose tensors all have statistics."""

    def __init__(
        self, norm: Norm, x: Value, statistics: Mapping[Value, Statistics], target: LiteRT
    ) -> None:
        self._norm, self._x = norm, x
        # With the epsilon.
        seen = statistics[norm.steps[-1].data]
        variances = np.maximum(seen.kept.astype(np.float64), 1e-30)
        self._least, self._most = float(variances.min()), seen.extremes()[1]
        room = seen.headroom(1 << x.dtype.bits)[1]
        self._most *= max(room, HEADROOM) if x.dtype is DType.INT16 else HEADROOM
        # No element of a normalized row can be beyond the second.
        peak = max(map(abs, statistics[norm.product.output].extremes()))
        room = 2 if x.dtype is DType.INT16 else HEADROOM
        self._peak = min(peak * room, norm.factor**-0.5 * HEADROOM)

        self._steps = steps = x.dtype.limits[1] if x.dtype is DType.INT16 else 255
        weight = norm.factor * norm.terms
        square_step = max(map(abs, span_of(x))) ** 2 / steps * weight
        # Micro's kernel needs no table, but its models are measured in LiteRT.
        has_table = x.dtype is DType.INT16
        variance_step = self._most / steps * (_TABLE_STRIDE if has_table else 1)
        # The relative errors of the result, as measured for normally distributed channels.
        by_squares = 0.025 * (square_step / variances) ** 1.5
        coarseness = variance_step / variances
        by_variance = 0.05 * coarseness**2 if has_table else coarseness / math.sqrt(48)
        unavoidable = float(np.mean(step_of(x) ** 2 / 12 * weight / variances))

        def matters(errors: Array) -> bool:
            power = np.square(np.minimum(errors, 1)).mean()
            return bool(power > max(min(unavoidable, 0.1) / 2, _NEGLIGIBLE[x.dtype.bits]))

        self._multiplies_rows = matters(by_squares) and _can_multiply_rows(norm, x, target)
        if self._multiplies_rows:
            by_squares, square_step = np.zeros(()), 0.0
        self._takes_two_passes = matters(by_squares + by_variance)
        self._floor = max(square_step / 2, self._most / _GAIN_OF_A_PASS[x.dtype.bits])

    @property
    def is_needed(self) -> bool:
        return self._multiplies_rows or self._takes_two_passes

    def build(self, b: Builder, result: Quantization) -> Value:
        norm, x = self._norm, self._x
        if not self._takes_two_passes:
            return self._root(b, x, self._most, norm.epsilon, result)
        # The end of its range keeps the first root from growing where it cannot be right.
        floor = max(self._floor, norm.epsilon)
        first = self._root(b, x, self._most, 0.0, spanning((0, floor**-0.5), x.dtype))
        even = computed(b, ops.Mul(x, first), (-self._peak, self._peak))
        share = norm.epsilon / floor
        most = _LARGEST_ROUGH_VARIANCE + share
        epsilon: Value | float = 0.0
        if share > most / self._steps / 2:
            epsilon = times(b, computed(b, ops.Mul(first, first), (0, 1 / floor)), norm.epsilon)
        least = max(min(self._least / floor, 1) / 2, share, most / self._steps)
        second = self._root(b, even, most, epsilon, spanning((0, min(least, 0.5) ** -0.5), x.dtype))
        return computed(b, ops.Mul(first, second), result)

    def _root(
        self, b: Builder, x: Value, most: float, epsilon: Value | float, result: Quantization
    ) -> Value:
        """The norm's RSQRT for `x`, whose operand is at `most` so large."""
        norm = self._norm
        # The sum is taken in another unit, which the root's scale makes up for.
        if self._multiplies_rows:
            unit, rows = norm.factor, b.reshape(x, [-1, 1, norm.terms])
            total = computed(b, ops.BatchMatMul(rows, rows, adj_y=True), (0, most / unit))
        else:
            unit = norm.factor * norm.terms
            squares = computed(b, ops.Mul(x, x), (0, max(map(abs, span_of(x))) ** 2))
            mean = ops.Mean(squares, b.vector(norm.axes), keep_dims=True)
            total = computed(b, mean, (0, most / unit))
        guard = ops.Maximum if norm.is_floored else ops.Add
        if isinstance(epsilon, Value):
            term = times(b, b.reshape(epsilon, b.dims(total)), 1 / unit)
            term = b.add(ops.Quantize(term), total.type) if norm.is_floored else term
            total = computed(b, guard(total, term), quantization_of(total))
        elif epsilon / unit >= step_of(total) / 2:
            total = computed(b, guard(total, beside(total, epsilon / unit)), quantization_of(total))
        scaled = Quantization(result.scale * math.sqrt(unit), result.zero_point)
        root = computed(b, ops.Rsqrt(total), scaled)
        root = b.reshape(root, [*b.dims(x)[:-1], 1]) if self._multiplies_rows else root
        return times(b, root, unit**-0.5, result)


def _can_multiply_rows(norm: Norm, x: Value, target: LiteRT) -> bool:
    """An accelerator would take each row's product for a layer of its own."""
    has_kernel = target.has_integer_kernel(ops.BatchMatMul(x, x), x.dtype)
    is_cheap = target.accelerator is None and (target.is_current or target.has_static_arena)
    return norm.axes == (x.rank - 1,) and x.dtype is DType.INT8 and has_kernel and is_cheap
