import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


types = st.sampled_from([tf.quint8, tf.qint8, tf.quint16, tf.qint16])
ranges = st.sampled_from([(-3, 5), (0, 6), (1, 2), (-4, -1), (0, 0), (-127, 128), (-1e3, 1e-2)])


@given(seeds, types, ranges, st.booleans())
def test_round_trips(seed, dtype, span, narrow):
    def round_trips(x, low, high):
        results = []
        for mode, rounding, axis in [
            ("MIN_FIRST", "HALF_AWAY_FROM_ZERO", -1),
            ("MIN_COMBINED", "HALF_AWAY_FROM_ZERO", -1),
            ("SCALED", "HALF_AWAY_FROM_ZERO", -1),
            ("SCALED", "HALF_TO_EVEN", 0),
        ]:
            how = {"mode": mode, "narrow_range": narrow, "axis": axis}
            bounds = (low, high) if axis < 0 else (low * [1, 2], high * [1, 3])
            codes, *bounds = raw.QuantizeV2(
                input=x,
                min_range=bounds[0],
                max_range=bounds[1],
                T=dtype,
                round_mode=rounding,
                **how,
            )
            real = raw.Dequantize(input=codes, min_range=bounds[0], max_range=bounds[1], **how)
            results += [real, *bounds]
        return results

    x = np.stack([random_array((30,), seed=seed), with_ties(30, seed=seed) / 2])
    x[0, :2] = -1e30, 1e30
    check(round_trips, x, *np.float32(span), tolerance=1e-6)
