"""Errors that do not average out: of weights on inputs that are alike, and of steady channels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tucano
from tests.passes.quantize.test_schemes import IMAGE, samples
from tests.support import networks, random_array, run_tflite
from tests.support.networks import tflite_of
from tucano import ops
from tucano.passes.quantize.balanced_rounding import balanced_float16


@given(
    st.sampled_from([((5, 40), 0), ((4, 5, 3, 2), 0), ((1, 3, 3, 6), 3), ((4, 1, 1, 9), 0)]),
    st.sampled_from([1e-6, 1.0, 65504.0]),
    st.integers(0, 1000),
)
def test_balanced_weights_are_neighbours_and_exact_ones_stay(layout, size, seed):
    shape, axis = layout
    weights = random_array(shape, seed=seed, low=-1, high=1) * np.float32(size)
    weights.flat[::3], weights.flat[1] = 0, size
    rounded = balanced_float16(weights, axis, is_rectified=True)
    assert (np.abs(rounded - weights) < np.maximum(np.abs(weights) * 2**-10, 2**-24)).all()
    assert not rounded.flat[::3].any()
    again = balanced_float16(rounded.astype(np.float32), axis, is_rectified=True)
    assert (again == rounded).all()


@pytest.mark.parametrize(
    "layer",
    [
        lambda b, x: networks.conv(b, x, 32, activation=ops.Activation.NONE),
        lambda b, x: networks.dense(b, b.reshape(b.relu(x + 1), [1, -1]), 32),
    ],
)
def test_float16_beats_the_nearest_rounding_on_smooth_inputs(layer):
    x = 4 + random_array(IMAGE, low=-0.2, high=0.2)
    source = tflite_of(layer, x)

    def nearest(b, x):
        op = layer(b, x).producer
        return b.add(op.replaced(weights=b.constant(np.float32(np.float16(op.weights.array)))))

    results = source, tucano.convert(source, quantize="float16").data, tflite_of(nearest, x)
    wanted, balanced, plain = (run_tflite(data, [x])[0] for data in results)
    assert np.square(balanced - wanted).sum() < np.square(plain - wanted).sum() / 2


def test_the_next_bias_makes_up_for_the_rounding_of_a_steady_channel():
    def steady(b, x):
        weights = np.zeros((8, 3), np.float32)
        weights[0] = 1
        # The wide first channel leaves the others a step of 0.02, and the maximum takes no gains.
        levels = np.linspace(0, 0.3, 8, dtype=np.float32)
        hidden = ops.FullyConnected(x, b.constant(weights), b.constant(levels), keep_num_dims=True)
        mixing = networks.weights(b, 4, 8).array * np.float32([0.01] + [1] * 7)
        return b.matmul(b.maximum(b.add(hidden), -10), mixing, adj_y=True)

    source, x = tflite_of(steady, samples()[0]), samples(seed=99)[0]
    result = tucano.convert(source, quantize="int8", calibration=samples(), min_snr=None)
    (wanted,), (got,) = (run_tflite(data, [x]) for data in (source, result.data))
    assert np.abs(got - wanted).mean() < 0.002


def test_an_outlier_among_many_samples_gets_no_room_beyond_it_if_that_measures_better():
    many = [x * np.float32(4 if i == 1 else 1) for i, x in enumerate(samples(count=60))]
    source = tflite_of(lambda b, x: networks.dense(b, b.reshape(x, [1, -1]), 2), many[0])
    options = {"quantize": "int8", "calibration": many, "io_type": "int8", "min_snr": None}
    (output,) = tucano.convert(source, **options).result.signatures[0].outputs
    seen = np.concatenate([run_tflite(source, [x])[0] for x in many])
    assert output.scale * 255 < 1.01 * np.ptp(seen)
