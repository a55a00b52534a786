import json
import zipfile

import keras
import numpy as np
import pytest
from keras import layers, quantizers

import tucano
from tests.support.arrays import assert_close
from tests.support.keras import build, predict, samples, saved, seed_weights
from tests.support.lite import lite_ops, run_tflite
from tests.support.marks import mostly_thorough

pytestmark = pytest.mark.filterwarnings("ignore:`model.quantize")
IDS = np.array([[0, 3, 6], [2, 2, 5]], np.int32)
CONFIGS = {
    "int8": quantizers.Int8QuantizationConfig(),
    "int8 weights": quantizers.Int8QuantizationConfig(activation_quantizer=None),
    "int4 channels": quantizers.Int4QuantizationConfig(block_size=-1),
    "int4 groups": quantizers.Int4QuantizationConfig(block_size=2),
}


def chain(x):
    x = layers.Embedding(7, 5)(x)
    x = layers.EinsumDense("abc,cde->abed", (None, 3, 2), bias_axes="d")(x)
    x = layers.EinsumDense("...cd,edc->...e", 7, activation="relu")(x)
    return layers.Dense(3)(layers.Dense(5, use_bias=False)(x))


def quantized(model, config):
    seed_weights(model)
    for layer in model.layers:
        if layer.weights:
            layer.quantize(**{"mode" if isinstance(config, str) else "config": config})
    return model


def check(model, arrays, folder, suffixes=(".keras", ".h5")):
    expected = predict(model, arrays)
    for suffix in suffixes:
        data = tucano.convert(saved(model, folder, suffix)).data
        assert_close(run_tflite(data, arrays, suffix == ".keras"), expected, 1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("name", mostly_thorough("int8", "int4 channels", "int4 groups"))
def test_each_mode_gives_the_results_of_keras(name, tmp_path):
    check(quantized(build(keras, chain, (None, 3), dtype="int32"), CONFIGS[name]), [IDS], tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("config", ["ternary", CONFIGS["int8 weights"]])
def test_modes_that_leave_the_input_alone(config, tmp_path):
    model = quantized(build(keras, layers.Dense(7), (None, 4)), config)
    check(model, samples(model), tmp_path)


@pytest.mark.parametrize("mode", mostly_thorough("awq/4/2", "gptq/2/2", "gptq/3/-1"))
def test_calibrated_modes(mode, tmp_path):
    policy = f"{mode}_from_float32"
    first = layers.EinsumDense("abc,dce->abde", (None, 2, 3), dtype=policy)
    model = build(keras, lambda x: layers.Dense(5, dtype=policy)(first(x)), (None, 2, 4))
    rng = np.random.default_rng(0)
    for layer in model.layers[1:]:
        for weight in layer.weights:
            high = {"g_idx": layer.kernel_scale.shape[0], "kernel": 256}.get(weight.name, 3)
            weight.assign(rng.uniform(0.5, high, weight.shape).astype(weight.dtype))
        layer.g_idx.assign(np.floor(layer.g_idx.numpy()))
    check(model, samples(model), tmp_path)


@pytest.mark.parametrize(
    "layer",
    mostly_thorough(layers.EinsumDense("abc,cde->abde", (None, 8, 8)), layers.Dense(64)),
    ids=["einsum", "dense"],
)
def test_int8_weights_stay_small_and_can_have_hybrid_kernels(layer, tmp_path):
    model = quantized(build(keras, layer, (1, 2, 128)), "int8")
    path, arrays = saved(model, tmp_path), samples(model)
    exact, hybrid = (tucano.convert(path, quantize=scheme).data for scheme in (None, "dynamic"))
    assert max(len(exact), len(hybrid)) < 128 * 64 + 3500
    assert lite_ops(hybrid).keys() <= {"FULLY_CONNECTED", "RESHAPE"}
    assert_close(run_tflite(hybrid, arrays, True), predict(model, arrays), 0.02)


@pytest.mark.thorough
def test_int4_channels_keep_their_integers_in_that_scheme(tmp_path):
    model = quantized(build(keras, layers.Dense(64), (1, 128)), CONFIGS["int4 channels"])
    data, arrays = tucano.convert(saved(model, tmp_path), quantize="int4").data, samples(model)
    assert len(data) < 128 * 64 / 2 + 2000
    assert_close(run_tflite(data, arrays, True), predict(model, arrays), 0.01)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["int8", "int4 groups"])
def test_a_live_model_converts_with_its_attention(name):
    model = build(keras, lambda x: layers.MultiHeadAttention(2, 2)(x, x), (1, 3, 4))
    seed_weights(model)
    model.quantize(config=CONFIGS[name])
    arrays = samples(model)
    assert_close(run_tflite(tucano.convert(model).data, arrays), predict(model, arrays), 1e-5)


def test_float8_needs_a_scheme_in_its_place(tmp_path):
    model = quantized(build(keras, layers.Dense(8), (None, 16)), "float8")
    path = saved(model, tmp_path)
    with pytest.raises(tucano.UnsupportedError, match="rounds its input to float8"):
        tucano.convert(path)
    exact = [np.round(samples(model)[0] * 4) / 4]
    data = tucano.convert(path, quantize="float16").data
    assert_close(run_tflite(data, exact), predict(model, exact), 1e-5)


@pytest.mark.thorough
def test_quantized_attention_is_refused_since_its_file_does_not_say_how(tmp_path):
    model = build(keras, lambda x: layers.MultiHeadAttention(2, 2)(x, x), (1, 3, 4))
    model.quantize("int8")
    for suffix in ".keras", ".h5":
        with pytest.raises(tucano.UnsupportedError, match="quantized the projections"):
            tucano.convert(saved(model, tmp_path, suffix))


def test_the_packing_of_an_older_keras_is_refused(tmp_path):
    path = saved(quantized(build(keras, layers.Dense(4), (1, 4)), "int4"), tmp_path)
    folder = tmp_path / "unpacked"
    zipfile.ZipFile(path).extractall(folder)
    (folder / "metadata.json").write_text(json.dumps({"keras_version": "3.11.0"}))
    with pytest.raises(tucano.UnsupportedError, match=r"before 3\.16"):
        tucano.convert(folder)
