"""Masks and other comparisons on integers."""

import numpy as np
import pytest

import tucano
from tests.passes.quantize.test_schemes import float_tensors
from tests.support import run_tflite
from tests.support.networks import tflite_of, weights
from tests.support.runtimes import real_results_in_micro, run_in_micro
from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType

SCHEMES = pytest.mark.parametrize("scheme", ["int8", "int16x8"])
# No two are within a step of each other, and -0.37 falls between two steps.
LEVELS = np.float32([[-1, -0.37, -0.03, 0, 0.03, 0.5, 0.9, 1.3]])


def on_integers(source, scheme, samples, **options):
    options = {"integer_only": True, "target_runtime": "micro"} | options
    io_type = scheme.removesuffix("x8")
    return tucano.convert(source, quantize=scheme, calibration=samples, io_type=io_type, **options)


def assert_like_the_source(source, data, x, tolerance=0.01):
    (found,) = real_results_in_micro(data, [x])
    np.testing.assert_allclose(found, run_tflite(source, [x])[0], atol=tolerance)


def comparing(size):
    """A model that stacks masks, and its input."""
    x = LEVELS * np.float32(size)

    def compare(b, v):
        filler, beyond = b.constant(x[0, 1]), b.constant(x.max() * 50)
        masks = [b.add(ops.NotEqual(v, filler)), b.add(ops.Equal(v, beyond)), v > 0, v < beyond]
        masks += [b.cast(v, DType.BOOL), v <= v * 0.1 + 0.2 * size]
        return b.cast(b.concat(masks, 0), DType.FLOAT32)

    return tflite_of(compare, x), x


@SCHEMES
@pytest.mark.parametrize("size", [0.01, 1, 1000])
def test_comparisons_hold_at_any_scale(scheme, size):
    source, x = comparing(size)
    data = on_integers(source, scheme, [x]).data
    assert not float_tensors(data)
    assert_like_the_source(source, data, x)


@pytest.mark.parametrize(("scheme", "size"), [("int8", 1000), ("uint8", 0.01), ("int16x8", 1)])
def test_they_do_on_litert_too(scheme, size):
    source, x = comparing(size)
    options = {"integer_only": True, "io_type": "float32", "calibration": [x]}
    data = tucano.convert(source, quantize=scheme, **options).data
    for xnnpack in False, True:
        np.testing.assert_array_equal(run_tflite(data, [x], xnnpack), run_tflite(source, [x]))


@pytest.mark.parametrize("runtime", ["micro", "ethos-u"])
def test_a_mask_value_is_found_in_an_integer_input_by_a_float_comparison(runtime):
    def mask(b, v):
        return b.select(b.add(ops.Equal(v, b.constant(LEVELS[0, 1]))), v + 1, v)

    source = tflite_of(mask, LEVELS)
    data = on_integers(source, "int8", [LEVELS], integer_only=False, target_runtime=runtime).data
    assert_like_the_source(source, data, LEVELS, 0.03)


def test_a_mask_is_looked_up_without_floats():
    def pick(b, v):
        return b.select(
            b.gather(v > 0.1, b.add(ops.ArgMax(v, b.constant(1), DType.INT32)), 1), v, -v
        )

    data = on_integers(source := tflite_of(pick, LEVELS), "int8", [LEVELS]).data
    assert not float_tensors(data)
    assert_like_the_source(source, data, LEVELS, 0.03)


def test_an_embedding_has_8_bit_weights_beside_16_bit_activations():
    ids = np.int32([[3, 0, 7, 3]])
    source = tflite_of(lambda b, x: b.tanh(b.gather(weights(b, 8, 6), x, 0) + 0.1), ids)
    data = on_integers(source, "int16x8", [ids]).data
    assert not float_tensors(data)
    (found,) = run_in_micro(data, [ids], 1)
    np.testing.assert_allclose(found / 32768, run_tflite(source, [ids])[0], atol=0.01)


@SCHEMES
@pytest.mark.parametrize("size", [1, 30_000])
@pytest.mark.parametrize("runtime", ["micro", None])
def test_a_cast_to_float_is_looked_up_and_saturates(scheme, size, runtime):
    counts = np.int32([[3, 0, 7, -2]]) * size
    source = tflite_of(lambda b, x: b.tanh(b.cast(x, DType.FLOAT32) / (3 * size)), counts)
    data = on_integers(source, scheme, [counts], target_runtime=runtime).data
    assert not float_tensors(data)
    counts[0, 2] = 2**31 - 1
    (found,) = run_in_micro(data, [counts], 1) if runtime else run_tflite(data, [counts])
    step = 2.0 ** (1 - 8 * found.itemsize)
    np.testing.assert_allclose(found * step, run_tflite(source, [counts])[0], atol=0.03)


def test_a_cast_from_float_is_refused_and_can_be_allowed():
    source = tflite_of(lambda b, x: b.cast(b.tanh(x) * 8, DType.INT32), LEVELS)
    with pytest.raises(UnsupportedError, match="1 CAST: one side of it is float32"):
        on_integers(source, "int8", [LEVELS])
    assert float_tensors(on_integers(source, "int8", [LEVELS], keep_float=["CAST"]).data)
