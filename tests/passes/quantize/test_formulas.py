"""The steps of a formula are known by their mark, and stay in float together."""

import re

import numpy as np
import pytest

import tucano
from tests.passes.quantize.test_plan import INT8, follow
from tests.passes.quantize.test_schemes import quantized, samples, signal_to_noise
from tests.support import build_model
from tests.support.keras import both, build, saved, seed_weights
from tests.support.lite import to_tflite
from tests.support.networks import conv
from tests.support.stages import prepare_tflite
from tucano import ops
from tucano.ir.clone import clone
from tucano.passes.legalize import legalize
from tucano.passes.optimize import optimize
from tucano.passes.quantize import Plan
from tucano.targets.litert import LiteRT

X = np.zeros((2, 8), np.float32)


def marks(model):
    return [op.formula for op in model.ops()]


def test_each_decomposed_op_gets_a_mark_of_its_own_that_a_clone_keeps():
    def function(b, x):
        b.origins = ("twice",)
        return b.sin(b.add(ops.Softplus(b.add(ops.Erf(x)))))

    model = build_model(function, X)
    legalize(model, LiteRT())
    *steps, sine = marks(model)
    assert sine is None
    assert None not in steps
    assert len(set(steps)) == 2
    assert marks(clone(model)) == marks(model)


def test_a_step_that_takes_in_an_activation_stays_a_step():
    def function(b, x):
        with b.one_formula():
            y = b.sin(x) + x
        return b.relu(y)

    model = build_model(function, X)
    optimize(model, LiteRT())
    sine, add = marks(model)
    assert sine is add is not None


@pytest.mark.parametrize(("is_formula", "floats"), [(True, {"SIN", "TANH"}), (False, {"SIN"})])
def test_a_shared_origin_makes_no_formula(is_formula, floats):
    def wave(b, x):
        b.origins = ("layer",)
        return b.tanh(b.sin(x))

    def function(b, x):
        if not is_formula:
            return conv(b, wave(b, x), 4)
        with b.one_formula():
            return conv(b, wave(b, x), 4)

    plan = Plan(INT8)
    follow(plan, function)
    assert {op.name for op in plan.reasons} == floats


@pytest.mark.parametrize("runtime", [None, "micro"])
def test_arithmetic_that_a_file_spells_out_is_no_formula(runtime):
    def function(b, x):
        t = b.sigmoid(conv(b, x, 8))
        return conv(b, ((((t * 0.02 + 0.1) * t + 0.2) * t + 0.3) * t + 0.5) * t + 0.1, 4, "last")

    source, result = quantized(function, integer_only=True, target_runtime=runtime)
    assert result.data == quantized(function, target_runtime=runtime)[1].data
    assert signal_to_noise(source, result.data) > 30


@pytest.mark.parametrize("kind", [ops.Erf, ops.Softplus])
def test_an_approximation_is_found_again_in_a_tflite(kind):
    model = build_model(lambda b, x: conv(b, b.add(kind(conv(b, x, 8))), 4, "last"), samples()[0])
    prepare_tflite(model, LiteRT())
    result = tucano.convert(to_tflite(model), quantize="int8", calibration=samples(), min_snr=None)
    assert result.result.operators["QUANTIZE"] == result.result.operators["DEQUANTIZE"] == 2
    assert {x.op for x in result.quantization.layers if x.precision == "int8"} == {"CONV_2D"}


def kept_with(K, function, kind, folder):
    """The kinds of op that stay in float because an op of this kind does."""
    model = build(K, function, (1, 8))
    seed_weights(model)
    options = {"quantize": "int8", "calibration": samples((1, 8)), "keep_float": kind}
    notices = tucano.convert(saved(model, folder), **options).notices
    return set(re.findall(r"(\w+): another step", "\n".join(notices)))


@both
def test_a_keras_activation_is_a_formula_apart_from_its_layer(K, tmp_path):
    layer = K.layers.Dense(8, "swish")
    assert kept_with(K, layer, "LOGISTIC", tmp_path) == {"MUL"}
    assert kept_with(K, layer, "FULLY_CONNECTED", tmp_path) == set()


@both
def test_the_statistics_of_a_keras_normalization_are_a_formula(K, tmp_path):
    assert {"MEAN", "ADD", "MUL"} <= kept_with(K, K.layers.LayerNormalization(), "RSQRT", tmp_path)


@both
def test_keras_layers_that_share_a_name_share_no_formula(K, tmp_path):
    def function(x):
        for activation in "swish", "tanh":
            x = K.Sequential([K.layers.Activation(activation, name="same")])(x)
        return x

    assert kept_with(K, function, "LOGISTIC", tmp_path) == {"MUL"}
