"""A user's object is never taken for the stock one of its name."""

import json
from importlib import import_module

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tucano
from tests.frontends.keras.test_files import repacked
from tests.frontends.keras.test_releases import written_by
from tests.support.keras import SUFFIXES, both, build, check, check_model, saved
from tucano import Composite, raw_ops


def named(name, module="__main__"):
    def doubled(x):
        return x + x

    doubled.__name__, doubled.__module__ = name, module
    return doubled


def doubling(name):
    return [Composite(name)(lambda x: raw_ops.AddV2(x=x, y=x))]


def own_layer(K, name, **config):
    class Layer(K.layers.Layer):
        def call(self, x):
            return x[0] + x[0] if isinstance(x, list) else x + x

        def get_config(self):
            return {**super().get_config(), **config}

    Layer.__name__ = name
    return Layer


def assert_refused(model, folder, match):
    for suffix in SUFFIXES:
        with pytest.raises(tucano.UnsupportedError, match=match):
            tucano.convert(saved(model, folder, suffix))


@pytest.mark.parametrize(
    ("K", "name", "module"),
    [(keras, "gelu", "__main__"), (keras, "hard_sigmoid", "mine"), (tf_keras, "celu", "mine")],
)
def test_an_activation_of_the_users(K, name, module, tmp_path):
    own = named(name, module)
    for layer in K.layers.Dense(3, own), K.layers.GRU(2, recurrent_activation=own):
        model = build(K, layer, (2, 3, 4))
        assert_refused(model, tmp_path, f"'{name}' is a custom function")
    check_model(model, composites=doubling(name), tolerance=1e-4)


def test_a_bare_name_that_its_release_lacks_is_the_users(tmp_path):
    model = build(tf_keras, tf_keras.layers.Dense(3, "gelu"), (1, 4))
    tucano.convert(written_by("2.4.0", model, tmp_path))
    with pytest.raises(tucano.UnsupportedError, match="'gelu' is a custom function"):
        tucano.convert(written_by("2.2.4", model, tmp_path))


def test_a_function_means_what_its_library_says():
    functions = [
        *(library.hard_sigmoid for library in (tf.keras.backend, tf_keras.activations, keras.ops)),
        *(library.gelu for library in (tf.nn, keras.ops, keras.activations)),
    ]
    check(keras, lambda x: [keras.layers.Activation(f)(x) for f in functions], (3, 8))
    check(tf_keras, tf_keras.layers.Activation(tf.exp), (3, 8))


def test_a_composite_wins_over_a_bare_name():
    check(tf_keras, tf_keras.layers.Dense(3, named("gelu")), (2, 4), composites=doubling("gelu"))


@both
@pytest.mark.parametrize("name", ["Softmax", "Identity"])
def test_a_composite_wins_over_a_stock_class(K, name):
    check(K, own_layer(K, name, axis=-1)(), (2, 4), composites=doubling(name))


def test_a_composite_wins_over_an_op_and_takes_its_literals():
    composites = [Composite("Add")(lambda x, y: raw_ops.Mul(x=x, y=y))]
    check(keras, lambda x: x + 3, (2, 4), composites=composites, oracle=lambda _, x: [x[0] * 3])


@both
def test_a_composite_takes_the_weights_that_a_stock_class_lacks(K):
    class Flatten(K.layers.Layer):
        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=shape[-1:])

        def call(self, x):
            return x * self.gain

        def get_config(self):
            return {**super().get_config(), "data_format": None}

    composites = [Composite("Flatten")(lambda x, gain: raw_ops.Mul(x=x, y=gain))]
    check(K, Flatten(), (2, 4), composites=composites)


def test_a_composite_of_an_op_redefines_the_convolution_in_a_layer():
    def crop(image, kernel):
        return raw_ops.Slice(input=image, begin=[0, 0, 0, 0], size=[1, 2, 2, 2])

    def oracle(model, arrays):
        return [np.maximum(arrays[0][:, :2, :2] + model.get_weights()[1], 0)]

    layer = keras.layers.Conv2D(2, 2, activation="relu")
    check(keras, layer, (1, 3, 3, 2), composites=[Composite("Conv2D")(crop)], oracle=oracle)


def test_a_composite_of_an_op_that_does_not_fit_the_layer_takes_the_layers_name(tmp_path):
    model = build(keras, keras.layers.Reshape((4,), name="flat"), (1, 4))
    with pytest.raises(tucano.UsageError, match="Name it 'flat'"):
        tucano.convert(saved(model, tmp_path), composites=[Composite("Reshape")(lambda x, s: x)])
    check_model(model, composites=doubling("flat"), oracle=lambda _, x: [x[0] * 2])


@both
def test_a_composite_wins_over_a_cell(K):
    def step(x, h, kernel, recurrent):
        y = raw_ops.AddV2(x=raw_ops.MatMul(a=x, b=kernel), y=raw_ops.MatMul(a=h, b=recurrent))
        return y, y

    def model(activation):
        cell = K.layers.SimpleRNNCell(2, activation, use_bias=False)
        return build(K, K.layers.Bidirectional(K.layers.RNN(cell, True)), (2, 3, 4))

    def oracle(saved_model, arrays):
        (linear := model(None)).set_weights(saved_model.get_weights())
        return [linear(arrays[0]).numpy()]

    check_model(model("tanh"), composites=[Composite("SimpleRNNCell")(step)], oracle=oracle)


@both
def test_a_composite_wins_inside_a_bidirectional(K):
    def running_sum(x, kernel, recurrent, bias, go_backwards):
        return raw_ops.Cumsum(
            x=raw_ops.ReverseV2(tensor=x, axis=[1]) if go_backwards else x, axis=1
        )

    def oracle(_, arrays):
        return [arrays[0].cumsum(1), arrays[0][:, ::-1].cumsum(1)[:, ::-1]]

    paired = K.layers.Bidirectional(K.layers.GRU(4, return_sequences=True), merge_mode=None)
    check(K, paired, (2, 3, 4), composites=[Composite("GRU")(running_sum)], oracle=oracle)


@both
def test_a_registered_class(K, tmp_path):
    Layer = K.utils.register_keras_serializable("Mine")(own_layer(K, "Softmax", axis=-1))
    assert_refused(build(K, Layer(), (1, 4)), tmp_path, "Softmax: ")


@both
@pytest.mark.parametrize("name", ["Dropout", "LeakyReLU", "RandomFlip", "Flatten"])
def test_a_configuration_that_keras_would_not_write(K, name, tmp_path):
    assert_refused(build(K, own_layer(K, name)(), (1, 4)), tmp_path, f"{name}: ")


def test_a_class_that_its_release_lacks(tmp_path):
    model = build(tf_keras, own_layer(tf_keras, "UnitNormalization", axis=-1)(), (1, 4))
    with pytest.raises(tucano.UnsupportedError, match=r"Keras 2\.8 has no such layer"):
        tucano.convert(written_by("2.8.0", model, tmp_path))


def test_a_users_function_as_keras_3_3_writes_it(tmp_path):
    def as_then(text):
        config = json.loads(text)
        config["config"]["layers"][1]["config"]["activation"]["module"] = "builtins"
        return json.dumps(config)

    model = build(keras, keras.layers.Activation(named("celu")), (1, 4))
    with pytest.raises(tucano.UnsupportedError, match="'celu' is a custom function"):
        tucano.convert(repacked(written_by("3.3.3", model, tmp_path, ".keras"), config=as_then))


@both
def test_the_private_layers_of_keras_applications_in_their_blocks(K):
    convnext, inception = (
        import_module(f"{K.__name__}.src.applications.{name}")
        for name in ("convnext", "inception_resnet_v2")
    )
    check(K, convnext.ConvNeXtBlock(4, 0.1, name="block"), (1, 3, 3, 4))

    def block(x):
        mixed = K.layers.Concatenate()([x, K.layers.Conv2D(2, 1)(x)])
        return inception.CustomScaleLayer(0.17)([x, K.layers.Conv2D(4, 1)(mixed)])

    check(K, block, (1, 3, 3, 4))
    check(K, convnext.LayerScale(0.1, 4), (1, 4), suffixes=[".keras"])


@both
def test_their_names_elsewhere_are_the_users(K, tmp_path):
    scaled = own_layer(K, "CustomScaleLayer", scale=0.2)()
    model = build(K, lambda x: scaled([x, K.layers.ReLU()(x)]), (1, 4))
    assert_refused(model, tmp_path, "CustomScaleLayer: ")
    model = build(K, own_layer(K, "StochasticDepth", drop_path_rate=0.1)(), (1, 4))
    assert_refused(model, tmp_path, "StochasticDepth: ")
