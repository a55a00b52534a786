import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given

from tests.support.decompositions import seeds
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


@pytest.mark.parametrize("dtype", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
@given(seed=seeds)
def test_bitwise_ops(dtype, seed):
    limits, rng = np.iinfo(dtype), np.random.default_rng(seed)
    extremes = np.array([limits.min, limits.max, 0, 1, limits.bits - 1, limits.bits], dtype)
    x = np.append(rng.integers(limits.min, limits.max, 8, dtype), extremes)

    def functions(x, y, shifts):
        bits = tf.bitwise
        return [
            bits.bitwise_and(x, y),
            bits.bitwise_or(x, y),
            bits.invert(x),
            bits.left_shift(y, shifts),
            raw.PopulationCount(x=x),
        ]

    check(functions, x, x[:, None], np.append(rng.integers(0, limits.bits, 8, dtype), extremes))
