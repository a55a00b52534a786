"""Random numbers. Those of the stateless ops are TensorFlow's own; the others are merely alike."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.registry import ValueOrHandle, as_value, decomposes, lowers
from tucano.ir import DType, Value
from tucano.lib import philox, random
from tucano.lib.bitwise import bitcast, halves
from tucano.lib.sizes import as_sizes, constant_int
from tucano.ops import Builder

_PHILOX, _AUTOMATIC = 1, 3
_SEEDING_KEY = np.array([0x3EC8F720, 0x02461E29], np.int32)


@decomposes("TruncatedNormal")
def truncated_normal(b: Builder, shape: Value, *, seed: int, seed2: int, dtype: DType) -> Value:
    return b.cast(random.truncated_normal(b, shape, (seed, seed2)), dtype)


@decomposes("RandomUniformInt")
def uniform_integer(
    b: Builder, shape: Value, low: Value, high: Value, *, seed: int, seed2: int
) -> Value:
    return random.integers(b, shape, low, high, (seed, seed2))


@decomposes("RandomShuffle")
def shuffle(b: Builder, x: Value, *, seed: int, seed2: int) -> Value:
    return random.shuffled(b, x, (seed, seed2))


@lowers("StatelessRandomGetAlg")
def algorithm(b: Builder) -> Value:
    return b.constant(_PHILOX)


@decomposes("StatelessRandomGetKeyCounter")
def key_and_counter(b: Builder, seed: Value) -> list[Value]:
    """What a stateless op makes of its seed: one uint64, and two."""
    mixed = philox.scrambled(b, b.constant(_SEEDING_KEY), halves(b, b.cast(seed, DType.INT64)))
    key, high = b.split(b.reshape(mixed, [2, 2]), 2)
    counter = b.pad(high, [(1, 0), (0, 0)])
    return [bitcast(b, key, DType.UINT64), bitcast(b, counter, DType.UINT64)]


@decomposes("StatelessRandomGetKeyCounterAlg")
def key_counter_and_algorithm(b: Builder, seed: Value) -> list[Value]:
    return [*key_and_counter(b, seed), algorithm(b)]


@decomposes("RngReadAndSkip", handles=True)
def advance_generator(
    b: Builder, state: ValueOrHandle, kind: ValueOrHandle, count: ValueOrHandle
) -> Value:
    from tucano.frontends.tensorflow.lower import variables

    _require_philox(as_value(b, kind))
    old = variables.read(b, state)
    # A Generator sets as much aside for each number as the hungriest distribution may take.
    step = b.reshape(b.cast(as_value(b, count), DType.INT64), [1]) * random.RESERVED_BLOCKS
    advanced = old + b.pad(step, [(0, b.dim(old, 0) - 1)])
    variables.assign(b, state, advanced, op="AssignVariableOp", validate_shape=False)
    return old[:3]


def _require_philox(kind: Value) -> None:
    if constant_int(kind, "the random algorithm") not in (_PHILOX, _AUTOMATIC):
        raise UnsupportedError("of the random algorithms, only Philox can be converted")


def _stream(b: Builder, shape: Value, source: Sequence[Value]) -> random.Stream:
    """The source is a seed, or for the V2 ops a key, a counter and the algorithm."""
    sizes = as_sizes(b, shape)
    if len(source) == 1:
        key, counter = key_and_counter(b, source[0])
    else:
        key, counter, kind = source
        _require_philox(kind)
    return random.Stream(b, key, counter, sizes)


@decomposes("StatelessRandomUniform", "StatelessRandomUniformV2")
def stateless_uniform(b: Builder, shape: Value, *source: Value, dtype: DType) -> Value:
    return _stream(b, shape, source).uniform(dtype)


@decomposes("StatelessRandomNormal", "StatelessRandomNormalV2")
def stateless_normal(b: Builder, shape: Value, *source: Value, dtype: DType) -> Value:
    return _stream(b, shape, source).normal(dtype)


@decomposes("StatelessTruncatedNormal", "StatelessTruncatedNormalV2")
def stateless_truncated_normal(b: Builder, shape: Value, *source: Value, dtype: DType) -> Value:
    return _stream(b, shape, source).truncated_normal(dtype)


@decomposes("StatelessRandomUniformFullInt", "StatelessRandomUniformFullIntV2")
def stateless_bits(b: Builder, shape: Value, *source: Value, dtype: DType) -> Value:
    return _stream(b, shape, source).bits(dtype)


@decomposes("StatelessRandomUniformInt", "StatelessRandomUniformIntV2")
def stateless_integers(b: Builder, shape: Value, *operands: Value, dtype: DType) -> Value:
    *source, low, high = operands
    return _stream(b, shape, source).integers(low, high, dtype)


@lowers("RandomUniform")
def random_uniform(b: Builder, shape: Value, *, seed: int, seed2: int, dtype: DType) -> Value:
    sample = b.add(ops.RandomUniform(shape, seed, seed2))
    if dtype.bits < 32:  # rounding to the narrow type must not reach 1
        steps = 1 << (10 if dtype is DType.FLOAT16 else 7)
        sample = b.floor(sample * steps) / steps
    return b.cast(sample, dtype)


@lowers("RandomStandardNormal")
def random_normal(b: Builder, shape: Value, *, seed: int, seed2: int, dtype: DType) -> Value:
    return b.cast(b.add(ops.RandomStandardNormal(shape, seed, seed2)), dtype)


@lowers("Multinomial")
def multinomial(
    b: Builder, logits: Value, count: Value, *, seed: int, seed2: int, output_dtype: DType
) -> Value:
    return b.add(ops.Multinomial(b.cast(logits, DType.FLOAT32), count, seed, seed2, output_dtype))
