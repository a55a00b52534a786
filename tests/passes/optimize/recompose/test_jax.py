"""What JAX really writes becomes the operators that a Keras layer gives."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn

import tucano
from tests.support import lite_ops, random_array, run_tflite
from tests.support.jax import check, export, saved
from tests.support.networks import tflite_of
from tests.support.rules import weights
from tucano.lib.normalization import standardize

ROWS, IMAGE = random_array((3, 8)), random_array((2, 4, 6, 4))
INDICES = np.array([[0, -1, 4, 5, -5, -6]], np.int32)
TABLE = weights(5, 8)
NORM = "MEAN SUB SQUARE MEAN ADD RSQRT MUL"


def group_norm(x):
    """As Flax has it."""
    grouped = x.reshape(*x.shape[:-1], 2, 2)
    mean, second = grouped.mean((1, 2, 4)), jnp.square(grouped).mean((1, 2, 4))
    variance = jnp.maximum(0, second - jnp.square(mean))
    mean, variance = (jnp.repeat(y, 2, -1)[:, None, None] for y in (mean, variance))
    return (x - mean) * (lax.rsqrt(variance + 1e-6) * weights(4))


def conv_and_batch_norm(x):
    y = lax.conv_general_dilated(
        x, weights(3, 3, 4, 4), (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    return nn.relu((y - weights(4)) * lax.rsqrt(weights(4) + 2) + weights(4, seed=1))


def average_pool(x):
    sums, counts = (
        lax.reduce_window(y, 0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        for y in (x, jnp.ones((1, *x.shape[1:3], 1)))
    )
    return sums / counts


def resized(method):
    return lambda x: jax.image.resize(x, (x.shape[0], 8, 12, 4), method)


def lstm(x):
    """With a layer for each gate, as Flax has it."""

    def step(state, row):
        c, h = state
        i, f, g, o = (row @ weights(4, 5, seed=k) + h @ weights(5, 5, seed=k) for k in range(4))
        c = nn.sigmoid(f) * c + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (c, h), h

    zeros = jnp.zeros((x.shape[0], 5))
    return lax.scan(step, (zeros, zeros), x.swapaxes(0, 1))[1].swapaxes(0, 1)[:, -1]


CASES = {
    "silu": (nn.silu, ROWS, "LOGISTIC MUL"),
    "tanh gelu": (nn.gelu, ROWS, "GELU"),
    "exact gelu": (lambda x: nn.gelu(x, approximate=False), ROWS, "GELU"),
    "hard swish": (nn.hard_swish, ROWS, "HARD_SWISH"),
    "hard tanh": (nn.hard_tanh, ROWS, "RELU_N1_TO_1"),
    "elu": (nn.elu, ROWS, "ELU"),
    "leaky relu": (nn.leaky_relu, ROWS, "LEAKY_RELU"),
    "mish": (nn.mish, ROWS, "RELU ABS LOGISTIC LOG SUB TANH MUL"),
    "softmax": (nn.softmax, IMAGE, "SOFTMAX"),
    "log-softmax": (nn.log_softmax, ROWS, "LOG_SOFTMAX"),
    "logsumexp": (lambda x: x - nn.logsumexp(x, -1)[:, None], ROWS, "LOG_SOFTMAX"),
    "float modulo": (lambda x: x % 0.3, ROWS, "FLOOR_MOD"),
    "layer norm": (nn.standardize, ROWS, NORM),
    "group norm": (group_norm, IMAGE, f"RESHAPE {NORM} MUL RESHAPE"),
    "batch norm": (conv_and_batch_norm, IMAGE, "CONV_2D"),
    "average pool": (average_pool, IMAGE, "AVERAGE_POOL_2D"),
    "bilinear": (resized("bilinear"), IMAGE, "RESIZE_BILINEAR"),
    "nearest": (resized("nearest"), IMAGE, "RESIZE_NEAREST_NEIGHBOR"),
    "scan": (lambda x: lax.associative_scan(jnp.add, x, axis=1), ROWS, "CUMSUM"),
    "modulo": (lambda i: [i % 3, i // 3], INDICES, "FLOOR_MOD FLOOR_DIV"),
    "take": (
        lambda i: jnp.take(TABLE, i, axis=0),
        INDICES,
        "MINIMUM MAXIMUM FLOOR_MOD GATHER EQUAL SELECT_V2",
    ),
}


@pytest.mark.parametrize("shapes", [["b, ..."], pytest.param(None, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("name", CASES)
def test_operators(name, shapes):
    function, x, wanted = CASES[name]
    found, expected = Counter(lite_ops(check(function, x, shapes=shapes))), Counter(wanted.split())
    # An output may get a reshape of its own, and so may a gather's indices.
    assert found - Counter(RESHAPE=3) == expected - Counter(RESHAPE=3)


@pytest.mark.parametrize(("batch", "shapes"), [(1, None), (2, ["b, ..."])])
def test_a_scanned_lstm_has_one_product_a_step_or_is_one_op(batch, shapes):
    x = IMAGE[:batch, :, 0]
    found = Counter(lite_ops(check(lstm, x, shapes=shapes)))
    assert (found["FULLY_CONNECTED"], found["GATHER"], found["SPLIT"]) == (2, 1, 1)
    assert not found.keys() & {"DYNAMIC_UPDATE_SLICE", "MINIMUM", "SLICE"}
    fused = tucano.convert(saved(export(lstm, x).serialize()), fuse_recurrent=True).data
    assert "WHILE" not in lite_ops(fused)
    np.testing.assert_allclose(run_tflite(fused, [x])[0], lstm(x), atol=1e-5)


def quantized_run(source, x, **options):
    result = tucano.convert(source, calibration=[x], io_type="float32", **options)
    return run_tflite(result.data, [x])[0]


def decibels(got, wanted):
    return 10 * np.log10(np.var(wanted) / np.mean(np.square(got - wanted)))


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
def test_a_fast_variance_quantizes_as_well_as_a_keras_norm(scheme):
    x = np.random.default_rng(0).normal(8, 1, (64, 32)).astype(np.float32)
    sources = (
        saved(export(nn.standardize, x).serialize()),
        tflite_of(lambda b, x: standardize(b, x, [1], 1e-5), x),
    )
    wanted = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    ours, keras = (
        decibels(quantized_run(source, x, quantize=scheme, integer_only=True), wanted)
        for source in sources
    )
    assert ours > keras - 0.5 > 25


def test_quiet_rows_survive_a_16_bit_norm():
    sizes = np.geomspace(0.05, 1, 64)[:, None]
    x = (np.random.default_rng(0).normal(size=(64, 32)) * sizes).astype(np.float32)
    source, wanted = saved(export(nn.standardize, x).serialize()), nn.standardize(x)
    free, forced = (
        decibels(quantized_run(source, x, quantize="int16x8", integer_only=only), wanted)
        for only in (False, True)
    )
    assert min(free, forced) > 50


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_integer_model_takes_zeros_where_an_index_is_out_of_range():
    def embed(i):
        return jnp.take(TABLE, i, axis=0) * 2

    source = saved(export(embed, INDICES).serialize())
    data = tucano.convert(
        source, quantize="int8", calibration=[INDICES % 5], io_type="float32"
    ).data
    got = run_tflite(data, [INDICES])[0]
    np.testing.assert_allclose(got, np.nan_to_num(embed(INDICES)), atol=0.03)
