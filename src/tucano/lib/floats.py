"""What formulas over real numbers share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from tucano.errors import UnsupportedError
from tucano.ir import DType, Note, Value
from tucano.ops import Builder

F = TypeVar("F", bound=Callable[..., Any])

_JUST_BELOW_HALF = 0.5 - 2**-25


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """In Horner's form, the highest power first."""
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def narrowed(b: Builder, x: Value) -> Value:
    """A float of any width as float32, for a formula that is no more precise than that."""
    # The notice names no node, since it is given once for the whole model.
    notice = Note("notice", "float64 is computed in float32, less precisely")
    if x.dtype is DType.FLOAT64 and notice not in b.notes:
        b.notes.append(notice)
    return b.cast(x, DType.FLOAT32)


def real_valued(formula: F, *, keeps_float64: bool = False) -> F:
    """Let a float32 formula take floats of any width, and refuse other numbers.

    It takes the builder, then tensors by position, and gives one tensor or a list. Those of the
    first operand's type are computed in float32 and cast back, unless float64 constants fold.
    """

    @wraps(formula)
    def of_any_width(b: Builder, *operands: Value, **keywords: Any) -> Any:
        if any(x.dtype.is_complex for x in operands):
            remedy = "Compute it from the real and imaginary parts."
            raise UnsupportedError("it is decomposed for real numbers only", remedy)
        dtype = operands[0].dtype
        if not dtype.is_float:
            raise UnsupportedError("it is decomposed for floats only", "Cast its operand first.")
        exact = keeps_float64 or all(x.constant is not None for x in operands)
        if dtype is DType.FLOAT32 or (dtype is DType.FLOAT64 and exact):
            return formula(b, *operands, **keywords)

        def restored(y: Value) -> Value:
            return b.cast(y, dtype) if y.dtype is DType.FLOAT32 else y

        singles = [narrowed(b, x) if x.dtype is dtype else x for x in operands]
        results = formula(b, *singles, **keywords)
        return restored(results) if isinstance(results, Value) else [restored(y) for y in results]

    return cast("F", of_any_width)


def exact_and_real_valued(formula: F) -> F:
    """`real_valued` for a formula that has float64's precision too."""
    return real_valued(formula, keeps_float64=True)


def power_series(x: Value, coefficients: Sequence[float]) -> Value:
    """A polynomial whose constant term comes first."""
    return polynomial(x, coefficients[::-1])


def overflowing(b: Builder, magnitude: Value) -> Value:
    """Infinity in place of the largest float, at which the builtin arithmetic kernels stop."""
    if magnitude.constant is not None:
        return magnitude
    return b.select(magnitude >= DType.FLOAT32.largest, math.inf, magnitude)


def log_of_large(b: Builder, x: Value) -> Value:
    """The logarithm of a number above one. XNNPACK's LOG overflows on the largest floats."""
    return b.select(is_below_infinity(x), b.log(0.5 * x) + math.log(2), x)


def with_sign_of(b: Builder, x: Value, magnitude: Value) -> Value:
    """`magnitude`, negated where `x` is below zero."""
    return b.select(x < 0, -magnitude, magnitude)


def is_below_infinity(x: Value) -> Value:
    """False for NaN too.

    A comparison with infinity would have all the arithmetic before it keep its infinities.
    """
    return x <= DType.FLOAT32.largest if x.dtype is DType.FLOAT32 else x < math.inf


def is_finite(b: Builder, x: Value) -> Value:
    """Where `x` is neither infinite nor NaN. See `is_below_infinity` for its form."""
    return is_below_infinity(b.abs(x))


def round_half_away(b: Builder, x: Value) -> Value:
    """To the nearest whole float, with ties away from zero."""
    return b.sign(x) * b.floor(b.abs(x) + _JUST_BELOW_HALF)


def truncate(b: Builder, x: Value) -> Value:
    """To a whole float, toward zero."""
    return b.sign(x) * b.floor(b.abs(x))


def divide_or_zero(b: Builder, x: Value | float, y: Value) -> Value:
    """`x / y`, and zero where `y` is zero. No division by zero takes place."""
    zero = b.equal(y, 0)
    return b.select(zero, 0, x / b.select(zero, 1, y))


def lowest(dtype: DType) -> float:
    """The value that no other of the type is below."""
    return -math.inf if dtype.is_float else dtype.limits[0]
