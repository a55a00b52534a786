from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import control_flow as loops
from tests.support import op_counts, random_array
from tests.support.tensorflow import import_graph_def, trace
from tucano.passes.optimize import optimize
from tucano.targets.litert import LiteRT
from tucano.targets.tensorflow import TensorFlow

check_calls = partial(loops.check_calls, fuse_recurrent=True)

LSTM, RNN = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"
UNITS = 4


def weights(*shape, seed=0):
    return random_array(shape, seed=seed, low=-0.7, high=0.7)


def affine(x, h, count, joined, seed=0):
    depth = x.shape[1]
    kernel, bias = weights(depth + h.shape[1], count, seed=seed), weights(count, seed=seed)
    if joined:
        return tf.concat([x, h], 1) @ kernel + bias
    return x @ kernel[:depth] + bias + h @ kernel[depth:]


def lstm(joined=True, activation=tf.tanh, gate=tf.sigmoid, extras=(), carried=tf.identity):
    def cell(x, h, c):
        i, g, f, o = tf.split(affine(x, h, 4 * UNITS, joined), 4, 1)
        if "peepholes" in extras:
            i, f = i + c * weights(UNITS, seed=1), f + weights(UNITS, seed=2) * c
        c = carried(c * gate(f + 1.0) + gate(i) * activation(g))
        if "clip" in extras:
            c = tf.clip_by_value(c, -0.5, 0.5)
        if "peepholes" in extras:
            o += c * weights(UNITS, seed=3)
        h = gate(o) * (c if carried is not tf.identity else activation(c))
        return (h @ weights(UNITS, UNITS) if "projection" in extras else h), c

    return cell


def rnn(joined=True, activation=tf.tanh):
    return lambda x, h, c: (activation(affine(x, h, UNITS, joined)), c)


def gru(x, h, c):
    reset, update = tf.split(tf.sigmoid(affine(x, h, 2 * UNITS, True)), 2, 1)
    return update * h + (1 - update) * tf.tanh(affine(x, reset * h, UNITS, True, seed=1)), c


def layer(cell, x, *, unrolled=False, backward=False, start=0.0):
    """Every h, and the last h and c."""
    h = c = tf.fill([tf.shape(x)[0], UNITS], start)
    if unrolled:
        states, order = [], -1 if backward else 1
        for row in tf.unstack(x, axis=1)[::order]:
            h, c = cell(row, h, c)
            states.append(h)
        return tf.stack(states[::order], 1), h, c
    length = tf.shape(x)[1]
    rows = tf.TensorArray(x.dtype, length).unstack(tf.transpose(x, [1, 0, 2]))

    def step(i, states, h, c):
        at = length - 1 - i if backward else i
        h, c = cell(rows.read(at), h, c)
        return i + 1, states.write(at, h), h, c

    first = 0, tf.TensorArray(x.dtype, length), h, c
    _, states, h, c = tf.while_loop(lambda i, *_: i < length, step, first)
    return tf.transpose(states.stack(), [1, 0, 2]), h, c


def inputs(*shapes):
    return [[random_array(shape, seed=seed, low=-1, high=1)] for seed, shape in enumerate(shapes)]


activations = st.sampled_from([tf.tanh, tf.nn.relu])
extras = st.sets(st.sampled_from(["peepholes", "clip", "projection"]))
cells = st.one_of(
    st.tuples(st.just(LSTM), st.builds(lstm, st.booleans(), activations)),
    st.tuples(st.just(LSTM), st.builds(lstm, st.booleans(), extras=extras)),
    st.tuples(st.just(RNN), st.builds(rnn, st.booleans(), activations)),
)


@pytest.mark.thorough
@pytest.mark.parametrize("form", ["v1", "v2", "unrolled"])
@given(cells, st.booleans(), st.integers(1, 2), st.integers(0, 1))
def test_two_layers_fuse(form, named_cell, backward, batch, result):
    name, cell = named_cell

    def model(x):
        options = {"unrolled": form == "unrolled", "backward": backward}
        return layer(cell, layer(cell, x, **options)[0], **options)[result]

    counts = check_calls(model, *inputs(*[(batch, 3, 2)] * 2), version=1 if form == "v1" else 2)
    assert (counts[name], counts["WHILE"], counts["FULLY_CONNECTED"]) == (2, 0, 0)


@pytest.mark.parametrize("unrolled", [False, True])
def test_cells_stacked_within_each_step(unrolled):
    def model(x):
        def step(state, row):
            h, c = lstm()(row, *state[:2])
            return (h, c, *lstm(joined=False)(h, *state[2:]))

        state = (tf.zeros([2, UNITS]),) * 4
        if not unrolled:
            return tf.scan(step, x, state)[2]
        return tf.stack([(state := step(state, row))[2] for row in tf.unstack(x)])

    assert check_calls(model, *inputs((3, 2, 2)))[LSTM] == 2


def test_open_length_fuses():
    counts = check_calls(
        lambda x: layer(lstm(), x)[:2], *inputs((2, 3, 2), (2, 6, 2)), open_axes=[1]
    )
    assert (counts[LSTM], counts["WHILE"]) == (1, 0)


@pytest.mark.parametrize("unrolled", [False, True])
@pytest.mark.parametrize(
    ("cell", "start", "result"),
    [
        (lstm(), 0.5, 0),
        (rnn(), 0.5, 0),
        (lstm(), 0.0, 2),
        (lstm(gate=tf.nn.relu6), 0.0, 0),
        (lstm(activation=tf.nn.relu, carried=tf.nn.relu), 0.0, 0),
        (gru, 0.0, 0),
    ],
)
def test_what_the_fused_ops_cannot_do_stays(cell, start, result, unrolled):
    def model(x):
        return layer(cell, x, unrolled=unrolled, start=start)[result]

    assert not check_calls(model, *inputs((2, 4, 2))).keys() & {LSTM, RNN}


def test_steps_with_other_weights_or_fed_back_stay():
    def model(x):
        h = fed = tf.zeros([2, UNITS])
        for seed, row in enumerate(tf.unstack(x)):
            h = tf.tanh(affine(row, h, UNITS, True, seed))
            fed = tf.tanh(affine(row + fed[:, :2], fed, UNITS, True))
        return h, fed

    assert RNN not in check_calls(model, *inputs((3, 2, 2)))


@pytest.mark.parametrize("cell", [lstm(), lstm(joined=False), gru])
def test_open_batch_stays_a_tight_loop(cell):
    def model(x):
        return layer(cell, x)[0][:, -1]

    counts = check_calls(model, *inputs((2, 3, 2), (3, 5, 2)), open_axes=[0, 1])
    assert counts["WHILE"] == 1
    assert not counts.keys() & {LSTM, "CONCATENATION", "PAD"}


def test_a_note_says_why_a_loop_stays():
    traced = trace(lambda x: layer(lstm(), x)[0], np.ones((2, 3, 2), np.float32), open_axes=[0])
    optimize(model := import_graph_def(*traced[:2]), LiteRT(), fuse_recurrent=True)
    assert sum("batch size is open" in note.message for note in model.notes) == 1


def test_nothing_fuses_for_tensorflow():
    traced = trace(lambda x: layer(lstm(), x)[0], np.ones((2, 3, 2), np.float32))
    optimize(model := import_graph_def(*traced[:2]), TensorFlow())
    assert op_counts(model)["WHILE"] == 1
