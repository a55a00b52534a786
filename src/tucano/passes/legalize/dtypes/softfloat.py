"""float64 arithmetic on the numbers' bits, as int64, which kernels add, multiply and compare.

Results are rounded as IEEE 754 says. Subnormal numbers count as zero, as they do in TensorFlow.
Exponents stay where they are in the bits, so to add `_UNIT` is to double a number.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tucano.ir import DType, Operand, Value
from tucano.ops import Builder
from tucano.rewrite.operands import bitcast

_SIGN = DType.INT64.limits[0]
_UNIT = 1 << 52
_ONE = 1023 * _UNIT
_INFINITY = 2047 * _UNIT
_NAN = _INFINITY + _UNIT // 2
# The arctangent of a ratio this small is the ratio.
_TINY = 100 * _UNIT
# A remainder is exact if the quotient has no more bits.
_QUOTIENT_BITS = 61


class SoftFloat:
    """Each method takes and gives the bits of float64 values."""

    def __init__(self, b: Builder) -> None:
        self._b = b

    def bits(self, x: Value) -> Value:
        return bitcast(self._b, x, DType.INT64)

    def real(self, x: Value) -> Value:
        return bitcast(self._b, x, DType.FLOAT64)

    def constant(self, number: float) -> Value:
        return self._b.constant(np.array(number, np.float64).view(np.int64))

    def _select(self, condition: Value, x: Operand, y: Operand) -> Value:
        x = x if isinstance(x, Value) else self._b.constant(x, DType.INT64)
        return self._b.select(condition, x, y)

    def _count(self, condition: Value) -> Value:
        return self._b.cast(condition, DType.INT64)

    def _truncated(self, x: Value) -> Value:
        return self._b.cast(self.real(x), DType.INT64)

    def from_integer(self, n: Value) -> Value:
        return self.bits(self._b.cast(n, DType.FLOAT64))

    def _scaled(self, n: Value, scale: Value) -> Value:
        """The integer, which is not negative, times a power of two."""
        x = self.from_integer(n)
        y = x + self._b.minimum(scale, _INFINITY - x)
        return self._select((y < _UNIT) | self._b.equal(n, 0), 0, y)

    def _shifted_right(self, n: Value, places: int) -> Value:
        """For a result of at most 53 bits."""
        x = self.from_integer(n - n % (1 << places))
        return self._truncated(self._b.maximum(x - places * _UNIT, 0))

    def _ratio(self, x: Value, y: Value) -> Value:
        """x / y to within a last bit, for moderate numbers, from the one kernel that divides."""
        return self.bits(self._b.atan2(self.real(x - _TINY), self.real(y))) + _TINY

    # Signs and order.

    def negate(self, x: Value) -> Value:
        return x + _SIGN

    def abs(self, x: Value) -> Value:
        return self._signed(x < 0, x)

    def _signed(self, is_negative: Value, size: Value) -> Value:
        return size + self._count(is_negative) * _SIGN

    def is_nan(self, x: Value) -> Value:
        return self.abs(x) > _INFINITY

    def key(self, x: Value) -> Value:
        """An integer that is ordered as the number is. The key of a key gives the number again."""
        return self._select(x < 0, _SIGN - x, x)

    # Arithmetic.

    def add(self, x: Value, y: Value) -> Value:
        b = self._b
        x_size, y_size = self.abs(x), self.abs(y)
        large, small = b.maximum(x_size, y_size), b.minimum(x_size, y_size)
        are_opposite = b.not_equal(x < 0, y < 0)
        # As integers of 61 bits. A further bit says whether the smaller one lost any.
        shift = _ONE + 60 * _UNIT - (large - large % _UNIT)
        aligned = b.maximum(small + shift, _UNIT)
        kept = self._truncated(aligned)
        term = kept * 2 + self._count(b.not_equal(self.from_integer(kept), aligned))
        total = self._truncated(large + shift + _UNIT) + self._select(are_opposite, -term, term)
        size = self._scaled(total, -_UNIT - shift)
        size = self._select((small < _UNIT) | (large >= _INFINITY), large, size)
        cancels = are_opposite & b.equal(large, small)
        result = self._signed(self._select(x_size < y_size, y, x) < 0, size)
        return self._select(cancels, self._count(large >= _INFINITY) * _NAN, result)

    def subtract(self, x: Value, y: Value) -> Value:
        return self.add(x, self.negate(y))

    def multiply(self, x: Value, y: Value) -> Value:
        b = self._b
        x_size, y_size = self.abs(x), self.abs(y)
        (m, m_exponent), (n, n_exponent) = _parts(x_size), _parts(y_size)
        m_high, n_high = self._shifted_right(m, 26), self._shifted_right(n, 26)
        m_low, n_low = m % (1 << 26), n % (1 << 26)
        middle = m_high * n_low + m_low * n_high + self._shifted_right(m_low * n_low, 26)
        # The product without its last 44 bits, and a bit that says whether they were all zero.
        top = m_high * n_high * (1 << 8) + self._shifted_right(middle, 18)
        total = top * 2 + b.minimum(m * n % (1 << 44), 1)
        size = self._scaled(total, b.maximum(m_exponent + n_exponent, -_ONE - _TINY) - 61 * _UNIT)
        large, small = b.maximum(x_size, y_size), b.minimum(x_size, y_size)
        size = self._select(small < _UNIT, 0, size)
        size = self._select(large >= _INFINITY, self._select(small < _UNIT, _NAN, large), size)
        return self._signed(b.not_equal(x < 0, y < 0), size)

    def divide(self, x: Value, y: Value) -> Value:
        b = self._b
        x_size, y_size = self.abs(x), self.abs(y)
        (m, m_exponent), (n, n_exponent) = _parts(x_size), _parts(y_size)
        doubled = self._count(m < n)
        m = m + m * doubled
        guess = self._truncated(
            self._ratio(self.from_integer(m), self.from_integer(n)) + 52 * _UNIT
        )
        twice_rest = (m * _UNIT - guess * n) * 2  # the products wrap round alike
        quotient = guess + self._count(twice_rest > n) - self._count(twice_rest < -n)
        scale = b.maximum(m_exponent - n_exponent, -_ONE - _TINY) - (doubled + 52) * _UNIT
        vanishes = (x_size < _UNIT) | (y_size >= _INFINITY)
        explodes = (y_size < _UNIT) | (x_size >= _INFINITY)
        size = self._select(explodes, _INFINITY, self._scaled(quotient, scale))
        is_nan = (vanishes & explodes) | (b.maximum(x_size, y_size) > _INFINITY)
        size = self._select(is_nan, _NAN, self._select(vanishes, 0, size))
        return self._signed(b.not_equal(x < 0, y < 0), size)

    def modulo(self, x: Value, y: Value) -> Value:
        """With the sign of `y`. It is NaN where the quotient is above 2**61."""
        b = self._b
        x_size, y_size = self.abs(x), self.abs(y)
        (m, m_exponent), (n, n_exponent) = _parts(x_size), _parts(y_size)
        gap = b.clip(m_exponent - n_exponent, 0, _QUOTIENT_BITS * _UNIT)
        guess = self._truncated(self._ratio(self.from_integer(m), self.from_integer(n)) + gap)
        rest = (m * self._truncated(gap + _ONE) - guess * n) % n
        size = self._scaled(rest, n_exponent - 52 * _UNIT)
        size = self._select(x_size < y_size, x_size, size)
        rest = self._signed(x < 0, size)
        rest = self._select(b.not_equal(x < 0, y < 0) & (size > 0), self.add(rest, y), rest)
        is_nan = (x_size >= _INFINITY) | (y_size < _UNIT) | (y_size > _INFINITY)
        return self._select(is_nan | (m_exponent - n_exponent > gap), _NAN, rest)

    def sqrt(self, x: Value) -> Value:
        b = self._b
        size = self.abs(x)
        # The number is an even power of two, times a `square` in [1, 4).
        square = _ONE + (size - _ONE) % (2 * _UNIT)
        # Newton's method. A sum that is not halved gains a bit, so the root ends with 53.
        root = b.constant(3 << 46, DType.INT64)
        for places in range(47, 52):
            quotient = self._ratio(square, self.from_integer(root))
            root = root + self._truncated(quotient + 2 * places * _UNIT)
        radicand = self._truncated(square + 52 * _UNIT) * _UNIT
        for _ in range(2):
            rest = radicand - root * root  # the products wrap round alike
            root = root + self._count(rest > root) - self._count(rest <= -root)
        half = self._shifted_right(size - square + _ONE + _UNIT, 1) - _ONE // 2 - _UNIT // 2
        result = self._select(x < 0, _NAN, self.from_integer(root) + half - 52 * _UNIT)
        return self._select((size < _UNIT) | (x >= _INFINITY), x, result)

    # Whole numbers.

    def floor(self, x: Value) -> Value:
        def is_raised(size: Value, whole: Value) -> Value:
            return (x < 0) & self._b.not_equal(self.from_integer(whole), size)

        return self._whole(x, is_raised)

    def ceil(self, x: Value) -> Value:
        return self.negate(self.floor(self.negate(x)))

    def round(self, x: Value) -> Value:
        def is_raised(size: Value, whole: Value) -> Value:
            twice, middle = size + _UNIT, self.from_integer(whole * 2 + 1)
            return twice + whole % 2 > middle  # a half goes to the even neighbour

        return self._whole(x, is_raised)

    def _whole(self, x: Value, is_raised: Callable[[Value, Value], Value]) -> Value:
        limit = _ONE + 52 * _UNIT  # from here on, every number is whole
        size = self._b.minimum(self.abs(x), limit)
        whole = self._truncated(size)
        rounded = self.from_integer(whole + self._count(is_raised(size, whole)))
        return self._select(size < limit, self._signed(x < 0, rounded), x)

    # Sums of many numbers.

    def sum(
        self,
        x: Value,
        count: Value,
        add_up: Callable[[Value], Value],
        largest: Callable[[Value], Value],
        like_result: Callable[[Value], Value] = lambda x: x,
    ) -> Value:
        """In fixed point, with as many bits as `count` terms leave room for.

        `add_up` sums integers. `largest` gives the maxima of those that are summed together, in a
        shape that broadcasts to them, and `like_result` reshapes that for the sums.
        """
        b = self._b
        size = self.abs(x)
        size_if_finite = self._select(size < _INFINITY, size, 0)
        peak, room = largest(size_if_finite), self.from_integer(b.maximum(count, 1))
        shift = _ONE + 61 * _UNIT - (peak - peak % _UNIT) - _parts(room)[1]
        aligned = self._select(size_if_finite < _UNIT, 0, b.maximum(size_if_finite + shift, 0))
        total = add_up(self._truncated(self._signed(x < 0, aligned)))
        result = self._signed(total < 0, self._scaled(b.abs(total), -like_result(shift)))
        is_nan = size > _INFINITY
        rises, falls = (
            add_up(self._count(is_nan | b.equal(x, infinity))) > 0
            for infinity in (_INFINITY, _INFINITY + _SIGN)
        )
        result = self._select(falls, _INFINITY + _SIGN, result)
        return self._select(rises, self._select(falls, _NAN, _INFINITY), result)


def _parts(size: Value) -> tuple[Value, Value]:
    """The 53 significant bits of a positive number, and its exponent."""
    fraction = size % _UNIT
    return fraction + _UNIT, size - fraction - _ONE
