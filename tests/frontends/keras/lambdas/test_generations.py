"""A Lambda's `tf` may be TensorFlow 2 or `tensorflow.compat.v1`, and the file is the same."""

import keras
import pytest
import tensorflow as tf
import tf_keras

import tucano
from tests.support import assert_close, random_array
from tests.support.keras import build, predict, saved
from tests.support.lite import run_tflite

X = random_array((3, 3, 3, 1), low=-1, high=1)
MODULES = {1: tf.compat.v1, 2: tf}


def _saved(expression, generation, folder, K=tf_keras, before=lambda x: x):
    layer = K.layers.Lambda(eval(f"lambda x: {expression}", {"tf": MODULES[generation]}))
    model = build(K, lambda x: layer(before(x)), X.shape)
    return saved(model, folder, ".h5"), predict(model, [X])


@pytest.mark.parametrize("generation", [1, 2])
@pytest.mark.parametrize(
    ("K", "expression"),
    [
        (keras, "tf.image.resize(x, (7, 5))"),
        (tf_keras, "tf.image.resize(x, (7, 5), tf.image.ResizeMethod.NEAREST_NEIGHBOR)"),
        (tf_keras, "tf.where(x[:, 0, 0, 0] > x[0, 0, 0, 0], x[..., 0], -x[..., 0])"),
    ],
)
def test_the_user_says_which_where_they_differ(K, expression, generation, tmp_path):
    path, expected = _saved(expression, generation, tmp_path, K)
    with pytest.raises(tucano.UnsupportedError, match=r"(?s)lambda_tf=2.*lambda_tf=1"):
        tucano.convert(path)
    assert_close(run_tflite(tucano.convert(path, lambda_tf=generation).data, [X]), expected, 1e-5)


@pytest.mark.parametrize(
    ("expression", "generation"),
    [
        ("tf.image.resize(x, (7, 5), align_corners=False)", 1),
        ("tf.image.resize(x, (7, 5), 1)", 1),
        ("tf.image.resize(x, (6, 9), 'nearest')", 1),
        ("tf.image.resize(x, (2, 5), antialias=True)", 2),
        ("tf.compat.v2.image.resize(x, (7, 5))", 1),
        ("tf.where(x[:, 0, 0, 0] > 0, x[..., 0], 0.0)", 2),
    ],
)
def test_the_call_itself_may_tell(expression, generation, tmp_path):
    path, expected = _saved(expression, generation, tmp_path)
    assert_close(run_tflite(tucano.convert(path).data, [X]), expected, 1e-5)


@pytest.mark.parametrize(("generation", "kept"), [(1, 0.25), (2, 0.75)])
def test_dropout_takes_the_share_to_keep_or_to_drop(generation, kept, tmp_path):
    path, _ = _saved("tf.nn.dropout(tf.ones_like(x), 0.25)", generation, tmp_path)
    with pytest.raises(tucano.UnsupportedError, match="lambda_tf"):
        tucano.convert(path)
    (y,) = run_tflite(tucano.convert(path, lambda_tf=generation).data, [X])
    assert y.max() == pytest.approx(1 / kept)


def test_old_initializers_show_that_equality_may_be_identity(tmp_path):
    old = tf_keras.layers.Dense(1, bias_initializer=tf.compat.v1.zeros_initializer())
    path, expected = _saved("x == x[:1]", 2, tmp_path, before=old)
    with pytest.raises(tucano.UnsupportedError, match="lambda_tf=2"):
        tucano.convert(path)
    assert_close(run_tflite(tucano.convert(path, lambda_tf=2).data, [X]), expected)
