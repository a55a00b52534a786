"""Without samples, weights that round badly are stored more finely."""

import numpy as np
import pytest

import tucano
from tests.support.networks import tflite_of
from tests.support.small_weights import decibels, layer, normal, stored_types, token_ids
from tucano import ops
from tucano.lib.normalization import standardize

X = normal(8, 64, seed=5)
RELU = ops.Activation.RELU


def _gains(gain, count=1):
    return np.where(np.arange(64) < count, gain, 1).astype(np.float32)


def _two_layers(first, second):
    def model(b, x):
        y = layer(b, x, normal(64, 64) * first[:, None], "first", RELU)
        return layer(b, y, normal(32, 64, seed=1) * second, "second")

    return tflite_of(model, X)


@pytest.mark.parametrize("per_channel", [True, False])
@pytest.mark.parametrize("gain", [10, 40, 500, 1e4])
@pytest.mark.parametrize(("scheme", "least_db"), [("dynamic", 22), ("int4", 14)])
def test_a_loud_channel_between_two_layers(scheme, least_db, gain, per_channel):
    source = _two_layers(_gains(gain), 1 / _gains(gain))
    data = tucano.convert(source, quantize=scheme, per_channel=per_channel).data
    assert decibels(source, data, [X]) > least_db


def test_quiet_channels_behind_a_tanh():
    def model(b, x):
        y = b.add(ops.Tanh(layer(b, x, normal(64, 64) / 8 / _gains(500, 8)[:, None])))
        return layer(b, y, normal(32, 64, seed=1) * _gains(500, 8))

    source = tflite_of(model, X)
    assert decibels(source, tucano.convert(source, quantize="dynamic").data, [X]) > 30


def test_only_the_layer_that_needs_it_is_finer():
    result = tucano.convert(_two_layers(_gains(500), 1 / _gains(500)), quantize="dynamic")
    assert stored_types(result.data) == ["float16", "int8"]
    assert any("stored as float16" in notice for notice in result.notices)


def test_a_branch_that_no_sample_takes():
    def model(b, x):
        def rare():
            y = layer(b, x, normal(64, 64) * _gains(2000)[:, None], "first", RELU)
            return [layer(b, y, normal(64, 64, seed=1) / _gains(2000), "second")]

        return b.cond(b.sum(x, [0, 1]) > 500, rare, lambda: [layer(b, x, normal(64, 64, seed=2))])

    source = tflite_of(model, X)
    data = tucano.convert(source, quantize="dynamic", calibration=list(normal(8, 8, 64))).data
    assert stored_types(data) == ["float16", "int8", "int8"]
    assert decibels(source, data, [X + 2]) > 30


def test_a_channel_that_was_trained_away_costs_nothing():
    source = _two_layers(_gains(1e-4, 8), _gains(1e-4, 8))
    assert stored_types(tucano.convert(source, quantize="dynamic").data) == ["int8", "int8"]


@pytest.mark.parametrize("scheme", ["float16", "dynamic", "int4"])
def test_features_in_their_own_units(scheme):
    units = np.geomspace(1, 1e7, 64, dtype=np.float32)
    source = tflite_of(lambda b, x: layer(b, x, normal(32, 64) / units / 10), X)
    assert decibels(source, tucano.convert(source, quantize=scheme).data, [X * units]) > 30


@pytest.mark.parametrize(("gain", "stored"), [(1, ["int4"]), (20, ["int4", "int8"])])
def test_logits_that_a_norm_gives_a_large_common_part(gain, stored):
    weights = normal(200, 64, seed=1)
    weights[:, :2] = weights[:, :2] / 10 + 2

    def model(b, x):
        table = b.constant(weights)
        y = standardize(b, x, [1], 1e-5) * _gains(gain, 2)
        return layer(b, y, table), layer(b, x, table)

    data = tucano.convert(tflite_of(model, X), quantize="int4").data
    assert stored_types(data) == stored


def test_a_tied_table_with_one_scale_and_a_loud_row():
    ids, rows = token_ids(2, words=499), normal(500, 64)
    rows[499] *= 300

    def model(b, ids):
        table = b.constant(rows)
        return layer(b, b.add(ops.Tanh(b.gather(table, ids))), table)[..., :499]

    source = tflite_of(model, ids[0])
    data = tucano.convert(source, quantize="dynamic", per_channel=False).data
    assert stored_types(data) == ["float16"]
    assert decibels(source, data, ids) > 30


def test_a_convolution():
    image, gains = normal(1, 4, 4, 64), _gains(300, 2)

    def model(b, x):
        weights = b.constant(normal(8, 3, 3, 64, seed=1) / gains)
        return b.add(ops.Conv2D(x, weights, b.constant(np.zeros(8, np.float32))))

    source = tflite_of(model, image)
    assert decibels(source, tucano.convert(source, quantize="dynamic").data, [image * gains]) > 30


@pytest.mark.parametrize("scheme", ["dynamic", "int4"])
def test_a_table_with_a_loud_column(scheme):
    ids, table = token_ids(2), normal(500, 64) * _gains(1000)
    source = tflite_of(lambda b, ids: b.gather(b.constant(table), ids) / _gains(1000), ids[0])
    assert decibels(source, tucano.convert(source, quantize=scheme).data, ids) > 30
