"""Masks go where Keras takes them. An average over the steps shows which mask a tensor has."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import ops

from tests.frontends.keras.test_releases import outputs, written_by
from tests.support import assert_close, random_array
from tests.support.keras import both, build, check, check_model, predict, seed_weights
from tucano import Composite, raw_ops

IDS = np.int32([[3, 1, 0, 0], [0, 2, 0, 4]])
STEPS = random_array((2, 4, 3))
WEIGHTS = np.float32([[1, 0.5, 0, 2], [0.2, 0, 1, 1]])


def embedded(K, ids, **options):
    return K.layers.Embedding(5, 3, mask_zero=True, **options)(ids)


def averaged(K, x, **arguments):
    return K.layers.GlobalAveragePooling1D()(x, **arguments)


def check_masks_after(K, functions, **options):
    def model(ids):
        return [averaged(K, function(embedded(K, ids))) for function in functions]

    check(K, model, (None, 4), dtype="int32", arrays=[IDS], **options)


def test_an_op_that_returns_its_input_keeps_the_mask():
    same = [lambda x: ops.cast(x, "float32"), ops.convert_to_tensor, ops.real]
    same += [lambda x: ops.swapaxes(x, 1, 1), lambda x: ops.diff(x, 0)]
    new = [lambda x: ops.cast(x, "float64"), ops.copy, ops.stop_gradient, lambda x: x * 1]
    check_masks_after(keras, [*same, *new])


def test_a_function_of_tensorflow_that_returns_its_input_keeps_the_mask():
    same = [lambda x: tf.cast(x, "float32"), tf.convert_to_tensor, lambda x: tf.add_n([x])]
    check_masks_after(tf_keras, [*same, lambda x: tf.cast(x, "float64"), tf.identity])


@both
def test_wrappers_and_augmentations(K):
    L = K.layers
    layers = [L.RandomFlip(), L.RandomFlip(dtype="float64"), L.Dense(2, dtype="float64")]
    if K is keras:
        layers += [L.SpectralNormalization(inner) for inner in (L.Dense(2), L.Conv1D(2, 1))]
    check_masks_after(K, layers, suffixes=[".keras"])


@both
def test_a_nested_model_that_casts_its_input(K):
    inner = build(K, K.layers.Dense(2), (None, 4, 3), dtype="float64")
    check_masks_after(K, [inner])


@pytest.mark.parametrize("seed", range(4))
def test_attention_takes_the_mask_from_the_calls_that_keras_runs_later(seed):
    L, choose = keras.layers, random.Random(seed).choice

    def model(ids):
        tensors, averages = [embedded(keras, ids)], []
        for _ in range(3):
            tensors.append(L.MultiHeadAttention(1, 2)(choose(tensors), choose(tensors)))
            tensors.append(choose([L.Dropout(0.1), L.Dense(3)])(choose(tensors)))
            averages += [averaged(keras, choose(tensors)) for _ in range(2)]
        return [*averages[:3], tensors[-2], *averages[3:]]

    check(keras, model, (None, 4), dtype="int32", arrays=[IDS], suffixes=[".keras"])


@both
def test_a_mask_of_numbers_that_is_passed_by_hand(K):
    L = K.layers

    def model(x, mask):
        return [
            averaged(K, x, mask=mask),
            L.Softmax()(mask, mask=mask * 0.5),
            averaged(K, L.TimeDistributed(L.Dense(2))(x, mask=mask)),
            averaged(K, L.BatchNormalization()(x, mask=mask > 0)),
        ]

    check_model(build(K, model, (None, 4, 3), (None, 4)), [STEPS, WEIGHTS])


@both
def test_a_mask_passed_to_a_model_stays_on_its_input(K):
    def model(x, weights):
        inner, y = build(K, K.layers.Dense(2), (None, 4, 3)), K.layers.Dense(3)(x)
        return [averaged(K, y), averaged(K, inner(y, mask=weights > 0))]

    check_model(build(K, model, (None, 4, 3), (None, 4)), [STEPS, WEIGHTS])


def test_keras_3_13_loses_the_mask_where_a_layer_casts(tmp_path):
    def make(mask_zero):
        L = keras.layers
        layers = [L.Embedding(5, 3, mask_zero=mask_zero, dtype="float64"), L.Dense(2)]
        made = keras.Sequential([keras.Input((4,), dtype="int32"), *layers, L.GRU(2)])
        seed_weights(made)
        return made

    data = written_by("3.13.2", make(True), tmp_path, ".keras")
    assert_close(outputs(data, IDS), predict(make(False), [IDS]))


def test_a_mask_passes_the_composite_of_a_stock_layer():
    composites = [Composite("ReLU")(lambda x: raw_ops.Relu(features=x))]
    check_masks_after(keras, [keras.layers.ReLU()], suffixes=[".keras"], composites=composites)
