import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import op_counts, random_array
from tests.support.lowering import check, check_operands, open_axes, raw, shapes

alignments = st.sampled_from(["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"])


@given(shapes(2), st.data(), alignments, open_axes)
def test_any_band(shape, data, align, axes):
    rows, columns = shape[-2:]
    low, high = sorted(data.draw(st.integers(1 - rows, columns - 1)) for _ in range(2))

    def function(x, y):
        band = {"k": (low, high), "align": align}
        packed = tf.linalg.diag_part(x, padding_value=7, **band)
        fixed = tf.linalg.diag_part(tf.ensure_shape(x, shape), **band)
        return [
            packed,
            tf.linalg.set_diag(y, packed, **band),
            tf.linalg.diag(packed, padding_value=9, **band),
            tf.linalg.diag(fixed, num_rows=rows, num_cols=columns, **band),
            tf.linalg.diag(fixed, num_rows=rows, **band),
            raw.MatrixDiagPartV2(input=x, k=(low, high), padding_value=1.0),
        ]

    # TensorFlow cannot infer the shape of several diagonals set in an open tensor.
    opened = axes if low == high else {0: axes}
    check(function, random_array(shape), random_array(shape, seed=1), open_axes=opened)


def test_a_diagonal_that_only_the_run_knows():
    def function(x, k):
        packed = tf.linalg.diag_part(x, k=k)
        return [packed, tf.linalg.set_diag(x, -packed, k=k), tf.linalg.diag(packed, k=k)]

    check(function, random_array([2, 4, 5]), np.int32(-2))


@given(shapes(2), open_axes)
def test_main_diagonal(shape, axes):
    def function(x):
        diagonal = raw.MatrixDiagPart(input=x)
        return [raw.MatrixDiag(diagonal=diagonal), raw.MatrixSetDiag(input=x, diagonal=-diagonal)]

    check(function, random_array(shape), open_axes=axes)


def test_the_main_diagonal_is_one_builtin():
    assert op_counts(check(tf.linalg.diag, random_array([2, 3]))) == {"MATRIX_DIAG": 1}


@given(shapes(2, least=2), st.integers(-1, 2), st.integers(-1, 2), open_axes)
def test_band_part(shape, lower, upper, axes):
    x = random_array(shape)
    x[..., 0, -1] = np.nan
    check_operands(tf.linalg.band_part, x, operands=np.int64([lower, upper]), open_axes=axes)


@given(st.sampled_from([(3,), (2, 3), (1,)]), open_axes)
def test_diagonals_of_any_rank(shape, axes):
    def results(x, square):
        z = tf.complex(square, square + 1)
        return [
            tf.linalg.tensor_diag(x),
            tf.linalg.tensor_diag_part(square),
            raw.ConjugateTranspose(x=z, perm=list(range(2 * len(shape)))[::-1]),
        ]

    check(results, random_array(shape), random_array(shape * 2), open_axes=axes)
