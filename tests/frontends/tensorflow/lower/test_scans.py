import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check


@given(seeds, st.integers(0, 40), st.integers(-2, 1), openness)
def test_scans(seed, length, axis, open_axes):
    def scans(factors, integers, logs):
        return [
            scan(x, axis, exclusive, reverse)
            for scan, x in (
                (tf.math.cumprod, factors),
                (tf.math.cumprod, integers),
                (tf.math.cumulative_logsumexp, logs),
            )
            for exclusive in (False, True)
            for reverse in (False, True)
        ]

    shape = (3, length)
    logs = random_array(shape, seed=seed) * np.float32([[1], [1e3], [1]])
    logs[2, ::2] = logs[2, :2] = -np.inf
    inputs = random_array(shape, seed=seed), with_ties(shape, "int32", seed, 1), logs
    check(scans, *inputs, open_axes=open_axes)


def test_a_zero_ends_a_product_that_would_overflow():
    check(tf.math.cumprod, np.float32([2, 0, 1e30, 1e30, 1e30, -1e30]))


def test_a_computed_axis():
    check(tf.math.cumprod, random_array((3, 4)), np.int32(-1))
