import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.lowering import check_operands, open_axes, raw, shapes

numbers = st.sampled_from(["float32", "int32", "int64"])


@given(shapes(), st.data(), st.booleans(), open_axes, numbers)
def test_reductions(shape, data, keep, axes, dtype):
    order = data.draw(st.permutations(range(-len(shape), 0)))

    def reduce(x, along):
        functions = raw.Sum, raw.Mean, raw.Max, raw.Min
        return [
            *(f(input=x, axis=along, keep_dims=keep) for f in functions),
            raw.Prod(input=tf.sign(x), axis=along, keep_dims=keep),
            *(f(input=x > 0, axis=along, keep_dims=keep) for f in (raw.Any, raw.All)),
        ]

    along = order[: data.draw(st.integers(0, len(shape)))]
    check_operands(reduce, random_array(shape, dtype), operands=[along], open_axes=axes)


@given(shapes(), st.data(), open_axes, numbers)
def test_searches_and_scans_with_ties(shape, data, axes, dtype):
    def function(x, axis, k):
        return [
            raw.ArgMax(input=x, dimension=axis),
            raw.ArgMin(input=x, dimension=axis, output_type=tf.int32),
            *(tf.cumsum(x, axis, bool(flags & 1), bool(flags & 2)) for flags in range(4)),
            *tf.math.top_k(x, k),
            *tf.math.top_k(x, k, index_type=tf.int64),
        ]

    x = random_array(shape, "int32", low=-1, high=2).astype(dtype)
    operands = (
        data.draw(st.integers(-len(shape), len(shape) - 1)),
        data.draw(st.integers(0, shape[-1])),
    )
    check_operands(function, x, operands=operands, open_axes=axes)


def test_unsorted_segments_by_a_matrix_of_ids():
    operands = [[0, 1, -1], [2, 2, 0]], 4
    check_operands(tf.math.unsorted_segment_sum, random_array([2, 3, 2]), operands=operands)


@given(st.lists(st.integers(0, 5), max_size=6), shapes(0, 2), open_axes)
def test_segments_may_skip_ids(ids, rest, axes):
    def function(x, ordered, any_order):
        unsorted = "Sum", "Prod", "Max", "Min"
        return [tf.math.segment_sum(x, ordered)] + [
            getattr(raw, f"UnsortedSegment{name}")(data=x, segment_ids=any_order, num_segments=6)
            for name in unsorted
        ]

    operands = np.sort(np.int64(ids)), np.int32(ids) - 1
    x = random_array([len(ids), *rest])
    check_operands(function, x, operands=operands, open_axes=axes, relative=True)
