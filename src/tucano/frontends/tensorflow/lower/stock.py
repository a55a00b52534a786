"""Ops that the runtime has a kernel of their own for: random numbers and the audio front end."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import lowers
from tucano.ir import DType, Value
from tucano.ops import Builder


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


@lowers("AudioSpectrogram")
def audio_spectrogram(
    b: Builder, x: Value, *, window_size: int, stride: int, magnitude_squared: bool
) -> Value:
    return b.add(ops.AudioSpectrogram(x, window_size, stride, magnitude_squared))


@lowers("Mfcc")
def mfcc(
    b: Builder,
    x: Value,
    sample_rate: Value,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Value:
    limits = upper_frequency_limit, lower_frequency_limit
    return b.add(ops.Mfcc(x, sample_rate, *limits, filterbank_channel_count, dct_coefficient_count))
