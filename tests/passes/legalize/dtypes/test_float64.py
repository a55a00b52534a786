"""float64 where float32 is too short: each result is TensorFlow's, bit for bit."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import tucano
from tests.support import build_model, random_array
from tests.support.lite import interpreter, invoke, lite_ops, run_tflite
from tests.support.runtimes import for_target
from tests.support.tensorflow import check_against_tensorflow, import_graph_def, trace
from tucano.errors import UnsupportedError
from tucano.passes.legalize.dtypes.softfloat import SoftFloat

SECONDS = 1.7e9 + np.cumsum(np.random.default_rng(0).uniform(0, 9, (3, 8)), 1)
MILLISECONDS = np.int64([1700006399999, 1700006400000, 1700006390000, -86400001, 0, 2**62 + 12345])
SPECIAL = [0.0, -0.0, 1, -1, 0.5, 1.5, 2.5, -3.5, 4, 2.0**52 - 0.5, 2.0**53, 1e308, -1e308, 1e-300]
SPECIAL += [np.inf, -np.inf, np.nan, 1 - 2.0**-53, 4 - 2.0**-51, 0.5 - 2.0**-54]


def operands():
    rng = np.random.default_rng(1)
    wide = rng.normal(size=(2, 4000)) * 10.0 ** rng.integers(-300, 300, (2, 4000))
    near = rng.normal(size=(2, 20000)) * 2.0 ** rng.integers(-30, 30, (2, 20000))
    whole = rng.integers(-3000, 3000, (2, 4000)) / 4
    close = near[0] * (1 + rng.normal(size=(2, 20000)) * 1e-14) * [[1], [-1]]
    return np.hstack([wide, near, whole, close, np.array([*itertools.product(SPECIAL, SPECIAL)]).T])


@pytest.mark.parametrize(
    "name", ["add", "subtract", "multiply", "divide", "modulo", "sqrt", "floor", "ceil", "round"]
)
def test_arithmetic_is_ieee(name):
    function = np.mod if name == "modulo" else np.rint if name == "round" else getattr(np, name)
    xs = list(operands()[: function.nin])

    def build(b, *xs):
        f = SoftFloat(b)
        return f.real(getattr(f, name)(*map(f.bits, xs)))

    (got,) = run_tflite(for_target(build_model(build, *xs), None), xs, xnnpack=True)
    with np.errstate(all="ignore"):
        want = function(*xs)
        checked = ~(np.abs(want) < 1e-307) | (want == 0)
        if name == "modulo":
            beyond = np.abs(xs[0] / xs[1]) > 2.0**61
            assert (np.isnan(got) | (got == want))[beyond].all()
            checked &= ~beyond
    np.testing.assert_array_equal(got[checked], want[checked])
    if name != "modulo":
        zeros = want == 0
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(want[zeros]))


def to_int(x):
    return tf.cast(x, tf.int64)


def to_float(x):
    return tf.cast(x, tf.float32)


def in_a_loop(t):
    def body(i, last, longest):
        return i + 1, t[:, i], tf.maximum(longest, t[:, i] - last)

    return tf.while_loop(lambda i, *_: i < 8, body, [1, t[:, 0], tf.zeros_like(t[:, 0])])[2]


OF_SECONDS = {
    "gaps": lambda t: to_float(t[:, 1:] - t[:, :-1]),
    "since the epoch": lambda t: to_float((t - 1.7e9) / 60),
    "a negated term": lambda t: t + -1.0 * t[:, :1],
    "negated and moved": lambda t: t[:, 1:] + tf.reverse(-t, [1])[:, :-1],
    "negated and stacked": lambda t: tf.reduce_sum(tf.stack([t[:, 1:], -t[:, :-1]]), 0),
    "negated and scaled": lambda t: t * 1000 + tf.reduce_max(-t, 1, keepdims=True) * 1000,
    "since the first": lambda t: t - tf.reduce_min(t, 1, keepdims=True),
    "gathered": lambda t: tf.gather(t, [3, 0], axis=1) - tf.concat([t[:, :1], t[:, 7:]], 1),
    "clamped": lambda t: tf.nn.relu(t[:, 1:] - t[:, :-1] - 4),
    "squared": lambda t: tf.math.squared_difference(t, t[:, :1]),
    "centered": lambda t: t - tf.reduce_mean(t, 1, keepdims=True),
    "spread": lambda t: tf.math.reduce_std(t, 1),
    "running sums": lambda t: tf.cumsum(t, 1)[:, 1] - 2 * t[:, 0],
    "by segment": lambda t: t[:2] - tf.math.unsorted_segment_max(t, [0, 0, 1], 2),
    "segment sums": lambda t: tf.math.unsorted_segment_sum(t, [0, 0, 1], 2)[0] - 2 * t[2],
    "scattered": lambda t: tf.scatter_nd([[2], [0], [1]], t, [3, 8]) - t,
    "smoothed": lambda t: tf.nn.avg_pool1d(t[..., None], 3, 1, "SAME")[..., 0] - t,
    "alternating": lambda t: tf.reduce_sum(t * np.tile([1.0, -1], 4), 1),
    "three terms": lambda t: tf.add_n([t, t[::-1] * -2, t]),
    "a range": lambda t: tf.range(t[0, 0], t[0, 7], 1.5) - t[0, 0],
    "sorted": lambda t: tf.sort(t, direction="DESCENDING") - t,
    "filtered": lambda t: tf.nn.conv1d(t[..., None], np.array([[[-1.0]], [[1]]]), 1, "VALID"),
    "as a product": lambda t: t @ (np.eye(8, 7, -1) - np.eye(8, 7)),
    "later": lambda t: [t[0] > t[1], tf.equal(t, t[:, :1]), t >= 1700000020.0, tf.argmax(t, 1)],
    "rounded": lambda t: [to_int(f(t)) for f in (tf.floor, tf.math.ceil, tf.round, tf.identity)],
    "milliseconds": lambda t: to_int(t * 1000),
    "within the minute": lambda t: [t % 60, to_int(t // 60)],
    "time of day": lambda t: [f(t * (2 * np.pi / 86400)) for f in (tf.sin, tf.cos)],
    "in a loop": in_a_loop,
    "in a branch": lambda t: tf.cond(t[0, 0] > 0, lambda: t + 1.5, lambda: t) - t[:, :1],
    "degrees": lambda t: (t * 2.5e-8 - 42.5) * 111e3,
}


@pytest.mark.parametrize("name", OF_SECONDS)
@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_timestamps(name, open_axes):
    check_against_tensorflow(OF_SECONDS[name], SECONDS, open_axes=open_axes)


def test_quotients_of_integers():
    def function(ms):
        real = tf.cast(ms, tf.float64)
        days = [to_int(f(ms / 86400000)) for f in (tf.floor, tf.math.ceil, tf.round, tf.identity)]
        root = to_int(tf.sqrt(tf.abs(real)))
        return [*days, ms / 1000, ms / ms[:1], to_int(real * 1e-3), real - real[0], root]

    check_against_tensorflow(function, MILLISECONDS, tolerance=0)
    seconds = np.int32([1700006399, 1700006400])
    check_against_tensorflow(lambda s: to_int(s / 86400), seconds)


@pytest.mark.parametrize("runtime", ["2.13", "2.16"])
def test_a_named_release_is_exact_too(runtime):
    def function(ms):
        return [ms / 1000, 1e18 / tf.cast(ms, tf.float64) // 1]

    graph_def, options, expected = trace(function, MILLISECONDS)
    data = for_target(import_graph_def(graph_def, options), runtime)
    np.testing.assert_array_equal(run_tflite(data, [MILLISECONDS]), expected)


def test_approximations_stay_in_float32():
    def function(x):
        return [tf.math.digamma(x), tf.math.log1p(x), tf.linalg.inv(x)]

    x = random_array((2, 2), "float64", low=1, high=2) + 3 * np.eye(2)
    assert "BITCAST" not in lite_ops(check_against_tensorflow(function, x))


def test_half_a_size_needs_no_float64():
    def function(x):
        return x[: tf.cast(tf.math.ceil(tf.shape(x)[0] / 2), tf.int32)]

    data = check_against_tensorflow(function, random_array((7,)), open_axes=(0,))
    assert "BITCAST" not in lite_ops(data)


def test_a_timestamp_is_remembered_between_calls(tmp_path):
    module = tf.Module()
    module.last = tf.Variable(1.7e9, dtype=tf.float64)

    @tf.function(input_signature=[tf.TensorSpec([], tf.float64)])
    def gap(now):
        elapsed = now - module.last
        module.last.assign(now + 0.25)
        return elapsed

    tf.saved_model.save(module, tmp_path / "model", gap)
    tucano.convert(tmp_path / "model", tmp_path / "model.tflite")
    lite = interpreter((tmp_path / "model.tflite").read_bytes(), xnnpack=True)
    for now in SECONDS[0]:
        assert invoke(lite, [now]) == [gap(now).numpy()]


def test_sums_of_infinities():
    x = np.array([[1, np.inf], [-np.inf, np.inf], [np.nan, 1], [-np.inf, 2], [0, 0], [1e-9, -3]])
    check_against_tensorflow(lambda x: tf.reduce_sum(x, 1) - x[4, 0], x, tolerance=1e-15)


def test_an_ordinary_network_stays_in_float32():
    first, second = random_array((8, 9), "float64"), random_array((9, 4), "float64")

    def function(x):
        scores = tf.nn.softmax(tf.tanh((x - 0.5) / 2 @ first + 1) @ second)
        return [scores, tf.argmax(scores, 1), scores > 0.5, scores - x[:, :4]]

    data = check_against_tensorflow(function, random_array((3, 8), "float64"))
    assert "BITCAST" not in lite_ops(data)


@pytest.mark.parametrize("runtime", ["2.3", "micro"])
def test_a_target_without_bitcast_refuses(runtime):
    def converted(function, x):
        return for_target(import_graph_def(*trace(function, x)[:2]), runtime)

    with pytest.raises(UnsupportedError, match="precision of float64"):
        converted(lambda s: tf.cast(s / s[:1], tf.int32), np.int32([1700006399, 7]))
    assert converted(lambda x: to_float(tf.floor(tf.cast(x, tf.float64) / 3)), np.float32([7]))
