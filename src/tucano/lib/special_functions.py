"""Special functions: Bessel, the inverse error function, and the gamma, beta and zeta families."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from tucano.ir import Value
from tucano.lib.elementary import log1p
from tucano.lib.floats import (
    is_below_infinity,
    log_of_large,
    overflowing,
    polynomial,
    power_series,
    real_valued,
    with_sign_of,
)
from tucano.ops import Builder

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
# With w = -log(1 - x * x), Chebyshev fits of erfinv(x) / x in w - 2.5 for w below 5,
# and of erfinv(x) / (x * sqrt(w)) in 1 / sqrt(w) - 0.25 from there to the least float32.
_ERFINV_CENTRE = (
    *(1.50140935, 0.246640766, -0.00417734652, -0.00125375888, 0.00021831298),
    *(-4.38034671e-06, -3.45477951e-06, 3.42224709e-07, 2.26059776e-08),
)
_ERFINV_TAIL = (
    *(0.959945937, -0.198187946, 0.0806488429, 0.564834636, -0.576626983, 6.22580478),
    *(37.6863877, 25.6439791, -880.723669, -939.548244, 8207.74559),
)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # of order 2, 4, 6 and so on
# Asymptotic series start this far from zero; a recurrence bridges the gap.
_SHIFT = 9
_MOST_TERMS = 4000
_CONVERGED = 2e-7


@real_valued
def lgamma(b: Builder, x: Value) -> Value:
    """The logarithm of the absolute value of the gamma function."""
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


def _scaled_bessel(b: Builder, size: Value, order: int) -> Value:
    """I(x) * exp(-x), by the power series up to 10 and the asymptotic series beyond."""
    powers = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(20)]
    near = power_series(0.25 * size * size, powers) * b.exp(-size)
    ratios = [((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, 9)]
    terms = np.cumprod([1 / math.sqrt(2 * math.pi), *ratios]).tolist()
    far = power_series(1 / size, terms) * b.rsqrt(size)
    return b.select(size < 10, near * (0.5 * size) if order else near, far)


@real_valued
def bessel_i(b: Builder, x: Value, *, order: Literal[0, 1], scaled: bool = False) -> Value:
    """The modified Bessel function of the first kind; if `scaled`, times exp(-|x|)."""
    size = b.abs(x)
    result = _scaled_bessel(b, size, order)
    if not scaled:
        growth = b.exp(size)
        result = b.select(is_below_infinity(growth), result * growth, growth)
    return with_sign_of(b, x, result) if order else result


def _inverse_erf(b: Builder, x: Value, complement: Value) -> Value:
    """`complement` is 1 - x * x, which the caller can give more exactly."""
    w = -b.log(complement)
    root = b.sqrt(w)
    tail = root * power_series(1 / root - 0.25, _ERFINV_TAIL)
    inside = x * b.select(w < 5, power_series(w - 2.5, _ERFINV_CENTRE), tail)
    at_end = b.equal(complement, 0)
    return b.select(at_end, with_sign_of(b, x, b.constant(math.inf, x.dtype)), inside)


@real_valued
def erfinv(b: Builder, x: Value) -> Value:
    """The inverse of the error function."""
    return _inverse_erf(b, x, (1 - x) * (1 + x))


@real_valued
def normal_quantile(b: Builder, p: Value) -> Value:
    """The inverse of the standard normal distribution function."""
    half = _inverse_erf(b, 2 * p - 1, 4 * p * (1 - p))
    return b.select(is_below_infinity(b.abs(half)), half * math.sqrt(2), half)


def _sum_over_shifts(b: Builder, x: Value, term: Callable[[Value], Value]) -> Value:
    return b.sum(term(b.expand_dims(x, -1) + np.arange(_SHIFT)), -1)


def _is_pole(b: Builder, x: Value) -> Value:
    return (x <= 0) & b.equal(x, b.floor(x))


@real_valued
def digamma(b: Builder, x: Value) -> Value:
    """The derivative of `lgamma`."""
    positive = b.select(x > 0, x, 1 - x)
    far = positive + _SHIFT
    series = power_series(1 / (far * far), [0, *(v / (2 * k) for k, v in enumerate(_BERNOULLI, 1))])
    psi = log_of_large(b, far) - 0.5 / far - series - _sum_over_shifts(b, positive, lambda t: 1 / t)
    angle = math.pi * (x - b.round(x))
    reflected = b.select(_is_pole(b, x), math.nan, psi - math.pi * b.cos(angle) / b.sin(angle))
    positive_side = b.select(is_below_infinity(x), psi, x)
    return b.select(x > 0, positive_side, b.select(b.equal(x, 0), -math.inf, reflected))


@real_valued
def hurwitz_zeta(b: Builder, s: Value, q: Value) -> Value:
    """The sum of (q + k)^-s, by Euler and Maclaurin. A negative q is first walked up to zero."""

    def step(head: Value, q: Value) -> list[Value]:
        return [b.select(pending(q), head + b.pow(q, -s), head), b.select(pending(q), q + 1, q)]

    def pending(q: Value) -> Value:
        return (q < _SHIFT) & b.not_equal(q, b.floor(b.minimum(q, 0)))

    zeros = b.full_like(s + q, 0)
    head, far = b.while_loop(lambda _, q: b.any(pending(q)), step, [zeros, zeros + q])
    rising, tail = s / far, far / (s - 1) + 0.5
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        tail += rising * (bernoulli / math.factorial(2 * k))
        rising *= (s + (2 * k - 1)) * (s + 2 * k) / (far * far)
    total = head + tail * b.pow(far, 1 - s) / far
    total = b.select(is_below_infinity(q), with_sign_of(b, total, overflowing(b, b.abs(total))), 0)
    infinite = b.equal(s, 1) | (_is_pole(b, q) & b.equal(s % 2, 0))
    undefined = (s < 1) | _is_pole(b, q) | ((q <= 0) & b.not_equal(s, b.floor(s)))
    return b.select(infinite & (s >= 1), math.inf, b.select(undefined, math.nan, total))


@real_valued
def polygamma(b: Builder, n: Value, x: Value) -> Value:
    """The `n`th derivative of `digamma`. `n` is a whole float."""
    factor = (2 * (n % 2) - 1) * b.exp(lgamma(b, n + 1))
    derivative = factor * hurwitz_zeta(b, n + 1, x)
    derivative = with_sign_of(b, derivative, overflowing(b, b.abs(derivative)))
    result = b.select(b.equal(n, 0), digamma(b, x), derivative)
    return b.select((n >= 0) & b.equal(n, b.floor(n)), result, math.nan)


def _until_converged(
    b: Builder, step: Callable[..., list[Value]], change: Value, *state: Value
) -> list[Value]:
    """change, *state = step(k, change, *state) for k from one, until every change is small."""
    b.note("notice", "this function is summed in a loop until it converges, which is slow")
    return b.while_loop(
        lambda k, change, *_: (k < _MOST_TERMS) & b.any(b.abs(change) > _CONVERGED),
        lambda k, *xs: [k + 1, *step(k, *xs)],
        [b.constant(1, change.dtype), change, *state],
    )[2:]


def _stirling_remainder(a: Value) -> Value:
    terms = [v / (2 * k * (2 * k - 1)) for k, v in enumerate(_BERNOULLI, 1)]
    return power_series(1 / (a * a), terms) / a


@real_valued
def incomplete_gamma(b: Builder, a: Value, x: Value, *, upper: bool = False) -> Value:
    """The regularized incomplete gamma function P(a, x), or with `upper`, Q(a, x).

    P is summed by its series where x is small, and elsewhere Q by its continued fraction.
    """
    ones, small = b.full_like(a + x, 1), x < a + 1
    near, far = b.select(small, x, 0), b.select(small, a + 1e4, b.minimum(x, 1e30))

    def add_term(k: Value, term: Value, total: Value) -> list[Value]:
        term *= near / (a + k)
        return [term, total + term]

    def deepen(k: Value, change: Value, fraction: Value, c: Value, d: Value) -> list[Value]:
        above, beside = k * (a - k), far - a + (2 * k + 1)
        c, d = beside + above / c, 1 / (beside + above * d)
        settled = b.select(b.abs(change) > _CONVERGED, c * d, 1)
        return [settled - 1, fraction * settled, c, d]

    (series,) = _until_converged(b, add_term, ones, ones)
    first = 1 / (far - a + 1)
    fraction = _until_converged(b, deepen, ones, first, ones * 1e30, first)[0]

    # x^a exp(-x) / gamma(a). For a large a, Stirling's form keeps the big terms from cancelling.
    excess = (x - a) / a
    stirling = a * (log1p(b, excess) - excess) + 0.5 * b.log(a / (2 * math.pi))
    direct = a * b.log(x) - x - lgamma(b, a)
    weight = b.exp(b.select(a > _SHIFT, stirling - _stirling_remainder(a), direct))
    part = b.select(small, weight * series / a, weight * fraction)
    part = b.select((x > 0) & is_below_infinity(x), part, 0)
    result = b.select(~small if upper else small, part, 1 - part)
    defined = b.select((a > 0) & (x >= 0), result, math.nan)
    return defined if upper else b.select(b.equal(x, 0), 0, defined)


@real_valued
def incomplete_beta(b: Builder, p: Value, q: Value, x: Value) -> Value:
    """The regularized incomplete beta function.

    By the continued fraction, on the side of the mean where it converges fast.
    """
    defined = (p > 0) & (q > 0) & (x >= 0) & (x <= 1)
    logarithm = p * b.log(x) + q * log1p(b, -x) + lgamma(b, p + q) - lgamma(b, p) - lgamma(b, q)
    low = x < (p + 1) / (p + q + 2)
    p, q, x = b.select(low, p, q), b.select(low, q, p), b.select(low, x, 1 - x)

    def deepen(k: Value, change: Value, fraction: Value, c: Value, d: Value) -> list[Value]:
        twice, factor = p + 2 * k, b.constant(1, x.dtype)
        for above in (k * (q - k) / (twice - 1), -(p + k) * (p + q + k) / (twice + 1)):
            term = above * x / twice
            c, d = 1 + term / c, 1 / (1 + term * d)
            factor *= c * d
        settled = b.select(b.abs(change) > _CONVERGED, factor, 1)
        return [settled - 1, fraction * settled, c, d]

    ones, first = b.full_like(x, 1), 1 / (1 - (p + q) * x / (p + 1))
    fraction = _until_converged(b, deepen, ones, first, ones, first)[0]
    part = b.select(x > 0, b.exp(logarithm) * fraction / p, 0)
    return b.select(defined, b.select(low, part, 1 - part), math.nan)
