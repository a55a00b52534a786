import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.lowering import check, open_axes, raw, shapes

paddings = st.sampled_from(["SAME", "VALID"])


@pytest.mark.parametrize("rank", [2, 3])
@given(st.data(), paddings, open_axes)
def test_pools(rank, data, padding, axes):
    window, strides = (data.draw(shapes(rank, rank, most=3)) for _ in range(2))
    if rank == 3:  # beyond this, Eigen's kernel pads by a negative amount, as no other device does
        strides = np.minimum(strides, np.add(window, 1)).tolist()
    shape = [2, *data.draw(shapes(rank, rank, 3, 6)), 3]
    first, last = [0, rank + 1, *range(1, rank + 1)], [0, *range(2, rank + 2), 1]
    pools = [tf.nn.max_pool, tf.nn.avg_pool]

    def reference(x):
        return [pool(x, window, strides, padding) for pool in pools] * 2

    def both_formats(x):
        moved, layout = tf.transpose(x, first), "NC" + "DHW"[-rank:]
        results = [pool(moved, window, strides, padding, layout) for pool in pools]
        return reference(x)[:2] + [tf.transpose(result, last) for result in results]

    check(both_formats, random_array(shape), reference=reference, open_axes=axes)


@given(open_axes)
def test_max_pool_variants(axes):
    def variants(x):
        window = [1, 3, 2, 1]
        return [
            tf.nn.max_pool2d(x, window, 2, [[0, 0], [2, 1], [0, 1], [0, 0]]),
            raw.MaxPool(input=x, ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID"),
            raw.MaxPoolV2(input=x, ksize=window, strides=window, padding="SAME"),
        ]

    check(variants, random_array([2, 5, 4, 6], high=-1), open_axes=axes)
