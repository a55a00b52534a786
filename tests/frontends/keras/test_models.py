"""How layers are put together, cut, and replaced by Composites."""

import keras
import pytest
import tf_keras

import tucano
from tests.support import assert_close, lite_ops, random_array, run_tflite
from tests.support.keras import (
    SUFFIXES,
    both,
    build,
    check,
    check_model,
    predict,
    saved,
    seed_weights,
)
from tests.support.lite import interpreter, invoke
from tucano import raw_ops

X = random_array((2, 4))


def names(data):
    lite = interpreter(data)
    return [
        [d["name"] for d in side] for side in (lite.get_input_details(), lite.get_output_details())
    ]


@both
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_order_and_the_names_are_the_models(K, suffix, tmp_path):
    second, first = K.Input((4,), name="second"), K.Input((2, 4), name="first")
    outputs = [
        K.layers.Dense(2, name="z")(second),
        *K.layers.GRU(2, return_sequences=True, return_state=True, name="a")(first),
    ]
    data = check_model(K.Model([second, first], outputs), suffixes=[suffix])
    assert names(data) == [["second", "first"], ["z", "a", "a_1"]]
    assert list(interpreter(data).get_signature_list()) == ["serving_default"]


@both
def test_dicts_name_the_inputs_and_outputs(K):
    x, y = K.Input((4,), name="x"), K.Input((4,), name="y")
    model = K.Model(
        {"x": x, "y": y}, {"sum": K.layers.Add()([x, y]), "less": K.layers.Subtract()([x, y])}
    )
    assert names(check_model(model)) == [["x", "y"], ["less", "sum"]]


@both
@pytest.mark.parametrize("frozen", ["nothing", "a layer", "the middle", "the outer"])
def test_nested_models_called_several_times(K, frozen):
    L = K.layers
    inner = K.Sequential(
        [K.Input((4,)), L.BatchNormalization(), L.Dense(4), L.BatchNormalization()]
    )
    middle = build(K, lambda x: L.Dense(4)(inner(L.BatchNormalization()(inner(x)))), (None, 4))
    outer = build(
        K, lambda x, y: [L.Dense(4)(middle(x)), L.BatchNormalization()(y)], (None, 4), (None, 4)
    )
    if frozen != "nothing":
        {"a layer": inner.layers[1], "the middle": middle, "the outer": outer}[
            frozen
        ].trainable = False
    check(K, lambda x: outer(outer([x, L.ReLU()(x)])), (None, 4))


@both
def test_shared_layers(K):
    shared, other = K.layers.Dense(4, "tanh"), K.layers.Dense(4)
    check(K, lambda x, y: [shared(other(shared(x))), shared(y)], (None, 4), (None, 4))


def test_a_layer_shared_with_a_nested_model():
    shared = keras.layers.Dense(4, "tanh")
    inner = build(keras, lambda x: keras.layers.Dense(4)(shared(x)), (None, 4))
    check(keras, lambda x: keras.layers.Dense(4)(shared(inner(x))), (None, 4))


@both
def test_a_sequential_that_was_built_by_a_call(K):
    model = K.Sequential([K.layers.Dense(3, name="first"), K.layers.Softmax()])
    model(X)
    check_model(model, [X])


TWO = 2  # a global, which no file holds


@pytest.fixture
def chain(tmp_path):
    L = keras.layers
    inner = keras.Sequential([keras.Input((4,)), L.Dense(4, name="deep"), L.Dense(3)], name="inner")
    layers = [L.Lambda(lambda x: x * TWO, name="double"), L.Dense(4, name="hidden"), inner]
    model = keras.Sequential(
        [keras.Input((4,), name="x"), *layers, L.Lambda(lambda x: x * (1 - TWO), name="flip")]
    )
    seed_weights(model)
    return model, saved(model, tmp_path, ".h5")


def test_every_lambda_is_listed_with_the_ways_on(chain):
    with pytest.raises(
        tucano.UnsupportedError, match=r"(?s)Lambda: 'double', 'flip'.*Composite.*SavedModel"
    ):
        tucano.convert(chain[1])


def test_a_model_can_be_cut_around_its_lambdas(chain):
    model, path = chain
    data = tucano.convert(path, inputs={"double": [2, 4]}, outputs=["inner", "hidden"]).data
    hidden = model.get_layer("hidden")(X)
    assert names(data) == [["double"], ["inner", "hidden"]]
    assert_close(run_tflite(data, [X]), [model.get_layer("inner")(hidden).numpy(), hidden.numpy()])


def test_lambdas_take_composites_of_their_own_names(chain):
    model, path = chain
    double = tucano.Composite("double")(lambda x: raw_ops.AddV2(x=x, y=x))
    flip = tucano.Composite("Lambda")(lambda x: raw_ops.Neg(x=x))
    data = tucano.convert(path, composites=[double, flip]).data
    assert_close(run_tflite(data, [X]), predict(model, [X]))
    data = tucano.convert(path, composites=[double, flip], inputs=["hidden"], outputs=["deep"]).data
    assert_close(run_tflite(data, [X]), [model.get_layer("inner").layers[0](X).numpy()])


def custom_layer(K, name):
    class Layer(K.layers.Layer):
        def __init__(self, negate=False, **options):
            super().__init__(**options)
            self.negate = negate

        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=shape[-1:])
            self.shift = self.add_weight(name="shift", shape=shape[-1:], trainable=False)

        def call(self, x):
            return (-x if self.negate else x) * self.gain + self.shift

        def get_config(self):
            return {**super().get_config(), "negate": self.negate}

    Layer.__name__ = name
    return Layer


def affine(x, gain, shift, negate):
    return raw_ops.AddV2(x=raw_ops.Mul(x=raw_ops.Neg(x=x) if negate else x, y=gain), y=shift)


@both
@pytest.mark.parametrize("name", ["Affine", "Attention"])
def test_a_composite_receives_inputs_weights_and_configuration(K, name, tmp_path):
    Layer = custom_layer(K, name)
    nested = K.Sequential([K.Input((4,)), K.layers.Dense(4), Layer(), K.layers.Dense(4)])
    model = build(K, lambda x: nested(Layer(negate=True)(x)), (None, 4))
    for suffix in SUFFIXES:
        with pytest.raises(tucano.UnsupportedError, match=f"{name}: "):
            tucano.convert(saved(model, tmp_path, suffix))
    composites = [tucano.Composite(name)(affine)]
    check_model(model, composites=composites)
    kept = check_model(model, composites=composites, keep={name: "composite"})
    assert lite_ops(kept)["STABLEHLO_COMPOSITE"] == 2


@both
def test_a_custom_activation_takes_a_composite(K, tmp_path):
    def doubled(x):
        return x + x

    model = build(K, K.layers.Dense(3, doubled), (None, 4))
    with pytest.raises(tucano.UnsupportedError, match="'doubled' is a custom function"):
        tucano.convert(saved(model, tmp_path))
    check_model(model, composites=[tucano.Composite("doubled")(lambda x: raw_ops.AddV2(x=x, y=x))])


@both
def test_what_cannot_be_exact_is_refused(K, tmp_path):
    norm = K.layers.BatchNormalization(renorm=True, name="norm")
    training = build(K, lambda x: norm(x, training=True), (None, 4))
    with pytest.raises(tucano.UnsupportedError, match=r"'norm'.*training=True"):
        tucano.convert(saved(training, tmp_path))


def test_shapes_and_constants_can_be_given(tmp_path):
    x, y = keras.Input((None, 4), name="x"), keras.Input((4,), name="y")
    model = keras.Model([x, y], keras.layers.Add()([keras.layers.LSTM(4)(x), y]))
    path, sequence = saved(model, tmp_path), random_array((2, 3, 4))
    data = tucano.convert(path, inputs={"y": [2, 4], "x": [2, 3, 4]}, fuse_recurrent=True).data
    assert names(data)[0] == ["y", "x"]
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in lite_ops(data)
    assert_close(run_tflite(data, [X, sequence]), predict(model, [sequence, X]))
    data = tucano.convert(path, constants={"y": X}).data
    assert_close(run_tflite(data, [sequence]), predict(model, [sequence, X]))
    with pytest.raises(tucano.UsageError, match="'x'"):
        tucano.convert(path, inputs={"xx": [2, 3, 4]})
    with pytest.raises(tucano.UsageError, match="rank 3"):
        tucano.convert(path, inputs={"x": [2, 4]})


def test_a_keras_file_becomes_a_saved_model(tmp_path):
    import tensorflow as tf

    L = tf_keras.layers
    model = tf_keras.Sequential([L.Input((5, 4), name="x"), L.Conv1D(3, 2), L.GRU(2, name="y")])
    tucano.convert(saved(model, tmp_path), tmp_path / "out")
    x = random_array((2, 5, 4))
    served = tf.saved_model.load(str(tmp_path / "out")).signatures["serving_default"](x=x)
    assert_close([served["y"].numpy()], predict(model, [x]))


@pytest.mark.thorough
def test_keras_is_the_reference_unless_it_would_run_code(chain, tmp_path):
    model = build(keras, lambda x, y: keras.layers.Subtract()([x, y]), (1, 4), (1, 4))
    assert "Keras" in str(tucano.convert(saved(model, tmp_path), verify=True).verification)
    cut = tucano.convert(chain[1], inputs={"double": [2, 4]}, outputs=["hidden"], verify=True)
    assert "evaluator" in str(cut.verification)


def test_state_survives_a_graph_def(tmp_path):
    model = build(keras, keras.layers.GRU(3, stateful=True), (2, 5, 4))
    tucano.convert(saved(model, tmp_path), tmp_path / "graph.pb")
    lite, x = interpreter(tucano.convert(tmp_path / "graph.pb").data), random_array((2, 5, 4))
    for _ in range(2):
        assert_close(invoke(lite, [x]), predict(model, [x]))
