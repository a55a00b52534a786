"""Each weight reaches its layer, whatever was frozen or adapted."""

import keras
import pytest
import tf_keras

import tucano
from tests.support.keras import both, build, check_model, saved


@both
@pytest.mark.parametrize("direction", ["forward_layer", "backward_layer"])
def test_a_frozen_direction(K, direction):
    L = K.layers
    outer, inner = (L.Bidirectional(L.GRU(2, return_sequences=True)) for _ in range(2))
    nested = K.Sequential([K.Input((3, 4)), L.Dense(4), inner, L.Dense(4)])
    model = build(K, lambda x: nested(outer(x)), (2, 3, 4))
    for paired in outer, inner:
        getattr(paired, direction).trainable = False
    check_model(model)


@both
def test_frozen_parts_of_layers(K):
    L = K.layers
    attention, cells = L.MultiHeadAttention(1, 3), [L.GRUCell(3), L.GRUCell(3)]
    stepwise = K.Sequential([K.Input((3,)), L.Dense(3), L.BatchNormalization(), L.Dense(3)])
    nested = K.Sequential([K.Input((3,)), stepwise, L.Dense(3)])
    model = build(K, lambda x: L.RNN(cells)(L.TimeDistributed(nested)(attention(x, x))), (2, 4, 3))
    attention._query_dense.trainable = cells[0].trainable = stepwise.trainable = False
    stepwise.layers[-1].trainable = True
    check_model(model)


def test_frozen_variables():
    L = keras.layers
    norm, recurrent = L.LayerNormalization(), L.SimpleRNN(3)
    model = build(keras, lambda x: recurrent(norm(x)), (2, 4, 3))
    norm.gamma.trainable = recurrent.cell.kernel.trainable = False
    check_model(model)


def test_keras_is_no_reference_for_weights_that_it_would_mix_up(tmp_path):
    paired = tf_keras.layers.Bidirectional(tf_keras.layers.LSTM(2))
    model = build(tf_keras, paired, (2, 3, 4))
    paired.forward_layer.trainable = False
    verification = tucano.convert(saved(model, tmp_path, ".h5"), verify=True).verification
    assert "would mix up" in verification.reference


def test_a_frozen_direction_that_was_given_separately():
    L = tf_keras.layers
    paired = L.Bidirectional(L.LSTM(2), backward_layer=L.LSTM(2, go_backwards=True))
    model = build(tf_keras, paired, (2, 3, 4))
    paired.forward_layer.trainable = False
    check_model(model)


@pytest.mark.parametrize("nested", [False, True])
def test_lora(nested):
    L = keras.layers
    layers = [
        L.Embedding(5, 3),
        L.Conv1D(3, 2),
        L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="e"),
        L.Conv2D(3, 1, use_bias=False),
        L.Dense(3),
    ]
    model = keras.Sequential([keras.Input((4,), dtype="uint8"), *layers])
    for layer, alpha in zip(layers, [None, 4, 1, None, 3], strict=True):
        layer.enable_lora(2, alpha)
    check_model(build(keras, model, (2, 4), dtype="uint8") if nested else model)


def test_lora_that_the_configuration_lacks_needs_its_scale(tmp_path):
    attention = keras.layers.MultiHeadAttention(1, 3)
    model = build(keras, lambda x: attention(x, x), (2, 4, 3))
    attention.query_dense.enable_lora(2, 4)
    attention.value_dense.enable_lora(1, 2)
    with pytest.raises(tucano.UnsupportedError, match=r"(?s)LoRA.*lora_scale.*as \.keras"):
        tucano.convert(saved(model, tmp_path, ".h5"))
    check_model(model, lora_scale=2)
