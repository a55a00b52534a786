import numpy as np
import pytest

from tests.support import assert_close, build_model, evaluate, random_array
from tucano.lib.recurrent import Gates, gru_step, lstm_step, rnn_step


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def arrays(*shapes):
    return [random_array(shape, seed=i, low=-2, high=2) for i, shape in enumerate(shapes)]


def check(function, inputs, expected):
    assert_close(evaluate(build_model(function, *inputs), inputs), expected, 1e-5)


def test_rnn():
    driven, hidden, weights = inputs = arrays((2, 3), (2, 3), (3, 3))

    def step(b, driven, hidden, weights):
        return rnn_step(driven, hidden, lambda state: b.matmul(state, weights), b.tanh)

    check(step, inputs, [np.tanh(driven + hidden @ weights)])


@pytest.mark.parametrize("coupled", [False, True])
def test_lstm(coupled):
    sums, cell = inputs = arrays((4, 2, 3), (2, 3))

    def step(b, sums, cell):
        gates = Gates(*b.unstack(sums))
        gates = gates._replace(input=None) if coupled else gates
        return lstm_step(b, gates, cell, gate_activation=b.sigmoid, activation=b.tanh)

    forget_gate = sigmoid(sums[1])
    input_gate = 1 - forget_gate if coupled else sigmoid(sums[0])
    after = forget_gate * cell + input_gate * np.tanh(sums[2])
    check(step, inputs, [sigmoid(sums[3]) * np.tanh(after), after])


def test_the_output_gate_peeps_at_the_clipped_and_rounded_cell():
    sums, cell, peephole = inputs = arrays((4, 2, 3), (2, 3), (3,))

    def step(b, sums, cell, peephole):
        return lstm_step(
            b,
            Gates(*b.unstack(sums)),
            cell,
            gate_activation=b.sigmoid,
            activation=b.tanh,
            peepholes=Gates(None, peephole, None, peephole),
            normalizers=Gates(None, None, b.square, b.abs),
            cell_clip=0.9,
            round_cell=lambda cell: b.floor(cell * 4) / 4,
        )

    after = sigmoid(sums[1] + cell * peephole) * cell + sigmoid(sums[0]) * np.tanh(sums[2] ** 2)
    after = np.floor(np.clip(after, -0.9, 0.9) * 4) / 4
    check(step, inputs, [sigmoid(abs(sums[3] + after * peephole)) * np.tanh(after), after])


@pytest.mark.parametrize("reset_after", [False, True])
def test_gru(reset_after):
    driven, hidden, weights, bias = inputs = arrays((2, 9), (2, 3), (3, 9), (9,))

    def step(b, driven, hidden, weights, bias):
        options = {"reset_after": reset_after, "gate_activation": b.sigmoid, "activation": b.tanh}
        return gru_step(b, driven, hidden, weights, bias if reset_after else None, **options)

    recalled = hidden @ weights + bias if reset_after else hidden @ weights
    update_gate, reset_gate = np.split(sigmoid(driven + recalled)[:, :6], 2, 1)
    inner = reset_gate * recalled[:, 6:] if reset_after else reset_gate * hidden @ weights[:, 6:]
    candidate = np.tanh(driven[:, 6:] + inner)
    check(step, inputs, [update_gate * hidden + (1 - update_gate) * candidate])
