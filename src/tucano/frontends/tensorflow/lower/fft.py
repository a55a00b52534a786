"""Fourier transforms."""

from __future__ import annotations

from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import Value
from tucano.lib import fft
from tucano.lib.sizes import as_sizes
from tucano.ops import Builder, Size

_ERROR = "2e-6 of the largest magnitude"


def _rank(op: str) -> int:
    """How many axes the op transforms."""
    return int(op[-2]) if op.endswith("D") else 1


def _lengths(b: Builder, fft_length: Value, op: str) -> list[Size]:
    if min(fft_length.ints or [0]) < 0:
        raise InvalidModelError(f"the lengths {fft_length.ints} must not be negative")
    return as_sizes(b, b.reshape(fft_length, [_rank(op)]))


@decomposes("FFT", "FFT2D", "FFT3D", "BatchFFT", "BatchFFT2D", "BatchFFT3D", error=_ERROR)
def forward(b: Builder, x: Value, *, op: str) -> Value:
    return fft.fft(b, x, _rank(op))


@decomposes("IFFT", "IFFT2D", "IFFT3D", "BatchIFFT", "BatchIFFT2D", "BatchIFFT3D", error=_ERROR)
def inverse(b: Builder, x: Value, *, op: str) -> Value:
    return fft.inverse_fft(b, x, _rank(op))


@decomposes("RFFT", "RFFT2D", "RFFT3D", error=_ERROR)
def real_fft(b: Builder, x: Value, fft_length: Value, *, op: str) -> Value:
    return fft.real_fft(b, x, _lengths(b, fft_length, op))


@decomposes("IRFFT", "IRFFT2D", "IRFFT3D", error=_ERROR)
def inverse_real_fft(b: Builder, x: Value, fft_length: Value, *, op: str) -> Value:
    return fft.inverse_real_fft(b, x, _lengths(b, fft_length, op))
