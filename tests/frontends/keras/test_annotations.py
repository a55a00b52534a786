"""A damaged configuration is the file's fault, and an error of Python's in a layer is ours."""

import contextlib
import copy
import json
import zipfile
from collections.abc import Sequence
from typing import Literal

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tucano
from tests.support.keras import build, check, saved
from tucano.errors import InvalidModelError, TucanoError
from tucano.frontends.keras import registry
from tucano.frontends.keras.annotations import conformed, signature_of
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.functions import keras_ops, tensorflow
from tucano.frontends.keras.layers import core
from tucano.frontends.keras.model import read_keras
from tucano.frontends.options import ImportOptions
from tucano.ir import constant

L, ops = keras.layers, keras.ops
JSON_VALUES = [None, -9, 0, 0.5, "x", [], [[1], [1, 2]], ["x"], {"a": 1}]
FUNCTIONS = {
    "convolution": lambda x: L.Conv1D(2, 2, activation="relu")(L.ZeroPadding1D(1)(x)),
    "groups": lambda x: L.GroupNormalization(2)(x),
    "dot": lambda x: L.Dot(1)([x, x]),
    "functions": lambda x: ops.moveaxis(ops.pad(ops.sum(x, 1) * 2, 1), 0, 1),
}


@pytest.mark.parametrize(
    ("given", "annotation", "value"),
    [
        (2.0, int, 2),
        (np.array([1, 2]), int | Sequence[int], [1, 2]),
        (np.array(0.5), float | None, 0.5),
        (np.array([0.5]), float, 0.5),
        (constant(np.int32(3)), int, 3),
        (None, bool, None),
        (None, None, None),
        ("sum", Literal["sum", "mul"] | None, "sum"),
    ],
)
def test_a_value_is_taken_in_any_spelling(given, annotation, value):
    assert repr(conformed("option", given, annotation)) == repr(value)


@pytest.mark.parametrize(
    ("given", "annotation"),
    [(0.5, int), ("1", float), ("12", Sequence[int]), ([1, None], list[int]), ([], Literal["a"])],
)
def test_a_value_of_another_type_is_named(given, annotation):
    with pytest.raises(InvalidModelError, match="its 'option' cannot be"):
        conformed("option", given, annotation)


def test_every_annotation_takes_or_refuses_any_value():
    assert registry.find_recipe(Layer("Unknown", "", "", {})) is None  # which imports them all
    functions = [recipe.build for recipe in registry._recipes.values()]
    functions += [*keras_ops._OPS.values(), *keras_ops.KERAS_OPS.values()]
    functions += [*tensorflow._FUNCTIONS.values(), *tensorflow.TF_FUNCTIONS.values()]
    for function in functions:
        for name, parameter in signature_of(function).parameters.items():
            assert not isinstance(parameter.annotation, str)
            for value in JSON_VALUES:
                with contextlib.suppress(InvalidModelError):
                    conformed(name, value, parameter.annotation)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_any_value_of_any_option_is_converted_or_reported(name, tmp_path):
    with zipfile.ZipFile(saved(build(keras, FUNCTIONS[name], (2, 3, 4)), tmp_path)) as archive:
        archive.extractall(folder := tmp_path / "unzipped")
    sound, refused = json.loads((folder / "config.json").read_text()), 0
    for index, layer in enumerate(sound["config"]["layers"]):
        for option in layer["config"]:
            for value in () if option.endswith(("izer", "constraint")) else JSON_VALUES:
                config = copy.deepcopy(sound)
                config["config"]["layers"][index]["config"][option] = value
                (folder / "config.json").write_text(json.dumps(config))
                try:
                    read_keras(folder, ImportOptions())
                except TucanoError:
                    refused += 1
    assert refused > len(JSON_VALUES)


@pytest.mark.parametrize("kind", [TypeError, AttributeError, IndexError, ValueError])
def test_a_bug_in_a_layer_is_not_blamed_on_the_model(kind, tmp_path, monkeypatch):
    def broken(*_):
        raise kind("ours")

    monkeypatch.setattr(core, "activate", broken)
    with pytest.raises(kind, match="ours") as raised:
        tucano.convert(saved(build(keras, L.Dense(2, name="head"), (1, 3)), tmp_path))
    assert raised.value.__notes__[0] == "while building layer 'head' (Dense)"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.where([True, False, True], x, -x),
        lambda x: tf.norm([x, x], axis=0),
        lambda x: tf.cast([x, x], "float32"),
        lambda x: tf.nn.silu(x, x[0, 0]),
    ],
)
def test_a_function_takes_literals_lists_and_tensors_alike(function):
    check(tf_keras, function, (2, 3))


def test_an_adapted_vocabulary_of_integers_is_read_from_its_text():
    layer, tokens = L.IntegerLookup(), np.int64([[5, 7, 7]])
    layer.adapt(tokens)
    check(keras, layer, (1, 3), dtype="int64", arrays=[np.int64([[5, 7, 8]])], suffixes=[".keras"])


@pytest.mark.parametrize("data_format", ["N...C", "NC..."])
def test_bias_add_takes_a_layout_of_any_rank(data_format):
    check(tf_keras, lambda x: tf.nn.bias_add(x, [1.0, 2.0, 3.0], data_format), (2, 3, 3))
