"""FarmHash's Fingerprint64 of an integer's decimal text, which is how TensorFlow hashes ids.

All is int64, whose sums and products wrap as the unsigned ones do.
"""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import DType, Value
from tucano.lib.bitwise import bitcast, halves, xor
from tucano.ops import Builder

_K0, _K1, _K2 = np.array(
    [0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F], np.uint64
).view(np.int64)


def _joined(b: Builder, parts: Value) -> Value:
    return bitcast(b, parts, DType.INT64)


def _xor(b: Builder, x: Value, y: Value) -> Value:
    return _joined(b, xor(b, halves(b, x), halves(b, y)))


def _shifted(b: Builder, x: Value, bits: int) -> Value:
    """To the right, with zeros coming in, by 32 bits or more."""
    word = b.binary(ops.RightShift, halves(b, x)[:, 1], bits - 32)
    return b.cast(word, DType.INT64) % (1 << (64 - bits))


def _rotated(b: Builder, x: Value, bits: int) -> Value:
    if bits < 32:
        x, bits = _joined(b, halves(b, x)[:, ::-1]), bits + 32
    return _shifted(b, x, bits) + x * (1 << (64 - bits))


def _mixed(b: Builder, x: Value) -> Value:
    return _xor(b, x, _shifted(b, x, 47))


def _decimal(b: Builder, x: Value) -> tuple[Value, Value]:
    """The characters of each number, ending at the last column, and how many there are."""
    number, negative = b.cast(x, DType.INT64)[:, None], b.cast(x < 0, DType.INT32)[:, None]
    powers = 10 ** np.arange(18 if x.dtype.bits == 64 else 9, -1, -1, dtype=np.int64)
    # Counting downward reaches the least integer too.
    down = b.minimum(number, -b.maximum(number, 0))
    leading = (down + (powers - 1)) // powers
    digits = b.cast(leading % -10, DType.INT32)
    count = b.maximum(b.sum(b.cast(leading < 0, DType.INT32), 1, True), 1)
    text = ord("0") - b.pad(digits, [(0, 0), (1, 0)])
    is_sign = b.equal(np.arange(len(powers), -1, -1), count)
    return b.select(is_sign, ord("-"), text), count + negative


def fingerprint(b: Builder, x: Value) -> Value:
    """Of each element of a vector of signed integers."""
    text, count = _decimal(b, x)
    width, length = b.dim(text, 1), b.cast(b.squeeze(count, 1), DType.INT64)
    first, factor = width - count, length * 2 + _K2

    def fetch(start: Value | int, size: int) -> Value:
        """Little-endian. What lies outside the text belongs to a formula that is not chosen."""
        columns = b.clip(first * 0 + start + np.arange(size), 0, width - 1)
        taken = b.cast(b.gather(text, columns, 1, batch_dims=1), DType.INT64)
        return b.sum(taken * (256 ** np.arange(size, dtype=np.int64)), 1)

    head, tail = fetch(first, 8), fetch(width - 8, 8)
    # The formulas for 4 characters and more differ only in the pair that they hash.
    u, v = length + head % (1 << 32) * 8, _shifted(b, tail, 32)
    p = head + _K2
    u = b.select(length >= 8, _rotated(b, tail, 37) * factor + p, u)
    v = b.select(length >= 8, (_rotated(b, p, 25) + tail) * factor, v)
    if x.dtype.bits == 64:
        p, q, r, s = head * _K1, fetch(first + 8, 8), tail * factor, fetch(width - 16, 8) * _K2
        u = b.select(length > 16, _rotated(b, p + q, 43) + _rotated(b, r, 30) + s, u)
        v = b.select(length > 16, p + _rotated(b, q + _K2, 18) + r, v)
    inner = _mixed(b, _xor(b, u, v) * factor)
    long = _mixed(b, _xor(b, v, inner) * factor) * factor
    y = head % 256 + fetch(first + count // 2, 1) * 256
    z = length + _shifted(b, tail, 56) * 4
    return b.select(length < 4, _mixed(b, _xor(b, y * _K2, z * _K0)) * _K2, long)
