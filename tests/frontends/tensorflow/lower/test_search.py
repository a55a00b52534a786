import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


dtypes = st.sampled_from(["float32", "int32", "int64"])


@given(seeds, st.sampled_from([0, 1, 7, 33, 64, 100]), dtypes, openness)
def test_search_sorted(seed, length, dtype, open_axes):
    def searches(table, values):
        return [tf.searchsorted(table, values), tf.searchsorted(table, values, "right", tf.int64)]

    table = np.sort(with_ties((2, length), dtype, seed, -9, 9))
    check(searches, table, with_ties((2, 12), dtype, seed, -11, 11), open_axes=open_axes)


@given(seeds, st.integers(0, 4), openness)
def test_ranks(seed, k, open_axes):
    def ranks(scores, wild, targets, k):
        return [
            tf.math.in_top_k(targets, wild, k),
            raw.InTopK(predictions=wild, targets=tf.cast(targets, tf.int64), k=2),
            raw.NthElement(input=scores, n=k),
            raw.NthElement(input=scores, n=1, reverse=True),
        ]

    scores = with_ties((12, 5), seed=seed)
    wild = scores.copy()
    wild[:3, 1] = np.nan, np.inf, -np.inf
    check(
        ranks, scores, wild, with_ties(12, "int32", seed, -1, 6), np.int32(k), open_axes=open_axes
    )


@given(seeds, st.integers(0, 9), st.integers(0, 5), dtypes, openness)
def test_sets(seed, count, others, dtype, open_axes):
    def sets(x, y):
        return [
            raw.ListDiff(x=x, y=y),
            raw.ListDiff(x=x, y=x, out_idx=tf.int64),
            tf.unique_with_counts(x),
            raw.UniqueWithCountsV2(x=x, axis=[0], out_idx=tf.int64),
        ]

    check(sets, with_ties(count, dtype, seed), with_ties(others, dtype), open_axes=open_axes)


@given(seeds, st.sampled_from([("int32", 5), ("int64", 5), ("int64", 2**33)]))
def test_unravel_index(seed, sizes):
    dtype, longest = sizes
    shape = np.array([3, longest, 4], dtype)
    positions = random_array((6,), dtype, seed, 0, shape.prod())
    check(lambda x, s: [tf.unravel_index(x, s), tf.unravel_index(x[0], shape)], positions, shape)
