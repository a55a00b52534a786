"""An integer input reads raw pixels as the metadata beside it says."""

import re

import numpy as np
import pytest

import tucano
from tests.support import assert_close, build_model, random_array, run_tflite, to_tflite
from tests.support.lite import interpreter
from tucano.errors import UsageError

# Dim pictures, whose own range is not that of the pixels.
SAMPLES = (random_array((12, 4, 4, 3), low=20, high=150) - 127.5) / 127.5
PIXELS = np.random.default_rng(0).integers(20, 150, (1, 4, 4, 3)).astype("u1")
FLOAT = to_tflite(build_model(lambda b, x: b.mean(x * x, [1, 2]), SAMPLES[:1]))
STATED = {"input_mean": [127.5], "input_std": [127.5]}
(KEY,) = [x.name for x in tucano.inspect(FLOAT).signatures[0].inputs]


def quantized(source=FLOAT, **options):
    defaults = {"quantize": "int8", "io_type": ("uint8", "float32"), "calibration": SAMPLES}
    return tucano.convert(source, **defaults | options)


def assert_reads_pixels(data, pixels=PIXELS):
    expected = run_tflite(FLOAT, [(PIXELS.astype("f4") - 127.5) / 127.5])
    assert_close(run_tflite(data, [pixels]), expected, 0.02)


@pytest.mark.parametrize(
    "options",
    [
        STATED,
        STATED | {"quantize": "uint8"},
        STATED | {"input_mean": [127.5] * 3},
        STATED | {"input_stats": {KEY: (128, 128)}},
    ],
)
def test_a_uint8_input_takes_raw_pixels(options):
    assert_reads_pixels(quantized(**options).data)


def test_the_metadata_of_a_float_model_counts_when_it_is_quantized_later():
    assert_reads_pixels(quantized(tucano.convert(FLOAT, **STATED).data).data)


def test_an_int8_input_takes_pixels_less_128_and_gets_a_warning():
    conversion = quantized(io_type=("int8", "float32"), **STATED)
    assert_reads_pixels(conversion.data, (PIXELS - 128.0).astype("i1"))
    assert any("only as uint8 or float32" in warning for warning in conversion.warnings)


def test_a_float_input_keeps_its_calibrated_range_and_may_have_a_mean_for_each_channel():
    data = quantized(io_type=("float32", "uint8"), input_mean=[1, 2, 3]).data
    assert interpreter(data).get_input_details()[0]["dtype"] == np.float32
    assert tucano.inspect(data).metadata["inputs"][0]["mean"] == [1, 2, 3]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"input_mean": [120, 125, 130]}, "for each channel"),
        ({"input_mean": [-1]}, "no uint8 encoding"),
        ({"input_mean": [0.5], "input_std": [0.5]}, "not pixels normalized"),
        ({"calibration": SAMPLES * 127.5 + 127.5}, "not pixels normalized"),
        ({"input_stats": {KEY: (0, 255)}}, r"input_mean=\[0.0\]` `input_std=\[255.0\]"),
        ({"input_stats": {KEY: (0, 255)}, "quantize": None, "calibration": None}, "raw pixels"),
    ],
)
def test_what_no_encoding_can_agree_with_is_refused(options, words):
    with pytest.raises(UsageError, match=words):
        quantized(**STATED | options)


def test_a_quantized_model_takes_only_the_mean_and_std_that_it_has():
    data = quantized().data
    with pytest.raises(UsageError, match="raw pixels") as refused:
        tucano.convert(data, **STATED)
    mean, std = re.findall(r"=\[(.*?)\]", refused.value.remedy)
    described = tucano.convert(data, input_mean=[float(mean)], input_std=[float(std)])
    assert not described.warnings
    assert_close(run_tflite(described.data, [PIXELS]), run_tflite(data, [PIXELS]), 0)
