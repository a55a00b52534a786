"""Random numbers: those of a `Stream` repeat exactly, and the others come from the runtime."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType, Value
from tucano.lib.bitwise import bitcast, unsigned, unsigned_remainder
from tucano.lib.philox import random_words
from tucano.lib.sizes import product
from tucano.lib.special_functions import normal_quantile
from tucano.ops import Builder, Size
from tucano.ops.builder import Sizes

# A stream sets this many blocks aside for each group of four truncated numbers.
RESERVED_BLOCKS = 256
# Fewer than four of these 16 candidates lie within two deviations once in 1e14 times.
_TRUNCATION_BLOCKS = 4


def _uniform(b: Builder, shape: Sizes, seeds: tuple[int, int]) -> Value:
    return b.add(ops.RandomUniform(b.vector(shape), *seeds))


def truncated_normal(b: Builder, shape: Sizes, seeds: tuple[int, int]) -> Value:
    """Standard normal float32 numbers within two deviations."""
    inside = math.erf(math.sqrt(2))
    share = (_uniform(b, shape, seeds) - 0.5) * inside + 0.5
    return b.clip(normal_quantile(b, share), -2, 2)


def integers(b: Builder, shape: Sizes, low: Value, high: Value, seeds: tuple[int, int]) -> Value:
    """Uniform, from `low` to below `high`."""
    # Three draws of 21 bits make one of 63.
    draws = _uniform(b, b.concat([b.vector(shape), b.vector([3])]), seeds)
    parts = b.cast(draws * (1 << 21), DType.INT64)
    number = b.sum(parts * np.array([1, 1 << 21, 1 << 42]), -1)
    first, limit = b.cast(low, DType.INT64), b.cast(high, DType.INT64)
    return b.cast(first + number % (limit - first), low.dtype)


def shuffled(b: Builder, x: Value, seeds: tuple[int, int]) -> Value:
    """With its first axis in a random order."""
    if not x.rank:
        return x
    count = b.dim(x, 0)
    keys = _uniform(b, [count], seeds)
    return b.gather(x, b.add_all(ops.TopK(keys, b.scalar(count)))[1])


class Stream:
    """A tensor of these sizes, drawn from Philox's words after a counter of two 64-bit integers."""

    def __init__(self, b: Builder, key: Value, counter: Value, sizes: Sequence[Size]) -> None:
        self._b, self._key, self._counter, self._sizes = b, key, counter, sizes
        self._count = product(sizes)

    def uniform(self, dtype: DType) -> Value:
        """From zero to below one. In float64, they have float32's precision."""
        b = self._b
        if dtype is DType.FLOAT64:  # 20 bits of one word, and the 4 of the next that float32 holds
            high, low = b.split(self._word_pairs(), 2, 1)
            digits = high % (1 << 20) * 16 + b.binary(ops.RightShift, low, 28) % 16
            sample = _fraction(b, digits, 24)
        else:
            sample = _fraction(b, self._words(), dtype.fraction_bits)
        return b.cast(self._shaped(sample), dtype)

    def normal(self, dtype: DType) -> Value:
        """With mean zero and deviation one."""
        return self._b.cast(self._shaped(_gaussian(self._b, self._words(), dtype)), dtype)

    def truncated_normal(self, dtype: DType) -> Value:
        """Each group of four takes the first of its candidates that lie within two deviations."""
        b, width = self._b, 4 * _TRUNCATION_BLOCKS
        starts = b.range(_blocks(self._count))[:, None] * RESERVED_BLOCKS
        words = self._words_at(b.reshape(starts + b.range(_TRUNCATION_BLOCKS), [-1]))
        candidates = b.reshape(_gaussian(b, words, dtype), [-1, width])
        falling = b.constant(np.arange(width, 0, -1, dtype=np.int32))
        merit = b.select(b.abs(candidates) < 2, falling, 0)
        chosen = b.add_all(ops.TopK(merit, b.constant(4)))[1]
        return b.cast(self._shaped(b.gather(candidates, chosen, 1, batch_dims=1)), dtype)

    def bits(self, dtype: DType) -> Value:
        """Uniform over all the values of an integer type of 32 or 64 bits."""
        b = self._b
        words = bitcast(b, self._word_pairs(), DType.INT64) if dtype.bits == 64 else self._words()
        return bitcast(b, self._shaped(words), dtype)

    def integers(self, low: Value, high: Value, dtype: DType) -> Value:
        """From `low` to below `high`, as the remainder of `bits`."""
        b = self._b
        first, limit = b.cast(low, DType.INT64), b.cast(high, DType.INT64)
        span = limit - first
        if dtype.bits == 32:
            return b.cast(first + self._shaped(unsigned(b, self._words())) % span, dtype)
        return b.cast(first + unsigned_remainder(b, self.bits(DType.INT64), span), dtype)

    def _words_at(self, steps: Value) -> Value:
        return random_words(self._b, self._key, self._counter, steps)

    def _words(self, each: int = 1) -> Value:
        """Whole blocks, with at least that many words for each number."""
        return self._words_at(self._b.range(_blocks(self._count * each)))

    def _word_pairs(self) -> Value:
        return self._b.reshape(self._words(2), [-1, 2])

    def _shaped(self, numbers: Value) -> Value:
        b = self._b
        return b.reshape(b.slice(b.reshape(numbers, [-1]), [0], [self._count]), self._sizes)


def _blocks(words: Size) -> Size:
    return (words + 3) // 4


def _fraction(b: Builder, words: Value, bits: int = DType.FLOAT32.fraction_bits) -> Value:
    return b.cast(words % (1 << bits), DType.FLOAT32) * 0.5**bits


def _gaussian(b: Builder, words: Value, dtype: DType) -> Value:
    """Box and Muller's two numbers for each two words."""
    if dtype is DType.FLOAT64:
        raise UnsupportedError("normal numbers in float64 cannot be converted", "Draw float32.")
    first, second = b.split(b.reshape(_fraction(b, words), [-1, 2]), 2, 1)
    radius, angle = b.sqrt(b.log(b.maximum(first, 1e-7)) * -2), second * math.tau
    return b.concat([b.sin(angle), b.cos(angle)], 1) * radius
