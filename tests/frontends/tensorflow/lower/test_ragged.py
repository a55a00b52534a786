import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


@given(seeds, st.integers(0, 5), st.sampled_from(["int32", "int64", "float32"]), openness)
def test_range(seed, rows, dtype, open_axes):
    def ranges(starts, limits, deltas):
        return [
            raw.RaggedRange(starts=starts, limits=limits, deltas=step, Tsplits=splits)
            for step, splits in ((deltas, tf.int64), (tf.constant(2, dtype), tf.int32))
        ]

    starts, limits = (with_ties(rows, dtype, seed + i, -6, 7) for i in (0, 1))
    deltas = np.random.default_rng(seed).choice([-3, -1, 1, 2], rows).astype(dtype)
    check(ranges, starts, limits, deltas, open_axes=open_axes)


@pytest.mark.thorough
@given(seeds, st.integers(1, 5), st.sampled_from([(), (0,)]))
def test_conversions(seed, rows, open_axes):
    outer = with_ties(rows, "int64", seed, 0, 4)
    inner = with_ties(outer.sum(), "int64", seed + 1, 0, 3)
    values = random_array((inner.sum(), 2), seed=seed)

    def conversions(values, outer, inner, chosen):
        ragged = tf.RaggedTensor.from_nested_row_lengths(values, [outer, inner], validate=False)
        by_ids = tf.RaggedTensor.from_value_rowids(
            values, ragged.values.value_rowids(), ragged.values.nrows(), validate=False
        )
        sparse = ragged.to_sparse()
        gathered = [tf.gather(ragged, at) for at in (chosen, chosen[0])]
        return [
            ragged.to_tensor(-1),
            ragged.to_tensor([5, 6], shape=[3, None, 1, 2]),
            by_ids.to_tensor(),
            (sparse.indices, sparse.values, sparse.dense_shape),
            [(g.flat_values, g.nested_row_splits) for g in gathered],
        ]

    chosen = with_ties((2, 3), "int32", seed, 0, rows)
    check(conversions, values, outer, inner, chosen, open_axes=open_axes)
