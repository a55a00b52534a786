import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


dtypes = st.sampled_from(["float32", "int32"])


@given(seeds, st.integers(0, 8), st.integers(1, 3), dtypes, st.sampled_from([(), (0,)]))
def test_scatters(seed, count, depth, dtype, open_axes):
    def scatters(x, indices, updates):
        operands = {"indices": indices, "updates": updates}
        return [raw.ScatterNdNonAliasingAdd(input=x, **operands)] + [
            getattr(raw, f"TensorScatter{name}")(tensor=x, **operands)
            for name in ("Max", "Min", "Sub")
        ]

    x, indices = with_ties((3, 4, 3), dtype, seed), with_ties((count, depth), "int64", seed, 0, 3)
    check(scatters, x, indices, with_ties((count, *x.shape[depth:]), dtype), open_axes=open_axes)


@given(seeds, st.integers(0, 6), dtypes, openness)
def test_rows(seed, count, dtype, open_axes):
    def changes(x, rows, updates):
        return [tf.dynamic_partition(updates, rows % 3, 4)] + [
            getattr(raw, f"Inplace{name}")(x=raw.DeepCopy(x=x), i=rows, v=updates)
            for name in ("Add", "Sub", "Update")
        ]

    x, updates = with_ties((4, 2), dtype, seed), with_ties((count, 2), dtype, seed + 1)
    check(changes, x, with_ties(count, "int32", seed, -4, 4), updates, open_axes=open_axes)


@given(st.integers(-5, 5), st.integers(-5, 5), st.sampled_from([1, 2, -1]), openness)
def test_slice_update(start, stop, step, open_axes):
    def updates(x, begin, update):
        bounds = {"input": x, "end": [stop, 0], "strides": [step, 1], "shrink_axis_mask": 2}
        return [
            raw.TensorStridedSliceUpdate(**bounds, begin=at, value=update)
            for at in ([start, 1], begin)
        ]

    x = random_array((4, 3, 2))
    check(updates, x, np.int32([start, 1]), -x[start:stop:step, 0], open_axes={0: open_axes})
