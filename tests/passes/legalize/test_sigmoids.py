"""XNNPACK's fault shows only with AVX-512, so these look at the operators too."""

import numpy as np
import pytest
import tensorflow as tf

import tucano
from tests.support import lite_ops, run_tflite
from tests.support.arrays import random_array
from tests.support.tensorflow import check_against_tensorflow

X, WEIGHTS = random_array((2, 6)), random_array((6, 6), seed=1)
KEPT = np.float32([[1, 0, 1, 1, 0, 0], [0, 1, 1, 0, 1, 1]])
MASKED = {
    "added": lambda x, kept: tf.sigmoid(x + (1 - kept) * -1e30),
    "selected and scaled": lambda x, kept: tf.sigmoid(tf.where(kept > 0, x, -3e38) / 4),
    "raised": lambda x, kept: tf.sigmoid(tf.transpose(x + kept * 1e30)),
    "in a bias": lambda x, kept: tf.sigmoid(x @ WEIGHTS + KEPT[0] * -1e30) * kept,
    "in a branch": lambda x, kept: tf.sigmoid(
        tf.cond(kept[0, 0] > 0, lambda: x - kept * 1e30, lambda: x)
    ),
}
UNMASKED = {
    "a small mask": lambda x, kept: tf.sigmoid(x + (1 - kept) * -1e9),
    "behind a softmax": lambda x, kept: tf.sigmoid(tf.nn.softmax(x + (1 - kept) * -1e30)),
}


@pytest.mark.parametrize("name", MASKED)
def test_a_huge_mask_is_clipped_once(name):
    data = check_against_tensorflow(MASKED[name], X, KEPT)
    assert lite_ops(data)["MINIMUM"] == lite_ops(tucano.convert(data).data)["MINIMUM"] == 1


@pytest.mark.parametrize("name", UNMASKED)
def test_other_sigmoids_stay(name):
    assert "MINIMUM" not in lite_ops(check_against_tensorflow(UNMASKED[name], X, KEPT))


@pytest.mark.parametrize("scheme", ["int8", "dynamic", "float16"])
def test_a_masked_sigmoid_is_calibrated(scheme):
    source = check_against_tensorflow(lambda x, kept: MASKED["added"](x @ WEIGHTS, kept), X, KEPT)
    samples = [[random_array((2, 6), seed=seed), KEPT] for seed in range(16)]
    data = tucano.convert(source, quantize=scheme, calibration=samples).data
    wanted = MASKED["added"](X @ WEIGHTS, KEPT)
    for xnnpack in False, True:
        np.testing.assert_allclose(run_tflite(data, [X, KEPT], xnnpack)[0], wanted, atol=0.05)
