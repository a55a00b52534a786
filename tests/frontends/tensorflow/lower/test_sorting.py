import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.lowering import check, open_axes, raw, shapes

numbers = st.sampled_from(["float32", "int32", "int64"])


@pytest.mark.parametrize("greatest", [False, True])
def test_approx_top_k(greatest):
    def approximate(x):
        return raw.ApproxTopK(input=x, k=2, reduction_dimension=0, is_max_k=greatest)

    def exact(x):
        sign = 1 if greatest else -1
        values, indices = tf.math.top_k(tf.transpose(x) * sign, 2)
        return tf.transpose(values) * sign, tf.transpose(indices)

    check(approximate, random_array([5, 3]), reference=exact)


@given(shapes(1, 3), st.data(), open_axes, numbers)
def test_unique(shape, data, axes, dtype):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))

    def unique(x):
        return [*raw.UniqueV2(x=x, axis=[axis]), *tf.unique(tf.reshape(x, [-1]), tf.int64)]

    check(unique, random_array(shape, bool).astype(dtype), open_axes=axes)
