"""Keras 3.0 to 3.14 leave `output_padding` out of the file, but record shapes further on."""

import re

import keras
import pytest
from keras import layers as L

import tucano
from tests.frontends.keras.test_files import edited_h5, repacked
from tests.frontends.keras.test_releases import outputs
from tests.support import assert_close
from tests.support.keras import build, predict, samples, saved, seed_weights

IMAGE = (3, 4, 2)


def forgetful(model, folder, suffix=".keras"):
    def forget(text):
        return re.sub(r'"output_padding": (null|\d+|\[.*?\])', '"seed": null', text)

    def edit(file):
        file.attrs["model_config"] = forget(file.attrs["model_config"])

    seed_weights(model)
    data = saved(model, folder, suffix).read_bytes()
    if suffix == ".h5":
        return edited_h5(data, edit)
    return repacked(data, config=lambda text: forget(text.decode()))


def chain(shape, *layers):
    return keras.Sequential([keras.Input(shape), *layers])


def up(extra=1, **options):
    return L.Conv2DTranspose(2, 3, 2, output_padding=extra, **options)


MODELS = {
    "1-D": lambda: chain((3, 2), L.Conv1DTranspose(2, 2, 3, output_padding=2), L.GRU(2)),
    "3-D": lambda: chain(
        (2, 2, 2, 1), L.Conv3DTranspose(2, 3, 2, output_padding=(1, 0, 1)), L.Dense(2)
    ),
    "same": lambda: chain(IMAGE, up((0, 1), padding="same"), L.ReLU(), L.Conv2D(1, 1)),
    "none": lambda: chain(IMAGE, up(None), L.MaxPooling2D(), L.Dense(2)),
    "twice": lambda: chain(IMAGE, up(), L.Dropout(0.1), up((1, 0)), L.BatchNormalization()),
    "flattened": lambda: chain(IMAGE, up(), L.UpSampling2D(), L.Flatten(), L.Dense(2)),
    "out of a model": lambda: chain(IMAGE, chain(IMAGE, up(), L.ReLU()), L.Dense(2)),
    "into a model": lambda: chain(IMAGE, up(), build(keras, L.ReLU(), (None, 8, 10, 2))),
    "stepwise": lambda: chain((2, *IMAGE), L.TimeDistributed(up()), L.Dense(2)),
}


@pytest.mark.parametrize("name", MODELS)
def test_in_a_sequential(name, tmp_path):
    data = forgetful(model := MODELS[name](), tmp_path)
    assert_close(outputs(data, *samples(model)), predict(model, samples(model)))


def test_keras_is_no_reference_for_a_padding_that_it_would_lose(tmp_path):
    verification = tucano.convert(forgetful(MODELS["same"](), tmp_path), verify=True).verification
    assert "would lose an output_padding" in verification.reference


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_in_a_functional_model(suffix, tmp_path):
    def function(x):
        shared, inner = up(), build(keras, lambda x: [up((0, 1))(x), up((1, 0))(x)], x.shape)
        made = [shared(x), shared(x[:, 1:]), *inner(x), chain(IMAGE, up())(x)]
        return [L.ReLU()(y) for y in made]

    data = forgetful(model := build(keras, function, (2, *IMAGE)), tmp_path, suffix)
    assert_close(outputs(data, *samples(model)), predict(model, samples(model)))


def test_in_an_h5_the_weights_after_a_flatten_tell(tmp_path):
    data = forgetful(model := MODELS["flattened"](), tmp_path, ".h5")
    assert_close(outputs(data, *samples(model)), predict(model, samples(model)))


def test_it_holds_for_another_input_shape(tmp_path):
    layers = up(), L.Conv2D(1, 1)
    data = forgetful(model := chain(IMAGE, *layers), tmp_path)
    result = tucano.convert(data, inputs={model._layers[0].name: [1, 5, 5, 2]})
    larger = chain((5, 5, 2), *layers)
    x = samples(larger)[0][:1]
    assert_close(outputs(result.data, x), predict(larger, [x]))


def test_two_paddings_that_fit_are_refused(tmp_path):
    model = chain((3, 3, 2), up((0, 1)), L.Flatten(), L.Dense(2))
    data = forgetful(model, tmp_path)
    data = repacked(data, config=lambda text: text.replace(b"[null, 7, 8, 2]", b"null"))
    with pytest.raises(tucano.UnsupportedError, match=r"may be \(0, 1\) or \(1, 0\)"):
        tucano.convert(data)
