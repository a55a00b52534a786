"""Functions whose textbook formulas lose their digits near zero, or their infinities."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import TypeAlias

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib.floats import narrowed, polynomial
from tucano.ops import Builder

Formula: TypeAlias = Callable[[Builder, Value], Value]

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
_TWICE_ATANH_SERIES = 2 / 7, 2 / 5, 2 / 3, 2
# The first two are so short that their products with the turns in a reducible angle are exact.
_HALF_PI_PARTS = 1.5703125, 4.837512969970703125e-4, 7.54978995489188216e-8
_REDUCIBLE = 8192


def _real_function(formula: Formula) -> Formula:
    """For a formula whose constants need 32 bits, and that holds only for real numbers."""

    @wraps(formula)
    def lowering(b: Builder, x: Value) -> Value:
        if x.dtype.is_complex:
            raise UnsupportedError("it has no builtin form for complex numbers")
        folds = x.dtype is DType.FLOAT64 and x.constant is not None
        return b.cast(formula(b, x if folds else narrowed(b, x)), x.dtype)

    return lowering


@decomposes("Tan", error="5e-6 relative up to 8192; beyond, that of the runtime's sine")
@_real_function
def tan(b: Builder, x: Value) -> Value:
    # XNNPACK's sine and cosine lose their relative accuracy at every root but zero.
    turns, reduced = b.round(x * (2 / math.pi)), x
    for part in _HALF_PI_PARTS:
        reduced -= turns * part
    reducible = b.abs(x) < _REDUCIBLE
    x = b.select(reducible, reduced, x)
    sine, cosine, halves = b.sin(x), b.cos(x), turns * 0.5
    return b.select(reducible & (b.floor(halves) < halves), -cosine / sine, sine / cosine)


@decomposes("Expm1", error="5e-6 relative")
@_real_function
def expm1(b: Builder, x: Value) -> Value:
    power = b.exp(x)
    return b.select(x > 20, power, b.tanh(x * 0.5) * (power + 1))


@decomposes("Log1p", error="2e-6 relative")
@_real_function
def log1p(b: Builder, x: Value) -> Value:
    # A series, since XNNPACK's logarithm has no relative accuracy near one.
    ratio = x / (x + 2)
    near = ratio * polynomial(b.square(ratio), _TWICE_ATANH_SERIES)
    # The sum may clamp an infinity, and XNNPACK's logarithm knows neither that nor NaN.
    far = b.select(x <= float(np.finfo(x.dtype.numpy).max), b.log(x + 1), x)
    return b.select(b.abs(x) < 0.25, near, far)


@decomposes("Xlogy", "Xlog1py")
def xlogy(b: Builder, x: Value, y: Value, *, op: str) -> Value:
    return b.select(b.equal(x, 0), 0, x * (b.log(y) if op == "Xlogy" else log1p(b, y)))


@decomposes("Lgamma", error="2e-6 relative; near its roots below zero, 1e-5 absolute")
@_real_function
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
