import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2 as numbers

from tests.support import build_model, random_array
from tests.support.lowering import check
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import tf_op


def check_against_xla(function, *inputs):
    check(function, *inputs, reference=tf.function(function, jit_compile=True, autograph=False))


def test_damaged_dimension_numbers_are_refused():
    x = random_array([2, 2])
    with pytest.raises(InvalidModelError, match="dimension numbers are damaged"):
        build_model(lambda b, x: tf_op(b, "XlaDot", x, x, dimension_numbers="\n\x05"), x)


def test_slices_are_clamped():
    def function(x, begin):
        block = xla.dynamic_slice(x, begin, [2, 3])
        return [block, xla.dynamic_update_slice(x, -block, begin)]

    check_against_xla(function, random_array([4, 5]), np.int32([3, -1]))


def test_pad_and_dot():
    dimensions = numbers.DotDimensionNumbers(
        lhs_contracting_dimensions=[2],
        rhs_contracting_dimensions=[0],
        lhs_batch_dimensions=[0],
        rhs_batch_dimensions=[1],
    )

    def function(x, y):
        padded = xla.pad(x, 1.5, [1, -1, 0], [0, 2, -2], [0, 1, 2])
        return [padded, xla.dot_general(x, y, dimensions), xla.einsum(x, y, "abc,cad->db")]

    check_against_xla(function, random_array([2, 3, 4]), random_array([4, 2, 5]))


@pytest.mark.parametrize("rank", [1, 2])
def test_conv(rank):
    spatial = range(2, 2 + rank)
    dimensions = numbers.ConvolutionDimensionNumbers(
        input_feature_dimension=1,
        input_spatial_dimensions=spatial,
        kernel_input_feature_dimension=1,
        kernel_spatial_dimensions=spatial,
        output_feature_dimension=rank + 1,
        output_spatial_dimensions=range(1, 1 + rank),
    )
    weights = random_array([6, 2] + [2] * rank)
    geometry = [part[:rank] for part in ([2, 1], [[1, -1], [0, 2]], [2, 1], [1, 2])]
    check_against_xla(
        lambda x: xla.conv(x, weights, *geometry, dimensions, feature_group_count=2, use_v2=True),
        random_array([2, 4] + [5] * rank),
    )


@pytest.mark.parametrize(
    ("starts", "sizes", "fields"),
    [
        ([2, 3], [1, 4, 2], {"offset_dims": [2, 3], "collapsed_slice_dims": [0],
                             "start_index_map": [0], "index_vector_dim": 2}),
        ([2, 3], [2, 3, 2], {"offset_dims": [0, 2, 3], "start_index_map": [2, 0]}),
        ([3, 2, 1], [1, 2, 1], {"offset_dims": [1], "collapsed_slice_dims": [2],
                                "start_index_map": [2], "index_vector_dim": 2,
                                "operand_batching_dims": [0], "start_indices_batching_dims": [0]}),
    ],
)  # fmt: skip
def test_gather(starts, sizes, fields):
    dimensions = numbers.GatherDimensionNumbers(**fields)
    check_against_xla(
        lambda x, starts: xla.gather(x, starts, dimensions, sizes),
        random_array([3, 4, 5]),
        random_array(starts, "int32", low=-1, high=7),
    )
