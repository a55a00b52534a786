import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


@given(seeds, st.integers(0, 6), st.integers(1, 6), st.booleans(), openness)
def test_bincounts(seed, width, size, weighted, open_axes):
    def counts(x, weights, computed):
        flat = tf.reshape(weights, [-1])
        sparse, ragged = tf.sparse.from_dense(x + 1), tf.RaggedTensor.from_tensor(x)
        return [
            raw.Bincount(arr=tf.reshape(x, [-1]), size=computed, weights=flat),
            raw.DenseBincount(input=x, size=size, weights=weights),
            raw.DenseBincount(input=x[0], size=size, weights=flat[:0], binary_output=True),
            raw.RaggedBincount(
                splits=ragged.row_splits, values=ragged.values, size=size, weights=flat
            ),
            raw.SparseBincount(
                indices=sparse.indices,
                values=sparse.values,
                dense_shape=sparse.dense_shape,
                size=size,
                weights=flat,
            ),
        ]

    weights = random_array((3, width) if weighted else (0,), seed=seed)
    x = with_ties((3, width), "int32", seed, 0, 7)
    check(counts, x, weights, np.int32(size), open_axes=open_axes)


@given(seeds, st.integers(1, 30))
def test_histogram(seed, bins):
    span = np.sort(random_array((2,), seed=seed))
    edges = np.linspace(*span, bins + 1, dtype=np.float32)
    on_edges = np.concatenate([edges, np.nextafter(edges, 9), np.float32([-1e30, 1e30])])

    def histograms(on_edges, x, computed):
        return [
            tf.histogram_fixed_width(on_edges, span, bins),
            tf.histogram_fixed_width(x, computed, bins),
            tf.histogram_fixed_width(tf.cast(x * 10, tf.int32), [-7, 23], bins),
        ]

    check(histograms, on_edges, random_array((4, 9), seed=seed), span)
