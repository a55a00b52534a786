import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import seeds
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


def weights(seed, **shapes):
    return {
        name: random_array(shape, seed=seed + i, low=-1, high=1)
        for i, (name, shape) in enumerate(shapes.items())
    }


@given(seeds, st.integers(1, 7), st.booleans(), st.sampled_from([-1.0, 0.5]), st.booleans())
def test_cells(seed, steps, peephole, clip, open_batch):
    lstm = weights(seed, w=(5, 8), wci=(2,), wcf=(2,), wco=(2,), b=(8,))
    gru = weights(seed, w_ru=(5, 4), w_c=(5, 2), b_ru=(4,), b_c=(2,))

    def cells(xs, cell, h, length):
        given = {"cs_prev": cell, "h_prev": h, "cell_clip": clip, "use_peephole": peephole, **lstm}
        cut_short = raw.BlockLSTMV2(seq_len_max=length, x=xs, **given)
        return [
            raw.GRUBlockCell(x=xs[0], h_prev=h, **gru),
            raw.LSTMBlockCell(x=xs[0] * 1e3, forget_bias=0.5, **given),
            raw.BlockLSTM(seq_len_max=steps, x=xs, **given),
            (cut_short.cs, cut_short.h),  # TensorFlow leaves the others unset past the length
        ]

    inputs = weights(seed, xs=(steps, 2, 3), cell=(2, 2), h=(2, 2)).values()
    open_axes = {0: (0, 1), 1: (0,), 2: (0,)} if open_batch else ()
    check(cells, *inputs, np.int64(steps // 2), open_axes=open_axes)
