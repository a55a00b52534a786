import numpy as np
import pytest
import tensorflow as tf

from tests.support.arrays import random_array
from tests.support.decompositions import with_ties
from tests.support.lowering import check

nn = tf.nn
CHANNELS = np.float32([0.5, 1, 2])


def _batch_norm(x):
    return tf.compat.v1.nn.fused_batch_norm(x, *[CHANNELS] * 4, is_training=False)[0]


@pytest.mark.parametrize("open_axes", [(), (0, 1, 2)])
@pytest.mark.parametrize(
    "layer",
    [
        nn.relu,
        lambda x: nn.relu6(x * 3),
        nn.leaky_relu,
        nn.elu,
        lambda x: nn.softplus(x * 40),
        nn.softsign,
        lambda x: tf.math.reciprocal(x + 0.5),
        lambda x: x[1:, 2, -4:-1],
        lambda x: x[..., None, ::-2, 1],
        lambda x: tf.pad(x, [[0, 0], [2, 1], [0, 5], [0, 0]], "REFLECT"),
        lambda x: tf.pad(x, [[1, 0], [5, 5], [0, 0], [0, 0]], "SYMMETRIC"),
        lambda x: tf.image.resize(x, [10, 4], "nearest"),
        lambda x: nn.max_pool2d(x, 2, 2, "VALID"),
        lambda x: nn.max_pool2d(x, 3, [2, 1], "SAME"),
        lambda x: nn.avg_pool2d(x, 2, 2, "VALID"),
        lambda x: nn.avg_pool2d(x, 3, [2, 1], "SAME"),
        _batch_norm,
    ],
)
def test_gradient_of_a_layer(layer, open_axes):
    def gradient(x, weights):
        y = layer(x)
        return tf.gradients(y, x, tf.reshape(weights[: tf.size(y)], tf.shape(y)))

    check(gradient, with_ties((2, 5, 6, 3)), random_array((900,)), open_axes={0: open_axes})
