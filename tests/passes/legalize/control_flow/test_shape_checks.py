"""Branches and loop bodies that would not fit the shapes for which they do not run."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.arrays import assert_close, random_array
from tests.support.control_flow import check_calls
from tests.support.lite import run_tflite
from tests.support.tensorflow import check_against_tensorflow
from tucano import convert

WEIGHTS = random_array((3, 4, 4))
CALLS = [[random_array((rows, 4), seed=rows)] for rows in (6, 3, 1, 0)]


@pytest.mark.parametrize(
    ("fits", "branch"),
    [
        (lambda n: n > 0, lambda x: tf.gather(x, tf.argmax(x))),
        (lambda n: n >= 3, lambda x: tf.nn.conv1d(x[None], WEIGHTS, 1, "VALID")[0]),
        (lambda n: n > 2, lambda x: tf.pad(x, [[2, 2], [0, 0]], "REFLECT")),
        (lambda n: tf.equal(n, 6), lambda x: x + random_array((6, 4))),
        (lambda n: tf.equal(n, 1), lambda x: tf.squeeze(x, 0)[None] * 2),
        (lambda n: tf.equal(n % 2, 0), lambda x: tf.add(*tf.split(x, 2))),
    ],
)
def test_branch_that_is_guarded_by_a_size(fits, branch):
    def function(x):
        return tf.cond(fits(tf.shape(x)[0]), lambda: branch(x), lambda: -x)

    check_calls(function, *CALLS, open_axes=[0])


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("masked", [False, True])
def test_map_over_nothing(version, masked):
    def function(x):
        return tf.map_fn(lambda row: row * 2, tf.boolean_mask(x, x[:, 0] > 0) if masked else x)

    check_calls(function, *CALLS, [-np.ones((2, 4), "f4")], version=version, open_axes=[0])


@pytest.mark.parametrize("version", [1, 2])
def test_recurrence_with_an_open_batch_and_length_stays_as_it_is(version):
    def function(x):
        def step(h, row):
            return tf.raw_ops.Select(condition=row[:, 0] > 0, x=tf.tanh(h @ WEIGHTS[0] + row), y=h)

        return tf.scan(step, tf.transpose(x, [1, 0, 2]), x[:, 0])

    counts = check_calls(function, [random_array((2, 3, 4))], version=version, open_axes=[0, 1])
    assert "MAXIMUM" not in counts


@pytest.mark.parametrize("optimize", [False, True])
def test_guards_survive_a_rewrite(optimize):
    def function(x):
        return tf.cond(tf.shape(x)[0] > 0, lambda: tf.gather(x, tf.argmax(x)), lambda: -x)

    data = check_against_tensorflow(function, *CALLS[0], open_axes=[0])
    assert_close(run_tflite(convert(data, optimize=optimize).data, CALLS[-1]), CALLS[-1])
