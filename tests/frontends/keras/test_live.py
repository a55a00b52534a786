"""Live objects, traced by the caller's TensorFlow."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tucano
from tests.support import assert_close, random_array, run_tflite
from tests.support.keras import both, predict, seed_weights
from tests.support.lite import interpreter, invoke

X = random_array((2, 4))
SPEC = tf.TensorSpec((None, 4), name="x")


@both
def test_a_keras_model_with_code_of_its_own(K):
    L = K.layers
    second, first = K.Input((4,), name="second"), K.Input((4,), name="first")
    hidden = L.Lambda(lambda x: tf.sin(x) * 2)(L.Dropout(0.5)(L.Dense(3)(second)))
    model = K.Model([second, first], [L.Dense(2, name="z-2")(hidden), L.Dense(1, name="a")(first)])
    seed_weights(model)
    lite = interpreter(tucano.convert(model).data)
    assert [d["name"] for d in lite.get_input_details()] == ["second", "first"]
    assert [d["name"] for d in lite.get_output_details()] == ["z-2", "a"]
    assert_close(invoke(lite, [X, -X]), predict(model, [X, -X]))


@both
def test_a_subclassed_model_that_has_been_called(K):
    class Mine(K.Model):
        def __init__(self):
            super().__init__()
            self.dense = K.layers.Dense(3)

        def call(self, x):
            return tf.tanh(self.dense(x))

    with pytest.raises(tucano.UsageError, match="get_concrete_function"):
        tucano.convert(model := Mine())
    expected = model(X).numpy()
    assert_close(run_tflite(tucano.convert(model).data, [X]), [expected])


def test_the_state_and_the_tables_of_a_keras_model():
    layers = [keras.layers.StringLookup(vocabulary=["a", "b"]), keras.layers.Embedding(3, 2)]
    words = keras.Input((2,), batch_size=1, dtype="string")
    model = keras.Model(words, keras.layers.GRU(2, stateful=True)(layers[1](layers[0](words))))
    lite, text = interpreter(tucano.convert(model).data), np.array([[b"b", b"?"]])
    for _ in range(2):
        assert_close(invoke(lite, [text]), predict(model, [text]))


def test_functions():
    weights = tf.Variable(X.T)
    declared = tf.function(lambda x: x @ weights, input_signature=[SPEC])
    called, unknown = tf.function(lambda x: x @ weights), tf.function(lambda x: x)
    called(X)
    for source in (declared, called, declared.get_concrete_function()):
        assert_close(run_tflite(tucano.convert(source).data, [X]), [X @ X.T])
    with pytest.raises(tucano.UsageError, match="0 input signatures"):
        tucano.convert(unknown)


def test_a_module_gives_a_signature_for_each_function(tmp_path):
    class Counter(tf.Module):
        def __init__(self):
            self.total, self.dense = tf.Variable(0.0), keras.layers.Dense(1, use_bias=False)
            self.dense.build((None, 4))

        @tf.function(input_signature=[SPEC])
        def __call__(self, x):
            return {"y": self.dense(x) + self.total}

        @tf.function(input_signature=[SPEC])
        def add(self, x):
            return {"total": self.total.assign_add(tf.reduce_sum(x))}

    module = Counter()
    lite = interpreter(tucano.convert(module).data)
    assert set(lite.get_signature_list()) == {"serving_default", "add"}
    lite.get_signature_runner("add")(x=X)
    module.add(X)
    assert_close([lite.get_signature_runner("serving_default")(x=X)["y"]], [module(X)["y"].numpy()])


def test_a_loaded_saved_model(tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(X.T)
    module.run = tf.function(lambda x: x @ module.weights, input_signature=[SPEC])
    tf.saved_model.save(module, str(tmp_path), signatures=module.run)
    loaded = tf.saved_model.load(str(tmp_path))
    assert_close(run_tflite(tucano.convert(loaded).data, [X]), [X @ X.T])


def test_another_object_is_refused():
    with pytest.raises(tucano.UsageError, match="ndarray is no model"):
        tucano.convert(X)
