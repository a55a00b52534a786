"""Layers that are called with training=True. What is random is held to Keras's distribution."""

import keras
import numpy as np
import pytest

import tucano
from tests.support import lite_ops, random_array
from tests.support.keras import both, build, check, check_model, predict, saved, seed_weights
from tests.support.lite import interpreter, invoke

DRAWS = 4000


def _converted(model, folder):
    seed_weights(model)
    return tucano.convert(saved(model, folder, ".h5"))


def _check_distribution(model, example, folder):
    """The mean of each element and of each product of two are Keras's, within six errors."""
    lite = interpreter(_converted(model, folder).data, xnnpack=True)
    x = np.repeat(example, DRAWS, 0)
    first, second = invoke(lite, [x]), invoke(lite, [x])
    for ours, again, theirs in zip(first, second, predict(model, [x]), strict=True):
        assert not np.array_equal(ours, again)
        rows = [np.c_[np.ones(DRAWS), y.reshape(DRAWS, -1)] for y in (ours, theirs)]
        a, b = (y[:, None] * y[:, :, None] for y in rows)
        error = np.sqrt((a.var(0) + b.var(0)) / DRAWS)
        assert (abs(a.mean(0) - b.mean(0)) <= 6 * error + 1e-6).all()


def _in_training(K, layers, shape):
    K.utils.set_random_seed(0)
    return build(K, lambda x: [layer(x, training=True) for layer in layers], (None, *shape))


@both
def test_dropout_and_noise(K, tmp_path):
    L = K.layers
    shared = L.Dropout(0.5, seed=1)
    inner = build(K, lambda x: shared(x) - shared(x), (None, 2, 3))
    layers = [
        L.Dropout(0.3),
        L.Dropout(0.4, noise_shape=(None, 2, 1)),
        L.SpatialDropout1D(0.5),
        L.AlphaDropout(0.2),
        L.GaussianDropout(0.3),
        L.GaussianNoise(0.7),
        L.TimeDistributed(L.Dropout(0.2)),
        inner,
    ]
    _check_distribution(_in_training(K, layers, (2, 3)), random_array((1, 2, 3)), tmp_path)


@pytest.mark.thorough
@both
def test_dropout_within_recurrent_layers_and_attention(K, tmp_path):
    L = K.layers
    rates = {"dropout": 0.4, "recurrent_dropout": 0.5}
    layers = [
        L.SimpleRNN(2, **rates),
        L.LSTM(2, **rates),
        L.GRU(2, **rates),
        L.GRU(2, reset_after=False, **rates),
        L.LSTM(2, dropout=0.5, return_sequences=True),
        L.RNN(L.GRUCell(2, dropout=0.5)),
        lambda x, training: L.MultiHeadAttention(2, 2, dropout=0.5)(x, x, training=training),
        lambda x, training: L.Attention(dropout=0.5)([x, x], training=training),
    ]
    example = np.repeat(np.float32([[[2, -3]]]), 3, 1)
    _check_distribution(_in_training(K, layers, (3, 2)), example, tmp_path)


def test_a_layer_can_opt_out_of_its_models_training(tmp_path):
    inner = build(keras, lambda x: keras.layers.Dropout(0.5)(x, training=False) + 1, (None, 4))
    data = _converted(_in_training(keras, [inner], (4,)), tmp_path).data
    assert lite_ops(data) == {"ADD": 1}


@both
def test_batch_norm_takes_the_batchs_statistics_unless_it_is_frozen(K):
    def normalized(x):
        options = [{}, {"axis": 1, "center": False}, {"trainable": False}]
        masked = K.layers.BatchNormalization()(K.layers.Masking()(x), training=True)
        return [masked, *(K.layers.BatchNormalization(**o)(x, training=True) for o in options)]

    x = random_array((3, 4, 2))
    x[0, 2:] = 0
    check(K, normalized, (None, 4, 2), arrays=[x])


def test_a_batch_norm_whose_averages_would_move_is_refused():
    norm = keras.layers.BatchNormalization()
    with pytest.raises(tucano.UnsupportedError, match="changes the averages"):
        check_model(build(keras, lambda x: norm(norm(x, training=True)), (None, 4)))
