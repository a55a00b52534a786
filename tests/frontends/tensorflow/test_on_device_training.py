"""Whole training steps run in stock LiteRT, and follow TensorFlow."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tucano
from tests.support import lite_ops, random_array
from tests.support.lite import interpreter
from tests.support.sources import save

STEPS = 20
LABELS = np.eye(3, dtype=np.float32)[[0, 1, 2, 1, 0, 2]]


def _cnn(K):
    L = K.layers
    layers = [
        L.Conv2D(4, 3, padding="same", use_bias=False),
        L.BatchNormalization(),
        L.ReLU(),
        L.MaxPooling2D(),
        L.DepthwiseConv2D(2, activation="tanh"),
        L.AveragePooling2D(2, 1),
        L.Flatten(),
        L.Dense(3),
    ]
    batches = [random_array((6, 8, 8, 2), seed=step % 3) for step in range(STEPS)]
    return K.Sequential([K.Input((8, 8, 2)), *layers]), batches


def _embeddings(K):
    L = K.layers
    layers = [L.Embedding(9, 4), L.Flatten(), L.Dense(3)]
    batches = [random_array((6, 5), "int32", step % 3, 0, 9) for step in range(STEPS)]
    return K.Sequential([K.Input((5,), dtype="int32"), *layers]), batches


def _thorough(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.thorough)


@pytest.mark.parametrize(
    ("K", "make", "optimize"),
    [
        _thorough(keras, _cnn, keras.optimizers.Adam, id="keras3"),
        pytest.param(tf_keras, _cnn, tf_keras.optimizers.legacy.Adam, id="keras2-fused"),
        _thorough(tf_keras, _cnn, tf_keras.optimizers.Adam, id="keras2"),
        _thorough(keras, _embeddings, keras.optimizers.Adam, id="keras3-sparse"),
        _thorough(tf_keras, _embeddings, tf_keras.optimizers.legacy.Adagrad, id="keras2-sparse"),
    ],
)
def test_twenty_steps_follow_tensorflow(K, make, optimize, tmp_path):
    K.utils.set_random_seed(0)
    (model, batches), optimizer = make(K), optimize(0.1 if "Adagrad" in optimize.__name__ else 0.02)

    specs = (
        tf.TensorSpec([None, *batches[0].shape[1:]], batches[0].dtype, "x"),
        tf.TensorSpec([None, 3], name="y"),
    )

    @tf.function(input_signature=specs, autograph=False)
    def train(x, y):
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(y, logits))
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return {"loss": loss}

    functions = {
        "train": (train, *specs),
        "infer": (lambda x: {"logits": model(x, training=False)}, specs[0]),
    }
    save(tmp_path, functions, model=model, optimizer=optimizer)
    data = tucano.convert(tmp_path, to="tflite").data
    assert not any(name.startswith("Flex") for name in lite_ops(data))

    expected = [float(train(batch, LABELS)["loss"]) for batch in batches]
    assert expected[-1] < expected[0] * 0.9
    for xnnpack in (False, True):
        lite = interpreter(data, xnnpack)
        losses = [lite.get_signature_runner("train")(x=x, y=LABELS)["loss"] for x in batches]
        np.testing.assert_allclose(losses, expected, rtol=1e-4)
        logits = lite.get_signature_runner("infer")(x=batches[0])["logits"]
        np.testing.assert_allclose(logits, model(batches[0], training=False), atol=1e-4)
