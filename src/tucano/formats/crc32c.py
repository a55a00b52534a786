"""The CRC-32C checksum, also on the platforms for which google-crc32c has no wheel."""

from __future__ import annotations

from functools import cache

import numpy as np

from tucano.ir import Array

_POLYNOMIAL = 0x82F63B78
_ONES = 0xFFFFFFFF
_PIECE_BYTES = 1 << 20


def crc32c(data: bytes | memoryview | Array, before: int = 0) -> int:
    """The checksum of `data`, or with that of what came `before` it, of both."""
    try:
        from google_crc32c import extend
    except ImportError:
        return _in_numpy(np.frombuffer(data, np.uint8), before)
    return int(extend(before, data))


def _in_numpy(data: Array, before: int) -> int:
    register, whole = before ^ _ONES, len(data) // 4 * 4
    for start in range(0, whole, _PIECE_BYTES):
        register = _fed(register, data[start : min(start + _PIECE_BYTES, whole)].view("<u4"), 5)
    return (_fed(register, data[whole:], 3) if whole < len(data) else register) ^ _ONES


def _fed(register: int, units: Array, log_bits: int) -> int:
    """The register after units of 2 ** `log_bits` bits. It is linear, so they join in pairs."""
    sums, level = units.astype(np.uint32), log_bits
    sums[0] ^= np.uint32(register)
    while len(sums) > 1:
        if len(sums) % 2:
            sums = np.insert(sums, 0, 0)
        sums, level = _after_zeros(sums[::2], level) ^ sums[1::2], level + 1
    return int(_after_zeros(sums, log_bits)[0])


def _after_zeros(registers: Array, log_bits: int) -> Array:
    low, high = _tables(log_bits)
    return np.asarray(low[registers & 0xFFFF] ^ high[registers >> 16])


@cache
def _tables(log_bits: int) -> Array:
    """What 2 ** `log_bits` zero bits make of each half of a register."""
    halves = np.arange(1 << 16, dtype=np.uint32)
    registers = np.stack([halves, halves << 16])
    if log_bits == 0:
        return np.asarray(registers >> 1 ^ (registers & 1) * np.uint32(_POLYNOMIAL))
    return _after_zeros(_after_zeros(registers, log_bits - 1), log_bits - 1)
