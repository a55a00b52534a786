"""Element-wise arithmetic, comparisons and casts."""

from __future__ import annotations

from functools import reduce
from operator import add, mul

import numpy as np

from tucano import ops
from tucano.decompose.table import decomposition
from tucano.ir import DType, Quantization, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder

_GREATEST_EXPANDED_POWER = 16


@decomposition
def add_in_pairs(b: Builder, op: ops.AddN) -> Value:
    """From left to right."""
    return reduce(add, op.xs)


@decomposition
def sign_by_comparing(b: Builder, op: ops.Sign) -> Value:
    return b.cast(op.x > 0, op.x.dtype) - b.cast(op.x < 0, op.x.dtype)


@decomposition
def negate_by_subtracting(b: Builder, op: ops.Neg | ops.Abs) -> Value | None:
    if op.x.dtype not in (DType.INT16, DType.INT32):
        return None
    x = b.cast(op.x, DType.INT32)
    return b.cast(0 - x if isinstance(op, ops.Neg) else b.maximum(x, 0 - x), op.x.dtype)


@decomposition
def floor_in_int32(b: Builder, op: ops.FloorDiv | ops.FloorMod) -> Value | None:
    if op.x.dtype not in (DType.INT8, DType.INT16):
        return None
    x, y = (b.cast(value, DType.INT32) for value in op.operands)
    return b.cast(b.add(op.replaced(x=x, y=y)), op.x.dtype)


@decomposition(last_resort=True)
def floor_by_truncating(b: Builder, op: ops.FloorDiv | ops.FloorMod) -> Value | None:
    x, y = op.x, op.y
    if x.dtype is not DType.INT32:
        return None
    quotient = x / y
    rest = x - quotient * y
    too_high = b.cast(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), DType.INT32)
    return quotient - too_high if isinstance(op, ops.FloorDiv) else rest + too_high * y


@decomposition(last_resort=True)
def power_of_a_constant_operand(b: Builder, op: ops.Pow) -> Value | None:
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


@decomposition(last_resort=True)
def one_hot_by_comparing(b: Builder, op: ops.OneHot) -> Value | None:
    if (depth := op.depth.uniform) is None:
        return None
    axis = normalize_axis(op.axis, op.indices.rank + 1)
    classes = np.arange(depth).reshape([-1] + [1] * (op.indices.rank - axis))
    return b.select(b.equal(b.expand_dims(op.indices, axis), classes), op.x, op.off)


@decomposition
def bucketize_by_comparing(b: Builder, op: ops.Bucketize) -> Value | None:
    if not op.boundaries or op.x.dtype is DType.FLOAT64:
        return None
    below = b.expand_dims(b.cast(op.x, DType.FLOAT32), -1) < np.array(op.boundaries, np.float32)
    return b.cast(len(op.boundaries) - b.sum(b.cast(below, DType.FLOAT32), [-1]), DType.INT32)


@decomposition
def find_nonzero(b: Builder, op: ops.Where) -> Value | None:
    if op.x.dtype is DType.BOOL:
        return None
    x = op.x if op.x.dtype.bits >= 32 else b.cast(op.x, DType.INT32)
    return b.add(ops.Where(b.not_equal(x, 0)))


@decomposition
def cast_a_narrow_index(b: Builder, op: ops.Cast) -> Value | None:
    source = op.x.producer
    if not isinstance(source, ops.ArgReduction) or op.x.dtype is not DType.INT64:
        return None
    return b.cast(b.add(source.replaced(output_type=DType.INT32)), op.out_data_type)


@decomposition
def cast_by_dequantizing(b: Builder, op: ops.Cast) -> Value | None:
    """A small integer is its own real value at a scale of one."""
    x = op.x
    small = DType.INT8, DType.UINT8, DType.INT16
    if x.dtype not in small or op.out_data_type in small:
        return None
    scaled = x.type.with_dtype(x.dtype, Quantization(1.0))
    shape = b.shape_of(x) if x.type.static_shape is None else b.vector(x.type.static_shape)
    real = b.add(ops.Dequantize(b.add(ops.Reshape(x, shape), scaled)))
    return b.cast(real, op.out_data_type)
