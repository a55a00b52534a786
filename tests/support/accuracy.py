"""Inputs and a check for the relative error of a real function."""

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
