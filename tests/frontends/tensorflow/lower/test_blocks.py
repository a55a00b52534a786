import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.lowering import check, check_operands, open_axes, raw, shapes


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
