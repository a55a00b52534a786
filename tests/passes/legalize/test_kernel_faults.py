"""Where kernels fail or differ from TensorFlow."""

import numpy as np
import pytest

from tests.support import assert_close, build_model, op_counts, random_array, to_tflite
from tests.support.kernels import check_built, check_legalized
from tests.support.lite import interpreter, invoke
from tests.support.op_samples import draw
from tests.support.stages import legalize_fully
from tucano import ops
from tucano.ir import DType, TensorType


def test_floor_division_of_floats():
    x, y = np.float32([21, 1, 0, -3]), np.float32([0.1, 0.1, 0, 2])
    check_built(lambda b, x, y: [x // y, x // 0.1, x // 4], x, y, tolerance=0)


def test_rsqrt_of_zero():
    model = check_built(lambda b, x: [b.rsqrt(x), b.rsqrt(x + 1e-3)], np.float32([0, 4]))
    assert op_counts(model)["RSQRT"] == 1


def test_nan_passes_a_constant_bound():
    check_built(lambda b, x: b.clip(x, -2, 3), np.float32([np.nan, 5, 1]))


def test_slice_that_ends_at_zero():
    x = random_array((3, 4))
    check_built(lambda b, x: [x[:, :0], x[1:, 1:0], x[:0], x[5:], x[2:1]], x, open_axes=[0, 1])


def test_shrunk_axis_with_a_negative_stride():
    def build(b, x):
        return b.add(ops.StridedSlice(x, *map(b.vector, ([1], [0], [-1])), shrink_axis_mask=1))

    check_built(build, random_array((3, 4)))


def test_top_indices_in_int64():
    check_built(
        lambda b, x: b.add_all(ops.TopK(x, b.constant(2), DType.INT64)), random_array((3, 4))
    )


def test_extremes_of_nothing_along_computed_axes():
    x, axes = random_array((2, 0, 2)), np.int32([1, -1])
    check_built(lambda b, x, axes: [b.max(x, axes), b.min(x, axes, True)], x, axes)


def test_unpacking_no_rows():
    check_built(lambda b, x: b.unstack(x, 1), random_array((0, 4)), open_axes=[0])


@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 0, 2), (2, 3, 0), (2, 3, 2)])
def test_reversing_what_may_be_empty(shape):
    for open_axes in [shape.index(min(shape))], [0, 1, 2]:
        x = random_array(shape)
        check_built(lambda b, x: [b.reverse(x, i) for i in range(3)], x, open_axes=open_axes)


def test_convolution_with_unknown_filters():
    x, weights = random_array((1, 4, 4, 2)), random_array((3, 2, 2, 2))
    check_built(lambda b, x, w: b.add(ops.Conv2D(x, w)), x, weights, open_axes=[0])


def test_merged_directions_in_batch_major_order():
    for seed in range(8):
        d = draw(ops.BidirectionalSequenceLstm, DType.FLOAT32, seed)
        check_legalized(d.model, d.arrays)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (2, 3)])
def test_a_selection_of_unknown_rank_has_its_operands_shape(shape):
    types = [TensorType(DType.FLOAT32, None)]
    model = build_model(lambda b, x: b.select(x > 1, x * 2, 0), *types)
    legalize_fully(model)
    lite, x = interpreter(to_tflite(model)), random_array(shape, low=2)
    lite.resize_tensor_input(0, shape)
    assert_close(invoke(lite, [x]), [x * 2])
