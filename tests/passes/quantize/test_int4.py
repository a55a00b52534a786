"""Weights of 4 bits in blocks."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tucano
from tests.support import assert_close, networks, run_tflite
from tests.support.command import succeeds
from tests.support.export import export_graph_def, run_graph_def
from tests.support.networks import tflite_of
from tests.support.small_weights import (
    decibels,
    language_model,
    layer,
    normal,
    stored_types,
    token_ids,
)
from tucano import ops
from tucano.compat import lite
from tucano.ir import DType
from tucano.passes.quantize import blockwise, compensation

IDS = token_ids(4)
MODEL = tflite_of(lambda b, ids: language_model(b, ids, tied=False), IDS[0])


def _error(weights, quantization):
    return quantization.dequantize(quantization.quantize(weights, DType.INT4)) - weights


@given(st.integers(0, 99), st.integers(-12, 12), st.booleans())
@settings(max_examples=20)
def test_scales_fit_both_short_floats_and_beat_the_peaks(seed, exponent, signed):
    weights = normal(16, 64, seed=seed) * np.float32(2.0**exponent)
    weights[0] = 0
    found = blockwise.best_scales(weights, "w", signed=signed)
    for dtype in np.float16, ml_dtypes.bfloat16:
        assert (found.scale.astype(dtype).astype(np.float32) == found.scale).all()
    assert found.scale.all() and (signed or (found.scale > 0).all())
    peaks = np.abs(weights).reshape(16, 2, 32).max(2) / 7 + 1e-30
    plain = type(found)(peaks, 0, 1, 32)
    assert np.square(_error(weights, found)).sum() < 0.9 * np.square(_error(weights, plain)).sum()


def _correlated(count, seed):
    return normal(count, 8, seed=seed) @ normal(8, 640, seed=99) + normal(count, 640, seed=seed) / 2


def test_later_columns_make_up_for_earlier_ones():
    weights, unseen = normal(16, 640), _correlated(100, seed=2)
    scales = blockwise.best_scales(weights, "w")
    inputs = compensation.Inputs(_correlated(400, seed=1))
    codes = compensation.compensated_codes(weights, scales, inputs, weights.size)
    assert codes.min() >= -8 and codes.max() <= 7
    errors = scales.dequantize(codes) - weights, _error(weights, scales)
    compensated, nearest = (np.square(unseen @ error.T).sum() for error in errors)
    assert compensated < nearest / 4


def test_pruned_weights_stay_zero():
    weights = normal(16, 640) * (normal(16, 640, seed=1) > 0)
    scales = blockwise.best_scales(weights, "w")
    inputs = compensation.Inputs(_correlated(64, seed=2))
    codes = compensation.compensated_codes(weights, scales, inputs, weights.size)
    assert not codes[weights == 0].any()


def test_weights_that_have_4_bits_keep_their_values():
    codes = np.random.default_rng(0).integers(-8, 8, (16, 64)) // np.arange(1, 17)[:, None]
    weights = (codes * np.float16(np.abs(normal(16, 1)) + 0.1).astype(float)).astype(np.float32)
    assert not _error(weights, blockwise.best_scales(weights, "w")).any()


def test_samples_make_it_better_on_other_inputs():
    samples, held_out = (list(_correlated(320, seed).reshape(-1, 16, 640) + 3) for seed in (1, 2))
    source = tflite_of(lambda b, x: layer(b, x, normal(16, 640)), samples[0])
    plain = tucano.convert(source, quantize="int4").data
    fitted = tucano.convert(source, quantize="int4", calibration=samples, min_snr=None).data
    assert stored_types(plain) == stored_types(fitted) == ["int4"]
    assert decibels(source, fitted, held_out) > decibels(source, plain, held_out) + 6


def test_a_block_of_zeros_has_a_positive_scale():
    weights, x = normal(16, 128), normal(4, 128, seed=1)
    weights[::2, :32], weights[1::2, 32:64] = 0.0, -0.0
    source = tflite_of(lambda b, x: layer(b, x, weights), x)
    assert decibels(source, tucano.convert(source, quantize="int4").data, [x]) > 19


def test_a_layer_that_flattens_its_input_is_fitted_too():
    samples, held_out = (list(_correlated(160, seed).reshape(-1, 8, 10, 64) + 3) for seed in (1, 2))
    weights = normal(16, 640)
    source = tflite_of(lambda b, x: b.add(ops.FullyConnected(x, b.constant(weights))), samples[0])
    plain = tucano.convert(source, quantize="int4").data
    fitted = tucano.convert(source, quantize="int4", calibration=samples, min_snr=None).data
    assert decibels(source, fitted, held_out) > decibels(source, plain, held_out) + 6


def test_fitting_a_tied_layer_spares_the_lookup():
    def model(b, ids):
        table = b.constant(normal(500, 64))
        rows = b.gather(table, ids)
        return rows, layer(b, b.tanh(rows) * np.float32([30] * 2 + [1] * 62), table) * 1e-6

    source = tflite_of(model, IDS[0])
    samples = token_ids(12, seed=1)
    data = tucano.convert(source, quantize="int4", calibration=samples, min_snr=None).data
    assert stored_types(data) == ["int4"]
    assert decibels(source, data, IDS) > 19


@pytest.mark.parametrize(
    ("shape", "size", "stored"),
    [
        ((33, 32), 1, "int4"),
        ((32, 48), 1, "int8"),
        ((3, 512), 1, "int8"),
        ((32, 64), 1e7, "int8"),
        ((32, 64), 1e-7, "int8"),
    ],
)
def test_what_the_kernels_cannot_take_in_blocks_gets_8_bits(shape, size, stored):
    x = normal(4, shape[1], seed=1)
    source = tflite_of(lambda b, x: layer(b, x, normal(*shape) * size), x)
    data = tucano.convert(source, quantize="int4").data
    assert stored_types(data) == [stored]
    assert decibels(source, data, [x]) > (19 if stored == "int4" else 35)


@pytest.mark.thorough
def test_shared_weights_inside_and_outside_a_loop():
    def model(b, x):
        weights = b.constant(normal(64, 64, seed=3) / 32)

        def step(i, h):
            return [i + 1, b.add(ops.Tanh(layer(b, h + 4, weights) + x))]

        start = [b.constant(0), layer(b, x, weights)]
        return b.while_loop(lambda i, h: i < 30, step, start)[1]

    samples, held_out = list(normal(12, 4, 64, seed=1)), list(normal(4, 4, 64, seed=2))
    source = tflite_of(model, samples[0])
    plain = tucano.convert(source, quantize="int4").data
    fitted = tucano.convert(source, quantize="int4", calibration=samples, min_snr=None).data
    assert stored_types(fitted) == ["int4"]
    assert decibels(source, fitted, held_out) > decibels(source, plain, held_out) + 6


def test_convolutions_and_odd_tables_get_8_bits():
    def model(b, ids):
        rows = b.gather(b.constant(normal(500, 33)), ids)
        return networks.conv(b, b.reshape(rows[..., :32], [1, 2, 4, 32]), 32)

    source = tflite_of(model, IDS[0])
    data = tucano.convert(source, quantize="int4").data
    assert stored_types(data) == ["int8", "int8"]
    assert decibels(source, data, IDS) > 33


@pytest.mark.parametrize("runtime", ["micro", "ethos-u", "2.13"])
def test_targets_without_the_kernels_refuse(runtime):
    with pytest.raises(tucano.UnsupportedError, match=r"has no (hybrid|blockwise)"):
        tucano.convert(MODEL, quantize="int4", target_runtime=runtime)


def test_the_command_writes_a_file_that_reads_back(tmp_path):
    (source := tmp_path / "float.tflite").write_bytes(MODEL)
    succeeds("convert", source, "-o", small := tmp_path / "small.tflite", "--quantize", "int4")
    data = small.read_bytes()
    assert stored_types(data) == ["int4", "int4"] and len(data) < 0.155 * len(MODEL)
    assert decibels(MODEL, data, IDS) > 17
    assert "int4" in succeeds("inspect", small)
    again = tucano.convert(small).data
    assert len(again) <= len(data)
    assert_close(run_tflite(again, [IDS[0]]), run_tflite(data, [IDS[0]]), 0)
    succeeds("convert", small, "-o", source, "--target-runtime", "2.13")
    assert decibels(data, source.read_bytes(), IDS) > 35


@pytest.mark.thorough
def test_the_drop_in_layer():
    module = tf.Module()
    module.weights = tf.Variable(normal(64, 32))
    function = tf.function(lambda x: x @ module.weights, autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec([4, 64]))
    converter = lite.TFLiteConverter.from_concrete_functions([traced], module)
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = ["int4"]
    assert stored_types(converter.convert()) == ["int4"]
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS_INT8]
    with pytest.raises(tucano.UsageError, match="float activations"):
        converter.convert()


@pytest.mark.thorough
def test_it_verifies_and_is_exported():
    data = tucano.convert(MODEL, quantize="int4", verify=True).data
    (got,) = run_graph_def(export_graph_def(data), [[IDS[0]]], 1)
    assert_close(got, run_tflite(data, [IDS[0]]), 2e-2)
