"""Centring and smoothing the inputs of dense layers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tucano
from tests.support import assert_close, build_model, evaluate, lite_ops, op_counts
from tests.support.networks import tflite_of
from tests.support.small_weights import decibels, layer, normal, stored_types
from tucano import ops
from tucano.ir import DType, verify_in_tests
from tucano.passes.quantize import smoothing
from tucano.passes.quantize.layer_noise import Rounding

SIZES = np.where(np.arange(64) % 16, 1, 40).astype(np.float32)
MEANS = normal(64, seed=7) * 4 * SIZES
SAMPLES, HELD_OUT = list(normal(16, 1, 8, 64, seed=8)), list(normal(4, 1, 8, 64, seed=9))


def _readers(b, x, count=2):
    """Their results are centred, so that a bias cannot hide the noise."""
    matrices = [normal(32, 64, seed=seed) / SIZES for seed in range(count)]
    return [
        b.add(ops.FullyConnected(x, b.constant(w), b.constant(-w @ MEANS), keep_num_dims=True))
        for w in matrices
    ]


def _after_norm(b, x):
    return _readers(b, b.add(ops.Tanh(x)) * SIZES + MEANS)


def _dense(model):
    return [op for op in model.ops() if isinstance(op, ops.FullyConnected)]


@given(st.booleans(), st.booleans(), st.booleans(), st.booleans())
@settings(max_examples=16)
def test_a_smoothing_keeps_the_results(shifts, centres, scales, folds):
    def network(b, x):
        y = b.add(ops.Tanh(x)) * SIZES
        return _readers(b, b.reshape(y + MEANS if shifts else y, [2, 4, 64]))

    model = build_model(network, SAMPLES[0])
    wanted, layers = evaluate(model, [SAMPLES[0]]), _dense(model)
    chosen = smoothing.Smoothing(MEANS if centres else None, 1 / SIZES if scales else None)
    for op in layers:
        smoothing.smoothed_parameters(op, chosen).give_to(op)
    if folds:
        smoothing.fold_into_norm(smoothing.norm_ahead(layers[0].x, layers), chosen)
        assert op_counts(model)["MUL"] == 1
    else:
        smoothing.insert_ahead(layers, chosen)
    verify_in_tests(model)
    assert_close(evaluate(model, [SAMPLES[0]]), wanted, 1e-4)


def test_a_norm_that_others_read_takes_nothing_up():
    def network(b, x):
        y = b.add(ops.Tanh(x)) * SIZES + MEANS
        return [*_readers(b, y), y]

    layers = _dense(build_model(network, SAMPLES[0]))
    assert smoothing.norm_ahead(layers[0].x, layers) is None


def test_even_inputs_are_left_alone():
    layers = _dense(build_model(lambda b, x: layer(b, x, normal(32, 64)), SAMPLES[0]))
    assert smoothing.best_smoothing(normal(200, 64), layers, Rounding(DType.INT8), None) is None


@pytest.mark.parametrize(("scheme", "least_db"), [("dynamic", 38), ("int8", 32)])
def test_a_norm_takes_up_the_smoothing(scheme, least_db):
    source = tflite_of(_after_norm, SAMPLES[0])
    data = tucano.convert(source, quantize=scheme, calibration=SAMPLES, min_snr=None).data
    assert stored_types(data) == ["int8"] * 2
    assert (lite_ops(data)["MUL"], lite_ops(data)["ADD"], lite_ops(data)["SUB"]) == (1, 1, 0)
    assert decibels(source, data, HELD_OUT) > least_db


def test_hybrid_layers_share_the_ops_that_smooth_their_input():
    source = tflite_of(_readers, SAMPLES[0])
    samples, held_out = ([x * SIZES + MEANS for x in xs] for xs in (SAMPLES, HELD_OUT))
    data = tucano.convert(source, quantize="dynamic", calibration=samples, min_snr=None).data
    assert lite_ops(data) == {"SUB": 1, "MUL": 1, "FULLY_CONNECTED": 2}
    assert decibels(source, data, held_out) > 38
