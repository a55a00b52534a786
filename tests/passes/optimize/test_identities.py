import numpy as np
import pytest

from tests.support.rules import (
    case,
    check_case,
    integers,
    raw_reshape,
    untested,
)
from tucano import ops
from tucano.ir import DType
from tucano.ops import Activation
from tucano.passes.optimize import identities as r

X = (2, 3)


def resize(b, x, size):
    return b.add(ops.ResizeBilinear(x, b.vector(size), half_pixel_centers=True))


def cast(*dtypes):
    def build(b, x):
        for dtype in dtypes:
            x = b.add(ops.Cast(x, DType[dtype]))
        return x

    return build


CASES = [
    case(
        r.drop_move_to_the_same_shape,
        lambda b, x: raw_reshape(b, x, [-1, 3]),
        X,
        gives="",
        open_axes=[0],
    ),
    case(r.drop_move_to_the_same_shape, lambda b, x: b.tile(x, [1, 1]), X, gives=""),
    case(r.drop_move_to_the_same_shape, lambda b, x: b.slice(x, [0, 0], [-1, 3]), X, gives=""),
    case(r.drop_move_to_the_same_shape, lambda b, x: b.slice(x, [1, 0], [-1, 3]), X, open_axes=[0]),
    case(r.drop_move_to_the_same_shape, lambda b, x: b.split(x, [2, 0]), X),
    case(r.drop_neutral_operand, lambda b, x: (0 + x * np.ones(3) - 0) / 1, X, gives=""),
    case(
        r.drop_neutral_operand,
        lambda b, x: b.add(ops.Mul(x, b.constant(1.0), Activation.RELU)),
        X,
        gives="RELU",
    ),
    case(r.drop_neutral_operand, lambda b, x: [0 - x, 1 / x], X),
    case(r.drop_neutral_operand, lambda b, x: x + np.zeros((1, 2, 3)), X),
    case(r.drop_neutral_operand, lambda b, x: x + np.zeros((2, 3)), (1, 3), open_axes=[0]),
    case(r.drop_single_operand, lambda b, x: b.add(ops.AddN([x])), X, gives=""),
    case(r.drop_single_operand, lambda b, x: b.add(ops.AddN([x, x])), X),
    case(r.drop_repeated_operand, lambda b, x: b.maximum(x, x), X, gives=""),
    case(r.drop_repeated_operand, lambda b, x, y: b.maximum(x, y), X, X),
    case(r.drop_known_selection, lambda b, x, y: b.select(b.constant(False), x, y), X, X, gives=""),
    case(r.drop_known_selection, lambda b, x, y: b.select(b.constant(False), x, y), X, (3,)),
    case(
        r.drop_known_selection,
        lambda b, x, y: b.select(b.constant([True, False, True]), x, y),
        X,
        X,
    ),
    case(r.drop_reduction_of_single_elements, lambda b, x: b.mean(x, 1), (2, 1), gives="RESHAPE"),
    case(r.drop_reduction_of_single_elements, lambda b, x: b.sum(x, []), X, gives=""),
    case(r.drop_reduction_of_single_elements, lambda b, x: b.sum(x, 1), (2, 1), open_axes=[1]),
    case(r.drop_reversal_of_single_elements, lambda b, x: b.reverse(x, -1), (2, 1), gives=""),
    case(r.drop_reversal_of_single_elements, lambda b, x: b.reverse(x, 0), (2, 1)),
    case(r.drop_resize_to_the_same_size, lambda b, x: resize(b, x, [3, 4]), (1, 3, 4, 2), gives=""),
    case(r.drop_resize_to_the_same_size, lambda b, x: resize(b, x, [4, 3]), (1, 3, 4, 2)),
    case(
        r.drop_pool_of_one_pixel, lambda b, x: b.add(ops.MaxPool2D(x, 1, 1)), (1, 3, 4, 2), gives=""
    ),
    case(
        r.drop_pool_of_one_pixel,
        lambda b, x: b.add(ops.MaxPool2D(x, 1, 1, stride_w=2)),
        (1, 3, 4, 2),
    ),
    case(r.drop_double_negation, lambda b, x: -b.add(ops.Neg(x)), X, gives=""),
    case(r.drop_double_negation, lambda b, x: -b.abs(x), X),
    case(r.drop_lossless_cast, cast("FLOAT64", "FLOAT32"), X, gives=""),
    case(r.drop_lossless_cast, cast("INT64", "FLOAT32"), integers(5), gives="CAST"),
    case(r.drop_lossless_cast, cast("FLOAT16", "FLOAT32"), X),
    case(r.drop_lossless_cast, cast("FLOAT32", "INT32"), integers(5) + 2**30),
    case(r.drop_lossless_cast, cast("UINT8", "INT32"), integers(5)),
    case(
        r.drop_dropout_that_keeps_everything,
        lambda b, x: x * b.floor(1 + noise(b, x)),
        X,
        gives="MUL",
    ),
    case(
        r.drop_dropout_that_keeps_everything,
        lambda b, x: b.select(noise(b, x) >= 0, x, 0),
        X,
        gives="SELECT_V2",
    ),
    case(
        r.drop_dropout_that_keeps_everything,
        lambda b, x: [b.floor(0 + noise(b, x)), noise(b, x) >= 1],
        X,
    ),
]


def noise(b, x):
    return b.add(ops.RandomUniform(b.shape_of(x)))


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)
