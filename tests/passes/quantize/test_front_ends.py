"""What comes ahead of a network's first layer: spectra, logarithms and one-hot rows."""

import numpy as np
import pytest

import tucano
from tests.passes.quantize.test_schemes import float_tensors
from tests.support import check_rule, lite_ops, networks, random_array, run_tflite
from tests.support.arrays import least_decibels
from tests.support.marks import thorough
from tests.support.networks import dense, tflite_of
from tucano import ops
from tucano.passes.quantize import thin_inputs

FRAMES = 1, 8, 32


def tones(count, seed):
    """A loud tone over a noise floor that is 70 dB below it."""
    rng, time = np.random.default_rng(seed), np.arange(32)
    cycles = rng.integers(1, 15, (count, 1, 8, 1))
    return np.float32(np.sin(cycles * time * np.pi / 16) + rng.normal(0, 3e-4, (count, *FRAMES)))


def log_spectrum(b, x):
    angles = np.outer(np.arange(32), np.arange(16)) * np.pi / 16
    real, imaginary = (b.matmul(x, np.float32(f(angles))) for f in (np.cos, np.sin))
    decibels = b.log(real * real + imaginary * imaginary + 1e-10) * 4.34
    return dense(b, decibels - b.max(decibels, [1, 2], keep_dims=True), 4)


def guarded_log_mel(b, x):
    angles = np.outer(np.arange(32), np.arange(16)) * np.pi / 16
    real, imaginary = (b.matmul(x, np.float32(f(angles))) for f in (np.cos, np.sin))
    bands = np.float32(np.eye(16) + np.eye(16, k=1))
    return dense(b, b.log(b.relu(b.matmul(real * real + imaginary * imaginary, bands)) + 1e-10), 4)


def log_of_probabilities(b, x):
    hidden = b.relu(dense(b, x, 16, seed=5))
    return b.log(b.add(ops.Softmax(dense(b, hidden, 8) * 8)) + 1e-12)


def log_of_sigmoid(b, x):
    return b.log(b.sigmoid(dense(b, x, 16) * 12) + 1e-12)


def narrow_logarithm(b, x):
    return dense(b, b.log(dense(b, x, 16, seed=5) + 5), 4)


def converted(function, calibration, held_out, **options):
    source = tflite_of(function, held_out)
    result = tucano.convert(
        source, quantize="int8", calibration=calibration, min_snr=None, **options
    )
    (wanted,), (got,) = (run_tflite(data, [held_out]) for data in (source, result.data))
    return result, least_decibels(wanted, got)


@pytest.mark.parametrize(
    ("function", "layers"), [(log_spectrum, 1), (log_of_probabilities, 2), (log_of_sigmoid, 1)]
)
def test_a_logarithm_of_many_decades_stays_in_float_and_the_layers_do_not(function, layers):
    result, ratio = converted(function, tones(16, 0), tones(1, 1)[0])
    assert ratio > 30
    dense_layers = [x for x in result.quantization.layers if x.op == "FULLY_CONNECTED"]
    assert sum(layer.precision == "int8" for layer in dense_layers) == layers


@pytest.mark.parametrize(
    "options",
    [{"target_runtime": "micro"}, *thorough([{"keep_float": ["LOG"]}], [{}])],
)
def test_the_filters_stay_in_float_behind_a_relu_and_ahead_of_a_log_in_float(options):
    assert converted(guarded_log_mel, tones(16, 0), tones(1, 1)[0], **options)[1] > 30


def test_a_logarithm_of_a_narrow_range_is_on_integers():
    result, ratio = converted(narrow_logarithm, tones(16, 0), tones(1, 1)[0])
    assert ratio > 30
    assert len(float_tensors(result.data)) == 2


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_one_hot_rows_become_a_lookup_that_gives_the_bias_out_of_range(dtype):
    def embedding(b, ids):
        hot = b.add(ops.OneHot(ids, b.constant(20), *map(b.constant, np.float32([3, 0]))))
        return networks.dense(b, b.add(ops.Gelu(dense(b, hot, 16, seed=5))), 4)

    ids = np.arange(-4, 24, dtype=dtype)[None]
    held_out = np.where(ids == 23, np.iinfo(np.int32).max, ids).astype(dtype)
    result, ratio = converted(embedding, [ids], held_out, integer_only=True)
    assert ratio > 35
    assert not {"ONE_HOT", "GELU"} & lite_ops(result.data).keys()


@pytest.mark.parametrize("padding", [ops.Padding.SAME, ops.Padding.VALID])
@pytest.mark.parametrize(
    ("taps", "stride", "depth", "units"), [(7, 3, 1, 8), (16, 2, 2, 1), (9, 1, 1, 3), (6, 2, 1, 16)]
)
def test_pixels_fold_into_few_channels(monkeypatch, padding, taps, stride, depth, units):
    def layer(b, x):
        kernel = networks.weights(b, units, 3, taps, depth)
        return b.add(ops.Conv2D(x, kernel, networks.bias(b, units), padding, 2, stride))

    x, rules = random_array((1, 6, 24, depth)), [thin_inputs.fold_pixels_into_channels]
    check_rule(rules, layer, x, fires=False)
    monkeypatch.setattr(thin_inputs, "_FEWEST_PRODUCTS", 0)
    check_rule(rules, layer, x)


@pytest.mark.parametrize(("depth", "last", "fires"), [(1, 0, True), (1, 1, False), (2, 0, False)])
def test_a_large_image_of_one_channel_is_padded_in_rows(depth, last, fires):
    def padded(b, x):
        return b.pad(x, [(0, 0), (1, 0), (2, 3), (0, last)])

    check_rule(
        [thin_inputs.pad_whole_rows], padded, random_array((1, 128, 128, depth)), fires=fires
    )
