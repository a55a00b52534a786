import pytest

from tests.support.rules import (
    case,
    check_case,
    conv,
    dense,
    untested,
    weights,
)
from tucano.ops import Activation
from tucano.passes.optimize import dense as r

X = (2, 3, 4)


def pointwise(b, x, **fields):
    return b.squeeze(conv(b, b.expand_dims(x, 1), (1, 1), **fields), 1)


def channels_first(b, x, order):
    return dense(b, b.reshape(b.transpose(x, order), [-1, 12]))


CASES = [
    case(
        r.fold_transposed_operand,
        lambda b, x, y: b.matmul(b.move_axis(x, 1, 2), b.move_axis(y, 1, 2)),
        X,
        (2, 5, 3),
        gives="BATCH_MATMUL",
    ),
    case(r.fold_transposed_operand, lambda b, x, y: b.matmul(b.move_axis(x, 0, 1), y), X, (4, 5)),
    case(
        r.fold_transposed_product,
        lambda b, x, y: b.move_axis(b.matmul(x, y, adj_y=True), 1, 2),
        X,
        (5, 4),
        gives="BATCH_MATMUL",
    ),
    case(r.fold_transposed_product, lambda b, x, y: b.move_axis(b.matmul(x, y), 0, 2), X, (4, 5)),
    case(
        r.recognize_dense_layer,
        lambda b, x: b.matmul(x, weights(1, 4, 5)),
        X,
        gives="FULLY_CONNECTED",
    ),
    case(
        r.recognize_dense_layer,
        lambda b, x: [b.matmul(x, weights(2, 4, 5)), b.matmul(x, weights(1, 1, 4, 5))],
        X,
    ),
    case(
        r.drop_reshape_before_dense_layer,
        lambda b, x: dense(b, b.reshape(x, [-1, 12])),
        X,
        gives="FULLY_CONNECTED",
        open_axes=[0],
    ),
    case(r.drop_reshape_before_dense_layer, lambda b, x: dense(b, b.reshape(x, [2, 2, 6])), X),
    case(
        r.drop_reshape_after_dense_layer,
        lambda b, x: b.reshape(dense(b, b.reshape(x, [-1, 4])), b.dims(x)),
        X,
        gives="FULLY_CONNECTED",
        open_axes=[0, 1],
    ),
    case(
        r.drop_reshape_after_dense_layer,
        lambda b, x: b.reshape(dense(b, x), [6, 4]),
        X,
        gives="FULLY_CONNECTED",
    ),
    case(r.drop_reshape_after_dense_layer, lambda b, x: b.reshape(dense(b, x), [3, 2, 4]), X),
    case(
        r.recognize_dense_layer_in_convolution,
        lambda b, x: pointwise(b, x, activation=Activation.RELU),
        X,
        gives="FULLY_CONNECTED",
    ),
    case(
        r.recognize_dense_layer_in_convolution,
        lambda b, x: [pointwise(b, x, stride_w=2), pointwise(b, x, groups=2)],
        X,
    ),
    case(
        r.fold_transposition_into_dense_layer,
        lambda b, x: channels_first(b, x, [0, 2, 1]),
        X,
        gives="RESHAPE FULLY_CONNECTED",
        open_axes=[0],
    ),
    case(
        r.fold_transposition_into_dense_layer,
        lambda b, x: channels_first(b, x, [0, 3, 1, 2]),
        (2, 2, 3, 2),
        gives="RESHAPE FULLY_CONNECTED",
    ),
    case(r.fold_transposition_into_dense_layer, lambda b, x: channels_first(b, x, [1, 0, 2]), X),
]


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)
