"""The bits of `rng_bit_generator`."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.errors import GIVE_SHAPES, UnsupportedError
from tucano.ir import DType, Value
from tucano.lib import philox, threefry
from tucano.lib.axes import first_along
from tucano.lib.bitwise import bitcast
from tucano.lib.sizes import product
from tucano.ops import Builder, Size


def rng_bit_generator(
    b: Builder, state: Value, shape: Sequence[Size], dtype: DType, *, by_threefry: bool
) -> tuple[Value, Value]:
    """The next state, and random integers, by Threefry or else by Philox, one word after another.

    The state is a vector of uint64: the key, the counter, and perhaps the counter's upper half.
    A type of fewer than 32 bits gets the low ones of each word.
    """
    if state.type.shape not in ((2,), (3,)) or state.dtype is not DType.UINT64:
        raise UnsupportedError(f"the state of a random generator is {state.type}")
    # All is done on words, since some targets have nothing wider.
    words = b.unstack(b.reshape(bitcast(b, state, DType.UINT32), [-1]))
    key, counter = words[:2], words[2:4]
    if not by_threefry:  # without an upper half, the key stands in for it
        counter += words[4:] or key
    count = product(shape) * (2 if dtype.bits == 64 else 1)
    blocks = (count + len(counter) - 1) // len(counter)
    counters = _advanced(b, counter, b.range(blocks))
    if by_threefry:
        drawn = b.stack(threefry.scrambled(b, key, counters), 1)
    else:
        signed = [bitcast(b, b.stack(x, -1), DType.INT32) for x in (key, counters)]
        drawn = philox.scrambled(b, *signed, with_int64=False)
    drawn = first_along(b, b.reshape(drawn, [-1]), 0, count)
    if dtype.bits == 64:
        drawn = b.reshape(drawn, [-1, 2])
    bits = b.cast(drawn, dtype) if dtype.bits < 32 else bitcast(b, drawn, dtype)
    following = _advanced(b, counter, b.scalar(blocks))[: len(words) - 2]
    words[2 : 2 + len(following)] = following
    return bitcast(b, b.reshape(b.stack(words), [-1, 2]), DType.UINT64), b.reshape(bits, shape)


def _advanced(b: Builder, counter: Sequence[Value], steps: Value) -> list[Value]:
    """The sum of a number of several words, the lowest first, and an int32."""
    sums, carry = [], bitcast(b, steps, DType.UINT32)
    for word in counter:
        sums.append(word + carry)
        carry = b.cast(sums[-1] < word, DType.UINT32)
    return sums


def xla_bit_generator(
    b: Builder, state: Value, shape: Sequence[Size], dtype: DType, *, by_threefry: bool
) -> tuple[Value, Value]:
    """The same in XLA, which puts the two words of a Threefry block side by side on an axis."""
    if not by_threefry or dtype.bits == 64 or not shape:
        return rng_bit_generator(b, state, shape, dtype, by_threefry=by_threefry)
    sizes = [size for size in shape if isinstance(size, int)]
    if len(sizes) < len(shape):
        raise UnsupportedError("only the run knows their shape", GIVE_SHAPES)
    axis = next((a for a, size in enumerate(sizes) if size % 2 == 0), sizes.index(max(sizes)))
    before, half, after = sizes[:axis], (sizes[axis] + 1) // 2, sizes[axis + 1 :]
    blocks = [*before, half, *after, 2]
    state, bits = rng_bit_generator(b, state, blocks, dtype, by_threefry=True)
    bits = b.reshape(b.move_axis(bits, -1, axis + 1), [*before, 2 * half, *after])
    return state, first_along(b, bits, axis, sizes[axis])
