"""Norms on integers, and the forms that keep a transformer's graph whole."""

import re

import numpy as np
import pytest

import tucano
from tests.passes.quantize.test_masks import (
    FORMS,
    attention,
    batches,
    decibels,
    quantize,
    softmax,
)
from tests.passes.quantize.test_microcontrollers import decibels_in_micro
from tests.passes.quantize.test_schemes import float_tensors
from tests.support import build_model, lite_ops, run_tflite
from tests.support.compiled import needs_gpu, run_compiled
from tests.support.lite import interpreter, to_tflite
from tests.support.marks import thorough
from tests.support.models import evaluate, op_counts
from tests.support.networks import bias, dense, tflite_of, weights
from tests.support.stages import prepare_tflite
from tucano import ops
from tucano.backends.tflite.writer import write_tflite
from tucano.ir import DType, Symbol, TensorType
from tucano.lib.normalization import standardize
from tucano.passes.quantize import Plan, Quantizer
from tucano.passes.quantize.plan import SCHEMES
from tucano.passes.quantize.residual_means import centre_in_weights
from tucano.targets.litert import LiteRT

WIDTH = 128


def rows(count, seed, quietest=1.0, outlier=0.0):
    """Rows of unlike sizes, with one channel that stands out."""
    x = np.random.default_rng(seed).uniform(-1, 1, (count, 1, 8, WIDTH))
    x[..., 5] += outlier
    return [[np.float32(each * np.geomspace(1, quietest, 8)[:, None])] for each in x]


def layer_norm(b, x, epsilon=1e-6):
    return standardize(b, x, [2], epsilon)


def rms_norm(b, x):
    return x * b.rsqrt(b.mean(b.square(x), [2], True) + 2e-3)


def unit_length(b, x):
    return x * b.rsqrt(b.maximum(b.sum(b.square(x), [2], True), 0.3))


def over_time(b, x):
    return b.transpose(standardize(b, b.transpose(x, [0, 2, 1]), [1], 1e-6), [0, 2, 1])


@pytest.mark.parametrize(
    ("norm", "scheme", "options", "least"),
    [
        (layer_norm, "int8", {"quietest": 0.04}, 22),
        (layer_norm, "int8", {"quietest": 0.5, "outlier": 12}, 25),
        (layer_norm, "int16x8", {"quietest": 0.01}, 46),
        *thorough(
            (rms_norm, "int8", {"quietest": 0.04}, 27),
            (unit_length, "int8", {"quietest": 0.04}, 27),
            (unit_length, "int16x8", {"quietest": 0.01}, 55),
            (over_time, "int8", {"quietest": 0.04}, 22),
        ),
    ],
)
def test_a_norm_keeps_its_quiet_rows(norm, scheme, options, least):
    samples = rows(12, 0, **options)
    source = tflite_of(norm, *samples[0])
    data = quantize(source, samples, scheme, integer_only=True)
    assert len(float_tensors(data)) == 2
    assert scheme != "int8" or all(
        t["dtype"] != np.int16 for t in interpreter(data).get_tensor_details()
    )
    assert decibels(source, data, rows(4, 1, **options)) > least


def test_quiet_rows_are_saved_although_the_loud_ones_meet_the_goal():
    def uneven(count, seed):
        return [[x * np.float32([1] * 7 + [0.03])[:, None]] for (x,) in rows(count, seed)]

    source = tflite_of(
        lambda b, x: layer_norm(b, b.matmul(x, weights(b, WIDTH, 32))), *rows(1, 0)[0]
    )
    result = tucano.convert(source, quantize="int8", calibration=uneven(16, 0), min_snr=12)
    (x,) = uneven(1, 1)
    np.testing.assert_allclose(run_tflite(result.data, x)[0], run_tflite(source, x)[0], atol=0.08)


def test_a_norm_of_even_rows_stays_plain():
    samples = rows(12, 0)
    counts = lite_ops(quantize(tflite_of(layer_norm, *samples[0]), samples))
    assert (counts["RSQRT"], counts["BATCH_MATMUL"], counts["ADD"]) == (1, 0, 0)


def test_a_norm_with_an_open_length():
    source = to_tflite(build_model(layer_norm, TensorType(DType.FLOAT32, (1, Symbol(), WIDTH))))
    data = quantize(source, rows(12, 0, 0.04))
    assert decibels(source, data, [[x[:, :7]] for (x,) in rows(4, 1, 0.04)]) > 22


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("runtime", "scheme", "least"), [("micro", "int8", 22), ("ethos-u", "int16x8", 50)]
)
def test_those_forms_run_in_micro(runtime, scheme, least):
    samples = rows(12, 0, 0.04)
    source = tflite_of(layer_norm, *samples[0])
    options = {"integer_only": True, "io_type": scheme.removesuffix("x8")}
    data = quantize(source, samples, scheme, target_runtime=runtime, **options)
    assert decibels_in_micro(source, data, [x for (x,) in rows(4, 1, 0.04)]) > least


def stream(b, x, is_read=False, is_pruned=False):
    matrix = weights(b, 16, 16).array * (np.tri(16, dtype=np.float32) if is_pruned else 1)
    x = b.matmul(x, b.constant(matrix)) + bias(b, 16)
    x = x + dense(b, layer_norm(b, x), 16)
    return layer_norm(b, x) * x if is_read else layer_norm(b, x)


@pytest.mark.parametrize(("options", "left"), [({}, 0), ({"is_read": 1}, 2), ({"is_pruned": 1}, 2)])
def test_the_means_of_a_stream_move_into_its_weights(options, left):
    x = batches(1, 0)[0][0]
    model = build_model(lambda b, x: stream(b, x, **options), x)
    (wanted,) = evaluate(model, [x])
    centre_in_weights(model.main, Plan(SCHEMES["int8"]))
    assert op_counts(model).get("SUB", 0) == left
    np.testing.assert_allclose(evaluate(model, [x])[0], wanted, atol=1e-5)


def encoder(b, x, mask):
    stable = attention(lambda b, s, m: softmax(b, s + (1 - m) * -1e4 + 1e-9))
    x = layer_norm(b, x + stable(b, x, mask)) * (bias(b, 16) + 1)
    y = dense(b, b.add(ops.Gelu(dense(b, x, 32, seed=4))), 16, seed=5)
    return dense(b, layer_norm(b, x + y), 16, seed=6)


def pooled(b, x, mask):
    mask = b.cast(mask, DType.FLOAT32)
    return b.matmul(mask, encoder(b, x, mask)) / b.sum(mask, -1, True)


@pytest.mark.thorough
@needs_gpu
def test_these_forms_are_right_on_the_gpu():
    def function(b, x, mask):
        mask = b.cast(mask, DType.FLOAT32)
        y = attention(FORMS["shifted rows"])(b, layer_norm(b, x), mask)
        return y / b.sum(mask, -1, True)

    sizes = np.geomspace(1, 0.05, 12, dtype=np.float32)[:, None]
    samples = [[x * sizes, mask] for x, mask in batches(12, 0, dtype=np.int32)]
    source = tflite_of(function, *samples[0])
    data = quantize(source, samples, integer_only=True)
    assert lite_ops(data)["RSQRT"] == 3
    wanted = [run_tflite(source, x) for x in samples[:4]]
    on_cpu = [run_tflite(data, x) for x in samples[:4]]
    on_gpu = run_compiled(data, samples[:4], wanted, gpu=True).calls
    noise, usual = (np.square(np.subtract(found, wanted)).sum() for found in (on_gpu, on_cpu))
    assert noise < 1.5 * usual


@pytest.mark.thorough
@pytest.mark.parametrize("types", [("int8", "int16x8"), ("int8", "dynamic", "float16")])
def test_any_mixture_of_precisions_is_as_good_as_the_narrowest(types):
    samples, rng = batches(12, 0, dtype=np.int32), np.random.default_rng(0)
    plan = Plan(SCHEMES["int8"], integer_only="int16x8" in types)
    quantizer = Quantizer(plan, samples, LiteRT(), write_tflite)

    def mix(model):
        for op in model.ops():
            plan[op] = SCHEMES[rng.choice(types)]
        quantizer(model)

    model = build_model(pooled, *samples[0])
    prepare_tflite(model, LiteRT(), quantizer=mix)
    data = to_tflite(model)
    assert len(float_tensors(data)) == 2 or not plan.integer_only
    assert decibels(tflite_of(pooled, *samples[0]), data, batches(4, 1, dtype=np.int32)) > 26


def parts(data):
    lite = interpreter(data, xnnpack=True)
    lite.allocate_tensors()
    return sum(op["op_name"] == "DELEGATE" for op in lite._get_ops_details())


def test_xnnpack_leaves_only_what_it_has_no_integer_kernel_for():
    samples = batches(16, 0)
    source = tflite_of(encoder, *samples[0])
    result = tucano.convert(source, quantize="int8", calibration=samples)
    assert len(float_tensors(result.data)) == 3
    assert parts(result.data) == 5  # around a softmax, two roots and a GELU
    assert decibels(source, result.data, batches(4, 1)) > 24

    (notice,) = [text for text in result.notices if "XNNPACK" in text]
    assert "keep_float" in notice
    kinds = set(re.findall("[A-Z]{4,}", notice)) - {"XNNPACK"}
    whole = tucano.convert(source, quantize="int8", calibration=samples, keep_float=sorted(kinds))
    assert parts(whole.data) == 1
    assert not any("XNNPACK" in text for text in whole.notices)


def test_a_transformer_that_has_to_be_widened_is_one_part():
    samples = batches(16, 0)
    source = tflite_of(encoder, *samples[0])
    data = tucano.convert(source, quantize="int8", calibration=samples, min_snr=33).data
    assert parts(data) == 1
    assert decibels(source, data, batches(4, 1)) > 31
