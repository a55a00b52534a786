import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import op_counts, random_array
from tests.support.lowering import check, check_operands, open_axes, raw, shapes

index_types = st.sampled_from(["int32", "int64"])


def coordinates(outer, sizes, dtype, margin=0):
    columns = [random_array(outer, dtype, i, -margin, n + margin) for i, n in enumerate(sizes)]
    return np.stack(columns, -1)


@given(shapes(), shapes(0, 2), st.data(), open_axes, index_types)
def test_gather(shape, extra, data, axes, index):
    axis = data.draw(st.integers(0, len(shape) - 1))
    batch = data.draw(st.integers(0, axis))
    indices = random_array(shape[:batch] + extra, index, low=0, high=shape[axis])
    check_operands(
        lambda x, i, axis: raw.GatherV2(params=x, indices=i, axis=axis, batch_dims=batch),
        random_array(shape),
        operands=[indices, axis - len(shape) * data.draw(st.booleans())],
        open_axes=axes,
    )


@given(shapes(), shapes(1, 2, least=0), st.data(), open_axes, index_types, st.booleans())
def test_gather_and_scatter_by_coordinates(shape, outer, data, axes, index, ignoring):
    depth = data.draw(st.integers(1, len(shape)))
    policy = {"bad_indices_policy": "IGNORE" if ignoring else ""}

    def function(x, updates, indices):
        sizes = np.array(shape, index)
        return [
            raw.GatherNd(params=x, indices=indices, **policy),
            raw.ScatterNd(indices=indices, updates=updates, shape=sizes, **policy),
            raw.TensorScatterAdd(tensor=x, indices=indices, updates=updates, **policy),
            raw.TensorScatterUpdate(tensor=x, indices=indices, updates=updates, **policy),
        ]

    inputs = random_array(shape), random_array(outer + shape[depth:], seed=1)
    indices = coordinates(outer, shape[:depth], index, margin=int(ignoring))
    check_operands(function, *inputs, operands=[indices], open_axes=axes)


def test_an_update_replaces_what_is_not_finite():
    x, updates = np.float32([np.nan, np.inf, 1e30, -np.inf]), np.float32([1, 2, np.inf])
    check(tf.tensor_scatter_nd_update, x, np.int32([[0], [1], [2]]), updates)


def test_a_single_update_is_a_block():
    inputs = random_array([3, 4, 2]), np.int64([[2, 1]]), random_array([1, 2])
    assert "DYNAMIC_UPDATE_SLICE" in op_counts(check(tf.tensor_scatter_nd_update, *inputs))


def test_an_index_of_no_coordinates_takes_the_whole():
    check(lambda x: tf.gather_nd(x, np.zeros([2, 0], np.int32)), random_array([3, 2]))


@given(shapes(0, 2), open_axes)
def test_dynamic_stitch_keeps_the_last_write(rest, axes):
    indices = [np.int32(6), np.int32([4, 1, 4]), np.int32([[5, 2], [0, 3], [1, 6]])]
    parts = [random_array([*index.shape, *rest]) for index in indices]
    check_operands(
        lambda *xs: tf.dynamic_stitch(xs[3:], xs[:3]), *parts, operands=indices, open_axes=axes
    )


@given(shapes(0, 3), st.data(), open_axes, st.sampled_from(["int32", "int64", "uint8"]))
def test_one_hot(shape, data, axes, index):
    axis = data.draw(st.integers(-1, len(shape)))
    check_operands(
        lambda indices, depth, on, off: tf.one_hot(indices, depth, on, off, axis),
        random_array(shape, index, low=-1, high=5),
        operands=[3, np.float32(2), np.float32(-1)],
        open_axes=axes,
    )


@given(shapes(1, 5, least=2, most=3), index_types, st.booleans())
def test_sparse_to_dense(shape, index, one_value):
    indices = np.argwhere(random_array(shape, bool)).astype(index)

    def densify(values, indices, sizes):
        return raw.SparseToDense(
            sparse_indices=indices, output_shape=sizes, sparse_values=values, default_value=-1.0
        )

    values = random_array([] if one_value else [len(indices)])
    check_operands(densify, values, operands=[indices, np.array(shape, index)])
