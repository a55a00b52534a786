"""Fallbacks for element-wise ops and reductions."""

from __future__ import annotations

import math
from functools import reduce
from operator import add, mul

import numpy as np

from tucano import ops
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder
from tucano.ops.indexing import UnsortedSegment
from tucano.ops.reduce import Reduction
from tucano.ops.unary import Clamp
from tucano.passes.legalize.fallbacks.fallback import fallback, quantized_fallback
from tucano.passes.legalize.segments import reduce_masked_rows
from tucano.targets.litert import LiteRT
from tucano.targets.micro import MOST_REDUCED_AXES, Micro

_GREATEST_EXPANDED_POWER = 16
_LONGEST_UNROLLED = 64


@fallback
def expand_gelu(b: Builder, op: ops.Gelu, target: LiteRT) -> Value:
    x = op.x
    if op.approximate:
        return x * b.sigmoid(x * (1 + 0.044715 * x * x) * math.sqrt(8 / math.pi))
    return x * 0.5 * (1 + b.add(ops.Erf(x * math.sqrt(0.5))))


@fallback
def expand_clamp(b: Builder, op: Clamp, target: LiteRT) -> Value:
    x = b.maximum(op.x, op.low)
    return x if op.high is None else b.minimum(x, op.high)


@fallback
def expand_hard_swish(b: Builder, op: ops.HardSwish, target: LiteRT) -> Value:
    return op.x * b.activate(op.x + 3, ops.Activation.RELU6) * (1 / 6)


@fallback
def expand_sum(b: Builder, op: ops.AddN, target: LiteRT) -> Value:
    return reduce(add, op.xs)


@fallback
def expand_sign(b: Builder, op: ops.Sign, target: LiteRT) -> Value:
    return b.cast(op.x > 0, op.x.dtype) - b.cast(op.x < 0, op.x.dtype)


@fallback
def negate_by_subtracting(b: Builder, op: ops.Neg | ops.Abs, target: LiteRT) -> Value | None:
    if op.x.dtype not in (DType.INT16, DType.INT32):
        return None
    x = b.cast(op.x, DType.INT32)
    return b.cast(0 - x if isinstance(op, ops.Neg) else b.maximum(x, 0 - x), op.x.dtype)


@fallback
def floor_by_truncating(
    b: Builder, op: ops.FloorDiv | ops.FloorMod, target: LiteRT
) -> Value | None:
    if op.x.dtype not in (DType.INT8, DType.INT16, DType.INT32):
        return None
    x, y = (b.cast(value, DType.INT32) for value in op.operands)
    if not isinstance(target, Micro):  # a release floors int32, and its DIV may round
        return None if x is op.x else b.cast(b.add(op.replaced(x=x, y=y)), op.x.dtype)
    quotient = x / y
    rest = x - quotient * y
    too_high = b.cast(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), DType.INT32)
    result = quotient - too_high if isinstance(op, ops.FloorDiv) else rest + too_high * y
    return b.cast(result, op.x.dtype)


@fallback
def expand_power(b: Builder, op: ops.Pow, target: LiteRT) -> Value | None:
    if target.has(ops.Pow):
        return None
    x, power, base = op.x, op.y.uniform, op.x.array
    if base is not None and x.dtype.is_float and (base > 0).all():
        return b.exp(op.y * b.log(x))
    if power is None or op.output.type.shape != x.type.shape:
        return None
    if not 0 < abs(power) <= _GREATEST_EXPANDED_POWER or power * 2 % 1:
        return None
    if power < 0 and not x.dtype.is_float:
        return None
    factors = [x] * int(abs(power)) + ([b.sqrt(x)] if power % 1 else [])
    result: Value = reduce(mul, factors)
    return result if power > 0 else 1 / result


@fallback
def select_by_arithmetic(b: Builder, op: ops.SelectV2, target: LiteRT) -> Value | None:
    if not isinstance(target, Micro):
        return None
    if op.x.dtype is DType.BOOL:
        return (op.condition & op.x) | (~op.condition & op.y)
    if op.x.dtype is not DType.INT32:
        return None
    chosen = b.cast(op.condition, DType.INT32)
    return chosen * op.x + (1 - chosen) * op.y


@fallback
def one_hot_by_comparing(b: Builder, op: ops.OneHot, target: LiteRT) -> Value | None:
    if target.has(ops.OneHot) or (depth := op.depth.uniform) is None:
        return None
    axis = normalize_axis(op.axis, op.indices.rank + 1)
    classes = np.arange(depth).reshape([-1] + [1] * (op.indices.rank - axis))
    return b.select(b.equal(b.expand_dims(op.indices, axis), classes), op.x, op.off)


@fallback
def bucketize_by_comparing(b: Builder, op: ops.Bucketize, target: LiteRT) -> Value | None:
    if not op.boundaries or op.x.dtype is DType.FLOAT64:
        return None
    below = b.expand_dims(b.cast(op.x, DType.FLOAT32), -1) < np.array(op.boundaries, np.float32)
    return b.cast(len(op.boundaries) - b.sum(b.cast(below, DType.FLOAT32), [-1]), DType.INT32)


@fallback
def find_nonzero(b: Builder, op: ops.Where, target: LiteRT) -> Value | None:
    if op.x.dtype is DType.BOOL or not target.has(ops.Where):
        return None
    x = op.x if op.x.dtype.bits >= 32 else b.cast(op.x, DType.INT32)
    return b.add(ops.Where(b.not_equal(x, 0)))


@fallback
def reduce_the_negation(
    b: Builder, op: ops.ReduceAll | ops.ReduceAny, target: LiteRT
) -> Value | None:
    other = ops.ReduceAny if isinstance(op, ops.ReduceAll) else ops.ReduceAll
    if target.has(type(op)) or not target.has(other):
        return None
    return ~b.add(other(~op.x, op.axes, op.keep_dims))


@quantized_fallback
def reduce_merged_axes(b: Builder, op: Reduction, target: LiteRT) -> Value | None:
    """Moves the reduced axes together, so that they can be one."""
    shape, result, stored = op.x.type.static_shape, op.output.type.static_shape, op.axes.ints
    if not isinstance(target, Micro) or shape is None or result is None or stored is None:
        return None
    unrolled = isinstance(op, ops.ReduceProd) and not op.is_quantized
    if len(stored) <= MOST_REDUCED_AXES and len(shape) <= 4 and not unrolled:
        return None
    axes = sorted({normalize_axis(axis, len(shape)) for axis in stored})
    first, count = min(axes, default=0), math.prod(shape[axis] for axis in axes)
    rest = [axis for axis in range(first, len(shape)) if axis not in axes]
    x = b.transpose(op.x, [*range(first), *axes, *rest])
    x = b.reshape(x, [math.prod(shape[:first]), count, math.prod(shape[axis] for axis in rest)])
    if unrolled:
        return (
            b.reshape(reduce(mul, b.split(x, count, 1)), result)
            if 0 < count <= _LONGEST_UNROLLED
            else None
        )
    merged = op.replaced(x=x, axes=b.vector([1]), keep_dims=False)
    return b.reshape(b.add(merged, op.output.type.with_shape(x.shape[::2])), result)


@fallback
def cumsum_by_doubling(b: Builder, op: ops.Cumsum, target: LiteRT) -> Value | None:
    """Each step adds the tensor to itself, shifted twice as far as before."""
    if (axis := op.axis.uniform) is None or op.x.type.shape is None:
        return None
    axis, rank = normalize_axis(axis, op.x.rank), op.x.rank
    if not isinstance(length := op.x.shape[axis], int):
        return None

    def shifted(x: Value, distance: int) -> Value:
        begin, sizes, margins = [0] * rank, [-1] * rank, [[0, 0]] * rank
        begin[axis], sizes[axis] = distance * op.reverse, length - distance
        margins[axis] = [0, distance] if op.reverse else [distance, 0]
        return b.pad(b.slice(x, begin, sizes), margins)

    if length <= 1:
        return b.full_like(op.x, 0) if op.exclusive else op.x
    total = shifted(op.x, 1) if op.exclusive else op.x
    for step in range((length - 1).bit_length()):
        total = total + shifted(total, 1 << step)
    return total


@fallback
def reduce_masked_segments(b: Builder, op: UnsortedSegment, target: LiteRT) -> Value | None:
    return reduce_masked_rows(b, op)


FALLBACKS = [
    expand_gelu,
    expand_clamp,
    expand_hard_swish,
    expand_sum,
    expand_sign,
    negate_by_subtracting,
    floor_by_truncating,
    expand_power,
    select_by_arithmetic,
    one_hot_by_comparing,
    bucketize_by_comparing,
    find_nonzero,
    reduce_the_negation,
    reduce_merged_axes,
    cumsum_by_doubling,
    reduce_masked_segments,
]
