"""TensorFlow 1's quantized tensors: integer codes, and a range that the model computes.

The codes are worked on as whole floats, since no builtin takes its scale at run time.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.ir import DType, Value
from tucano.lib.floats import divide_or_zero, round_half_away
from tucano.ops import Builder

# The greatest float32 that an int32 holds.
_GREATEST_CODE = 2**31 - 128


def codes_of(b: Builder, x: Value) -> Value:
    """As floats. Between two quantized ops, the codes never take their integer type."""
    if isinstance(cast := x.producer, ops.Cast) and cast.x.dtype is DType.FLOAT32:
        return cast.x
    return b.cast(x, DType.FLOAT32)


class Range(NamedTuple):
    """`low` stands for the least code of `dtype`, and `high` for the greatest."""

    low: Value
    high: Value
    dtype: DType

    @staticmethod
    def of(b: Builder, low: Value, high: Value, dtype: DType) -> Range:
        return Range(b.reshape(low, []), b.reshape(high, []), dtype)

    @property
    def steps(self) -> float:
        return 2.0**self.dtype.bits - 1

    @property
    def step(self) -> Value:
        return (self.high - self.low) / self.steps

    def density(self, b: Builder) -> Value:
        """Codes for each unit."""
        return divide_or_zero(b, self.steps, self.high - self.low)

    def zero(self, b: Builder) -> Value:
        """The code of zero, which may lie outside the type.

        In a symmetric range it falls between two codes, and layers settle that in float64.
        """
        width = self.high - self.low
        if self.low.array is None or not width.uniform:
            below = divide_or_zero(b, self.low, width) * self.steps
            return self.dtype.limits[0] - round_half_away(b, below)
        count = self.steps + 1
        exact = self.low.uniform * (count / (width.uniform * (count / self.steps)))
        if not math.isfinite(exact):
            raise InvalidModelError("a quantized range is not finite")
        rounded = math.trunc(exact) + math.trunc(2 * math.fmod(exact, 1))
        return b.constant(self.dtype.limits[0] - rounded, DType.FLOAT32)

    def clamp(self, b: Builder, codes: Value) -> Value:
        least, greatest = self.dtype.limits
        return b.clip(codes, least, min(greatest, _GREATEST_CODE))

    def encode(self, b: Builder, real: Value, zero: Value | None = None) -> Value:
        density = self.density(b)
        zero = zero or self.dtype.limits[0] - round_half_away(b, self.low * density)
        return self.clamp(b, round_half_away(b, real * density) + zero)

    def decode(self, b: Builder, codes: Value) -> Value:
        step = self.step
        whole_steps = round_half_away(b, divide_or_zero(b, self.low, step)) * step
        start = b.select(b.equal(step, 0), self.low, whole_steps)
        return codes * step + (start - self.dtype.limits[0] * step)

    def results(self, b: Builder, codes: Value) -> list[Value]:
        """What a quantized op returns."""
        return [b.cast(codes, self.dtype), self.low, self.high]
