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


def _as_volume(pool, *arguments):
    return lambda x: pool(tf.stack([x, x * x], -1), *arguments)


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
        lambda x: tf.raw_ops.MaxPoolV2(
            input=x, ksize=[1, 2, 3, 1], strides=[1] * 4, padding="SAME"
        ),
        lambda x: nn.max_pool2d(x, 3, 2, [[0, 0], [1, 2], [2, 0], [0, 0]]),
        _as_volume(nn.max_pool3d, [2, 3, 2], [2, 1, 2], "SAME"),
        _as_volume(nn.avg_pool3d, [3, 2, 2], [2, 3, 1], "SAME"),
        lambda x: tf.image.resize(x, [8, 4]),
        _batch_norm,
    ],
)
def test_gradient_of_a_layer(layer, open_axes):
    def gradient(x, weights):
        y = layer(x)
        return tf.gradients(y, x, tf.reshape(weights[: tf.size(y)], tf.shape(y)))

    check(gradient, with_ties((2, 5, 6, 3)), random_array((900,)), open_axes={0: open_axes})


@pytest.mark.parametrize("open_axes", [(), (0, 1, 2)])
def test_gradient_of_a_batch_norm_in_training(open_axes):
    def gradient(x, scale, offset, dy):
        y = tf.compat.v1.nn.fused_batch_norm(x, scale, offset)[0]
        return tf.gradients(y, [x, scale, offset], dy)

    x, dy = (random_array((2, 5, 6, 3), seed=seed) for seed in (0, 1))
    check(gradient, x, CHANNELS, -CHANNELS, dy, open_axes={0: open_axes, 3: open_axes})


PADS = [[0, 0], [2, 0], [1, 3], [0, 0]]


@pytest.mark.parametrize("open_axes", [(), (0, 1, 2)])
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda x, w: nn.conv2d(x, w, [2, 3], "SAME"), (3, 2, 4, 5)),
        (lambda x, w: nn.conv2d(x, w, 2, PADS), (1, 1, 4, 2)),
        (lambda x, w: nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"), (3, 3, 4, 2)),
        (lambda x, w: nn.depthwise_conv2d(x, w, [1] * 4, "VALID", dilations=[2, 2]), (2, 3, 4, 1)),
        (lambda x, w: nn.conv3d(x[..., None], w, [1, 2, 1, 2, 1], "SAME"), (2, 3, 2, 1, 3)),
    ],
)
def test_gradient_of_a_filter(layer, shape, open_axes):
    def gradient(x, kernel):
        return tf.gradients(tf.sin(layer(x, kernel)), kernel)

    check(gradient, random_array((2, 5, 6, 4)), random_array(shape), open_axes={0: open_axes})


def test_gradient_of_a_grouped_and_dilated_filter_with_the_channels_first():
    """TensorFlow has no kernel for it on the CPU, so each tap is summed by itself."""

    def gradient(x, dy):
        return tf.raw_ops.Conv2DBackpropFilter(
            input=x,
            filter_sizes=[2, 1, 3, 4],
            out_backprop=dy,
            strides=[1, 1, 1, 2],
            padding="EXPLICIT",
            explicit_paddings=[0, 0, 0, 0, 0, 1, 0, 0],
            data_format="NCHW",
            dilations=[1, 1, 2, 1],
        )

    def by_taps(x, dy):
        x = tf.reshape(tf.pad(x, [[0, 0], [0, 0], [0, 1], [0, 0]]), [2, 2, 3, 6, 6])
        dy = tf.reshape(dy, [2, 2, 2, 4, 3])
        taps = [tf.einsum("ngihw,ngohw->igo", x[..., k : k + 4, ::2], dy) for k in (0, 2)]
        return tf.reshape(tf.stack(taps), [2, 1, 3, 4])

    check(gradient, random_array((2, 6, 5, 6)), random_array((2, 4, 4, 3)), reference=by_taps)
