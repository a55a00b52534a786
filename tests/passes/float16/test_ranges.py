"""`--calibration` for the GPU names what leaves float16's range."""

import numpy as np
import pytest

import tucano
from tests.support import networks
from tests.support.float16 import normal
from tucano import ops

X = normal(1, 8)


def _network(b, x):
    y = networks.named(b, "squares", ops.Square(networks.dense(b, x, 8)))
    return networks.named(b, "total", ops.Sin(networks.named(b, "twice", ops.Add(y, b.abs(x)))))


def _convert(samples, **options):
    source = networks.tflite_of(_network, X)
    return tucano.convert(source, target_runtime="gpu", calibration=samples, **options)


@pytest.mark.parametrize("scheme", [None, pytest.param("int8", marks=pytest.mark.thorough)])
def test_it_names_the_tensor_and_those_that_follow(scheme):
    options = {"quantize": scheme, "min_snr": None} if scheme else {}
    warnings = _convert(iter([X, X * 1000]), **options).warnings
    assert "SQUARE 'squares' reaches" in warnings[0]
    assert "as a consequence: 'twice'" in warnings[1]
    assert any("quantized tensor" in text for text in warnings) == (scheme == "int8")


def test_it_says_when_all_fits():
    conversion = _convert([X, X * 2])
    assert not conversion.warnings
    assert "on 2 samples, every tensor stays within float16's range" in conversion.notices


def _warnings_of_attention(**options):
    def function(b, x):
        causal = np.where(np.tri(8), 0, -1e9).astype(np.float32)
        return b.add(ops.Softmax(networks.dense(b, x, 8) + causal))

    samples = [normal(8, 8, seed=seed) for seed in range(4)]
    source = networks.tflite_of(function, samples[0])
    return tucano.convert(source, target_runtime="gpu", calibration=samples, **options).warnings


@pytest.mark.parametrize("scheme", [None, pytest.param("int8", marks=pytest.mark.thorough)])
def test_a_mask_is_no_finding(scheme):
    assert not _warnings_of_attention(quantize=scheme)


@pytest.mark.thorough
def test_integers_alone_say_what_they_forgo():
    warning, *_ = _warnings_of_attention(quantize="int8", integer_only=True)
    assert "`integer_only=True` leaves out" in warning and "mask" in warning


def test_an_input_that_is_too_small():
    (warning,) = _convert([X * np.float32(1e-6)]).warnings
    assert "the input 'in0' stays below" in warning


def test_other_targets_have_no_use_for_samples_without_a_scheme():
    with pytest.raises(tucano.UsageError, match="without a scheme"):
        tucano.convert(networks.tflite_of(_network, X), calibration=[X])
