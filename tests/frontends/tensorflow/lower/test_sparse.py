import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import seeds
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


def parts(sparse):
    return sparse.indices, sparse.values, sparse.dense_shape


def sparse_matrix(seed, density):
    rng = np.random.default_rng(seed)
    indices = np.argwhere(rng.random((4, 6)) < density)
    return indices, random_array((len(indices),), seed=seed), np.int64([4, 6])


densities = st.sampled_from([0.3, 0, 1])
open_counts = st.sampled_from([{}, {0: (0,), 1: (0,)}])


@given(seeds, densities, open_counts)
def test_rearranging(seed, density, open_axes):
    def rearranged(indices, values, shape):
        x = tf.SparseTensor(indices, values, shape)
        backwards = tf.SparseTensor(indices[::-1], values, shape)
        return [
            raw.SparseReshape(input_indices=indices, input_shape=shape, new_shape=[3, -1, 2]),
            parts(tf.sparse.reorder(backwards)),
            parts(tf.sparse.slice(x, [1, 2], [2, 9])),
            parts(tf.sparse.concat(1, [x, x])),
            [parts(part) for part in tf.sparse.split(x, 4, -1)],
            raw.RaggedFillEmptyRows(
                value_rowids=indices[:, 0], values=values, nrows=shape[0], default_value=9.0
            ),
            raw.SparseFillEmptyRows(
                indices=indices[::-1], values=values, dense_shape=shape, default_value=9.0
            ),
        ]

    check(rearranged, *sparse_matrix(seed, density), open_axes=open_axes)


@given(seeds, densities, open_counts)
def test_arithmetic(seed, density, open_axes):
    def arithmetic(indices, values, shape, dense):
        x = tf.SparseTensor(indices, values, shape)
        operands = {"sp_indices": indices, "sp_values": values, "sp_shape": shape}
        return [
            tf.sparse.sparse_dense_matmul(x, dense, adjoint_a=True),
            tf.sparse.sparse_dense_matmul(x, dense, adjoint_b=True),
            tf.sparse.add(x, dense),
            parts(tf.sparse.add(x, tf.sparse.from_dense(tf.nn.relu(dense)), threshold=1.0)),
            raw.SparseDenseCwiseAdd(**operands, dense=dense),
            raw.SparseDenseCwiseMul(**operands, dense=dense[0]),
            raw.SparseDenseCwiseDiv(**operands, dense=dense[:, :1]),
            tf.sparse.reduce_sum(x, -1),
            tf.sparse.reduce_max(x, 0, keepdims=True),
            tf.sparse.softmax(x * 100.0).values,
        ]

    check(arithmetic, *sparse_matrix(seed, density), random_array((4, 6)), open_axes=open_axes)
