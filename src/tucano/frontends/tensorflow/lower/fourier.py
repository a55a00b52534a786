"""Fourier transforms of any length, on the real and imaginary parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import Array, DType, Value
from tucano.lib.axes import first_along, pad_axis
from tucano.lib.loops import doublings, powers_of_two
from tucano.lib.sizes import as_size, as_sizes, larger, product
from tucano.ops import Builder, Size

_ERROR = "2e-6 of the largest magnitude"
# Up to this length, one product with the whole matrix is the cheapest way.
_LONGEST_MATRIX = 96
# Beyond this length, the model computes its tables and does not store them.
_LONGEST_TABLE = 1 << 20


class Pair(NamedTuple):
    """Complex numbers. Without an imaginary part they are real."""

    real: Value
    imag: Value | None = None

    def map(self, function: Callable[[Value], Value]) -> Pair:
        return Pair(function(self.real), self.imag and function(self.imag))

    def times(self, other: Pair, by: Callable[[Value, Value], Value] = Value.__mul__) -> Pair:
        assert other.imag is not None
        real, imag = by(self.real, other.real), by(self.real, other.imag)
        if self.imag is None:
            return Pair(real, imag)
        return Pair(real - by(self.imag, other.imag), imag + by(self.imag, other.real))


def _parts(b: Builder, z: Value) -> Pair:
    return Pair(b.add(ops.Real(z)), b.add(ops.Imag(z)))


def _joined(b: Builder, z: Pair) -> Value:
    return b.add(ops.Complex(z.real, z.imag or b.full_like(z.real, 0)))


def _roots(b: Builder, rows: int, columns: int, n: int, sign: int, dtype: DType) -> Pair:
    """exp(sign * 2 pi i * row * column / n), exact at the quarter turns."""
    turns: Array = np.outer(np.arange(rows), np.arange(columns)) % n / n
    roots = np.exp(sign * 2j * np.pi * turns).round(15)
    return Pair(b.constant(roots.real, dtype), b.constant(roots.imag, dtype))


def _fit(b: Builder, x: Value, axis: int, length: Size) -> Value:
    """Cropped, or padded with zeros."""
    padded = pad_axis(b, x, axis, 0, larger(b, length - b.dim(x, axis), 0))
    return first_along(b, padded, axis, length)


def _has_kernel(n: Size) -> bool:
    return isinstance(n, int) and n > 0 and n & (n - 1) == 0


def _half_spectrum(b: Builder, x: Value, n: Size) -> Value:
    """By the builtin, whose length is a power of two above one."""
    return b.squeeze(b.add(ops.Rfft2D(b.expand_dims(x, -2), b.vector([1, n]))), -2)


def _by_kernel(b: Builder, z: Pair, n: Size, sign: int) -> Pair:
    """The builtin transforms each part, and symmetry gives the half that it leaves out."""
    bins = b.range(n)
    mirrored = b.minimum(bins, n - bins)
    conjugation = b.cast(b.select(b.equal(bins, mirrored), -sign, sign), z.real.dtype)

    def spectrum(x: Value) -> tuple[Value, Value]:
        half = _half_spectrum(b, x, n)
        real, imag = (b.gather(b.add(part(half)), mirrored, 1) for part in (ops.Real, ops.Imag))
        return real, imag * conjugation

    real, imag = spectrum(z.real)
    if z.imag is None:
        return Pair(real, imag)
    turned_real, turned_imag = spectrum(z.imag)
    return Pair(real - turned_imag, imag + turned_real)


def _by_factors(b: Builder, z: Pair, p: int, q: int, sign: int) -> Pair:
    """Cooley and Tukey: q transforms of length p, a twist, then p transforms of length q."""

    def swapped(w: Pair, rows: int, columns: int, shape: list[int]) -> Pair:
        grid = [-1, rows, columns]
        return w.map(lambda x: b.reshape(b.transpose(b.reshape(x, grid), [0, 2, 1]), shape))

    z = _rows(b, swapped(z, p, q, [-1, p]), p, sign).map(lambda x: b.reshape(x, [-1, q, p]))
    z = z.times(_roots(b, q, p, p * q, sign, z.real.dtype))
    return swapped(_rows(b, swapped(z, q, p, [-1, q]), q, sign), p, q, [-1, p * q])


def _by_chirp(b: Builder, z: Pair, n: Size, sign: int) -> Pair:
    """Bluestein: a convolution with a chirp, by transforms of a longer power of two."""
    dtype = z.real.dtype
    m = as_size(b, b.gather(powers_of_two(b), doublings(b, 2 * n)))

    def chirp(k: Value, direction: int) -> Pair:
        k, length = b.cast(k, DType.INT64), b.cast(b.scalar(n), DType.INT64)
        half_turns = b.cast((k * k + length) % (2 * length) - length, dtype) / b.cast(length, dtype)
        angle = (half_turns * (direction * math.pi))[None]
        return Pair(b.cos(angle), b.sin(angle))

    twist, lags = chirp(b.range(n), sign), b.range(m)
    response = _by_kernel(b, chirp(b.minimum(lags, m - lags), -sign), m, -1)
    response = response.map(lambda x: x / b.cast(b.scalar(m), dtype))
    spectrum = _by_kernel(b, z.times(twist), m, -1).times(response)
    return _by_kernel(b, spectrum, m, 1).map(lambda x: first_along(b, x, 1, n)).times(twist)


def _rows(b: Builder, z: Pair, n: Size, sign: int) -> Pair:
    """The transform of each row of a matrix, not scaled."""
    if not isinstance(n, int):
        return _by_chirp(b, z, n, sign)
    if n <= _LONGEST_MATRIX:
        return z.times(_roots(b, n, n, n, sign, z.real.dtype), b.matmul) if n > 1 else z
    if _has_kernel(n):
        return _by_kernel(b, z, n, sign)
    factor = next(p for p in range(math.isqrt(n), 0, -1) if n % p == 0)
    if factor == 1 or n > _LONGEST_TABLE:
        return _by_chirp(b, z, n, sign)
    return _by_factors(b, z, factor, n // factor, sign)


def _transform(b: Builder, z: Pair, axis: int, sign: int) -> Pair:
    z = z.map(lambda x: b.move_axis(x, axis, -1))
    *outer, n = dims = b.dims(z.real)
    if not isinstance(n, int):
        message = "a Fourier transform whose length is open takes three of up to 4 times the length"
        b.note("notice", f"{message}; fix the length to make it faster")
    z = _rows(b, z.map(lambda x: b.reshape(x, [product(outer), n])), n, sign)
    return z.map(lambda x: b.move_axis(b.reshape(x, dims), -1, axis))


def _axes(x: Value, op: str) -> range:
    count = int(op[-2]) if op.endswith("D") else 1
    if x.rank < count:
        raise InvalidModelError(f"{op} needs {count} axes, and its operand is {x.type}")
    return range(-count, 0)


def _lengths(b: Builder, fft_length: Value, axes: range) -> list[Size]:
    if min(fft_length.ints or [0]) < 0:
        raise InvalidModelError(f"the lengths {fft_length.ints} must not be negative")
    return as_sizes(b, b.reshape(fft_length, [len(axes)]))


@decomposes("FFT", "FFT2D", "FFT3D", "BatchFFT", "BatchFFT2D", "BatchFFT3D", error=_ERROR)
def fft(b: Builder, x: Value, *, op: str) -> Value:
    z = _parts(b, x)
    for axis in _axes(x, op):
        z = _transform(b, z, axis, -1)
    return _joined(b, z)


@decomposes("IFFT", "IFFT2D", "IFFT3D", "BatchIFFT", "BatchIFFT2D", "BatchIFFT3D", error=_ERROR)
def inverse_fft(b: Builder, x: Value, *, op: str) -> Value:
    z, axes = _parts(b, x), _axes(x, op)
    for axis in axes:
        z = _transform(b, z, axis, 1)
    count = b.cast(b.scalar(product([b.dim(x, axis) for axis in axes])), z.real.dtype)
    return _joined(b, z.map(lambda part: part / count))


@decomposes("RFFT", "RFFT2D", "RFFT3D", error=_ERROR)
def real_fft(b: Builder, x: Value, fft_length: Value, *, op: str) -> Value:
    if (
        x.type.shape is None
        and op == "RFFT"
        and _has_kernel(n := as_sizes(b, b.reshape(fft_length, [1]))[0])
    ):
        return _half_spectrum(b, x, n)
    axes = _axes(x, op)
    *outer, n = lengths = _lengths(b, fft_length, axes)
    bins = n // 2 + 1 if n != 0 else 0
    if _has_kernel(n) and n != 1:
        if outer and _has_kernel(outer[-1]):
            half = b.add(ops.Rfft2D(x, b.vector([outer.pop(), n])))
        else:
            half = _half_spectrum(b, x, n)
        if not outer:
            return half
        z = _parts(b, half)
    elif isinstance(n, int) and n <= _LONGEST_MATRIX:
        z = Pair(_fit(b, x, -1, n)).times(_roots(b, n, n // 2 + 1, n or 1, -1, x.dtype), b.matmul)
    else:
        z = _transform(b, Pair(_fit(b, x, -1, n)), -1, -1)
    z = z.map(lambda part: first_along(b, part, -1, bins))
    for axis, length in zip(axes, lengths[: len(outer)], strict=False):
        z = _transform(b, _fit_pair(b, z, axis, length), axis, -1)
    return _joined(b, z)


def _fit_pair(b: Builder, z: Pair, axis: int, length: Size) -> Pair:
    return z.map(lambda part: _fit(b, part, axis, length))


@decomposes("IRFFT", "IRFFT2D", "IRFFT3D", error=_ERROR)
def inverse_real_fft(b: Builder, x: Value, fft_length: Value, *, op: str) -> Value:
    axes = _axes(x, op)
    *outer, n = lengths = _lengths(b, fft_length, axes)
    z = _fit_pair(b, _parts(b, x), -1, n // 2 + 1)
    for axis, length in zip(axes, outer, strict=False):
        z = _transform(b, _fit_pair(b, z, axis, length), axis, 1)

    # Each inner bin also stands for its conjugate, which adds the same to the real part.
    dtype, bins = z.real.dtype, b.range(n // 2 + 1)
    copies = b.cast(b.select((bins > 0) & (2 * bins < n), 2, 1), dtype)
    weights = copies / b.cast(b.scalar(product(lengths)), dtype)
    if isinstance(n, int) and n <= _LONGEST_MATRIX:
        roots = _roots(b, n // 2 + 1, n, n or 1, 1, dtype).map(lambda r: r * weights[:, None])
        return z.times(roots, b.matmul).real
    return _transform(b, _fit_pair(b, z.map(lambda part: part * weights), -1, n), -1, 1).real
