import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.lowering import check, check_operands, open_axes, raw, shapes


@st.composite
def strided_slices(draw, shape):
    """Bounds and masks, with every bit that TensorFlow ignores set at random."""
    kinds = [draw(st.sampled_from(["range", "shrink"])) for _ in shape]
    items = list(zip(kinds, shape, strict=True))
    at = draw(st.integers(0, len(shape)))
    if draw(st.booleans()):
        items[at : draw(st.integers(at, len(shape)))] = [("ellipsis", 1)]
    else:
        del items[max(at, 1) :]
    for _ in range(draw(st.integers(0, 2))):
        items.insert(draw(st.integers(0, len(items))), ("new", 1))
    bounds, masks = [], dict.fromkeys(["ellipsis", "new", "shrink", "range"], 0)
    for i, (kind, size) in enumerate(items):
        masks[kind] |= 1 << i
        masks["shrink"] |= (kind == "new" and draw(st.booleans())) << i
        reach = size - 1 if kind == "shrink" else size + 2
        steps = [1, 2] if kind == "shrink" else [1, 2, -1, -3]
        ends = [draw(st.integers(-reach - 1, reach)) for _ in range(2)]
        bounds.append([*ends, draw(st.sampled_from(steps))])
    return list(np.int32(bounds).T), {
        "begin_mask": draw(st.integers(0, 255)),
        "end_mask": draw(st.integers(0, 255)),
        "ellipsis_mask": masks["ellipsis"],
        "new_axis_mask": masks["new"],
        "shrink_axis_mask": masks["shrink"],
    }


@given(shapes(1, 5), st.data(), open_axes)
def test_strided_slice(shape, data, axes):
    bounds, masks = data.draw(strided_slices(shape))

    def function(x, begin, end, strides):
        return raw.StridedSlice(input=x, begin=begin, end=end, strides=strides, **masks)

    check_operands(function, random_array(shape), operands=bounds, open_axes=axes)


def test_an_ellipsis_may_stand_for_no_axis():
    check(lambda x: [x[..., :1], x[1, ...], x[None, ..., 2:], x[0][...]], random_array([4]))


def test_bounds_beyond_32_bits_are_clamped():
    bounds = np.int64([-(2**63) + 1]), np.int64([2**63 - 1])
    check(lambda x: tf.strided_slice(x, *bounds), random_array([5]), open_axes=[0])


@given(shapes(1, 5, least=2), st.data(), open_axes, st.sampled_from([np.int32, np.int64]))
def test_slice_and_pad(shape, data, axes, index):
    amounts = index([[data.draw(st.integers(0, n - 1)) for _ in range(2)] for n in shape])

    def function(x, amounts, begin, size):
        return [
            tf.slice(x, begin, size),
            raw.Pad(input=x, paddings=amounts),
            raw.PadV2(input=x, paddings=amounts, constant_values=1.5),
            *(raw.MirrorPad(input=x, paddings=amounts, mode=m) for m in ("REFLECT", "SYMMETRIC")),
        ]

    operands = amounts, amounts[:, 0].copy(), index([(-1, 1)[n % 2] for n in amounts[:, 1]])
    check_operands(function, random_array(shape), operands=operands, open_axes=axes)


@given(shapes(), st.data(), open_axes)
def test_reverse(shape, data, axes):
    flags = np.array([data.draw(st.booleans()) for _ in shape])

    def reverse(x, flags, last):
        chosen = np.flatnonzero(np.arange(len(shape)) % 2 == 0)
        return [raw.Reverse(tensor=x, dims=flags), tf.reverse(x, last), tf.reverse(x, chosen)]

    check_operands(reverse, random_array(shape), operands=[flags, [-1]], open_axes=axes)


@given(shapes(2), st.data(), open_axes)
def test_reverse_sequence(shape, data, axes):
    time, batch, *_ = data.draw(st.permutations(range(len(shape))))
    check_operands(
        lambda x, lengths: tf.reverse_sequence(x, lengths, time, batch),
        random_array(shape),
        operands=[random_array([shape[batch]], "int64", low=0, high=shape[time] + 1)],
        open_axes=axes,
    )


@given(shapes(), st.data(), open_axes, st.sampled_from([np.int32, np.int64]))
def test_roll(shape, data, axes, index):
    moves = st.tuples(st.integers(-9, 9), st.integers(-len(shape), len(shape) - 1))
    shifts, along = index(data.draw(st.lists(moves, min_size=1, max_size=3))).T.copy()
    check_operands(
        lambda x, s, a: [tf.roll(x, s, a), tf.roll(x, s[0], a[0])],
        random_array(shape),
        operands=[shifts, along],
        open_axes=axes,
    )
