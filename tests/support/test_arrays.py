import numpy as np
import pytest

from tests.support import assert_close

SMALL = np.float32([1e-5, -2e-6])


@pytest.mark.parametrize(
    ("got", "want", "options"),
    [
        (SMALL * np.float32(1 + 5e-6), SMALL, {}),
        (np.float32([1000, 0.001]), np.float32([1000, 0]), {}),
        (np.float32([1e-7]), np.float32([0]), {"scale": 1}),
        (np.float32([np.inf, np.nan]), np.float32([np.inf, np.nan]), {}),
        (np.zeros(0), np.zeros(0), {}),
    ],
)
def test_rounding_passes(got, want, options):
    assert_close([got], [want], **options)


@pytest.mark.parametrize(
    ("got", "want", "options"),
    [
        (np.zeros_like(SMALL), SMALL, {}),
        (np.float32([1e-7]), np.float32([0]), {}),
        (np.float32([1e-3]), np.float32([0]), {"scale": 1}),
        (np.float32([np.inf, 5]), np.float32([np.inf, 1]), {}),
        (np.float32([1000, 0.001]), np.float32([1000, 0.002]), {"relative": True}),
        (np.float32([0]), np.float32([np.nan]), {}),
        (np.float64([1]), np.float32([1]), {}),
        (np.float32([[1]]), np.float32([1]), {}),
        (np.int32([10**6]), np.int32([10**6 + 1]), {}),
    ],
)
def test_a_difference_fails(got, want, options):
    with pytest.raises(AssertionError):
        assert_close([got], [want], **options)
