import numpy as np

import tucano
from tests.support import random_array
from tests.support.networks import dense, tflite_of
from tucano.passes.quantize.search.judge import Judge


def test_logits_that_saturate_under_a_sigmoid_are_no_noise(monkeypatch):
    def detector(b, x):
        return b.sigmoid(dense(b, x, 16) + b.constant(np.float32([0, -60] * 8)))

    def measure(judge, candidate, original=Judge.measure):
        verdicts.append(original(judge, candidate))
        return verdicts[-1]

    verdicts, samples = [], [random_array((1, 16), seed=seed) for seed in range(16)]
    monkeypatch.setattr(Judge, "measure", measure)
    tucano.convert(tflite_of(detector, samples[0]), quantize="int8", calibration=samples)
    assert len(verdicts[0].ratios) == 2
    assert min(verdicts[0].ratios.values()) > 25
