import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import assert_close, build_model, evaluate, random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check
from tucano.frontends.tensorflow.lower.registry import tf_op


@given(seeds, st.integers(0, 9), st.sampled_from(["float32", "int32"]), openness)
def test_sorted_segments(seed, rows, dtype, open_axes):
    x, ids = with_ties((rows, 2), dtype, seed), np.sort(with_ties(rows, "int64", seed, 0, 7))

    def reductions(x, ids):
        names = ("max", "min", "mean", "prod")
        return [getattr(tf.math, f"segment_{name}")(x, ids) for name in names]

    check(reductions, x, ids, open_axes=open_axes)


def test_infinities_stay():
    x, ids = np.float32([-np.inf, -np.inf, np.inf, 1, -np.inf]), np.int32([0, 0, 2, 3, 3])
    check(lambda *xs: [tf.math.segment_max(*xs), tf.math.segment_min(*xs)], x, ids)


@given(seeds, st.integers(0, 9), openness)
def test_sparse_segments(seed, count, open_axes):
    def reductions(x, rows, ids):
        return [
            getattr(tf.sparse, f"segment_{name}")(x, rows, ids, segments)
            for name in ("sum", "mean", "sqrt_n")
            for segments in (None, 8)
        ]

    rows, ids = with_ties(count, "int64", seed, 0), np.sort(with_ties(count, "int32", seed, 0, 6))
    check(reductions, random_array((4, 2, 3), seed=seed), rows, ids, open_axes=open_axes)


@pytest.mark.parametrize("name", ["Max", "Min", "Sum", "Prod"])
def test_a_given_count_of_segments(name):
    """TensorFlow has these for XLA only, and defines them as the unsorted ones."""
    x, ids = with_ties((5, 2)), np.int32([0, 0, 2, 2, 3])
    model = build_model(lambda b, *xs: tf_op(b, f"Segment{name}V2", *xs, b.constant(6)), x, ids)
    expected = getattr(tf.math, f"unsorted_segment_{name.lower()}")(x, ids, 6)
    assert_close(evaluate(model, [x, ids]), [expected.numpy()])
