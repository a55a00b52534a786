import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import op_counts, random_array
from tests.support.lowering import check, check_operands, open_axes, raw, shapes

dtypes = st.sampled_from(["float32", "int32", "int64", "bool", "uint8", "complex64"])


@given(shapes(0, least=0), open_axes)
def test_reading_shapes(shape, axes):
    def read(x):
        return [
            *(f(input=x, out_type=t) for f in (raw.Shape, raw.Size) for t in (tf.int32, tf.int64)),
            raw.Rank(input=x),
            raw.ShapeN(input=[x, x[None]]),
            raw.Fill(dims=raw.Shape(input=x), value=2.5),
            raw.Empty(shape=raw.Shape(input=x), dtype=tf.int32, init=True),
        ]

    check(read, random_array(shape), open_axes=axes)


@given(shapes(1, 5), st.data(), open_axes, dtypes)
def test_rearranging(shape, data, axes, dtype):
    order = data.draw(st.permutations(range(len(shape))))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))

    def rearrange(x, order, axis, sizes, multiples):
        return [
            raw.Transpose(x=x, perm=order),
            raw.ExpandDims(input=x, axis=axis),
            raw.Reshape(tensor=x, shape=sizes),
            raw.Tile(input=x, multiples=multiples),
            raw.ConcatV2(values=[x, x], axis=axis),
            raw.InvertPermutation(x=order),
        ]

    operands = order, axis, [-1, shape[0]], [1 + i % 2 for i in order]
    check_operands(rearrange, random_array(shape, dtype), operands=operands, open_axes=axes)


@given(shapes(), st.data(), open_axes, dtypes)
def test_joining_and_splitting(shape, data, axes, dtype):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    size = shape[axis]

    def function(x):
        return [
            tf.stack([x, x], axis),
            tf.unstack(x, size, axis),
            raw.Split(axis=axis, value=x, num_split=size),
            raw.SplitV(value=x, size_splits=[1, -1], axis=axis, num_split=2),
            raw.Concat(concat_dim=axis % len(shape), values=[x, x]),
            tf.squeeze(x[None, ..., None], [0, -1]),
            tf.squeeze(tf.reshape(x, shape)),
            tf.broadcast_to(x, [2, *shape]),
        ]

    check(function, random_array(shape, dtype), open_axes=axes)


def test_a_run_time_axis_is_the_one_that_fits():
    def join(x, y, axis):
        return tf.concat([x, y], axis)

    model = check(join, random_array([2, 3]), random_array([2, 5]), np.int32(-1))
    assert op_counts(model) == {"CONCATENATION": 1}


def test_ensure_shape_makes_sizes_known():
    x = random_array([2, 3, 4])
    model = check(lambda x: tf.ensure_shape(x, [None, 3, 4]) + 1, x, open_axes=range(3))
    assert model.main.outputs[0].shape[1:] == (3, 4)


@pytest.mark.parametrize(
    ("x", "y"),
    [([2, 3], [2, 3]), ([1, 3], [1, 3]), ([4, 1, 3], [5, 1]), ([1], [2, 1, 2]), ([1], [1, 1])],
)
def test_broadcast_arguments(x, y):
    def function(x, y):
        return [raw.BroadcastArgs(s0=x, s1=y), *raw.BroadcastGradientArgs(s0=x, s1=y)]

    check_operands(function, operands=[x, y])


def test_concat_offset():
    def offsets(axis, *sizes):
        return raw.ConcatOffset(concat_dim=axis, shape=list(sizes))

    check_operands(offsets, operands=[-2, [2, 3, 4], [2, 5, 4], [2, 1, 4]])


@pytest.mark.parametrize("bounds", [(0, 5, 1), (7, -3, -3), (2, 2, 1), (0.5, 2.0, 0.25)])
def test_range(bounds):
    operands = np.array(bounds, np.float32 if isinstance(bounds[0], float) else np.int64)
    check_operands(tf.range, operands=list(operands))


def test_strings():
    def function(x):
        moved = tf.reshape(x, [-1]), tf.tile(x, [2, 1]), x[1:, ::-1], tf.gather(x, [1, 0])
        return [*moved, tf.fill([2], x[0, 0]), tf.zeros_like(x)]

    check(function, np.array([[b"a", b"bc"], [b"", b"def"]], object))
