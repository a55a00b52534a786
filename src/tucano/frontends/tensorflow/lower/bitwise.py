"""Bitwise ops, from exclusive or, the right shift and arithmetic."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.ops import Builder


def _on_words(b: Builder, function: Callable[..., Value], *xs: Value) -> Value:
    """Apply a function of int32 in which no bit depends on another, to integers of any width."""
    dtype = xs[0].dtype
    if dtype.bits < 32:
        return b.cast(function(*(b.cast(x, DType.INT32) for x in xs)), dtype)
    return _bitcast(b, function(*(_bitcast(b, x, DType.INT32) for x in xs)), dtype)


def _bitcast(b: Builder, x: Value, dtype: DType) -> Value:
    return x if x.dtype is dtype else b.add(ops.Bitcast(x, dtype))


def _xor(b: Builder, x: Value, y: Value | int) -> Value:
    return b.binary("BITWISE_XOR", x, y)


def _and(b: Builder, x: Value, y: Value) -> Value:
    """x + y = (x ^ y) + 2 * (x & y), halved term by term so that nothing overflows."""

    def half(value: Value) -> Value:
        return b.binary("RIGHT_SHIFT", value, 1)

    return half(x) + half(y) + (x % 2) * (y % 2) - half(_xor(b, x, y))


@decomposes("BitwiseAnd")
def bitwise_and(b: Builder, x: Value, y: Value) -> Value:
    return _on_words(b, lambda u, v: _and(b, u, v), x, y)


@decomposes("BitwiseOr")
def bitwise_or(b: Builder, x: Value, y: Value) -> Value:
    return _on_words(b, lambda u, v: _xor(b, _xor(b, u, v), _and(b, u, v)), x, y)


@decomposes("Invert")
def invert(b: Builder, x: Value) -> Value:
    return _on_words(b, lambda u: _xor(b, u, -1), x)


@decomposes("LeftShift")
def left_shift(b: Builder, x: Value, shift: Value) -> Value:
    bits = x.dtype.bits
    wide = DType.INT64 if bits == 64 else DType.INT32
    recast = b.cast if bits < 32 else lambda value, dtype: _bitcast(b, value, dtype)
    amount = recast(shift, wide)
    if x.dtype.kind == "u":  # a very large shift has turned negative
        amount = b.select(amount < 0, bits, amount)
    powers = b.constant(np.left_shift(1, np.arange(bits)).astype(wide.numpy))
    factor = b.gather(powers, b.cast(b.clip(amount, 0, bits - 1), DType.INT32))
    return recast(recast(x, wide) * factor, x.dtype)


@decomposes("PopulationCount")
def population_count(b: Builder, x: Value) -> Value:
    table = b.constant([byte.bit_count() for byte in range(256)])
    counts = b.gather(table, b.cast(_bitcast(b, x, DType.UINT8), DType.INT32))
    return b.cast(b.sum(counts, -1) if x.dtype.bits > 8 else counts, DType.UINT8)
