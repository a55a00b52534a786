import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tensorflow.python.ops import list_ops

from tests.support import lite_ops, random_array
from tests.support.control_flow import check_calls
from tests.support.stages import prepare_tflite
from tests.support.tensorflow import check_against_tensorflow, import_graph_def, trace
from tucano.errors import UnsupportedError

both_versions = pytest.mark.parametrize("version", [1, 2])
raw = tf.raw_ops


@given(
    st.lists(st.integers(1, 3), max_size=2),
    st.sampled_from(["float32", "int32", "int64", "bool"]),
    st.sampled_from([(), (0,)]),
)
def test_list_ops(shape, dtype, open_axes):
    def model(x, i):
        kind = {"element_dtype": x.dtype}
        items = list_ops.tensor_list_from_tensor(x, shape)
        blank = list_ops.tensor_list_reserve(None, 4, x.dtype)
        shorter, last = list_ops.tensor_list_pop_back(items, x.dtype)
        indices = tf.stack([i + 3, 0, i + 3])
        lists = [
            shorter,
            list_ops.tensor_list_set_item(blank, i, last),
            list_ops.tensor_list_set_item(
                items, tf.shape(x)[0] - i, x[0], resize_if_index_out_of_bounds=True
            ),
            list_ops.tensor_list_push_back(items, x[1]),
            list_ops.tensor_list_push_back(list_ops.empty_tensor_list(None, x.dtype), last),
            raw.TensorListResize(input_handle=items, size=i * 3 + 1),
            list_ops.tensor_list_scatter(x[:3], indices, shape),
            list_ops.tensor_list_scatter(x[:3], [i, 3, i], input_handle=items),
            list_ops.tensor_list_concat_lists(items, shorter, **kind),
        ]
        return [
            *(list_ops.tensor_list_stack(each, **kind) for each in lists),
            *map(list_ops.tensor_list_length, lists),
            list_ops.tensor_list_get_item(lists[1], 3, **kind),
            list_ops.tensor_list_get_item(blank, i, element_shape=shape, **kind),
            list_ops.tensor_list_gather(items, tf.stack([i, 0]), **kind),
        ]

    lengths = 3, 5 if open_axes else 3
    calls = [
        (random_array((n, *shape), dtype), np.int32(i))
        for i, n in zip((0, 2), lengths, strict=True)
    ]
    check_calls(model, *calls, open_axes=open_axes)


def test_split_into_unequal_pieces():
    def model(x, lengths):
        items = list_ops.tensor_list_split(x, [-1, 2], lengths)
        joined = raw.TensorListConcat(input_handle=items, element_dtype=x.dtype)
        replaced = list_ops.tensor_list_set_item(items, 1, x[:1])
        return [
            *joined,
            list_ops.tensor_list_get_item(items, 2, x.dtype),
            list_ops.tensor_list_concat(replaced, x.dtype),
        ]

    x = random_array((6, 2))
    check_calls(model, (x, np.int64([1, 3, 2])), (x, np.int64([2, 0, 4])))


@both_versions
@pytest.mark.parametrize("open_axes", [(), (0,), (0, 1)])
def test_map_and_scan(version, open_axes):
    def model(x):
        return tf.map_fn(tf.sin, x), tf.scan(tf.add, x, reverse=True), tf.foldl(tf.maximum, x)

    shapes = [(3, 2), [5 if axis in open_axes else size for axis, size in enumerate((3, 2))]]
    check_calls(model, *([random_array(s)] for s in shapes), version=version, open_axes=open_axes)


@both_versions
def test_growing_array_of_unequal_elements(version):
    def model(x, n):
        def step(i, array):
            rows = tf.boolean_mask(x, x[:, 0] > tf.cast(i - 2, tf.float32))
            return i + 1, array.write(i, rows)

        empty = tf.TensorArray(
            tf.float32, 0, True, False, infer_shape=False, element_shape=[None, 2]
        )
        _, array = tf.while_loop(lambda i, _: i < n, step, (0, empty))
        return array.concat(), array.read(n - 1), array.size()

    x = random_array((7, 2))
    check_calls(model, (x, np.int32(4)), (-x, np.int32(1)), (x, np.int32(8)), version=version)


@both_versions
def test_element_shape_that_only_the_loop_tells(version):
    def model(x, n):
        def step(i, array):
            return i + 1, array.write(i, tf.tile(x, [n, 1]) * tf.cast(i, tf.float32))

        return tf.while_loop(lambda i, _: i < 3, step, (0, tf.TensorArray(x.dtype, 3)))[1].stack()

    x = random_array((2, 2))
    check_calls(model, (x, np.int32(2)), (x, np.int32(1)), version=version)


@both_versions
def test_write_in_one_branch_only(version):
    def model(x):
        def step(i, array):
            write = lambda: array.write(i, x[i])  # noqa: E731
            return i + 1, tf.cond(x[i, 0] > 0, write, lambda: array)

        blank = tf.TensorArray(x.dtype, 4, element_shape=[2])
        return tf.while_loop(lambda i, _: i < 4, step, (0, blank))[1].stack()

    x = random_array((4, 2))
    check_calls(model, [x], [-x], version=version)


def test_array_changes_in_place_whichever_flow_is_used():
    def model(x):
        handle, flow = raw.TensorArrayV3(size=2, dtype=x.dtype)
        writes = [
            raw.TensorArrayWriteV3(handle=handle, index=i, value=x[i], flow_in=flow) for i in (0, 1)
        ]
        with tf.control_dependencies(writes):
            return raw.TensorArrayGatherV3(
                handle=handle, indices=[1, 0], flow_in=flow, dtype=x.dtype
            )

    check_calls(model, [random_array((2, 3))], version=1)


def test_unused_list_of_lists_is_dropped():
    def model(x):
        def step(i, y, lists):
            inner = list_ops.tensor_list_from_tensor(y, [])
            return i + 1, y * x, list_ops.tensor_list_push_back(lists, inner)

        lists = list_ops.empty_tensor_list([], tf.variant)
        return tf.while_loop(lambda i, *_: i < 3, step, (0, x, lists))[1]

    counts = lite_ops(check_against_tensorflow(model, random_array((3,))))
    assert counts == {"WHILE": 1, "LESS": 1, "ADD": 1, "MUL": 1}


def test_elements_of_different_ranks_are_refused():
    def model(x):
        items = list_ops.empty_tensor_list(None, x.dtype)
        items = list_ops.tensor_list_push_back(list_ops.tensor_list_push_back(items, x), x[0])
        return list_ops.tensor_list_get_item(items, 0, x.dtype)

    with pytest.raises(UnsupportedError, match="differ in rank"):
        prepare_tflite(import_graph_def(*trace(model, random_array((2, 3)))[:2]))
