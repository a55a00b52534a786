"""Keras 3 runs a TimeDistributed step by step, and Keras 2 on all steps at once."""

import keras
import pytest
import tensorflow as tf

import tucano
from tests.support import lite_ops
from tests.support.keras import both, build, check, saved


@both
def test_layers_that_mix_the_batch(K):
    L = K.layers
    scaled = L.Lambda(lambda x: x / tf.reduce_max(tf.abs(x)))

    def distributed(x):
        normalized = L.TimeDistributed(L.BatchNormalization())(x, training=True)
        return [normalized, L.TimeDistributed(scaled)(x)]

    check(K, distributed, (None, 3, 4), suffixes=[".keras"], tolerance=1e-4)


def test_lambdas_that_move_or_multiply_examples():
    L = keras.layers
    mixing = [
        L.Lambda(lambda x: x - x[0]),
        L.Lambda(lambda x: tf.reverse(x, [0])),
        L.Lambda(lambda x: tf.matmul(tf.matmul(x, x, transpose_b=True), x)),
        L.Lambda(lambda x: tf.nn.softmax(x, axis=0)),
        L.Lambda(lambda x: x / tf.cast(tf.shape(x)[0], tf.float32)),
    ]

    def distributed(x):
        return [L.TimeDistributed(layer)(x) for layer in mixing]

    check(keras, distributed, (None, 3, 4), suffixes=[".keras"], tolerance=1e-4)


def test_other_layers_take_all_steps_at_once():
    L = keras.layers
    mean = L.TimeDistributed(L.Lambda(lambda x: tf.reduce_mean(x, 1)))

    def centred(x):
        return x - keras.ops.mean(x, (0, 1))

    data = check(keras, lambda x: mean(centred(x)), (None, 3, 4, 2), suffixes=[".keras"])
    assert lite_ops(data)["MEAN"] == 2


def test_mixing_needs_a_known_number_of_steps(tmp_path):
    layer = keras.layers.TimeDistributed(keras.layers.BatchNormalization())
    model = build(keras, lambda x: layer(x, training=True), (None, None, 4))
    with pytest.raises(tucano.UnsupportedError, match="number of steps"):
        tucano.convert(saved(model, tmp_path))
    tucano.convert(saved(model, tmp_path), inputs={model.layers[0].name: [-1, 3, 4]})
