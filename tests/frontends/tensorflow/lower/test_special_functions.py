import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.accuracy import MAGNITUDES, NOT_FINITE, check_relative, values
from tests.support.decompositions import every_magnitude, seeds
from tests.support.tensorflow import check_against_tensorflow as check


def in_float64(function):
    """TensorFlow's float32 kernels are less exact than the errors that are stated here."""
    return lambda *xs: tf.cast(function(*(tf.cast(x, tf.float64) for x in xs)), tf.float32)


@given(seeds)
def test_bessel(seed):
    def functions(x):
        return [getattr(tf.math, f"bessel_{name}")(x) for name in ("i0", "i1", "i0e", "i1e")]

    x = every_magnitude(seed)
    check(functions, x[np.abs(x) < 88], tolerance=5e-6, relative=True)
    check(lambda x: functions(x)[2:], x, tolerance=2e-6, relative=True)


@given(seeds)
def test_inverse_error_function(seed):
    x = every_magnitude(seed)
    # TensorFlow's erfinv is exact only absolutely.
    check(in_float64(tf.math.erfinv), x[~(np.abs(x) < 1e-8)], tolerance=1e-6, relative=True)
    check(in_float64(tf.math.ndtri), x, tolerance=1e-6, relative=True)


def above_one(function):
    """Makes an error that is absolute below one and relative above it absolute."""

    def scaled(*xs):
        return tf.asinh(function(*xs))

    return scaled


@given(seeds)
def test_digamma(seed):
    x = every_magnitude(seed)
    check(
        in_float64(tf.math.digamma),
        x[(x > 2) | (x > 1e-30) & (x < 1)],
        tolerance=2e-6,
        relative=True,
    )
    check(above_one(in_float64(tf.math.digamma)), x[~(np.abs(x) < 1e-3) | (x == 0)], tolerance=2e-6)


@given(seeds)
def test_zeta_and_polygamma(seed):
    q = np.append(10 ** random_array((40,), seed=seed, low=-2, high=3), np.float32([0, -2, -2.25]))
    s = np.float32([0.5, 1, 1.01, 2, 2.5, 3, 8])[:, None]
    check(in_float64(tf.math.zeta), s, q, tolerance=1e-5, relative=True)
    n = np.float32([0.5, 1, 2, 3, 6])[:, None]
    check(in_float64(tf.math.polygamma), n, q[q > 0], tolerance=1e-5, relative=True)


@pytest.mark.thorough
@given(seeds)
def test_incomplete_gamma(seed):
    a = np.append(10 ** random_array((30,), seed=seed, low=-3, high=4), np.float32([-1, 0, 1]))
    near = a[:30] + np.sqrt(a[:30]) * random_array((30,), seed=seed + 1)
    x = np.concatenate([a, near, np.float32([1e-20, 1e20, np.inf])])
    both = in_float64(lambda a, x: [tf.math.igamma(a, x), tf.math.igammac(a, x)])
    check(both, a[:, None], x, tolerance=2e-5)


@given(seeds, st.sampled_from([10, 1000]))
def test_incomplete_beta(seed, largest):
    p, q = (
        10 ** random_array((200,), seed=seed + i, low=-2, high=np.log10(largest)) for i in (0, 1)
    )
    x = np.where(np.arange(200) % 2, random_array((200,), seed=seed, low=0, high=1), p / (p + q))
    x[:5], p[5] = [0, 1, -1, 2, 1e-20], -1
    check(in_float64(tf.math.betainc), p, q, x, tolerance=1e-5 if largest == 10 else 2e-6 * largest)


def test_lgamma_above_zero_and_at_the_poles():
    zeros = [1 + 1e-6, 1 - 1e-6, 2 + 1e-6, 2 - 1e-6, 1, 2]
    x = values(MAGNITUDES, np.linspace(0, 12, 1000), zeros, [-1, -7, -1e20], NOT_FINITE)
    check_relative(tf.math.lgamma, x)


def test_lgamma_below_zero():
    check(tf.math.lgamma, values(np.linspace(-9, 0, 1001), [-3 + 1e-6, -1e-20]), tolerance=1e-6)
    check_relative(tf.math.lgamma, values(np.linspace(-1000.3, -20.3, 50)))
