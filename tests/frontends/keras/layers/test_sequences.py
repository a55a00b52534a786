"""Recurrent layers, attention and masks."""

from functools import partial

import keras
import numpy as np
import pytest
import tf_keras
from hypothesis import assume, given
from hypothesis import strategies as st

import tucano
from tests.support import lite_ops, random_array
from tests.support.keras import (
    both,
    build,
    check,
    check_channels_first,
    check_model,
    predict,
    saved,
)

flags = st.booleans()
kinds = pytest.mark.parametrize("kind", ["SimpleRNN", "LSTM", "GRU"])


def with_gaps(seed=0, steps=5):
    """Masked steps at the start, in the middle and at the end, and a row that is masked whole."""
    kept = np.array([[0, 1, 0, 1, 1], [1, 1, 1, 0, 0], [0, 0, 0, 0, 0]], "float32")
    return (
        random_array((3, steps, 3), seed=seed, low=-1, high=1)
        * np.roll(kept, seed, 1)[:, :steps, None]
    )


def flat(results):
    return list(results) if isinstance(results, list | tuple) else [results]


@both
@kinds
@given(flags, flags, flags, flags, flags, st.sampled_from(["open", "fixed", "unrolled"]))
def test_recurrent_layer(K, kind, whole, backward, masked, has_state, zeroes, form):
    assume(K is keras or whole or not (masked and zeroes and form == "unrolled"))  # Keras 2 fails
    layer = getattr(K.layers, kind)(
        4,
        return_sequences=whole,
        return_state=True,
        go_backwards=backward,
        zero_output_for_mask=zeroes,
        unroll=form == "unrolled",
    )

    def model(x, state):
        states = [state, K.layers.ReLU()(state)][: 1 + (kind == "LSTM")] if has_state else None
        results = layer(K.layers.Masking()(x) if masked else x, initial_state=states)
        return [*results, K.layers.ReLU()(state)]

    batch, steps = (None, None) if form == "open" else (3, 5)
    check(K, model, (batch, steps, 3), (batch, 4), arrays=[with_gaps(), random_array((3, 4))])


@pytest.mark.thorough
@both
def test_options_of_the_cells(K):
    L = K.layers
    layers = [
        L.GRU(2, reset_after=False, recurrent_activation="hard_sigmoid"),
        L.GRU(2, use_bias=False, activation="relu"),
        L.LSTM(2, "relu", "hard_sigmoid", use_bias=False, dropout=0.3),
        L.SimpleRNN(2, None),
        L.RNN(L.GRUCell(2)),
        L.RNN([L.LSTMCell(3), L.SimpleRNNCell(2)], return_sequences=True),
    ]
    check(K, lambda x: [layer(x) for layer in layers], (None, 4, 3))


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_cudnn_layers_run_on_any_processor(kind, tmp_path):
    from tf_keras.src.layers import rnn

    def model(layer):
        return build(tf_keras, tf_keras.layers.Bidirectional(layer(2)), (None, 4, 3))

    def oracle(cudnn, arrays):
        plain = model(getattr(tf_keras.layers, kind))
        plain.load_weights(str(saved(cudnn, tmp_path, ".h5")))
        return predict(plain, arrays)

    cudnn = getattr(getattr(rnn, f"cudnn_{kind.lower()}"), f"CuDNN{kind}")
    check_model(model(cudnn), suffixes=[".h5"], oracle=oracle)


def test_time_major():
    layer = tf_keras.layers.LSTM(2, time_major=True, return_sequences=True)
    check(tf_keras, tf_keras.layers.Bidirectional(layer), (4, 2, 3))


@pytest.mark.thorough
@both
@pytest.mark.parametrize("kind", ["LSTM", "SimpleRNN"])
def test_a_plain_layer_of_fixed_batch_is_fused(K, kind):
    make = getattr(K.layers, kind)
    layers = [K.layers.Bidirectional(make(4, return_sequences=True)), make(3)]
    counts = lite_ops(check(K, K.Sequential(layers), (1, 6, 3), fuse_recurrent=True))
    assert "WHILE" not in counts
    assert any("SEQUENCE" in name for name in counts)


@pytest.mark.thorough
@both
@given(st.sampled_from(["concat", "sum", "mul", "ave", None]), flags, flags, flags)
def test_bidirectional(K, mode, whole, masked, has_state):
    inner = K.layers.LSTM(2, return_sequences=whole, return_state=has_state)

    def model(x, state):
        states = [K.layers.Dense(2)(state) for _ in range(4)]
        x = K.layers.Masking()(x) if masked else x
        layer = K.layers.Bidirectional(inner, mode)
        return [*flat(layer(x, initial_state=states if has_state else None)), states[0]]

    check(K, model, (None, None, 3), (None, 4), arrays=[with_gaps(), random_array((3, 4))])


@pytest.mark.thorough
@both
def test_bidirectional_of_two_different_layers(K):
    for backward in (False, True):
        first = K.layers.GRU(2, return_sequences=True, go_backwards=backward)
        second = K.layers.LSTM(2, return_sequences=True, go_backwards=not backward)
        check(K, K.layers.Bidirectional(first, backward_layer=second), (None, 4, 3))


@both
@kinds
def test_a_stateful_layer_remembers(K, kind):
    layer = getattr(K.layers, kind)(3, stateful=True)
    assert "ASSIGN_VARIABLE" in lite_ops(check(K, layer, (2, 4, 3)))


@pytest.mark.thorough
@both
@given(st.integers(1, 3), flags, st.sampled_from(["same", "valid"]), st.integers(1, 2), flags)
def test_convolutional_lstm(K, rank, whole, padding, stride, backward):
    make = getattr(K.layers, f"ConvLSTM{rank}D")
    layer = make(
        2, 2, stride, padding, return_sequences=whole, return_state=True, go_backwards=backward
    )
    check(K, layer, (None, 3, *(4, 5, 3)[:rank], 2))


@both
def test_convolutional_lstm_with_channels_first(K):
    make = partial(K.layers.ConvLSTM2D, 2, 2, return_sequences=True)
    check_channels_first(K, make, (None, 3, 4, 5, 2))


@both
def test_time_distributed(K):
    L = K.layers
    inner = K.Sequential([K.Input((4, 4, 2)), L.Conv2D(3, 2), L.BatchNormalization(), L.Flatten()])
    layers = [L.TimeDistributed(inner), L.TimeDistributed(L.Dense(2)), L.GRU(2)]
    check(K, K.Sequential(layers), (None, 3, 4, 4, 2))


@pytest.mark.thorough
@both
@pytest.mark.parametrize("nested", [False, True])
def test_masks_reach_as_far_as_in_keras(K, nested):
    L = K.layers

    def model(x, y):
        masking = K.Sequential([K.Input((5, 3)), L.Masking()]) if nested else L.Masking()
        first, second = masking(x), masking(y)
        between = [L.Dense(3), L.Dropout(0.1), L.LayerNormalization(), L.Conv1D(3, 1), L.Identity()]
        between += [
            L.GRU(3, return_sequences=True),
            L.TimeDistributed(L.Dense(3)),
            L.Rescaling(2.0),
        ]
        between += [L.Bidirectional(L.SimpleRNN(2, return_sequences=True))]
        results = [layer(first) for layer in between]
        merges = L.Add, L.Multiply, L.Maximum, L.Concatenate
        results += [kind()([first, other]) for kind in merges for other in (second, y)]
        return [L.SimpleRNN(2)(result) for result in results]

    check(
        K,
        model,
        (None, 5, 3),
        (None, 5, 3),
        arrays=[with_gaps(), with_gaps(1)],
        suffixes=[".keras"],
    )


@both
def test_masked_average_of_embeddings(K):
    layers = [K.layers.Embedding(5, 3, mask_zero=True), K.layers.GlobalAveragePooling1D()]
    ids = np.array([[1, 4, 0, 0], [0, 2, 3, 3]], "int32")
    check(K, K.Sequential(layers), (None, None), dtype="int32", arrays=[ids])


@both
@given(st.sampled_from(["dot", "concat", "additive"]), flags, flags, flags, flags)
def test_attention(K, mode, scaled, masked, causal, has_key):
    L = K.layers
    layer = L.AdditiveAttention(scaled) if mode == "additive" else L.Attention(scaled, mode)

    def model(*inputs):
        tensors = [L.Masking()(x) if masked else x for x in inputs]
        tensors += [L.ReLU()(tensors[1])] * has_key
        return layer(tensors, use_causal_mask=causal, return_attention_scores=True)

    arrays = [with_gaps(), with_gaps(1, 4)]
    check(K, model, (None, None, 3), (None, 4, 3), arrays=arrays, suffixes=suffixes(K, masked))


def suffixes(K, masked):
    """Keras 3 cannot write the ops that compute a mask into an .h5."""
    return [".keras"] if masked and K is keras else [".keras", ".h5"]


@both
@given(flags, flags, flags, flags, st.sampled_from([0.0, 0.1]))
def test_multi_head_attention(K, masked, causal, scores, use_bias, dropout):
    layer = K.layers.MultiHeadAttention(2, 3, 3 + scores, dropout, use_bias, output_shape=(2, 2))

    def model(*inputs):
        query, value = (K.layers.Masking()(x) if masked else x for x in inputs)
        return layer(query, value, use_causal_mask=causal, return_attention_scores=scores)

    arrays = [with_gaps(), with_gaps(1, 4)]
    check(K, model, (None, None, 3), (None, 4, 3), arrays=arrays, suffixes=suffixes(K, masked))


@both
@pytest.mark.parametrize("axes", [None, (1,), (2,), (1, 2)])
def test_attention_over_other_axes(K, axes):
    layer = K.layers.MultiHeadAttention(2, 3, attention_axes=axes)
    check(K, lambda x: layer(x, x, return_attention_scores=True), (None, 3, 4, 2))


@both
def test_an_explicit_attention_mask_and_key(K):
    layer = K.layers.MultiHeadAttention(2, 3)
    mask = random_array((2, 4, 5), "bool").astype("float32")
    arrays = [random_array((2, 4, 3)), random_array((2, 5, 3)), random_array((2, 5, 2)), mask]
    shapes = [(None, *array.shape[1:]) for array in arrays]
    check(K, lambda q, v, k, m: layer(q, v, key=k, attention_mask=m), *shapes, arrays=arrays)


@pytest.mark.thorough
@given(st.sampled_from([1, 2, 4]), flags, st.sampled_from([None, 2]))
def test_grouped_query_attention_gates_and_windows(heads, gated, window):
    options = {"use_gate": gated, "sliding_window": window}
    layers = [
        keras.layers.GroupQueryAttention(3, 4, heads, **options),
        keras.layers.MultiHeadAttention(heads, 3, **options),
    ]
    check(keras, lambda x: [f(x, x, use_causal_mask=True) for f in layers], (None, 5, 4))


def test_a_stateful_layer_cannot_be_distributed_over_time(tmp_path):
    layer = tf_keras.layers.TimeDistributed(tf_keras.layers.GRU(2, stateful=True))
    with pytest.raises(tucano.UnsupportedError, match="stateful"):
        tucano.convert(saved(build(tf_keras, layer, (2, 1, 3, 4)), tmp_path))
