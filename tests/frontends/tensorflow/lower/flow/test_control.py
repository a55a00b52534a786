import numpy as np
import pytest
import tensorflow as tf

from tests.support import assert_close, evaluate, random_array
from tests.support.control_flow import check_calls
from tests.support.tensorflow import import_graph_def, trace

both_versions = pytest.mark.parametrize("version", [1, 2])
X = random_array((2, 3))


def calls(*numbers):
    return [(X, np.int32(number)) for number in numbers]


@both_versions
def test_nested_branches(version):
    def model(x, n):
        positive = n > 0

        def inner():
            return tf.cond(n > 2, lambda: (x * 2, x), lambda: (x[:1], x + 1))

        first, second = tf.cond(positive, inner, lambda: (-x, tf.ones([2, 3])))
        again = tf.cond(
            positive, lambda: tf.cond(positive, lambda: second * 3, lambda: x), lambda: second
        )
        return first, again, tf.cond(positive, lambda: 1.0, lambda: 2.0)

    check_calls(model, *calls(0, 1, 3), version=version)


@both_versions
def test_known_condition_leaves_no_branch(version):
    def model(x):
        return tf.cond(tf.shape(x)[1] > 2, lambda: x + 1, lambda: tf.linalg.expm(x[:, :2]))

    assert check_calls(model, [X], version=version, open_axes=[0]) == {"ADD": 1}


@both_versions
@pytest.mark.parametrize("count", [2, 5])
def test_case(version, count):
    def model(x, n):
        return tf.switch_case(n, [lambda k=k: x * (k + 2.0) for k in range(count)])

    check_calls(model, *calls(*range(-1, count + 1)), version=version)


@both_versions
def test_loops_and_branches_in_each_other(version):
    def model(x, n):
        def repeat(y, times):
            return tf.while_loop(lambda j, _: j < times, lambda j, z: (j + 1, z * 0.5 + x), (0, y))[
                1
            ]

        def step(i, y):
            return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: repeat(y, i), lambda: y - 1)

        return tf.cond(n < 9, lambda: tf.while_loop(lambda i, _: i < n, step, (0, x))[1], lambda: x)

    check_calls(model, *calls(0, 1, 5, 9), version=version)


@both_versions
def test_variables_that_swap_repeat_or_become_constant(version):
    def model(x, n):
        def step(i, a, b, c, d, e):
            return i + 1, b, a, (twice := c * 2), twice, tf.ones([2, 3])

        return tf.while_loop(lambda i, *_: i < n, step, (0, x, x + 1, x, -x, x))

    check_calls(model, *calls(3, 0, 1, 2), version=version)


@both_versions
def test_shape_that_grows(version):
    def model(x, n):
        return tf.while_loop(
            lambda y: tf.shape(y)[0] < n,
            lambda y: [tf.concat([y, x + tf.reduce_sum(y, 0)], 0)],
            [x],
            [tf.TensorShape([None, 3])],
        )

    check_calls(model, *calls(5, 0, 3), version=version)


def test_truth_of_other_tensors():
    def model(x, n):
        branches = [tf.function(lambda k=k: tf.constant(k)).get_concrete_function() for k in (1, 2)]
        options = {"then_branch": branches[0], "else_branch": branches[1]}
        return [
            tf.raw_ops.StatelessIf(cond=condition, input=[], Tout=[tf.int32], **options)
            for condition in (n, x[:n], x > 100)
        ]

    check_calls(model, *calls(0, 1))


@pytest.mark.parametrize("delta", [2, -1])
def test_for(delta):
    def model(x, n):
        specs = tf.TensorSpec([], tf.int32), tf.TensorSpec([2, 3])
        body = tf.function(lambda i, y: y + tf.cast(i, tf.float32)).get_concrete_function(*specs)
        return tf.raw_ops.For(start=0, limit=n * delta, delta=delta, input=[x], body=body)

    check_calls(model, *calls(0, 3))


def test_a_body_need_not_fit_the_shapes_for_which_it_never_runs():
    def drain(x):
        def body(rest, total):
            return rest[3:], total + tf.reshape(rest[:3], [3])

        shapes = [tf.TensorShape([None]), tf.TensorShape([3])]
        return tf.while_loop(lambda rest, _: tf.size(rest) >= 3, body, [x, tf.ones(3)], shapes)

    graph_def, options, expected = trace(drain, x := random_array((2,)), open_axes=[0])
    model = import_graph_def(graph_def, options._replace(inputs={"in0": (2,)}))
    assert_close(evaluate(model, [x]), expected)
