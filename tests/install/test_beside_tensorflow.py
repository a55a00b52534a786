"""In one process with whichever TensorFlow is installed. CI runs this beside 2.15 too."""

import numpy as np
import pytest
import tensorflow as tf

import tucano
from tucano.compat import lite

IMAGES = np.random.default_rng(0).random((24, 8, 8, 3), np.float32)


@pytest.fixture(scope="module")
def model():
    keras = tf.keras
    keras.utils.set_random_seed(0)
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((8, 8, 3), batch_size=1),
            layers.Conv2D(8, 3, activation="relu"),
            layers.BatchNormalization(),
            layers.Reshape((36, 8)),
            layers.GRU(8),
            layers.Dense(4),
        ]
    )


def error_of(flatbuffer, model):
    interpreter = lite.Interpreter(model_content=flatbuffer)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], IMAGES[:1])
    interpreter.invoke()
    got = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    want = model(IMAGES[:1]).numpy()
    return np.abs(got - want).max() / np.abs(want).max()


def test_a_live_keras_model_converts(model):
    assert error_of(lite.TFLiteConverter.from_keras_model(model).convert(), model) < 1e-5


def test_a_live_keras_model_is_quantized(model):
    converter = lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in IMAGES)
    assert 0 < error_of(converter.convert(), model) < 0.1


def test_a_concrete_function_converts(model):
    function = tf.function(model).get_concrete_function(tf.TensorSpec((1, 8, 8, 3)))
    converter = lite.TFLiteConverter.from_concrete_functions([function], model)
    assert error_of(converter.convert(), model) < 1e-5


def test_an_export_loads(model, tmp_path):
    tucano.convert(model, tmp_path / "model.tflite")
    tucano.convert(tmp_path / "model.tflite", tmp_path / "saved", to="saved_model")
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    (got,) = loaded.signatures["serving_default"](tf.constant(IMAGES[:1])).values()
    np.testing.assert_allclose(got, model(IMAGES[:1]), atol=1e-5)
