"""Exact division of 64-bit integers, from kernels that only multiply them and take remainders."""

from __future__ import annotations

from tucano.ir import DType, Value
from tucano.ops import Builder

_LARGEST_CAST = float(2**63 - 2**39)


def floored(b: Builder, x: Value, y: Value) -> Value:
    """A float32 quotient has 22 good bits, so two estimates leave one that rounds exactly."""
    modulus = x % y
    if (divisor := y.uniform) is not None and divisor % 2:
        # An odd number has an inverse modulo 2**64, which divides its multiples.
        inverse: int = (pow(divisor, -1, 2**64) + 2**63) % 2**64 - 2**63
        return (x - modulus) * inverse

    def real(value: Value) -> Value:
        return b.cast(value, DType.FLOAT32)

    real_y = real(y)
    first = b.cast(b.minimum(real(x) / real_y, _LARGEST_CAST), DType.INT64)
    rest = x - first * y
    second = b.cast(real(rest) / real_y, DType.INT64)
    rest = rest - second * y
    return first + second + b.cast(b.round((real(rest) - real(modulus)) / real_y), DType.INT64)


def truncated(b: Builder, x: Value, y: Value) -> Value:
    quotient = floored(b, x, y)
    return quotient + b.cast((quotient < 0) & b.not_equal(quotient * y, x), DType.INT64)


def unsigned(b: Builder, x: Value, y: Value) -> Value:
    """Of int64 values whose bits stand for unsigned ones."""
    sign_bit = DType.INT64.limits[0]

    def holds(dividend: Value) -> Value:
        return b.cast(dividend + sign_bit >= y + sign_bit, DType.INT64)

    half = floored(b, x, b.constant(2, DType.INT64)) + b.cast(x < 0, DType.INT64) * sign_bit
    estimate = b.select(y < 0, 0, floored(b, half, y) * 2)
    return estimate + holds(x - estimate * y)
