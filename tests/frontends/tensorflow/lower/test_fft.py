import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import lite_ops, random_array
from tests.support.decompositions import openness, seeds
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


TOLERANCE = 2e-6
# By matrix, by the builtin, by factors, by factors that are prime and long, and by a chirp.
LENGTHS = [1, 2, 7, 96, 256, 400, 202, 1009, 44100]


def one_axis(n):
    def transforms(z, x):
        signal = tf.signal
        return [signal.fft(z), signal.ifft(z) * n, signal.rfft(x, [n]), signal.irfft(z, [n]) * n]

    return transforms


@pytest.mark.parametrize("n", LENGTHS)
def test_each_method(n):
    inputs = random_array((2, n), "complex64"), random_array((2, n + 3))
    data = check(one_axis(n), *inputs, tolerance=TOLERANCE)
    assert len(data) < 400_000 + 100 * n


@given(seeds, st.integers(1, 700), st.sampled_from([1e-20, 1, 1e30]), openness)
def test_any_length(seed, n, scale, open_axes):
    inputs = random_array((3, n), "complex64", seed), random_array((3, n), seed=seed)
    check(one_axis(n), *(x * scale for x in inputs), open_axes=open_axes, tolerance=TOLERANCE)


@given(seeds, *[st.tuples(*[st.sampled_from([1, 2, 3, 4, 6, 8])] * 3)] * 2)
def test_several_axes(seed, shape, lengths):
    def transforms(z, x):
        signal = tf.signal
        return [
            *(f(z) for f in (signal.fft2d, signal.ifft2d, signal.fft3d, signal.ifft3d)),
            *(signal.rfft2d(x, lengths[1:]), signal.rfft3d(x, lengths)),
            *(signal.irfft2d(z, lengths[1:]), signal.irfft3d(z, lengths)),
        ]

    inputs = random_array((2, *shape), "complex64", seed), random_array((2, *shape), seed=seed)
    check(transforms, *inputs, open_axes=(0,), tolerance=TOLERANCE)


@pytest.mark.thorough
@given(st.integers(1, 40))
def test_a_computed_length(n):
    def round_trip(x, length):
        spectrum = raw.RFFT(input=x, fft_length=length)
        return spectrum, raw.IRFFT(input=spectrum, fft_length=length)

    check(round_trip, random_array((2, 40)), np.int32([n]), tolerance=TOLERANCE)


def test_a_power_of_two_takes_the_builtin_alone():
    assert lite_ops(check(tf.signal.rfft2d, random_array((3, 4, 16)))) == {"RFFT2D": 1}


@pytest.mark.parametrize("n", [6, 8, 400])
def test_no_frames(n):
    check(lambda x: tf.signal.irfft(tf.signal.rfft(x), [n]), np.zeros((0, n), np.float32))
