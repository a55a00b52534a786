import numpy as np
import pytest
import tensorflow as tf

from tests.support.hints import Lstm, Rnn, build, check, convert, dynamic_rnn, static_rnn, unrolled
from tests.support.lite import lite_ops, run_tflite
from tests.support.runtimes import run_in_micro

LSTM, RNN = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"


def swap(x):
    return tf.transpose(x, [1, 0, 2])


FORMS = {
    "static batch-major": unrolled,
    "static time-major": lambda x, *cells: unrolled(x, *cells, axis=0),
    "loop time-major": dynamic_rnn,
    "loop between transposes": lambda x, *cells: swap(dynamic_rnn(swap(x), *cells)),
    "loop batch-major": lambda x, *cells: dynamic_rnn(x, *cells, time_major=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_stacked_layers_become_the_builtins_and_nothing_else(form):
    # The batch equals the length, so that only the values can tell them apart.
    built = build(lambda x: FORMS[form](x, Lstm(), Rnn(5), Lstm(2)), (3, 3, 4))
    assert check(built) == ({LSTM: 2, RNN: 1, "ZEROS_LIKE": 5}, [])


@pytest.mark.parametrize(
    "features",
    [
        {"peepholes": True, "projection": 2},
        {"coupled": True, "peepholes": True},
        {"cell_clip": 0.25, "projection": 2, "proj_clip": 0.1},
        {"activation": lambda z: 2 * tf.sigmoid(2 * z) - 1},
    ],
    ids=lambda features: "-".join(features),
)
@pytest.mark.parametrize("form", [unrolled, dynamic_rnn])
def test_the_hint_alone_fuses_each_kind_of_lstm(form, features):
    operators, warnings = check(build(lambda x: form(x, Lstm(**features))), optimize=False)
    assert (operators[LSTM], operators["LOGISTIC"], warnings) == (1, 0, [])


def rarely_clipped(z):
    return tf.tanh(tf.minimum(z, 1e6))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: unrolled(x, Lstm(activation=tf.nn.relu)), "it has a RELU"),
        (lambda x: unrolled(x, Lstm(forget_bias=1.0)), "its values differ"),
        (lambda x: dynamic_rnn(x, Rnn(activation=tf.sigmoid)), "its values differ"),
        (lambda x: dynamic_rnn(x, Rnn(), Rnn(), between=lambda h: h * 2), "its values differ"),
        (lambda x: unrolled(x, Rnn(activation=rarely_clipped)), "it has a MINIMUM"),
        (lambda x: static_rnn(Rnn(), tf.unstack(x), 0.5)[0][-1], "initial state is not zero"),
        (lambda x: static_rnn(Lstm(), tf.unstack(x))[1][1], "its state is used"),
        (lambda x: unrolled(unrolled(x, cell := Rnn(4)), cell), "initial state|comes back|marks"),
    ],
)
def test_a_region_that_is_not_the_builtin_stays_inline(function, reason):
    operators, (warning,) = check(build(function), optimize=False)
    assert not operators[LSTM] + operators[RNN]
    assert "stays inline" in warning
    assert any(words in warning for words in reason.split("|"))


def test_open_sizes():
    _, (warning,) = check(build(lambda x: unrolled(x, Lstm()), declared=(None, 5, 4)))
    assert "fix it with `inputs`" in warning
    operators, warnings = check(build(lambda x: dynamic_rnn(x, Lstm()), declared=(None, 5, 4)))
    assert (operators[LSTM], warnings) == (1, [])


def static_pair(x, cell):
    steps = tf.unstack(x, axis=1)
    ahead, back = static_rnn(cell(), steps)[0], static_rnn(cell(seed=2), steps[::-1])[0]
    return tf.stack([tf.concat(pair, 1) for pair in zip(ahead, back[::-1], strict=True)], 1)


def dynamic_pair(x, cell):
    back = tf.reverse(dynamic_rnn(tf.reverse(x, [0]), cell(seed=2)), [0])
    return tf.concat([dynamic_rnn(x, cell()), back], 2)


@pytest.mark.parametrize(("cell", "builtin"), [(Lstm, LSTM), (Rnn, RNN)])
@pytest.mark.parametrize("pair", [static_pair, dynamic_pair])
def test_a_forward_and_a_backward_layer_become_one_op(pair, cell, builtin):
    operators, _ = check(build(lambda x: pair(pair(x, cell), cell)))
    del operators["ZEROS_LIKE"]
    assert operators == {builtin.replace("UNI", "BI"): 2, "CONCATENATION": 2}


def test_pairs_stay_apart_where_no_kernel_takes_them():
    built = build(lambda x: dynamic_pair(x, Lstm))
    assert check(built, target_runtime="micro")[0][LSTM] == 2
    data = convert(built, quantize="int8", calibration=[[built.x]]).data
    assert lite_ops(data)[LSTM] == 2
    np.testing.assert_allclose(run_tflite(data, [built.x])[0], built.y, atol=0.05)


@pytest.mark.parametrize(
    "cell", [lambda seed=1: Lstm(cell_clip=0.1 * seed), lambda seed=1: Lstm(units=1 + seed)]
)
def test_layers_of_another_clip_or_size_are_no_pair(cell):
    assert check(build(lambda x: dynamic_pair(x, cell)))[0][LSTM] == 2


@pytest.mark.parametrize("layer", [unrolled, dynamic_rnn])
@pytest.mark.parametrize("cell", [Rnn, lambda: Lstm(peepholes=True), lambda: Lstm(coupled=True)])
def test_a_layer_that_the_target_lacks_stays_inline(cell, layer):
    built = build(lambda x: layer(x, cell()), (3, 3, 4))
    conversion = convert(built, target_runtime="micro")
    assert "on the target" in conversion.warnings[0]
    np.testing.assert_allclose(run_in_micro(conversion.data, [built.x], 1)[0], built.y, atol=1e-5)
