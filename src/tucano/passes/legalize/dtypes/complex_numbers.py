"""Carries complex numbers as pairs of floats, and joins them where a complex tensor is needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.ops import Builder
from tucano.passes.legalize.dtypes.floats import note_float32
from tucano.rewrite import Rule, rule
from tucano.rewrite.operands import (
    SUMS,
    bitcast,
    broadcast_all,
    data_operands,
    with_operands,
)
from tucano.targets.kernels import kernel_of, lacking_dtype

_LINEAR = (ops.Mover, *SUMS, ops.Mean, ops.AveragePool2D, ops.ResizeBilinear)
_IN_EVERY_RELEASE = ops.View, ops.ShapeOf, ops.FromComplex
_TINY = 2.0**-126


class Pair(NamedTuple):
    real: Value
    imag: Value


def complex_rules(portable: bool) -> list[list[Rule]]:
    """Two passes. Unless `portable`, a complex tensor stays whole in the kernels that take one."""

    def compute_on_pairs(b: Builder, op: Op) -> Value | list[Value] | None:
        return _on_pairs(b, op, portable)

    pairs = Rule(compute_on_pairs, (Op,), quantized=False)
    return [[transform_in_float32, cast_parts, pairs], [join_pair]]


def _part_dtype(dtype: DType) -> DType:
    return DType.FLOAT64 if dtype is DType.COMPLEX128 else DType.FLOAT32


def _parts(b: Builder, x: Value) -> Pair:
    if isinstance(op := x.producer, ops.Complex):
        return Pair(*broadcast_all(b, op.operands, x))
    if isinstance(op, ops.Cast) and not op.x.dtype.is_complex:
        real = b.cast(op.x, _part_dtype(x.dtype))
        return Pair(real, b.full_like(real, 0))
    return Pair(b.add(ops.Real(x)), b.add(ops.Imag(x)))


def _is_zero(x: Value) -> bool:
    filled = isinstance(x.producer, ops.BroadcastTo | ops.Fill)
    return bool((x.producer.data if x.producer and filled else x).uniform == 0)


@rule
def transform_in_float32(b: Builder, op: ops.Rfft2D) -> Value | None:
    if op.x.dtype is DType.FLOAT32:
        return None
    note_float32(b.notes, op.x.dtype)
    return b.cast(b.add(op.replaced(x=b.cast(op.x, DType.FLOAT32))), op.output.dtype)


@rule
def cast_parts(b: Builder, op: ops.Cast) -> Value | None:
    x, dtype = op.x, op.out_data_type
    if not (x.dtype.is_complex or dtype.is_complex):
        return None
    if not (lacking_dtype(op) or isinstance(x.producer, ops.Complex)):
        return None
    parts = _parts(b, x) if x.dtype.is_complex else Pair(x, b.constant(0, x.dtype))
    if not dtype.is_complex:
        return b.cast(parts.real, dtype)
    return b.add(ops.Complex(*(b.cast(part, _part_dtype(dtype)) for part in parts)))


@rule
def join_pair(b: Builder, op: ops.Complex) -> Value:
    dtype = op.output.dtype
    if op.y.uniform == 0 and op.y.shape in ((), op.x.type.shape) and dtype is DType.COMPLEX64:
        return b.cast(op.x, dtype)
    parts = [b.cast(part, _part_dtype(dtype)) for part in _parts(b, op.output)]
    return bitcast(b, b.stack(parts, -1), dtype)


def _on_pairs(b: Builder, op: Op, portable: bool) -> Value | list[Value] | None:
    if kernel_of(op) is None or not op.data.dtype.is_complex or isinstance(op, ops.Bitcast):
        return None
    data = data_operands(op)
    is_whole = not any(isinstance(x.producer, ops.Complex) for x in data.values())
    runs = isinstance(op, _IN_EVERY_RELEASE) or not (portable or lacking_dtype(op))
    # COMPLEX_ABS cannot overflow, and joining its operand takes fewer ops than the formula.
    if (runs and is_whole) or (isinstance(op, ops.ComplexAbs) and not portable):
        return None
    pairs = {i: _parts(b, x) for i, x in data.items()}
    if isinstance(op, _LINEAR):
        reals, imags = (
            b.add_all(with_operands(op, {i: pair[side] for i, pair in pairs.items()}))
            for side in (0, 1)
        )
        return [b.add(ops.Complex(*pair)) for pair in zip(reals, imags, strict=True)]
    result = _formula(b, op, *pairs.values())
    return b.add(ops.Complex(*result)) if isinstance(result, Pair) else result


def _formula(b: Builder, op: Op, z: Pair, *others: Pair) -> Pair | Value | None:
    x, y = z
    match op:
        case ops.Real():
            return x
        case ops.Imag():
            return y
        case ops.ShapeOf() | ops.Rank():
            return b.add(op.replaced(x=x))
        case ops.ComplexAbs():
            return _magnitude(b, z)
        case ops.Where():
            return b.add(ops.Where(b.not_equal(x, 0) | b.not_equal(y, 0)))
        case ops.Equal():
            return b.equal(x, others[0].real) & b.equal(y, others[0].imag)
        case ops.NotEqual():
            return b.not_equal(x, others[0].real) | b.not_equal(y, others[0].imag)
        case ops.Mul():
            return _product(z, others[0])
        case ops.Square():
            return _product(z, z)
        case ops.SquaredDifference():
            norm = b.square(x - others[0].real) + b.square(y - others[0].imag)
            return Pair(norm, b.constant(0, norm.dtype))
        case ops.Div():
            return _quotient(b, z, others[0])
        case ops.BatchMatMul():
            return _product(z, others[0], lambda p, q: b.matmul(p, q, op.adj_x, op.adj_y))
        case ops.Affine():
            return _affine(b, op)
        case ops.ReduceProd():
            size = b.prod(_magnitude(b, z), op.axes, op.keep_dims)
            return _polar(b, size, b.sum(b.atan2(y, x), op.axes, op.keep_dims))
        case ops.Sign():
            size = b.maximum(_magnitude(b, z), _TINY)
            return Pair(x / size, y / size)
        case ops.Exp():
            return _polar(b, b.exp(x), y)
        case ops.Log():
            return _logarithm(b, z)
        case ops.Sqrt():
            return _polar(b, b.sqrt(_magnitude(b, z)), b.atan2(y, x) * 0.5)
        case ops.Rsqrt():
            return _polar(b, b.rsqrt(_magnitude(b, z)), b.atan2(y, x) * -0.5)
        case ops.Pow():
            log_size, angle = _logarithm(b, z)
            # Finite, so that a power of 0 gives no NaN.
            real, imag = _product(Pair(b.maximum(log_size, -1e30), angle), others[0])
            return _polar(b, b.exp(real), imag)
        case ops.Sin() | ops.Cos():
            cosh = (b.exp(y) + b.exp(-y)) * 0.5
            sinh = b.tanh(y) * cosh
            if isinstance(op, ops.Sin):
                return Pair(b.sin(x) * cosh, b.cos(x) * sinh)
            return Pair(b.cos(x) * cosh, -b.sin(x) * sinh)
        case ops.Tanh():
            return _tanh(b, z)
        case ops.Logistic():
            real, imag = _tanh(b, Pair(x * 0.5, y * 0.5))
            return Pair(real * 0.5 + 0.5, imag * 0.5)
    return None


def _product(z: Pair, w: Pair, times: Callable[[Value, Value], Value] = Value.__mul__) -> Pair:
    if _is_zero(w.imag):
        return Pair(times(z.real, w.real), times(z.imag, w.real))
    if _is_zero(z.imag):
        return Pair(times(z.real, w.real), times(z.real, w.imag))
    real = times(z.real, w.real) - times(z.imag, w.imag)
    return Pair(real, times(z.real, w.imag) + times(z.imag, w.real))


def _affine(b: Builder, op: ops.Affine) -> Pair:
    def times(x: Value, weights: Value) -> Value:
        return b.add(op.replaced(x=x, weights=weights, bias=None))

    result = _product(_parts(b, op.x), _parts(b, op.weights), times)
    if op.bias is None:
        return result
    bias = _parts(b, op.bias)
    return Pair(result.real + bias.real, result.imag + bias.imag)


def _scaled(b: Builder, z: Pair) -> tuple[Value, Pair, Value]:
    """A scale, `z` divided by it, and the squared magnitude of that, which cannot overflow."""
    scale = b.maximum(b.maximum(b.abs(z.real), b.abs(z.imag)), _TINY)
    unit = Pair(z.real / scale, z.imag / scale)
    return scale, unit, b.square(unit.real) + b.square(unit.imag)


def _magnitude(b: Builder, z: Pair) -> Value:
    scale, _, norm = _scaled(b, z)
    return scale * b.sqrt(norm)


def _quotient(b: Builder, z: Pair, w: Pair) -> Pair:
    if _is_zero(w.imag):
        return Pair(z.real / w.real, z.imag / w.real)
    scale, unit, norm = _scaled(b, w)
    real, imag = _product(z, Pair(unit.real / norm, -unit.imag / norm))
    return Pair(real / scale, imag / scale)


def _polar(b: Builder, size: Value, angle: Value) -> Pair:
    return Pair(size * b.cos(angle), size * b.sin(angle))


def _logarithm(b: Builder, z: Pair) -> Pair:
    return Pair(b.log(_magnitude(b, z)), b.atan2(z.imag, z.real))


def _tanh(b: Builder, z: Pair) -> Pair:
    t, sin, cos = b.tanh(z.real), b.sin(z.imag), b.cos(z.imag)
    return _quotient(b, Pair(t * cos, sin), Pair(cos, t * sin))
