"""Inverse and hyperbolic functions, and other arithmetic without a builtin."""

from __future__ import annotations

import math

from tucano import ops
from tucano.frontends.tensorflow.lower.logarithms import log1p
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib.floats import (
    exact_and_real_valued,
    log_of_large,
    overflowing,
    power_series,
    real_valued,
    with_sign_of,
)
from tucano.lib.sizes import as_size
from tucano.ops import Builder

_ERROR = "1e-6 relative"
_EXP_ERROR = "5e-6 relative, which is the error of XNNPACK's EXP"
# From here on, adding one to a square changes nothing, even in float64.
_HUGE = 2.0**28


def _other_leg(b: Builder, x: Value) -> Value:
    """sqrt(1 - x * x), without cancellation near one."""
    return b.sqrt((1 - x) * (1 + x))


@decomposes("Atan")
@exact_and_real_valued
def atan(b: Builder, x: Value) -> Value:
    return b.atan2(x, b.full_like(x, 1))


@decomposes("Asin", error=_ERROR)
@real_valued
def asin(b: Builder, x: Value) -> Value:
    return b.atan2(x, _other_leg(b, x))


@decomposes("Acos", error=_ERROR)
@real_valued
def acos(b: Builder, x: Value) -> Value:
    return b.atan2(_other_leg(b, x), x)


def _half_exp(b: Builder, x: Value) -> Value:
    """exp(x) / 2, which is finite a little longer than exp(x)."""
    root = b.exp(0.5 * x)
    return (0.5 * root) * root


@decomposes("Cosh", error=_EXP_ERROR)
@real_valued
def cosh(b: Builder, x: Value) -> Value:
    size = b.abs(x)
    half = _half_exp(b, size)
    return b.select(size >= 0, overflowing(b, half + 0.25 / half), x)  # XNNPACK's EXP loses NaN


@decomposes("Sinh", error=_EXP_ERROR)
@real_valued
def sinh(b: Builder, x: Value) -> Value:
    size = b.abs(x)
    half = _half_exp(b, size)
    series = x * power_series(x * x, [1 / math.factorial(k) for k in (1, 3, 5, 7, 9)])
    return b.select(size >= 1, with_sign_of(b, x, overflowing(b, half - 0.25 / half)), series)


def _log_of_twice(b: Builder, x: Value) -> Value:
    return overflowing(b, log_of_large(b, x) + math.log(2))


@decomposes("Asinh", error=_ERROR)
@real_valued
def asinh(b: Builder, x: Value) -> Value:
    size, square = b.abs(x), x * x
    moderate = log1p(b, size + square / (1 + b.sqrt(1 + square)))
    return with_sign_of(b, x, b.select(size < _HUGE, moderate, _log_of_twice(b, size)))


@decomposes("Acosh", error=_ERROR)
@real_valued
def acosh(b: Builder, x: Value) -> Value:
    excess = x - 1
    moderate = log1p(b, excess + b.sqrt(excess) * b.sqrt(x + 1))
    return b.select(x < _HUGE, moderate, _log_of_twice(b, x))


@decomposes("Atanh", error=_ERROR)
@real_valued
def atanh(b: Builder, x: Value) -> Value:
    size = b.abs(x)
    inside = 0.5 * log1p(b, 2 * size / (1 - size))
    beyond = b.select(b.equal(size, 1), b.constant(math.inf, x.dtype), math.nan)
    return with_sign_of(b, x, b.select(size < 1, inside, beyond))


@decomposes("Mod", "TruncateMod")
def truncated_remainder(b: Builder, x: Value, y: Value) -> Value:
    if x.dtype.is_float:
        return with_sign_of(b, x, b.abs(x) % b.abs(y))
    floored = x % y  # the least integer has no absolute value
    return b.select(b.not_equal(floored, 0) & b.not_equal(x < 0, y < 0), floored - y, floored)


@decomposes("ApproximateEqual")
def approximately_equal(b: Builder, x: Value, y: Value, *, tolerance: float) -> Value:
    return b.abs(x - y) <= tolerance


@decomposes("Angle")
def angle(b: Builder, z: Value) -> Value:
    return b.atan2(b.add(ops.Imag(z)), b.add(ops.Real(z)))


@decomposes("Cross")
def cross(b: Builder, u: Value, v: Value) -> Value:
    def rolled(x: Value) -> Value:
        return b.gather(x, b.constant([1, 2, 0]), x.rank - 1)

    return rolled(u * rolled(v) - rolled(u) * v)


@decomposes("EuclideanNorm")
def euclidean_norm(b: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    size = b.add(ops.ComplexAbs(x)) if x.dtype.is_complex else x
    if size.dtype.bits < 32 and size.dtype.is_float:
        size = b.cast(size, DType.FLOAT32)
    total = b.sum(size * size, axes, keep_dims)
    return b.cast(b.sqrt(total if total.dtype.is_float else b.cast(total, DType.FLOAT64)), x.dtype)


@decomposes("LinSpace")
@exact_and_real_valued
def linear_space(b: Builder, start: Value, stop: Value, num: Value) -> Value:
    count = as_size(b, num)
    at, gaps = b.range(count), b.maximum(count - 1, 1)
    step = (stop - start) / b.cast(gaps, start.dtype)
    return b.select(b.equal(at, gaps), stop, start + step * b.cast(at, start.dtype))
