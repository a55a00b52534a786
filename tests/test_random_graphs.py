"""Random TensorFlow graphs, converted and run: the net for rewrites that go wrong together."""

import os

import numpy as np
import pytest
import tensorflow as tf

from tests.support.random_graphs import RandomGraph, random_inputs
from tests.support.tensorflow import check_against_tensorflow

GRAPHS = 10 * int(os.environ.get("TUCANO_EXAMPLES", "6"))


class TensorFlow:
    """The steps of a random graph, as TensorFlow ops."""

    def __getattr__(self, name):
        return next(getattr(m, name) for m in (tf, tf.math, tf.nn) if hasattr(m, name))

    def shape(self, x):
        return x.shape.as_list()

    def dims(self, x):
        return [dim or tf.shape(x)[axis] for axis, dim in enumerate(self.shape(x))]

    def mean(self, x, axes, keep_dims):
        return tf.reduce_mean(x, axes, keep_dims)

    def max(self, x, axes, keep_dims):
        return tf.reduce_max(x, axes, keep_dims)

    def sum(self, x, axes, keep_dims):
        return tf.reduce_sum(x, axes, keep_dims)

    def unstack(self, x, axis):
        return tf.unstack(x, axis=axis)

    def round_trip(self, x):
        return tf.cast(tf.cast(x, tf.float64), tf.float32)

    def conv(self, x, weights, stride, padding, depthwise):
        function = tf.nn.depthwise_conv2d if depthwise else tf.nn.conv2d
        return function(x, weights, [1, stride, stride, 1], padding)

    def pool(self, x, size, stride, padding, average):
        return (tf.nn.avg_pool2d if average else tf.nn.max_pool2d)(x, size, stride, padding)


def check_random_graph(seed):
    def function(*xs):
        outputs = RandomGraph(TensorFlow(), seed).build(xs, 3 + seed % 10)
        return [*outputs, xs[0] + xs[1]]

    with np.errstate(all="ignore"):
        check_against_tensorflow(
            function, *random_inputs(seed), open_axes=[0] * (seed % 3 == 1), tolerance=1e-4
        )


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_converted_graph_gives_what_tensorflow_gives(seed):
    check_random_graph(seed)
