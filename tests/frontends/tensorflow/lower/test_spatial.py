import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.lowering import check, check_operands, open_axes, raw, shapes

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


@given(shapes(2, 2, most=9), shapes(2, 2, most=12), open_axes, st.sampled_from(["f4", "u1", "i4"]))
def test_resizes(before, after, axes, dtype):
    def resize(x, size):
        return [
            op(images=x, size=size, align_corners=corners, half_pixel_centers=centres)
            for op in (raw.ResizeBilinear, raw.ResizeNearestNeighbor)
            for corners, centres in ((False, False), (True, False), (False, True))
        ]

    x = random_array([2, *before, 3], dtype, high=200)
    check_operands(resize, x, operands=[after], open_axes=axes)


@given(st.integers(2, 3), open_axes)
def test_depth_and_space(block, axes):
    def shuffle(x, layout="NHWC"):
        return [
            f(x, block, data_format=layout) for f in (tf.nn.depth_to_space, tf.nn.space_to_depth)
        ]

    def both_formats(x):
        moved = shuffle(tf.transpose(x, [0, 3, 1, 2]), "NCHW")
        return shuffle(x) + [tf.transpose(result, [0, 2, 3, 1]) for result in moved]

    x = random_array([2, block, 2 * block, 2 * block * block])
    check(both_formats, x, reference=lambda x: shuffle(x) * 2, open_axes=axes)


@given(shapes(1, 3, most=3), shapes(0, 2), st.data(), open_axes)
def test_batch_and_space(block, rest, data, axes):
    margins = [[data.draw(st.integers(0, n)) for _ in range(2)] for n in block]
    sizes = [3 * n - sum(pair) for n, pair in zip(block, margins, strict=True)]

    def shuffle(x, margins):
        batched = tf.space_to_batch_nd(x, block, margins)
        return [batched, tf.batch_to_space(batched + 1, block, margins)]

    check_operands(shuffle, random_array([2, *sizes, *rest]), operands=[margins], open_axes=axes)


def test_batch_and_space_with_one_block_size():
    def shuffle(x):
        margins = np.int64([[1, 0], [0, 2]])
        batched = raw.SpaceToBatch(input=x, paddings=margins, block_size=2)
        return [batched, raw.BatchToSpace(input=batched, crops=margins[::-1], block_size=2)]

    check(shuffle, random_array([2, 3, 4, 2]))
