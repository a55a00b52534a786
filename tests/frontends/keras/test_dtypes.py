"""Layers and functions compute in the dtypes that Keras gives them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import ops

import tucano
from tests.support import assert_close, lite_ops, random_array, run_tflite
from tests.support.keras import both, build, check, predict, saved, seed_weights
from tests.support.lite import interpreter

X = random_array((2, 4))
BYTES = np.uint8([[0, 3, 200, 255], [44, 128, 1, 0]])


@both
def test_mixed_precision_computes_in_float32_and_gives_float16(K, tmp_path):
    def model(policy):
        layers = [
            K.layers.Dense(8, "relu", dtype=policy),
            K.layers.LayerNormalization(dtype=policy),
        ]
        return K.Sequential([K.Input((4,)), *layers])

    mixed, plain = model("mixed_float16"), model("float32")
    seed_weights(mixed)
    plain.set_weights(mixed.get_weights())
    conversion = tucano.convert(saved(mixed, tmp_path))
    assert_close(run_tflite(conversion.data, [X]), [np.float16(*predict(plain, [X]))], 1e-3)
    assert lite_ops(conversion.data)["CAST"] == 1


def test_a_half_output_does_not_stand_in_the_way_of_a_target(tmp_path):
    model = build(keras, keras.layers.Dense(3, dtype="mixed_float16"), (2, 4))
    path, expected = saved(model, tmp_path), [np.float32(*predict(model, [X]))]
    for runtime in "micro", "2.3":
        data = tucano.convert(path, target_runtime=runtime).data
        assert_close(run_tflite(data, [X]), expected, 5e-3)
    data = tucano.convert(path, quantize="int8", calibration=[X], io_type="int8").data
    assert interpreter(data).get_output_details()[0]["dtype"] == np.int8


@both
def test_which_outputs_have_half_precision(K):
    L, cast = K.layers, ops.cast if K is keras else tf.cast

    def model(x):
        half = L.Dense(4, dtype="mixed_float16")(x)
        image = L.Reshape((2, 2, 1), dtype="mixed_float16")(half)
        return [
            half * 2.0,
            half % 64.0 if K is tf_keras else half * np.float32([1, 2, 3, 4]),
            cast(half, "float32"),
            L.Activation("softmax")(half),
            L.TimeDistributed(L.Dense(2, dtype="mixed_float16"))(image),
            L.UpSampling2D(interpolation="bilinear", dtype="mixed_float16")(image),
            K.Sequential([L.Dense(2, dtype="mixed_float16")])(x),
        ]

    check(K, model, (2, 4), tolerance=5e-3)


def test_bfloat16_weights(tmp_path):
    layers = [keras.layers.Dense(3, dtype="bfloat16"), keras.layers.Activation("linear")]
    model = keras.Sequential([keras.Input((4,)), *layers])
    expected = X @ np.float32(model.get_weights()[0])
    assert_close(run_tflite(tucano.convert(saved(model, tmp_path)).data, [X]), [expected])


@both
def test_layers_with_an_integer_dtype(K):
    L = K.layers

    def model(x):
        layers = [L.Activation("linear", dtype="int32"), L.Flatten(dtype="int32")]
        layers += [L.Rescaling(2.5, 1.5, dtype="int32"), L.Discretization([0.0], dtype="int32")]
        return [layer(x) for layer in layers]

    check(K, model, (2, 4), arrays=[X])


def test_fractions_in_an_integer_layer_are_refused(tmp_path):
    model = build(keras, keras.layers.UnitNormalization(dtype="int32"), (2, 4))
    with pytest.raises(tucano.UnsupportedError, match="its dtype is int32"):
        tucano.convert(saved(model, tmp_path))


@both
def test_layers_on_integers(K):
    L = K.layers

    def model(x):
        results = [L.GlobalAveragePooling1D()(x), L.Average()([x, x * 2]), L.LeakyReLU()(x)]
        if K is keras:
            layers = [L.Softmax(), L.LayerNormalization(), L.GroupNormalization(1)]
            results += [layer(x) for layer in (*layers, L.Activation("hard_sigmoid"))]
        return results

    check(K, model, (2, 5, 3), dtype="int32", arrays=[random_array((2, 5, 3), "int32", 0, -9, 9)])


@pytest.mark.parametrize("literal", [-1, 300, 2.5, np.int16([1, 2, 3, 400])])
def test_literals_beside_bytes(literal):
    functions = [ops.greater, ops.equal, ops.add, ops.maximum, ops.mod, ops.floor_divide]
    arguments = {"dtype": "uint8", "arrays": [BYTES], "suffixes": [".keras"]}
    check(keras, lambda x: [f(x, literal) for f in functions], (2, 4), **arguments)


def test_bytes_are_sorted_with_their_zeros():
    check(keras, ops.sort, (2, 4), dtype="uint8", arrays=[BYTES])


SIXTEENTHS = np.float32(np.arange(-512, 512).reshape(2, -1) / 16)


@pytest.mark.parametrize("name", ["hard_sigmoid", "hard_silu"])
def test_a_hard_gate_divides_by_six(name):
    def function(x):
        return ops.floor(keras.layers.Activation(name)(x) * 960)

    check(keras, function, SIXTEENTHS.shape, arrays=[SIXTEENTHS], tolerance=0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_floor_division_takes_the_true_quotient(dtype):
    def function(x):
        return [x // 0.1, x // -1.4, ops.floor_divide(x, 3), 4.2 // (ops.abs(x) + 0.7)]

    x = SIXTEENTHS.astype(dtype)
    check(keras, function, x.shape, dtype=dtype, arrays=[x], tolerance=0, suffixes=[".keras"])


def test_python_floats_pass_through_float32_where_keras_gives_them_no_dtype():
    start, L = 1700000037.3, keras.layers

    def function(t):
        offsets = -start, [-start] * 8, np.full(8, -start)
        since = [L.Rescaling(1.0, offset, dtype="float64")(t) for offset in offsets]
        later = L.ReLU(threshold=start, dtype="float64")(t)
        return [*since, t - start, t > start, ops.mod(t, 0.7), later - t]

    t = 1.7e9 + np.arange(16.0).reshape(2, 8) * 5
    check(keras, function, t.shape, dtype="float64", arrays=[t], tolerance=0, suffixes=[".keras"])
