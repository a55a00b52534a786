"""Element-wise arithmetic and tests that take an op or a few, depending on the type."""

from __future__ import annotations

import math
from typing import Any

from tucano import ops
from tucano.ir import DType, Value
from tucano.ops import Builder


def add_n(b: Builder, xs: list[Value]) -> Value:
    """The sum of tensors of one shape."""
    if len(xs) > 2:
        return b.add(ops.AddN(xs))
    return xs[0] + xs[1] if len(xs) == 2 else xs[0]


def round_to_even(b: Builder, x: Value) -> Value:
    """To the nearest whole number, with ties to the even one."""
    return x if x.dtype.is_integer else b.round(x)


def truncate_div(b: Builder, x: Value, y: Value) -> Value:
    """The quotient, rounded toward zero."""
    quotient = x / y
    if not x.dtype.is_float:
        return quotient
    return b.select(quotient < 0, b.ceil(quotient), b.floor(quotient))


def conjugate(b: Builder, x: Value) -> Value:
    """The complex conjugate. A real number is its own."""
    if not x.dtype.is_complex:
        return x
    return b.add(ops.Complex(b.add(ops.Real(x)), -b.add(ops.Imag(x))))


def squared_difference(b: Builder, x: Value, y: Value) -> Value:
    """The squared magnitude of the difference, in the type of the operands."""
    if x.dtype.is_complex:
        difference = x - y
        return difference * conjugate(b, difference)
    return b.add(ops.SquaredDifference(x, y))


def div_no_nan(b: Builder, x: Value, y: Value) -> Value:
    """The quotient, replaced by zero afterwards where `y` is zero."""
    return b.select(b.equal(y, 0), 0, x / y)


def is_nan(b: Builder, x: Value) -> Value:
    """Where `x` is NaN."""
    return b.not_equal(x, x)


def is_inf(b: Builder, x: Value) -> Value:
    """Where `x` is either infinity."""
    return b.equal(b.abs(x), math.inf)


def is_finite_strictly(b: Builder, x: Value) -> Value:
    """For a model's own test: unlike `floats.is_finite`, it has what made `x` keep infinities."""
    return b.abs(x) < math.inf


def zero_of(dtype: DType) -> Any:
    """The element that stands for nothing: zero, or the empty string."""
    return b"" if dtype is DType.STRING else 0
