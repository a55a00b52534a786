"""The spectrograms of Keras 3."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from tucano import ops
from tucano.frontends.keras.annotations import misfit
from tucano.frontends.keras.arguments import counted, require_rank
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.layers.convolution import convolve
from tucano.frontends.keras.registry import layer
from tucano.ir import DType, Value
from tucano.lib.fft import real_fft
from tucano.lib.patches import frames

_EPSILON = 1e-7
# The mean of each raised cosine.
_WINDOWS = {"hann": 0.5, "hamming": 0.54}
_DECIBELS = 10 / math.log(10)
_LARGEST_FILTER_BANK = 1 << 26


def _window(c: Call, window: str | list[float], length: int) -> np.ndarray[Any, Any]:
    if isinstance(window, list):
        return np.array(counted("values of a window", window, length))
    if length % 2:
        c.b.note("warning", "a window of odd length is symmetric, as in Keras on TensorFlow alone")
    if length == 1:
        return np.ones(1)
    angles = np.arange(length) * math.tau / (length - length % 2)
    return _WINDOWS[window] - (1 - _WINDOWS[window]) * np.cos(angles)


def _filter_bank(
    bins: int, bands: int, rate: float, low: float, high: float
) -> np.ndarray[Any, Any]:
    """[bins, bands]: triangles that are equally wide in mels. Keras computes them in float32."""

    def mels(hertz: Any) -> Any:
        return np.float32(1127) * np.log(np.float32(1) + np.float32(hertz) / np.float32(700))

    centres = mels(np.linspace(0, rate / 2, bins))[1:, None]
    edges = np.linspace(mels(low), mels(high), bands + 2, dtype=np.float32)
    rising = (centres - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - centres) / (edges[2:] - edges[1:-1])
    return np.pad(np.minimum(rising, falling).clip(0), [(1, 0), (0, 0)])


@layer("MelSpectrogram")
def mel_spectrogram(
    c: Call,
    inputs: Value,
    *,
    fft_length: int,
    sequence_stride: int,
    sequence_length: int,
    window: Literal["hann", "hamming"] | list[float] | None,
    sampling_rate: float,
    num_mel_bins: int,
    min_freq: float,
    max_freq: float,
    power_to_db: bool,
    top_db: float,
    mag_exp: float,
    min_power: float,
    ref_power: float,
) -> Value:
    b, half = c.b, fft_length // 2
    require_rank("its input", inputs, 1)
    sizes_fit = min(sequence_stride, num_mel_bins) > 0 and 0 < sequence_length <= fft_length
    if not sizes_fit or fft_length * num_mel_bins > _LARGEST_FILTER_BANK:
        raise misfit("its lengths and its number of bins do not fit each other")
    if not (0 <= min_freq < max_freq and sampling_rate > 0):
        raise misfit(f"it has no bands from {min_freq} to {max_freq} Hz")
    amounts = b.constant([*[[0, 0]] * (inputs.rank - 1), [half, half]], DType.INT32)
    x = b.add(ops.MirrorPad(c.real(inputs), amounts, ops.MirrorMode.REFLECT))
    x = frames(b, x, x.rank - 1, fft_length, sequence_stride)
    if window is not None:
        before = (fft_length - sequence_length) // 2
        margins = before, fft_length - sequence_length - before
        x *= b.constant(np.pad(_window(c, window, sequence_length), margins), x.dtype)
    spectrum = real_fft(b, x, [fft_length])
    y = b.square(b.add(ops.Real(spectrum))) + b.square(b.add(ops.Imag(spectrum)))
    if mag_exp != 2:
        y = b.sqrt(y) if mag_exp == 1 else b.pow(y, mag_exp / 2)
    bank = _filter_bank(half + 1, num_mel_bins, sampling_rate, min_freq, max_freq)
    y = b.matmul(y, b.constant(bank, y.dtype))
    if power_to_db:
        reference = b.log(b.constant(max(abs(ref_power), min_power), y.dtype))
        y = (b.log(b.maximum(y, min_power)) - reference) * _DECIBELS
        y = b.maximum(y, b.max(y) - top_db)  # of the whole batch
    return b.move_axis(y, -1, -2)


def _kernels(config: Mapping[str, Any]) -> list[str]:
    parts = [config["mode"]] if config["mode"] in ("real", "imag") else ["real", "imag"]
    return [f"{part}_kernel" for part in parts]


@layer("STFTSpectrogram", slots=_kernels, ignores=["fft_length", "window", "periodic", "scaling"])
def stft_spectrogram(
    c: Call,
    inputs: Value,
    *,
    mode: Literal["log", "magnitude", "psd", "real", "imag", "angle", "stft"],
    frame_length: int,
    frame_step: int | None,
    padding: str,
    expand_dims: bool,
    data_format: str | None = None,
) -> Value:
    """Each channel is convolved with the kernels, which hold the window and may be trained."""
    b, is_first = c.b, data_format == "channels_first"
    require_rank("its input", inputs, 3, 3)
    x = c.real(inputs if is_first else b.move_axis(inputs, 2, 1))
    batch, channels, samples = b.dims(x)
    x, step = b.reshape(x, [batch * channels, samples, 1]), frame_step or frame_length // 2
    parts = [convolve(c, x, c.weight(name), step, padding) for name in _kernels(c.layer.config)]
    if mode in ("real", "imag", "stft"):
        y = b.concat(parts, 2)
    elif mode == "angle":
        y = b.atan2(parts[1], parts[0])
    else:
        y = b.square(parts[0]) + b.square(parts[1])
    if mode == "psd":  # all bins but the outer two stand for a negative frequency too
        places = b.range(b.dim(y, 2))
        y *= b.cast((places > 0) & (places < b.dim(y, 2) - 1), y.dtype) + 1
    elif mode in ("magnitude", "log"):
        y = b.sqrt(b.maximum(y, _EPSILON))
        y = b.log(y) if mode == "log" else y
    _, steps, bins = b.dims(y)
    y = b.reshape(y, [batch, channels, steps, bins])
    if expand_dims:
        return y if is_first else b.move_axis(y, 1, 3)
    if is_first:
        return b.reshape(b.move_axis(y, 3, 2), [batch, channels * bins, steps])
    return b.reshape(b.move_axis(y, 1, 2), [batch, steps, channels * bins])
