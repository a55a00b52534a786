import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check
from tucano.errors import UnsupportedError

raw = tf.raw_ops


batches = st.sampled_from([(), (2,), (2, 3)])


def well_conditioned(batch, n, seed):
    """With its rows shuffled and zeros among its elements, so that it takes pivoting."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (*batch, n, n)) * (rng.random((n, n)) < 0.6) + n * np.eye(n)
    return x[..., rng.permutation(n), :].astype(np.float32)


@given(seeds, batches, st.integers(1, 7), st.booleans(), openness)
def test_elimination(seed, batch, n, adjoint, open_axes):
    def results(x, rhs):
        return [
            tf.linalg.inv(x, adjoint),
            tf.linalg.solve(x, rhs, adjoint),
            tf.linalg.det(x),
            tf.linalg.slogdet(x),
            tf.linalg.lu(x),
        ]

    rhs = random_array((*batch, n, 2), seed=seed)
    check(results, well_conditioned(batch, n, seed), rhs, open_axes=open_axes)


@given(seeds, batches, st.integers(1, 7), openness)
def test_triangles(seed, batch, n, open_axes):
    x = random_array((*batch, n, n), seed=seed, low=-1, high=1) + np.eye(n, dtype="f4") * 2 * n

    def results(x, rhs):
        return [tf.linalg.cholesky(x)] + [
            tf.linalg.triangular_solve(x, rhs, lower, adjoint)
            for lower in (False, True)
            for adjoint in (False, True)
        ]

    check(results, x, random_array((n, 3), seed=seed), open_axes=open_axes)


@given(seeds, st.integers(1, 6), st.integers(1, 6), openness)
def test_rectangles(seed, rows, columns, open_axes):
    def results(x, rhs):
        return [
            tf.linalg.qr(x),
            tf.linalg.qr(x, full_matrices=True),
            raw.MatrixSolveLs(matrix=x, rhs=rhs, l2_regularizer=0.5),
        ]

    x = well_conditioned((2,), 6, seed)[:, :rows, :columns] + random_array((rows, columns))
    check(results, x, random_array((2, rows, 2)), open_axes=open_axes, tolerance=1e-4)


def test_singular_and_extreme_determinants():
    x = np.float32(
        [[[1, 2, 3], [2, 4, 6], [0, 0, 1]], np.zeros((3, 3)), np.diag([1e30, -1e30, 1e-30])]
    )
    check(lambda x: [tf.linalg.det(x), tf.linalg.slogdet(x)], x, relative=True)


def test_cholesky_of_an_indefinite_matrix():
    def lower_triangle(x):  # TensorFlow leaves the other unset
        return tf.where(np.tri(2, dtype=bool), tf.linalg.cholesky(x), 0)

    check(lower_triangle, np.float32([[[1, 2], [2, 1]], [[2, 1], [1, 2]]]))


@given(seeds, st.integers(1, 12), st.integers(1, 12), st.sampled_from([0, 1, 1e30]), openness)
@example(1, 32, 32, 1, ())
def test_spectra(seed, rows, columns, scale, open_axes):
    def spectra(x, square):
        return [tf.linalg.svd(x, compute_uv=False), tf.linalg.eigvalsh(square)]

    x, square = with_ties((2, rows, columns), seed=seed), random_array((rows, rows), seed=seed)
    x[1] = x[1, :1]  # of rank one
    check(spectra, x * scale, square * scale, open_axes=open_axes, tolerance=2e-5)


def test_singular_vectors_are_refused():
    with pytest.raises(UnsupportedError, match="compute_uv=False"):
        check(tf.linalg.svd, random_array((3, 3)))
