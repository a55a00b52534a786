"""Strategies and inputs for the tests of decomposed ops."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**16)
# The axes to leave open: none, or all.
openness = st.sampled_from([(), tuple(range(6))])


def with_ties(shape, dtype="float32", seed=0, low=-3, high=4):
    """Few distinct values, so that many are equal."""
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def every_magnitude(seed, count=400):
    """Normal floats of both signs and all exponents, dense near one, and the special values."""
    rng = np.random.default_rng(seed)
    sizes = np.concatenate(
        [
            10 ** rng.uniform(-37, 38, count),
            10 ** rng.uniform(-2, 2, count),
            1 + rng.choice([-1, 1], count) * 10 ** rng.uniform(-7, 0, count),
            [0, 0.5, 1, 2, 10, 88.5, 89.3, 90, 3e38, np.inf, np.nan],
        ]
    )
    return np.concatenate([sizes, -sizes]).astype(np.float32)
