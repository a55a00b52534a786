import math

import numpy as np
import tensorflow as tf

from tests.support.lowering import check

MAGNITUDES = np.float32(10.0 ** np.linspace(-30, 30, 601))
NOT_FINITE = np.float32([np.inf, -np.inf, np.nan])


def values(*parts):
    return np.concatenate(parts, dtype=np.float32)


def check_relative(function, x, tolerance=2e-6):
    """Against TensorFlow in double precision."""

    def reference(x):
        return tf.cast(function(tf.cast(x, tf.float64)), tf.float32)

    check(function, x, reference=reference, tolerance=tolerance, relative=True)


def test_expm1():
    x = values(MAGNITUDES, -MAGNITUDES, np.linspace(-88, 88, 999), NOT_FINITE)
    check_relative(tf.math.expm1, x, 5e-6)


def test_log1p():
    x = values(MAGNITUDES, -MAGNITUDES, np.linspace(-1, 2, 1000), [-1 + 1e-7], NOT_FINITE)
    check_relative(tf.math.log1p, x)


def test_lgamma_above_zero_and_at_the_poles():
    zeros = [1 + 1e-6, 1 - 1e-6, 2 + 1e-6, 2 - 1e-6, 1, 2]
    x = values(MAGNITUDES, np.linspace(0, 12, 1000), zeros, [-1, -7, -1e20], NOT_FINITE)
    check_relative(tf.math.lgamma, x)


def test_lgamma_below_zero():
    check(tf.math.lgamma, values(np.linspace(-9, 0, 1001), [-3 + 1e-6, -1e-20]), tolerance=1e-6)
    check_relative(tf.math.lgamma, values(np.linspace(-1000.3, -20.3, 50)))


def test_tan():
    roots_and_poles = np.arange(-40, 40) * math.pi / 2
    x = values(MAGNITUDES[:335], roots_and_poles, np.linspace(-8000, 8000, 999), NOT_FINITE)
    check_relative(tf.tan, x, 5e-6)
