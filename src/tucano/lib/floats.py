"""What formulas over real numbers share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from tucano.errors import UnsupportedError
from tucano.ir import DType, Note, Value
from tucano.ops import Builder

F = TypeVar("F", bound=Callable[..., Any])

LARGEST = float(np.finfo(np.float32).max)
_JUST_BELOW_HALF = 0.5 - 2**-25


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """In Horner's form, the highest power first."""
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def narrowed(b: Builder, x: Value) -> Value:
    """A float of any width as float32, for a formula that is no more precise than that."""
    notice = Note("notice", "float64 is computed in float32, less precisely")
    if x.dtype is DType.FLOAT64 and notice not in b.notes:
        b.notes.append(notice)
    return b.cast(x, DType.FLOAT32)


def real_valued(function: F, *, keeps_float64: bool = False) -> F:
    """Refuse complex operands, and compute in float32, unless float64 constants fold."""

    @wraps(function)
    def lowering(b: Builder, *inputs: Value, **attributes: Any) -> Any:
        if any(x.dtype.is_complex for x in inputs):
            remedy = "Compute it from the real and imaginary parts."
            raise UnsupportedError("it is decomposed for real numbers only", remedy)
        keeps = keeps_float64 or all(x.constant is not None for x in inputs)
        kept = (DType.FLOAT32, DType.FLOAT64) if keeps else (DType.FLOAT32,)
        other = inputs[0].dtype if inputs[0].dtype.is_float else DType.FLOAT32
        if other in kept:
            return function(b, *inputs, **attributes)
        operands = [narrowed(b, x) if x.dtype is other else x for x in inputs]
        results = function(b, *operands, **attributes)
        results = [results] if isinstance(results, Value) else results
        return [b.cast(y, other) if y.dtype is DType.FLOAT32 else y for y in results]

    return cast("F", lowering)


def exact_and_real_valued(function: F) -> F:
    """`real_valued` for a formula that has float64's precision too."""
    return real_valued(function, keeps_float64=True)


def power_series(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    return polynomial(x, coefficients[::-1])


def overflowing(b: Builder, magnitude: Value) -> Value:
    """The builtin arithmetic kernels stop at the largest float, where TensorFlow gives infinity."""
    if magnitude.constant is not None:
        return magnitude
    return b.select(magnitude >= LARGEST, math.inf, magnitude)


def log_of_large(b: Builder, x: Value) -> Value:
    """XNNPACK's LOG overflows on the largest floats."""
    return b.select(is_below_infinity(x), b.log(0.5 * x) + math.log(2), x)


def with_sign_of(b: Builder, x: Value, magnitude: Value) -> Value:
    return b.select(x < 0, -magnitude, magnitude)


def is_below_infinity(x: Value) -> Value:
    """A comparison with infinity would have all the arithmetic before it keep its infinities."""
    return x <= LARGEST if x.dtype is DType.FLOAT32 else x < math.inf


def is_finite(b: Builder, x: Value) -> Value:
    return is_below_infinity(b.abs(x))


def round_half_away(b: Builder, x: Value) -> Value:
    return b.sign(x) * b.floor(b.abs(x) + _JUST_BELOW_HALF)


def truncate(b: Builder, x: Value) -> Value:
    return b.sign(x) * b.floor(b.abs(x))


def divide_or_zero(b: Builder, x: Value | float, y: Value) -> Value:
    zero = b.equal(y, 0)
    return b.select(zero, 0, x / b.select(zero, 1, y))


def lowest(dtype: DType) -> float:
    return -math.inf if dtype.is_float else dtype.limits[0]
