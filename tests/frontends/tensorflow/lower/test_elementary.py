import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.accuracy import MAGNITUDES, NOT_FINITE, check_relative, values
from tests.support.decompositions import every_magnitude, openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check
from tucano.errors import UnsupportedError

raw = tf.raw_ops


@pytest.mark.parametrize(
    "name", ["atan", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh"]
)
@given(seed=seeds)
def test_the_whole_domain(name, seed):
    stated = 7e-6 if name in ("sinh", "cosh") else 1e-6
    check(getattr(tf, name), every_magnitude(seed), tolerance=stated, relative=True)


@pytest.mark.parametrize("function", [tf.sinh, tf.cosh])
def test_hyperbolic_functions_where_xnnpack_errs_most(function):
    """89.28465 is the worst of all float32 numbers from 0.5 up."""
    x = np.append(every_magnitude(139), np.float32([89.28465, -89.28465]))
    check(function, x, tolerance=7e-6, relative=True)


def test_half_precision_is_widened():
    x = np.float16([-300, -10.5, 1e-3, 2, 11.5])
    check(lambda x: [tf.asinh(x), tf.cosh(x / 30)], x, tolerance=1e-3, relative=True)


def test_complex_operands_are_refused():
    with pytest.raises(UnsupportedError, match="real numbers only"):
        check(tf.sinh, random_array((2,), "complex64"))


@given(seeds, st.sampled_from(["float32", "int32", "int64"]))
def test_remainders(seed, dtype):
    x, y = (random_array((3, 8), dtype, seed + i, -50, 50) for i in (0, 1))
    y[abs(y) < 2] = 7
    x[0] = -3e38 if dtype == "float32" else np.iinfo(dtype).min
    x[1] = y[1] * 3

    def remainders(x, y):
        return [raw.Mod(x=x, y=y), raw.TruncateMod(x=x, y=y[0])]

    check(remainders, x, y, tolerance=0)


@given(seeds, st.integers(0, 5), st.integers(1, 9), openness)
def test_small_formulas(seed, rows, count, open_axes):
    def formulas(x, y, ends, num):
        z = tf.complex(x, y)
        return [
            tf.linalg.cross(x, y),
            tf.math.angle(z),
            raw.ApproximateEqual(x=x, y=y, tolerance=1.0),
            tf.math.reduce_euclidean_norm(x, 1),
            tf.math.reduce_euclidean_norm(z, 0, keepdims=True),
            tf.math.reduce_euclidean_norm(tf.cast(x, tf.int32)),
            raw.LinSpace(start=ends[0], stop=ends[1], num=count),
            raw.LinSpace(start=ends[0], stop=ends[1], num=num),
        ]

    x, y = (with_ties((rows, 3), seed=seed + i) for i in (0, 1))
    ends = random_array((2,), seed=seed)
    check(formulas, x, y, ends, np.int32(count), open_axes=open_axes[:1])


def test_expm1():
    x = values(MAGNITUDES, -MAGNITUDES, np.linspace(-88, 88, 999), NOT_FINITE)
    check_relative(tf.math.expm1, x, 5e-6)


def test_log1p():
    x = values(MAGNITUDES, -MAGNITUDES, np.linspace(-1, 2, 1000), [-1 + 1e-7], NOT_FINITE)
    check_relative(tf.math.log1p, x)


def test_tan():
    roots_and_poles = np.arange(-40, 40) * math.pi / 2
    x = values(MAGNITUDES[:335], roots_and_poles, np.linspace(-8000, 8000, 999), NOT_FINITE)
    check_relative(tf.tan, x, 5e-6)
