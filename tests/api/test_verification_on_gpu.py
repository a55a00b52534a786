"""`--verify` for the GPU target."""

import pytest

import tucano
from tests.support import networks
from tests.support.compiled import needs_gpu
from tests.support.float16 import normal

X = normal(1, 6, 6, 1)


def _verify(function, **options):
    source = networks.tflite_of(function, X)
    return tucano.convert(source, target_runtime="gpu", verify=True, **options).verification


@needs_gpu
def test_it_runs_in_both_precisions():
    verification = _verify(networks.classifier)
    assert verification.passed and not verification.skipped
    assert "on the GPU in float32 and float16" in verification.candidate


@pytest.mark.thorough
@needs_gpu
def test_an_overflow_fails_in_float16_alone():
    with pytest.raises(tucano.VerificationError, match="only on the GPU in float16") as caught:
        _verify(lambda b, x: b.log(b.abs(b.exp(x * 30) - 0.5)))
    assert "enforce_f32" in caught.value.remedy


@pytest.mark.thorough
def test_without_a_driver_it_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "none.json"))
    verification = _verify(networks.classifier)
    assert verification.passed
    assert "GPU" not in verification.candidate
    (skipped,) = verification.skipped
    assert "no Vulkan driver" in skipped
