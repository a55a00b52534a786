"""Threefry-2x32 with twenty rounds (Salmon et al., 2011)."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Value
from tucano.lib.bitwise import bitcast, xor
from tucano.ops import Builder

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def random_words(b: Builder, key: Value, counter: Value, steps: Value) -> Value:
    """For each of the steps, the two uint32 words that lie that many blocks after the counter.

    The key and the counter are uint64 scalars.
    """
    low, high = b.unstack(bitcast(b, key, DType.UINT32), -1)
    x, y = b.unstack(bitcast(b, counter + b.cast(steps, DType.UINT64), DType.UINT32), -1)
    keys = low, high, xor(b, xor(b, low, high), _PARITY)
    x, y = x + low, y + high
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            rotated = y * (1 << bits) + b.binary(ops.RightShift, y, 32 - bits)
            y = xor(b, rotated, x)
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return b.stack([x, y], 1)
