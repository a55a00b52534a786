"""Functions whose textbook formulas lose their digits near zero, or their infinities."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tucano.errors import UnsupportedError
from tucano.ir import Value
from tucano.ops import Builder
from tucano.tf.lower.registry import decomposes

# lgamma(a) / ((a - 1) * (a - 2)) on [0.5, 4], as a polynomial in log(a): a least-squares fit.
_LGAMMA_FIT = (
    -2.00821901e-05,
    3.28292336e-05,
    -3.36196304e-05,
    -0.000582502137,
    0.0328090706,
    -0.245252008,
    0.577215653,
)
_STIRLING_SERIES = 1 / 1260, -1 / 360, 1 / 12


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """In Horner's form, the highest power first."""
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _require_real(x: Value) -> None:
    if x.dtype.is_complex:
        raise UnsupportedError("it has no builtin form for complex numbers")


@decomposes("Tan")
def tan(b: Builder, x: Value) -> Value:
    return b.sin(x) / b.cos(x)


@decomposes("Expm1")
def expm1(b: Builder, x: Value) -> Value:
    _require_real(x)
    power = b.exp(x)
    return b.select(x > 20, power, b.tanh(x * 0.5) * (power + 1))


@decomposes("Log1p")
def log1p(b: Builder, x: Value) -> Value:
    _require_real(x)
    rounded = x + 1
    logarithm = b.log(b.maximum(rounded, x))  # the sum may have clamped an infinity
    lost = x - (rounded - 1)
    return b.select(b.abs(x) < 0.5, logarithm + lost / rounded, logarithm)


@decomposes("Xlogy", "Xlog1py")
def xlogy(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    return b.select(b.equal(x, 0), 0, x * (b.log(y) if op == "Xlogy" else log1p(b, y)))


@decomposes("Lgamma", error="1e-6 relative; below zero, 1e-6 of log(gamma(1 - x)) more")
def lgamma(b: Builder, x: Value) -> Value:
    reflected = x < 0.5
    a = b.select(reflected, 1 - x, x)
    log_a, inverse = b.log(a), 1 / a
    near = (a - 1) * (a - 2) * polynomial(log_a, _LGAMMA_FIT)
    tail = inverse * polynomial(b.square(inverse), _STIRLING_SERIES)
    far = (a - 0.5) * (log_a - 1) + (tail + (math.log(2 * math.pi) - 1) / 2)
    positive = b.select(a < 4, near, far)

    fraction = b.abs(x - b.round(x))
    negative = math.log(math.pi) - b.log(b.sin(fraction * math.pi)) - positive
    infinite = (reflected & b.equal(fraction, 0)) | b.equal(b.abs(x), math.inf)
    return b.select(infinite, math.inf, b.select(reflected, negative, positive))
