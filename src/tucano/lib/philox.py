"""Philox-4x32 (Salmon et al., 2011), word for word as TensorFlow's CPU kernels draw from it."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import DType, Value
from tucano.ops import Builder

_MULTIPLIERS = np.array([0xD2511F53, 0xCD9E8D57], np.int64)
_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], np.uint32).view(np.int32)
_SEEDING_KEY = np.array([0x3EC8F720, 0x02461E29], np.int32)


def halves(b: Builder, x: Value) -> Value:
    """The low and the high word of each 64-bit integer, as int32 along a new last axis."""
    return b.add(ops.Bitcast(x, DType.INT32))


def unsigned(b: Builder, words: Value) -> Value:
    """As int64."""
    return b.cast(words, DType.INT64) % (1 << 32)


def _scrambled(b: Builder, key: Value, blocks: Value) -> Value:
    """Four random words for each row of four, under a key of two."""
    pairs = b.reshape(blocks, [-1, 2, 2])
    even, odd = pairs[:, :, 0], pairs[:, :, 1]
    for _ in range(10):
        products = halves(b, unsigned(b, even) * _MULTIPLIERS)
        low, high = products[:, ::-1, 0], products[:, ::-1, 1]
        even, odd = b.binary("BITWISE_XOR", b.binary("BITWISE_XOR", high, odd), key), low
        key = key + _KEY_STEPS
    return b.reshape(b.stack([even, odd], 2), [-1, 4])


def key_and_counter(b: Builder, seed: Value) -> list[Value]:
    """What a stateless op makes of its seed: one uint64, and two."""
    mixed = _scrambled(b, b.constant(_SEEDING_KEY), halves(b, b.cast(seed, DType.INT64)))
    key, high = b.split(b.reshape(mixed, [2, 2]), 2)
    return [b.add(ops.Bitcast(x, DType.UINT64)) for x in (key, b.pad(high, [(1, 0), (0, 0)]))]


def random_words(b: Builder, key: Value, counter: Value, steps: Value) -> Value:
    """For each of the steps, the four words that lie that many blocks after the counter.

    The counter's lower 64 bits do not carry; it takes 2^56 numbers for them to overflow.
    """
    start = b.add(ops.Bitcast(counter, DType.INT64))[:2]
    counters = start + b.pad(b.cast(steps, DType.INT64)[:, None], [(0, 0), (0, 1)])
    return _scrambled(b, b.reshape(halves(b, key), [2]), halves(b, counters))


def unsigned_remainder(b: Builder, x: Value, divisor: Value) -> Value:
    """Of an int64 whose 64 bits count as unsigned, so that a negative one is short by 2^64."""
    half = (((1 << 63) - 1) % divisor + 1) % divisor
    short = b.select(x < 0, (half - divisor + half) % divisor, 0)
    return (x % divisor - divisor + short) % divisor
