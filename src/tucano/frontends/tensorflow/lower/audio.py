"""The audio front end, which the runtime has kernels for."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import lowers
from tucano.ir import Value
from tucano.ops import Builder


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
