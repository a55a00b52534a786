"""What no front end asks for yet in these combinations: explicit pads along one spatial axis."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.support import assert_close, build_model, evaluate, random_array
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.lib.convolution import convolve, convolve_depthwise, convolve_transposed
from tucano.lib.patches import extract_patches, frames
from tucano.lib.pooling import average_pool, max_pool
from tucano.lib.windows import Sliding

X = random_array([2, 7, 3], high=-0.1)
WEIGHTS = random_array([3, 3, 4], seed=1)
PLAIN, DILATED = (Sliding([2], dilations=[rate], pads=[(2, 1)]) for rate in (1, 2))


def run(function, *inputs):
    return evaluate(build_model(function, *inputs), inputs)


def windows(rate=1, filler=0.0):
    """[batch, stops, channels, taps]"""
    padded = np.pad(X, [(0, 0), (2, 1), (0, 0)], constant_values=filler)
    return sliding_window_view(padded, 2 * rate + 1, 1)[:, ::2, :, ::rate]


def test_convolutions():
    def function(b, x, weights):
        return [build(b, x, weights, DILATED) for build in (convolve, convolve_depthwise)]

    each = np.einsum("bsct,tco->bsco", windows(rate=2), WEIGHTS)
    assert_close(run(function, X, WEIGHTS), [each.sum(2), each.reshape(2, 3, 12)], 1e-5)


def test_the_transposed_convolution_is_the_adjoint():
    dy = random_array([2, 3, 4], seed=2)

    def function(b, x, dy, weights):
        dx = convolve_transposed(b, dy, weights, DILATED, shape=X.shape)
        return [convolve(b, x, weights, DILATED), dx]

    y, dx = run(function, X, dy, WEIGHTS)
    assert (X * dx).sum() == pytest.approx((y * dy).sum(), rel=1e-4)


def test_pools_and_patches():
    def function(b, x):
        return [f(b, x, PLAIN, window=[3]) for f in (max_pool, average_pool, extract_patches)]

    patches = windows().swapaxes(2, 3).reshape(2, 4, 9)
    expected = [windows(filler=-np.inf).max(3), windows().mean(3), patches]
    assert_close(run(function, X), expected, 1e-5)


def test_frames_reach_past_the_end_only_with_a_filler():
    whole, filled = run(
        lambda b, x: [frames(b, x, 0, 3, 2), frames(b, x, 0, 3, 2, 9)], np.arange(4, dtype="f4")
    )
    assert whole.tolist() == [[0, 1, 2]]
    assert filled.tolist() == [[0, 1, 2], [2, 3, 9]]


def test_a_dilated_pool_is_refused():
    with pytest.raises(UnsupportedError, match="dilated"):
        build_model(lambda b, x: max_pool(b, x, DILATED, window=[3]), X)


@pytest.mark.parametrize(
    ("strides", "dilations", "message"),
    [([1, 1], [1], "differ in length"), ([0], [1], "positive"), ([1], [-1], "positive")],
)
def test_impossible_slidings(strides, dilations, message):
    with pytest.raises(InvalidModelError, match=message):
        Sliding(strides, dilations=dilations)
