"""Sizes that are scaled in float64 and made whole again, as in int(width * (256 / height)).

Such a result is that of a fraction, so a few integer ops give it. Only where the fraction is whole,
or a half, can the rounding of a float64 factor tip it: int(49 * (1 / 49)) is 0.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from tucano import ops
from tucano.ir import DType, Model, Op, Value
from tucano.ops import Builder
from tucano.passes.legalize.dtypes.float64_need import is_small_and_whole
from tucano.rewrite import Rule, apply_rules
from tucano.rewrite.bounds import bounds, fits_int32
from tucano.rewrite.operands import bitcast, data_operands

_Mode: TypeAlias = Literal["floor", "ceil", "round", "truncate"]
_MODES: dict[type[Op], _Mode] = {ops.Floor: "floor", ops.Ceil: "ceil", ops.Round: "round"}
_LARGEST_DENOMINATOR = 1 << 20
# A factor that is off by no more than this share leaves a whole product, or a half, where it is.
_HARMLESS_ERROR = Fraction(1, 2**54)
_LOOK_BACK = 8


class _Ratio(NamedTuple):
    """Sizes, as int64, whose quotient is rounded to float64."""

    top: Value
    bottom: Value


def scale_in_integers(model: Model, *, has_bitcast: bool) -> bool:
    """Returns whether anything changed."""

    def scale_integer(b: Builder, op: Op) -> Value | None:
        if op.data.dtype is not DType.FLOAT64 or op.output.dtype not in (DType.INT32, DType.INT64):
            return None
        inner = op.data.producer
        mode: _Mode = "truncate"
        if inner is not None and type(inner) in _MODES:
            mode, inner = _MODES[type(inner)], inner.data.producer
        if not isinstance(inner, ops.Mul | ops.Div) or inner.activation:
            return None
        result = _by_constant(b, inner, mode, op.output.dtype)
        if result is None and isinstance(inner, ops.Div):
            result = _by_integer(b, inner, mode)
        elif result is None and isinstance(inner, ops.Mul) and has_bitcast:
            result = _by_ratio(b, inner, mode)
        return result and b.cast(result, op.output.dtype)

    return apply_rules(model, [Rule(scale_integer, (ops.Cast,), quantized=False)])


def _integer(x: Value) -> Value | None:
    """The integers that the floats were cast from."""
    cast = x.producer
    return cast.x if isinstance(cast, ops.Cast) and cast.x.dtype.is_integer else None


def _is_int32(n: Value) -> bool:
    return n.dtype is DType.INT32 or fits_int32(n)


def _is_natural(x: Value, depth: int = _LOOK_BACK) -> bool:
    """Whether the integers cannot be negative, short of an overflow."""
    if bounds(x)[0] >= 0:
        return True
    keeps_sign = isinstance(op := x.producer, (ops.Mover, ops.Add, ops.Mul, ops.Extremum))
    if op is None or not keeps_sign or not depth or len(op.inputs) > _LOOK_BACK:
        return False
    return all(_is_natural(source, depth - 1) for source in data_operands(op).values())


def _size(x: Value) -> Value | None:
    n = _integer(x)
    return n if n is not None and is_small_and_whole(x) and _is_natural(n) else None


def _fraction(x: Value) -> Fraction | None:
    """The short, positive fraction of which the constant is the nearest float64."""
    if (number := x.uniform) is None or not 0 < number < 2**31:
        return None
    fraction = Fraction(float(number)).limit_denominator(_LARGEST_DENOMINATOR)
    is_short = fraction.numerator * fraction.denominator < 2**30
    return fraction if is_short and float(fraction) == number else None


def _by_constant(b: Builder, op: ops.Binary, mode: _Mode, dtype: DType) -> Value | None:
    """In int32, if the constant is so near to its fraction that it tips no result."""
    is_product = isinstance(op, ops.Mul)
    x, constant = (op.y, op.x) if is_product and op.x.constant else (op.x, op.y)
    n, factor = _integer(x), _fraction(constant)
    if n is None or factor is None or x.type.shape != op.output.type.shape:
        return None
    error = Fraction(float(constant.uniform)) / factor - 1
    if not is_product:
        factor, error = 1 / factor, 1 / (1 + error) - 1
    if mode == "truncate" and _is_natural(n):
        mode = "floor"
    is_toward_result = {"truncate": error > 0, "floor": error > 0, "ceil": error < 0}.get(mode)
    is_harmless = is_toward_result and (mode == "truncate" or _is_natural(n))
    if not (is_harmless or abs(error) <= _HARMLESS_ERROR):
        return None
    if not _is_int32(n) or (factor > 1 and dtype is not DType.INT32):
        return None
    n, top, bottom = b.cast(n, DType.INT32), factor.numerator, factor.denominator
    if bottom == 1:
        return n * top
    whole, rest = n // bottom, n % bottom
    if top != 1:  # in two parts, so that only a result that is too large overflows
        whole, rest = whole * top + rest * top // bottom, rest * top % bottom
    return _rounded(b, whole, rest, b.constant(bottom, DType.INT32), mode)


def _by_integer(b: Builder, op: ops.Div, mode: _Mode) -> Value | None:
    """One rounding takes a quotient of int32 past no whole number or half."""
    n, divisor = map(_integer, op.operands)
    if n is None or divisor is None or not all(map(_is_int32, (n, divisor))):
        return None
    if not _is_natural(divisor):
        return None
    mode = "floor" if mode == "truncate" and _is_natural(n) else mode
    n, divisor = b.cast(n, DType.INT32), b.maximum(b.cast(divisor, DType.INT32), 1)
    return _rounded(b, n // divisor, n % divisor, divisor, mode)


def _rounded(b: Builder, whole: Value, rest: Value, divisor: Value, mode: _Mode) -> Value:
    if mode == "floor":
        return whole
    if mode == "round":
        return whole + b.cast(rest + whole % 2 > divisor - rest, DType.INT32)
    return whole + b.cast(rest > 0 if mode == "ceil" else (rest > 0) & (whole < 0), DType.INT32)


def _ratio(b: Builder, x: Value, depth: int = 3) -> _Ratio | None:
    def wide(n: Value | int) -> Value:
        return b.constant(n, DType.INT64) if isinstance(n, int) else b.cast(n, DType.INT64)

    if (size := _size(x)) is not None:
        return _Ratio(wide(size), wide(1))
    if (fraction := _fraction(x)) is not None and x.type.shape == ():
        return _Ratio(wide(fraction.numerator), wide(fraction.denominator))
    op = x.producer
    if not isinstance(op, ops.Div | ops.Extremum) or ops.fused_activation(op) or not depth:
        return None
    first, second = (_ratio(b, operand, depth - 1) for operand in op.operands)
    if first is None or second is None:
        return None
    if isinstance(op, ops.Div):
        are_whole = all(map(is_small_and_whole, op.operands))
        return _Ratio(first.top, second.top) if are_whole else None
    left, right = first.top * second.bottom, second.top * first.bottom
    wins = left > right if isinstance(op, ops.Maximum) else left < right
    return _Ratio(*(b.select(wins, *pair) for pair in zip(first, second, strict=True)))


def _power_of_two_within(b: Builder, x: Value, least: float) -> Value:
    bits = bitcast(b, b.maximum(x, least), DType.INT32)
    return bitcast(b, bits - bits % (1 << 23), DType.FLOAT32)


def _by_ratio(b: Builder, op: ops.Mul, mode: _Mode) -> Value | None:
    """size * (top / bottom), where the quotient's error tips a tie if it is above half a bit."""
    for x, factor in (op.x, op.y), (op.y, op.x):
        if (size := _size(x)) is not None and (ratio := _ratio(b, factor)) is not None:
            break
    else:
        return None

    def real(n: Value) -> Value:
        return b.cast(n, DType.FLOAT32)

    def wide(y: Value) -> Value:
        return b.cast(y, DType.INT64)

    size, top, bottom = wide(size), ratio.top, b.maximum(ratio.bottom, 1)
    product = size * top
    whole, rest = product // bottom, product % bottom
    # What rounding adds to the 53 bits of the quotient, in units of 1 / (2 * bottom).
    unit = _power_of_two_within(b, real(top) / real(bottom), 2.0**-31)
    excess = bottom - (top * wide(2.0**31 / unit) % bottom * 2**22 + bottom) % (bottom * 2)
    # Floats are twice as dense just below a power of two as they are above it.
    is_floor = mode in ("floor", "truncate")
    result_unit = _power_of_two_within(b, real(whole - 1 if is_floor else whole), 0.5)
    error, half_bit = excess * 2 * size, bottom * wide(result_unit * 2 / unit)
    falls, rises = error + half_bit < 0, error > half_bit
    if is_floor:
        return whole - wide(rest < wide(falls))
    if mode == "ceil":
        return whole + wide(rises | (rest > 0))
    goes_up = wide(rises | (~falls & (whole % 2 > 0)))
    return whole + wide(rest * 2 + goes_up > bottom)
