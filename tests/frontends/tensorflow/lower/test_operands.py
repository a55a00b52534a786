import numpy as np
import pytest
import tensorflow as tf

from tests.support import build_model, random_array
from tests.support.lowering import check
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.registry import tf_ops
from tucano.ir import DType

IMAGE, MATRIX, VECTOR = random_array([1, 4, 4, 2]), random_array([2, 2]), random_array([2])
WINDOW = np.int32([1, 2, 2, 1])


def test_an_op_tells_the_rank_that_its_operand_lacks():
    weights = random_array([3, 2])

    def function(x):
        unranked = tf.squeeze(x)
        return [
            tf.raw_ops.MatMul(a=unranked, b=weights),
            tf.einsum("ab,bc->ca", unranked, weights),
            tf.ensure_shape(unranked, [None, 3]),
        ]

    check(function, random_array([4, 1, 3]), open_axes=[0])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        (
            "MaxPoolV2",
            [IMAGE, WINDOW, WINDOW],
            {"padding": "SAME"},
            "only the run knows the window",
        ),
        ("MatrixDiagPartV3", [MATRIX, np.int32([0, 1]), np.float32(0)], {}, "the diagonals"),
        ("Cast", [VECTOR], {"DstT": DType.FLOAT16, "Truncate": True}, "truncates"),
        ("Log1p", [VECTOR.astype(np.complex64)], {}, "real numbers only"),
        ("ApproxTopK", [VECTOR], {"k": 1, "aggregate_to_topk": False}, "depends on the device"),
    ],
)
def test_what_cannot_be_exact_is_refused(op, inputs, attributes, message):
    with pytest.raises(UnsupportedError, match=message):
        build_model(lambda b, *xs: tf_ops(b, op, *xs, **attributes), *inputs)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("MatrixDiagPart", [VECTOR], {}, "not a batch of matrices"),
        ("Conv2D", [IMAGE, IMAGE], {"strides": [1, 0, 1, 1], "padding": "SAME"}, "positive"),
        ("AvgPool", [IMAGE], {"ksize": [2], "strides": [1] * 4, "padding": "SAME"}, "'ksize'"),
        ("AvgPool", [IMAGE], {"ksize": [1] * 5, "strides": [1] * 4, "padding": "SAME"}, "rank 4"),
        ("FakeQuantWithMinMaxVars", [MATRIX, VECTOR, VECTOR], {}, "rank 0"),
        ("FakeQuantWithMinMaxArgs", [MATRIX], {"num_bits": 40}, "num_bits"),
        ("XlaEinsum", [MATRIX, VECTOR], {"equation": "ab,b->c"}, "no operand has"),
        ("XlaDot", [MATRIX, MATRIX], {"dimension_numbers": "\x0a\x7f"}, "damaged"),
    ],
)
def test_a_damaged_node_is_named_as_such(op, inputs, attributes, message):
    with pytest.raises(InvalidModelError, match=message):
        build_model(lambda b, *xs: tf_ops(b, op, *xs, **attributes), *inputs)
