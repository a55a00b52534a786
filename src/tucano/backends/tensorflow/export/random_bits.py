"""Counter-based random bits, computed word for word as the kernel does."""

from __future__ import annotations

from tucano import ops
from tucano.backends.tensorflow.export.nodes import node
from tucano.errors import UnsupportedError
from tucano.ir import DType, TensorType, Value
from tucano.ops import Builder
from tucano.rewrite import rule

_THREEFRY = 2
# The constants of Threefry-2x32 and Philox-4x32 (Salmon et al., 2011).
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def _halves(b: Builder, x: Value) -> list[Value]:
    """The low and the high word of each uint64."""
    return b.unstack(b.add(ops.Bitcast(x, DType.UINT32)), -1)


def _xor(b: Builder, x: Value, y: Value | int) -> Value:
    return b.binary(ops.BitwiseXor, x, y)


def _threefry(b: Builder, key: list[Value], counter: list[Value]) -> list[Value]:
    keys = [*key, _xor(b, _xor(b, key[0], key[1]), _PARITY)]
    x, y = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, 6):
        for bits in _ROTATIONS[1 - group % 2]:
            x = x + y
            rotated = y * (1 << bits) + b.binary(ops.RightShift, y, 32 - bits)
            y = _xor(b, rotated, x)
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return [x, y]


def _philox(b: Builder, key: list[Value], words: list[Value]) -> list[Value]:
    for _ in range(10):
        (low_0, high_0), (low_2, high_2) = (
            _halves(b, b.cast(word, DType.UINT64) * multiplier)
            for word, multiplier in zip(words[::2], _MULTIPLIERS, strict=True)
        )
        first, third = _xor(b, high_2, words[1]), _xor(b, high_0, words[3])
        words = [_xor(b, first, key[0]), low_2, _xor(b, third, key[1]), low_0]
        key = [word + step for word, step in zip(key, _KEY_STEPS, strict=True)]
    return words


@rule
def rng_bit_generator(b: Builder, op: ops.StableHloRngBitGenerator) -> list[Value]:
    if op.x.type.shape not in ((2,), (3,)):
        raise UnsupportedError(f"the state of a random generator is {op.x.type}")
    state = b.unstack(op.x)
    blocks = -(-op.words // (2 if op.algorithm == _THREEFRY else 4))
    key, counter = (
        _halves(b, state[0]),
        _halves(b, state[1] + b.cast(b.range(blocks), DType.UINT64)),
    )
    if op.algorithm == _THREEFRY:
        words = _threefry(b, key, counter)
    else:
        rest = [b.broadcast_to(word, [blocks]) for word in _halves(b, state[2 % len(state)])]
        words = _philox(b, key, counter + rest)
    stream = b.reshape(b.stack(words, 1), [-1])[: op.words]
    pairs = b.reshape(stream, [-1, 2]) if op.type.dtype.bits == 64 else stream
    bits = node(b, "Bitcast", [pairs], TensorType(op.type.dtype, pairs.shape[:1]))
    state[1] = state[1] + blocks
    return [b.stack(state), b.reshape(bits, op.type.static_shape or ())]


RULES = [rng_bit_generator]
