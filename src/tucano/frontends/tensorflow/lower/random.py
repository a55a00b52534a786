"""Random numbers. Those of the stateless ops are TensorFlow's own; the others are merely alike."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.registry import (
    Flowing,
    as_value,
    decomposes,
    lowers,
    tf_op,
    tf_ops,
)
from tucano.ir import DType, Value
from tucano.lib.philox import key_and_counter, random_words, unsigned, unsigned_remainder
from tucano.lib.sizes import as_sizes, constant_ints, product
from tucano.ops import Builder, Size

_PHILOX, _AUTOMATIC = 1, 3
# TensorFlow sets this many blocks aside for each number of a Generator, and for each group of
# four truncated ones.
_RESERVED_BLOCKS = 256
# Fewer than four of these 16 candidates lie within two deviations once in 1e14 times.
_TRUNCATION_BLOCKS = 4
_FRACTION_BITS = {DType.FLOAT32: 23, DType.FLOAT16: 10, DType.BFLOAT16: 7}


def _uniform(b: Builder, shape: Value, seed: int, seed2: int) -> Value:
    return b.add(ops.RandomUniform(b.vector(shape), seed, seed2))


@decomposes("TruncatedNormal")
def truncated_normal(b: Builder, shape: Value, *, seed: int, seed2: int, dtype: DType) -> Value:
    inside = math.erf(math.sqrt(2))
    share = (_uniform(b, shape, seed, seed2) - 0.5) * inside + 0.5
    return b.cast(b.clip(tf_op(b, "Ndtri", share), -2, 2), dtype)


@decomposes("RandomUniformInt")
def uniform_integer(
    b: Builder, shape: Value, low: Value, high: Value, *, seed: int, seed2: int
) -> Value:
    """Three draws of 21 bits make one of 63."""
    draws = _uniform(b, b.concat([b.vector(shape), b.vector([3])]), seed, seed2)
    parts = b.cast(draws * (1 << 21), DType.INT64)
    number = b.sum(parts * np.array([1, 1 << 21, 1 << 42]), -1)
    first, limit = b.cast(low, DType.INT64), b.cast(high, DType.INT64)
    return b.cast(first + number % (limit - first), low.dtype)


@decomposes("RandomShuffle")
def shuffle(b: Builder, x: Value, *, seed: int, seed2: int) -> Value:
    if not x.rank:
        return x
    count = b.dim(x, 0)
    keys = _uniform(b, b.vector([count]), seed, seed2)
    return b.gather(x, b.add_all(ops.TopK(keys, b.scalar(count)))[1])


@lowers("StatelessRandomGetAlg")
def algorithm(b: Builder) -> Value:
    return b.constant(_PHILOX)


@decomposes("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def expand_seed(b: Builder, seed: Value, *, op: str) -> list[Value]:
    return key_and_counter(b, seed) + [algorithm(b)] * op.endswith("Alg")


@decomposes("RngReadAndSkip", handles=True)
def advance_generator(b: Builder, state: Flowing, kind: Flowing, count: Flowing) -> Value:
    _require_philox(as_value(b, kind))
    old = tf_op(b, "ReadVariableOp", state)
    step = b.reshape(b.cast(as_value(b, count), DType.INT64), [1]) * _RESERVED_BLOCKS
    tf_ops(b, "AssignVariableOp", state, old + b.pad(step, [(0, b.dim(old, 0) - 1)]))
    return old[:3]


def _require_philox(kind: Value) -> None:
    if constant_ints(kind, "the random algorithm")[0] not in (_PHILOX, _AUTOMATIC):
        raise UnsupportedError("of the random algorithms, only Philox can be converted")


class _Stream:
    """The words for a tensor of random numbers, from the operands of a stateless op."""

    def __init__(self, b: Builder, op: str, shape: Value, operands: tuple[Value, ...]) -> None:
        self._b, self._sizes = b, as_sizes(b, shape)
        self.count = product(self._sizes)
        if op.endswith("V2"):
            self._key, self._counter, kind, *self.parameters = operands
            _require_philox(kind)
        else:
            seed, *self.parameters = operands
            self._key, self._counter = key_and_counter(b, seed)

    def words_at(self, steps: Value) -> Value:
        return random_words(self._b, self._key, self._counter, steps)

    def words(self, each: int = 1) -> Value:
        """Whole blocks, with at least that many words for each number."""
        return self.words_at(self._b.range(_blocks(self.count * each)))

    def shaped(self, numbers: Value) -> Value:
        b = self._b
        return b.reshape(b.slice(b.reshape(numbers, [-1]), [0], [self.count]), self._sizes)


def _blocks(words: Size) -> Size:
    return (words + 3) // 4


def _fraction(b: Builder, words: Value, bits: int = 23) -> Value:
    return b.cast(words % (1 << bits), DType.FLOAT32) * 0.5**bits


def _gaussian(b: Builder, words: Value, dtype: DType) -> Value:
    """Box and Muller's two numbers for each two words."""
    if dtype is DType.FLOAT64:
        raise UnsupportedError("normal numbers in float64 cannot be converted", "Draw float32.")
    first, second = b.split(b.reshape(_fraction(b, words), [-1, 2]), 2, 1)
    radius, angle = b.sqrt(b.log(b.maximum(first, 1e-7)) * -2), second * math.tau
    return b.concat([b.sin(angle), b.cos(angle)], 1) * radius


@decomposes("StatelessRandomUniform", "StatelessRandomUniformV2")
def stateless_uniform(b: Builder, shape: Value, *operands: Value, op: str, dtype: DType) -> Value:
    stream = _Stream(b, op, shape, operands)
    if dtype is DType.FLOAT64:  # 20 bits of one word, and the 4 of the next that float32 can hold
        high, low = b.split(b.reshape(stream.words(2), [-1, 2]), 2, 1)
        sample = _fraction(b, high % (1 << 20) * 16 + b.binary("RIGHT_SHIFT", low, 28) % 16, 24)
    else:
        sample = _fraction(b, stream.words(), _FRACTION_BITS[dtype])
    return b.cast(stream.shaped(sample), dtype)


@decomposes("StatelessRandomNormal", "StatelessRandomNormalV2")
def stateless_normal(b: Builder, shape: Value, *operands: Value, op: str, dtype: DType) -> Value:
    stream = _Stream(b, op, shape, operands)
    return b.cast(stream.shaped(_gaussian(b, stream.words(), dtype)), dtype)


@decomposes("StatelessTruncatedNormal", "StatelessTruncatedNormalV2")
def stateless_truncated(b: Builder, shape: Value, *operands: Value, op: str, dtype: DType) -> Value:
    """Each group of four takes the first of its candidates that lie within two deviations."""
    stream, width = _Stream(b, op, shape, operands), 4 * _TRUNCATION_BLOCKS
    starts = b.range(_blocks(stream.count))[:, None] * _RESERVED_BLOCKS
    words = stream.words_at(b.reshape(starts + b.range(_TRUNCATION_BLOCKS), [-1]))
    candidates = b.reshape(_gaussian(b, words, dtype), [-1, width])
    merit = b.select(b.abs(candidates) < 2, b.constant(np.arange(width, 0, -1, dtype=np.int32)), 0)
    chosen = b.add_all(ops.TopK(merit, b.constant(4)))[1]
    return b.cast(stream.shaped(b.gather(candidates, chosen, 1, batch_dims=1)), dtype)


@decomposes("StatelessRandomUniformFullInt", "StatelessRandomUniformFullIntV2")
def stateless_bits(b: Builder, shape: Value, *operands: Value, op: str, dtype: DType) -> Value:
    stream = _Stream(b, op, shape, operands)
    words = b.reshape(stream.words(2), [-1, 2]) if dtype.bits == 64 else stream.words()
    numbers = stream.shaped(b.add(ops.Bitcast(words, DType.INT64)) if dtype.bits == 64 else words)
    return tf_op(b, "Bitcast", numbers, type=dtype)


@decomposes("StatelessRandomUniformInt", "StatelessRandomUniformIntV2")
def stateless_integer(b: Builder, shape: Value, *operands: Value, op: str, dtype: DType) -> Value:
    stream = _Stream(b, op, shape, operands)
    first, limit = (b.cast(bound, DType.INT64) for bound in stream.parameters)
    span = limit - first
    if dtype.bits == 32:
        return b.cast(first + stream.shaped(unsigned(b, stream.words())) % span, dtype)
    bits = stream.shaped(b.add(ops.Bitcast(b.reshape(stream.words(2), [-1, 2]), DType.INT64)))
    return b.cast(first + unsigned_remainder(b, bits, span), dtype)
