"""Elementary functions without a builtin, in forms that keep their digits and infinities."""

from __future__ import annotations

import math

from tucano import ops
from tucano.ir import Value
from tucano.lib.floats import (
    exact_and_real_valued,
    is_finite,
    log_of_large,
    overflowing,
    polynomial,
    power_series,
    real_valued,
    with_sign_of,
)
from tucano.ops import Builder, Size

_TWICE_ATANH_SERIES = 2 / 7, 2 / 5, 2 / 3, 2
# The first two are so short that their products with the turns in a reducible angle are exact.
_HALF_PI_PARTS = 1.5703125, 4.837512969970703125e-4, 7.54978995489188216e-8
_REDUCIBLE = 8192
# From here on, adding one to a square changes nothing, even in float64.
_HUGE = 2.0**28


@real_valued
def tan(b: Builder, x: Value) -> Value:
    """The tangent. From 8192 on, it is only as accurate as the runtime's sine."""
    # XNNPACK's sine and cosine lose their relative accuracy at every root but zero.
    turns, reduced = b.round(x * (2 / math.pi)), x
    for part in _HALF_PI_PARTS:
        reduced -= turns * part
    reducible = b.abs(x) < _REDUCIBLE
    x = b.select(reducible, reduced, x)
    sine, cosine, halves = b.sin(x), b.cos(x), turns * 0.5
    return b.select(reducible & (b.floor(halves) < halves), -cosine / sine, sine / cosine)


@real_valued
def expm1(b: Builder, x: Value) -> Value:
    """exp(x) - 1, accurate near zero too."""
    power = b.exp(x)
    return b.select(x > 20, power, b.tanh(x * 0.5) * (power + 1))


@real_valued
def log1p(b: Builder, x: Value) -> Value:
    """log(1 + x), accurate near zero too."""
    # A series, since XNNPACK's logarithm has no relative accuracy near one.
    ratio = x / (x + 2)
    near = ratio * polynomial(b.square(ratio), _TWICE_ATANH_SERIES)
    # The sum may clamp an infinity, and XNNPACK's logarithm knows neither that nor NaN.
    far = b.select(x <= x.dtype.largest, b.log(x + 1), x)
    return b.select(b.abs(x) < 0.25, near, far)


def _other_leg(b: Builder, x: Value) -> Value:
    """sqrt(1 - x * x), without cancellation near one."""
    return b.sqrt((1 - x) * (1 + x))


@exact_and_real_valued
def atan(b: Builder, x: Value) -> Value:
    """The inverse tangent."""
    return b.atan2(x, b.full_like(x, 1))


@real_valued
def asin(b: Builder, x: Value) -> Value:
    """The inverse sine."""
    return b.atan2(x, _other_leg(b, x))


@real_valued
def acos(b: Builder, x: Value) -> Value:
    """The inverse cosine."""
    return b.atan2(_other_leg(b, x), x)


def _half_exp(b: Builder, x: Value) -> Value:
    """exp(x) / 2, which is finite a little longer than exp(x)."""
    root = b.exp(0.5 * x)
    return (0.5 * root) * root


@real_valued
def cosh(b: Builder, x: Value) -> Value:
    """The hyperbolic cosine."""
    size = b.abs(x)
    half = _half_exp(b, size)
    return b.select(size >= 0, overflowing(b, half + 0.25 / half), x)  # XNNPACK's EXP loses NaN


@real_valued
def sinh(b: Builder, x: Value) -> Value:
    """The hyperbolic sine."""
    size = b.abs(x)
    half = _half_exp(b, size)
    series = x * power_series(x * x, [1 / math.factorial(k) for k in (1, 3, 5, 7, 9)])
    return b.select(size >= 1, with_sign_of(b, x, overflowing(b, half - 0.25 / half)), series)


def _log_of_twice(b: Builder, x: Value) -> Value:
    return overflowing(b, log_of_large(b, x) + math.log(2))


@real_valued
def asinh(b: Builder, x: Value) -> Value:
    """The inverse hyperbolic sine."""
    size, square = b.abs(x), x * x
    moderate = log1p(b, size + square / (1 + b.sqrt(1 + square)))
    return with_sign_of(b, x, b.select(size < _HUGE, moderate, _log_of_twice(b, size)))


@real_valued
def acosh(b: Builder, x: Value) -> Value:
    """The inverse hyperbolic cosine."""
    excess = x - 1
    moderate = log1p(b, excess + b.sqrt(excess) * b.sqrt(x + 1))
    return b.select(x < _HUGE, moderate, _log_of_twice(b, x))


@real_valued
def atanh(b: Builder, x: Value) -> Value:
    """The inverse hyperbolic tangent."""
    size = b.abs(x)
    inside = 0.5 * log1p(b, 2 * size / (1 - size))
    beyond = b.select(b.equal(size, 1), b.constant(math.inf, x.dtype), math.nan)
    return with_sign_of(b, x, b.select(size < 1, inside, beyond))


def truncated_remainder(b: Builder, x: Value, y: Value) -> Value:
    """The remainder that has the sign of `x`, as in C."""
    if x.dtype.is_float:
        return with_sign_of(b, x, b.abs(x) % b.abs(y))
    floored = x % y  # the least integer has no absolute value
    return b.select(b.not_equal(floored, 0) & b.not_equal(x < 0, y < 0), floored - y, floored)


def angle(b: Builder, z: Value) -> Value:
    """The argument of a complex number."""
    return b.atan2(b.add(ops.Imag(z)), b.add(ops.Real(z)))


@exact_and_real_valued
def linear_space(b: Builder, start: Value, stop: Value, *, count: Size) -> Value:
    """`count` evenly spaced numbers. Of two or more, the last is exactly `stop`."""
    at, gaps = b.range(count), b.maximum(count - 1, 1)
    step = (stop - start) / b.cast(gaps, start.dtype)
    return b.select(b.equal(at, gaps), stop, start + step * b.cast(at, start.dtype))


def xlogy(b: Builder, x: Value, y: Value) -> Value:
    """x * log(y), and zero where `x` is zero."""
    return b.select(b.equal(x, 0), 0, x * b.log(y))


def xlog1py(b: Builder, x: Value, y: Value) -> Value:
    """x * log(1 + y), and zero where `x` is zero."""
    return b.select(b.equal(x, 0), 0, x * log1p(b, y))


def log_add_exp(b: Builder, x: Value, y: Value) -> Value:
    """log(exp(x) + exp(y)), without overflow."""
    high = b.maximum(x, y)
    total = high + log1p(b, b.exp(-b.abs(x - y)))
    return b.select(is_finite(b, high), total, high)


def power_by_squaring(x: Value, exponent: int) -> Value:
    """For a positive exponent."""
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result
