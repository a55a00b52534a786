"""What TensorFlow computes exactly ahead of a step stays exact, with and without XNNPACK."""

import numpy as np
import pytest
import tensorflow as tf

import tucano
from tests.support import random_array
from tests.support.arrays import assert_close
from tests.support.lite import lite_ops, run_tflite
from tests.support.runtimes import for_target, run_in_micro
from tests.support.tensorflow import check_against_tensorflow, import_graph_def, trace

N = np.arange(1, 256, dtype="f")


def flat(*shape):
    """255 flat patches."""
    return np.tile(N.reshape(-1, *[1] * len(shape)), (1, *shape))


def box(x, size=3):
    return tf.nn.conv2d(x, np.ones((size, size, 1, 1), "f"), 1, "VALID")


def in_a_loop(x):
    def body(i, y):
        return i + 1, tf.sqrt(y)

    return tf.while_loop(lambda i, y: y[1] > 2.5, body, [0, x])[1]


EXACT = {
    "scale after a filter": (lambda x: box(x) / 9, flat(3, 3, 1)),
    "scale before a filter": (lambda x: box(x / 7) * 1.0, 7 * flat(3, 3, 1)),
    "scale after a product": (lambda x: (x @ np.ones((7, 1), "f") + 7)[:, 0] / 7, flat(7)),
    "a quotient that is doubled": (lambda x: x / 41 * 2, N * 41),
    "two scales": (lambda x: x / 255 * 255, N),
    "a slope": (lambda x: tf.maximum(-x, -x / 41), N * 41),
    "a gate": (lambda x: x * tf.nn.relu6(x + 3) / 6, N),
    "root": (tf.sqrt, N * N),
    "half power": (lambda x: x**0.5, N[:12] ** 2),
    "distance": (lambda x: tf.norm(x * [3, 4], axis=1), flat(2)),
    "unit vector": (lambda x: x / tf.norm(x, axis=1, keepdims=True), flat(1)),
    "mean": (lambda x: tf.reduce_mean(x, 1), flat(7)),
    "mean of means": (lambda x: tf.reduce_mean(tf.reduce_mean(x, 1), 1), flat(7, 41)),
    "sum by count": (lambda x: tf.reduce_sum(x, 1) / 41, flat(41)),
    "padded pool": (lambda x: tf.nn.avg_pool2d(x, 5, 1, "SAME"), flat(5, 5, 2)),
    "strided pool": (lambda x: tf.nn.avg_pool2d(x, [1, 7], [1, 2], "VALID"), flat(2, 9, 2)),
    "global pool": (lambda x: tf.nn.avg_pool2d(x, [7, 1], 1, "VALID"), flat(7, 1, 2)),
    "volume": (lambda x: tf.nn.avg_pool3d(x, 3, 1, "SAME"), random_array((9, 4, 4, 4, 2)) // 1),
    "resize": (lambda x: tf.image.resize(x, (7, 5)), flat(3, 3, 1)),
    "logarithm": (lambda x: tf.math.log(x) / tf.math.log(10.0), 10 ** np.arange(7, dtype="f")),
    "exponent": (lambda x: tf.math.log(x) / np.log(2), 2 ** np.arange(-126, 128, dtype="f")),
    "loop": (in_a_loop, N[:60] ** 4),
    "branch": (lambda x: tf.cond(x[0] > 0, lambda: tf.sqrt(x), lambda: x), N * N),
    "half": (lambda x: tf.cast(x, tf.float16) * 0.1 * 10, N),
}


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("open_axes", [(), (0, 1)])
def test_whole_numbers_stay_whole(name, open_axes):
    function, x = EXACT[name]

    def stepped(x):
        y = function(x)
        return [tf.floor(y), tf.math.ceil(y)]

    check_against_tensorflow(stepped, x, open_axes=open_axes, tolerance=0)


@pytest.mark.parametrize(
    "step",
    [
        lambda y: tf.cast(-y, tf.int32),
        lambda y: tf.cast(y - N, tf.bool),
        lambda y: tf.equal(y, N),
        lambda y: y > N,
        lambda y: tf.sign(y - N),
        lambda y: tf.round(y + 0.5),
        lambda y: y % 1,
        lambda y: -y // 1,
        lambda y: tf.raw_ops.Bucketize(input=-y, boundaries=(-N[::-1]).tolist()),
        lambda y: tf.argmax(tf.stack([N, y]), 0),
        lambda y: tf.atan2(N - y, -N),
    ],
)
def test_each_kind_of_step(step):
    check_against_tensorflow(lambda x: step(tf.sqrt(x)), N * N)


@pytest.mark.parametrize("flags", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_a_resized_image_has_tensorflows_bytes(flags):
    def function(x):
        return tf.cast(tf.raw_ops.ResizeBilinear(images=x, size=[17, 5], **flags), tf.uint8)

    check_against_tensorflow(function, random_array((4, 7, 9, 3), "uint8", low=0, high=9))


@pytest.mark.parametrize(
    "rise",
    [
        lambda x, y: -(x - y),
        lambda x, y: -x,
        lambda x, y: tf.reduce_sum(x[:, None] * [-1, -2], 1),
        lambda x, y: -(tf.stack([x, y], 1) @ np.float32([[1], [-1]]))[:, 0],
        lambda x, y: x * -1,
        lambda x, y: y * -1 + 0,
        lambda x, y: 0 - -(0 - x),
        lambda x, y: tf.tanh(x - 1) * 0,
        lambda x, y: -tf.nn.relu(x - 1),
    ],
)
def test_the_sign_of_a_zero_reaches_atan2(rise):
    x, y = np.float32([0, 1, 2]), np.float32([0, 1, 3])
    check_against_tensorflow(lambda x, y: tf.atan2(rise(x, y), y - 9), x, y)


def test_a_network_that_ends_in_a_threshold_is_optimized():
    filters, scale = random_array((3, 3, 2, 4)), random_array((4,), low=1, high=2)

    def function(x):
        y = tf.nn.relu(tf.nn.conv2d(x / 3, filters, 1, "VALID") * scale + 0.3)
        return tf.sqrt(tf.reduce_mean(y, [1, 2])) > 2

    data = check_against_tensorflow(function, random_array((2, 5, 5, 2)))
    assert lite_ops(data) == {"CONV_2D": 1, "MEAN": 1, "SQRT": 1, "GREATER": 1}


def test_a_rewritten_file_stays_exact(tmp_path):
    def function(x):
        return tf.math.ceil(tf.sqrt(tf.reduce_mean(x, 1)))

    (tmp_path / "a.tflite").write_bytes(check_against_tensorflow(function, flat(7) ** 2))
    tucano.convert(tmp_path / "a.tflite", tmp_path / "b.tflite")
    assert_close(run_tflite((tmp_path / "b.tflite").read_bytes(), [flat(7) ** 2], True), [N], 0)


LOWEST = np.finfo("f").min
EDGES = np.float32([0, 1, -1, 4, 100, 1e30, LOWEST, np.inf, -np.inf, np.nan])
TRAVELS = {
    "decibels": lambda x: 10 * tf.math.log(x) / tf.math.log(10.0),
    "a long way": lambda x: ((((1 / x + 1) * 0.5 - 3) / 7 + x) * 0.25 - x) * 1e-3,
    "from the input": lambda x: x * 0.5 + 1,
    "overflow": lambda x: x * x,
    "overflow and back": lambda x: x * 1e10 * 1e-10,
    "a sum that overflows": lambda x: x + x,
    "exponential": lambda x: tf.exp(x) - 1,
    "cancelled": lambda x: (1 / x) - (2 / x),
    "times zero": lambda x: tf.sigmoid(x) * 0 + (1 / x) * (x - x),
    "a mask": lambda x: 1 / (x[3] + 1) + tf.where(x > 0, 0.0, LOWEST),
    "a scaled mask": lambda x: tf.cast(x > 0, tf.float32) * LOWEST / x[1],
    "three terms": lambda x: tf.add_n([1 / x, x, x[::-1]]),
    "rectified": lambda x: tf.nn.relu(1 / x + 1),
    "extremes": lambda x: [tf.maximum(x, x[::-1]), tf.minimum(x, 2), tf.maximum(tf.sqrt(x), x)],
    "largest": lambda x: tf.reduce_max(tf.reshape(x[::-1], [5, 2]), 1),
    "underflow": lambda x: tf.math.log(tf.nn.softmax(x[:5])),
    "moved": lambda x: tf.gather(tf.reshape(1 / x, [2, 5]), [1, 0]) * 0.5,
    "reduced": lambda x: tf.reduce_mean(tf.reshape(tf.math.log(x), [5, 2]), 1) / 2,
    "dense": lambda x: tf.math.log(x)[:, None] @ random_array((1, 20)) * 0.5 + 1,
    "masked dense": lambda x: x[:4, None] @ random_array((1, 20)) + np.full(20, LOWEST),
    "pooled": lambda x: tf.nn.avg_pool1d((1 / x[:6])[None, :, None], 2, 1, "VALID"),
    "softplus": lambda x: tf.nn.softplus(1 / x),
    "log1p": lambda x: tf.math.log1p(x),
    "loop": lambda x: tf.while_loop(
        lambda i, y: i < x[3], lambda i, y: (i + 1, y / 2 + 1), [0.0, 1 / x]
    )[1],
    "branch": lambda x: tf.cond(x[1] > 0, lambda: 1 / x, lambda: x) * 0.5,
    "half": lambda x: tf.cast(x, tf.float16) * 1000,
    "double": lambda x: 1 / tf.cast(x, tf.float64) * 1e30 * 1e30,
}


def classified(y):
    tests = tf.math.is_inf, tf.math.is_finite, tf.math.is_nan
    return [test(each) for each in tf.nest.flatten(y) for test in tests]


@pytest.mark.parametrize("name", TRAVELS)
@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_infinities_reach_their_tests(name, open_axes):
    check_against_tensorflow(lambda x: classified(TRAVELS[name](x)), EDGES, open_axes=open_axes)


def test_a_deep_network_is_followed_from_its_poles():
    def network(x):
        for seed in range(6):
            x = x @ random_array((5, 5), seed=seed, low=0.01, high=0.1)
        return tf.math.is_inf(x)

    x = np.float32([[1, 2, 0, 3, 4], [1, 2, 3, 4, 5]])
    check_against_tensorflow(lambda x: network(tf.math.log(x)), x)
    assert lite_ops(check_against_tensorflow(network, x))["SELECT_V2"] == 2


def test_suppression_is_no_test_for_infinity():
    def function(boxes, scores):
        return tf.image.non_max_suppression(boxes, scores * 0.5 + 1, 3)

    data = check_against_tensorflow(function, random_array((6, 4)), random_array((6,)))
    assert "SUM" not in lite_ops(data)


def test_micro_has_the_same_values():
    def function(x):
        return [tf.math.is_finite(10 / x * 0.5 + 1), tf.floor(x / 41 * 2)]

    x = np.arange(40, dtype="f") * 41
    graph_def, options, expected = trace(function, x)
    data = for_target(import_graph_def(graph_def, options), "micro")
    assert_close(run_in_micro(data, [x], 2), expected, 0)


@pytest.mark.parametrize("bounds", [(0, 10, 1 / 16000), (3, -6, -0.1), (2, 2, 0.3)])
def test_a_range_of_fractions_does_not_drift(bounds):
    def function(x):
        times = tf.range(x[0], x[1], x[2])
        return [times, tf.cast(times * 10, tf.int32)]

    check_against_tensorflow(function, np.float32(bounds), tolerance=0)


@pytest.mark.parametrize("name", ["underflow", "reduced", "softplus", "log1p"])
def test_infinities_reach_their_tests_in_micro(name):
    graph_def, options, expected = trace(lambda x: classified(TRAVELS[name](x)), EDGES)
    data = for_target(import_graph_def(graph_def, options), "micro")
    assert_close(run_in_micro(data, [EDGES], len(expected)), expected, 0)
