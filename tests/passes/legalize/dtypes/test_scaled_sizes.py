"""Sizes that are scaled in float64: TensorFlow's results, at every tie, from few operators."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.lite import lite_ops, run_tflite
from tests.support.runtimes import for_target, run_in_micro
from tests.support.tensorflow import check_against_tensorflow, import_graph_def, trace

ROUNDINGS = tf.identity, tf.floor, tf.math.ceil, tf.round
# As uint16, these are known to be small and not negative, like sizes.
GRID = [x.ravel().astype(np.uint16) for x in np.meshgrid(range(50), range(1, 110), range(100))]
SIGNED = np.int32([*range(-2100, 2100), 2**31 - 1, -(2**31), 1700006399, -1700006400])


def real(n):
    return tf.cast(n, tf.float64)


def whole(x, roundings=ROUNDINGS):
    return [tf.cast(rounding(x), tf.int32) for rounding in roundings]


@pytest.mark.parametrize("scale", [1, 601])
def test_a_size_times_a_quotient_of_sizes(scale):
    def function(top, bottom, size):
        return whole(real(size) * (real(top) / real(bottom)))

    top, bottom, size = GRID
    check_against_tensorflow(function, top * scale, bottom * 3, size * 3, tolerance=0)


def test_the_least_of_several_quotients():
    def function(height, width):
        scale = tf.minimum(tf.maximum(24 / real(height), 30 / real(width)), 0.7)
        return whole(scale * real(width))

    check_against_tensorflow(function, *GRID[1:], tolerance=0)


@pytest.mark.parametrize("factor", [0.875, 0.8, 0.7, 0.29, 1 / 49, 1.1, 3.0, 0.5**0.5])
def test_a_constant_factor(factor):
    def function(size, n):
        signed = real(n) * factor if factor < 1 else real(n) / factor
        return [*whole(real(size) * factor), *whole(real(size) / factor), *whole(signed)]

    check_against_tensorflow(function, np.arange(2**16, dtype=np.uint16), SIGNED, tolerance=0)


def test_a_quotient_of_integers():
    def function(n, divisor):
        return whole(real(n[:, None]) / real(divisor))

    data = check_against_tensorflow(function, SIGNED, np.uint16([1, 2, 3, 6, 49]), tolerance=0)
    assert "BITCAST" not in lite_ops(data)


def test_a_duration_from_a_count_of_samples():
    def function(x):
        count = tf.shape(x)[0]
        microseconds = tf.cast(count, tf.int64) * 1000000 / 44100
        return [*whole(count * 1000 / 16000), *whole(microseconds)]

    check_against_tensorflow(function, np.zeros(1600015, "f"), open_axes=(0,), tolerance=0)


def test_fitting_an_image_takes_few_operators():
    def function(x):
        size = tf.shape(x)
        return whole(real(size) * tf.minimum(6 / size[0], 6 / size[1]), [tf.round])

    data = check_against_tensorflow(function, np.zeros((8, 12), "f"), open_axes=(0, 1))
    assert lite_ops(data).total() < 90


@pytest.mark.parametrize("runtime", [None, "2.3", "micro"])
def test_any_target_scales_an_integer_by_a_short_fraction(runtime):
    def function(n):
        return [*whole(n / 86400), *whole(real(n) * 0.875), *whole(real(n) * 0.8)]

    graph_def, options, expected = trace(function, SIGNED)
    data = for_target(import_graph_def(graph_def, options), runtime)
    assert "BITCAST" not in lite_ops(data)
    np.testing.assert_array_equal(run_tflite(data, [SIGNED]), expected)
    if runtime == "micro":
        np.testing.assert_array_equal(run_in_micro(data, [SIGNED], len(expected)), expected)


@pytest.mark.parametrize("runtime", [None, "2.3"])
def test_a_scaled_size_is_still_a_size(runtime):
    def function(x):
        size = tf.shape(x)[0]
        for _ in range(4):
            (size,) = whole(size / 2, [tf.math.ceil])
        return whole(100 / size, [tf.floor])

    x = np.zeros(77, "f")
    graph_def, options, expected = trace(function, x, open_axes=(0,))
    data = for_target(import_graph_def(graph_def, options), runtime)
    assert lite_ops(data).total() < 40
    np.testing.assert_array_equal(run_tflite(data, [x]), expected)
