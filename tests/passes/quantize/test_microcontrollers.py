"""Integer models for Micro: dense layers' scales, recurrent layers, GELU and layer norm."""

from __future__ import annotations

import math

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tucano
from tests.passes.quantize.test_plan import INT8, follow, noise_of
from tests.passes.quantize.test_schemes import float_tensors, quantized, samples, signal_to_noise
from tests.support import lite_ops, run_tflite
from tests.support.arrays import least_decibels
from tests.support.models import build_model, evaluate, op_counts
from tests.support.networks import bias, conv, dense, lstm, named, tflite_of, weights
from tests.support.runtimes import real_results_in_micro
from tucano import ops
from tucano.compat import lite
from tucano.lib.normalization import standardize
from tucano.passes.quantize import Plan
from tucano.passes.quantize.gelu import approximate_gelu
from tucano.targets.litert import LiteRT
from tucano.targets.target import objects_to

ROW, STEPS = (1, 32), (1, 12, 8)
SCHEMES = pytest.mark.parametrize(("scheme", "least"), [("int8", 25), ("int16x8", 38)])


def for_micro(function, scheme, shape, **options):
    options |= {"io_type": scheme.removesuffix("x8"), "integer_only": True}
    return quantized(function, scheme, shape, **{"target_runtime": "micro"} | options)


def decibels_in_micro(source, data, held_out):
    wanted = np.stack([run_tflite(source, [x])[0] for x in held_out])
    return least_decibels(wanted, real_results_in_micro(data, held_out))


def scale_counts(data, builtin=schema.BuiltinOperator.FULLY_CONNECTED):
    model = schema.ModelT.InitFromPackedBuf(data)
    (graph,) = model.subgraphs
    layers = [
        o for o in graph.operators if model.operatorCodes[o.opcodeIndex].builtinCode == builtin
    ]
    return [len(graph.tensors[op.inputs[1]].quantization.scale) for op in layers]


def even(b, x):
    return dense(b, b.relu(dense(b, x, 32, "first")), 8, "last", seed=3)


def uneven(b, x):
    """One channel of the middle layer has huge weights, and never fires."""
    matrix, shifts = weights(b, 32, 32).array.copy(), np.zeros(32, np.float32)
    matrix[0], shifts[0] = matrix[0] * 100, -1000
    x = b.tanh(dense(b, x, 32, "first"))
    middle = ops.FullyConnected(x, b.constant(matrix), b.constant(shifts), ops.Activation.RELU)
    return dense(b, named(b, "middle", middle), 8, "last", seed=3)


@SCHEMES
def test_even_dense_layers_get_one_scale(scheme, least):
    source, result = for_micro(even, scheme, ROW)
    assert scale_counts(result.data) == [1, 1]
    assert "per channel" not in str(result.notices + result.warnings)
    assert decibels_in_micro(source, result.data, samples(ROW, 8, seed=99)) > least


def test_only_the_dense_layer_that_needs_them_keeps_its_scales():
    source, result = for_micro(uneven, "int8", ROW)
    assert scale_counts(result.data) == [1, 32, 1]
    assert any("a scale per channel is kept" in notice for notice in result.notices)
    assert any("ESP-NN" in warning for warning in result.warnings)
    forced = for_micro(uneven, "int8", ROW, per_channel_dense=False)[1]
    assert scale_counts(forced.data) == [1, 1, 1]
    assert not any("ESP-NN" in warning for warning in forced.warnings)
    held_out = samples(ROW, 8, seed=99)
    kept, lost = (decibels_in_micro(source, each.data, held_out) for each in (result, forced))
    assert kept > 25 > lost


@pytest.mark.parametrize("silent", range(4))
def test_the_scales_do_not_hang_on_the_one_sample_that_is_held_out(silent):
    def lopsided(b, x):
        """The first input is always zero, and has one huge weight."""
        matrix = weights(b, 8, 32).array.copy()
        matrix[0] = np.eye(32)[0] * 100
        return named(b, "layer", ops.FullyConnected(x, b.constant(matrix)))

    data = np.stack(samples(ROW, 4))
    data[silent] = data[..., 0] = 0
    _, result = for_micro(lopsided, "int8", ROW, calibration=list(data), min_snr=None)
    assert scale_counts(result.data) == [8]


@pytest.mark.parametrize(
    ("runtime", "counts"), [("micro", [1, 32, 1]), ("ethos-u", [32, 32, 8]), (None, [32, 32, 8])]
)
def test_without_samples_the_weights_decide_and_only_on_micro(runtime, counts):
    options = {"calibration": None, "default_range": (-4, 4), "target_runtime": runtime}
    assert scale_counts(quantized(uneven, shape=ROW, **options)[1].data) == counts


def test_a_quantized_file_keeps_its_scales_with_a_warning():
    source = quantized(even, shape=ROW, calibration=None, default_range=(-4, 4))[1].data
    result = tucano.convert(source, target_runtime="micro")
    assert scale_counts(result.data) == [32, 8]
    assert "ESP-NN" in result.warnings[0]


@pytest.mark.parametrize("calibrated", [False, True])
def test_tensorflows_attribute_spares_the_convolutions(calibrated):
    def function(b, x):
        return dense(b, b.reshape(conv(b, x, 16), [1, -1]), 8)

    shape = 1, 4, 4, 16
    converter = lite.TFLiteConverter._of(tflite_of(function, samples(shape)[0]))
    converter.optimizations = [lite.Optimize.DEFAULT]
    converter.representative_dataset = (lambda: samples(shape, 4)) if calibrated else None
    converter._experimental_disable_per_channel_quantization_for_dense_layers = True
    data = converter.convert()
    assert scale_counts(data) == [1]
    assert scale_counts(data, schema.BuiltinOperator.CONV_2D) == [16]


@SCHEMES
def test_an_lstm_has_no_float_tensor_and_forgets_the_call_before(scheme, least):
    source, result = for_micro(lstm, scheme, STEPS)
    assert not float_tensors(result.data)
    assert decibels_in_micro(source, result.data, samples(STEPS, 4, seed=99)) > least
    first, _, again = real_results_in_micro(result.data, samples(STEPS, 2) + samples(STEPS, 1))
    np.testing.assert_array_equal(first, again)
    assert lite_ops(tucano.convert(result.data, target_runtime="micro").data) == lite_ops(
        result.data
    )


def test_an_integer_only_lstm_has_16_bits_on_litert_too():
    source, result = quantized(lstm, "int16x8", STEPS, integer_only=True)
    assert signal_to_noise(source, result.data, STEPS) > 38


GELUS = {
    "exact": lambda b, x: b.add(ops.Gelu(x)),
    "with tanh": lambda b, x: b.add(ops.Gelu(x, approximate=True)),
}


@SCHEMES
@pytest.mark.parametrize("name", GELUS)
def test_gelu_is_on_integers(name, scheme, least):
    def function(b, x):
        return dense(b, GELUS[name](b, dense(b, x, 32) * 3), 8, seed=3)

    source, result = for_micro(function, scheme, ROW)
    assert not float_tensors(result.data)
    assert lite_ops(result.data).total() == 7
    assert decibels_in_micro(source, result.data, samples(ROW, 8, seed=99)) > least


def spelled_out_gelu(b, x):
    return x * 0.5 * (1 + b.add(ops.Erf(x / 2**0.5)))


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (spelled_out_gelu, lambda x: x * math.erfc(-x / 2**0.5) / 2),
        (lambda b, x: b.add(ops.Erf(x)), math.erf),
        (lambda b, x: b.add(ops.Erfc(x)), math.erfc),
    ],
)
def test_the_error_function_is_approximated_within_a_thousandth(function, reference):
    x = np.linspace(-8, 8, 1001, dtype=np.float32)[None]
    model = build_model(function, x)
    assert approximate_gelu(model, Plan(INT8))
    assert not {"Erf", "Erfc", "GELU"} & set(op_counts(model))
    np.testing.assert_allclose(evaluate(model, [x])[0], np.vectorize(reference)(x), atol=1e-3)


def layer_norm(b, x):
    return standardize(b, x, [2], 1e-6) * (bias(b, 8) + 1) + bias(b, 8, seed=1)


@SCHEMES
def test_layer_norm_is_on_integers(scheme, least):
    source, result = for_micro(layer_norm, scheme, STEPS)
    assert not float_tensors(result.data)
    assert "int16" not in str(result.notices)
    assert decibels_in_micro(source, result.data, samples(STEPS, 8, seed=99)) > least


@pytest.mark.parametrize("runtime", ["micro", "ethos-u"])
def test_a_normalization_of_rows_of_unlike_sizes_gets_16_bits(runtime):
    sizes = np.geomspace(1, 0.08, 12, dtype=np.float32)[:, None]
    rows = [x * sizes for x in samples(STEPS, 32)]
    options = {"calibration": rows[:24], "target_runtime": runtime}
    source, result = for_micro(layer_norm, "int8", STEPS, **options)
    assert any("normalizations are computed in int16" in notice for notice in result.notices)
    assert decibels_in_micro(source, result.data, rows[24:]) > 25


@pytest.mark.parametrize("only_on_integers", [False, True])
def test_a_rejected_activation_is_unfused_and_its_op_quantized(only_on_integers):
    class Plain(LiteRT):
        @objects_to
        def fused(self, op: ops.Conv2D | ops.Add):
            is_rejected = op.is_quantized or not only_on_integers
            return "takes no activation" if op.activation.value and is_rejected else None

    def function(b, x):
        y = conv(b, x, 8)
        return b.relu6(y + conv(b, y, 8, seed=5))

    plan = Plan(INT8)
    data = follow(plan, function, target=Plain())
    assert not plan.reasons
    counts = lite_ops(data)
    assert (counts["QUANTIZE"], counts["DEQUANTIZE"], counts["RELU"], counts["RELU6"]) == (
        1,
        1,
        2,
        1,
    )
    assert noise_of(data, function) > 30
