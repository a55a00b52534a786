import numpy as np
import pytest

from tests.support.rules import (
    also_used,
    case,
    check_case,
    conv,
    dense,
    integers,
    untested,
)
from tucano import ops
from tucano.ops import Activation
from tucano.passes.optimize import clamps as r

X, IMAGE = (4, 5), (1, 5, 5, 2)
CASES = [
    case(r.apply_floor_first, lambda b, x: b.clip(x * 3, 0, 1), X, gives="MUL MINIMUM"),
    case(r.apply_floor_first, lambda b, x: b.clip(x * 3, 0, -1), X),
    case(r.fuse_activation, lambda b, x: b.relu(conv(b, x)), IMAGE, gives="CONV_2D"),
    case(r.fuse_activation, lambda b, x: b.minimum(b.relu(x * 3), 6), X, gives="MUL"),
    case(r.fuse_activation, lambda b, x: b.relu(b.mean(b.square(x), 1)), X, gives="SQUARE MEAN"),
    case(r.fuse_activation, also_used(lambda b, keep, x: b.relu(keep(x * 3))), X),
    case(r.fuse_activation, lambda b, x: b.minimum(x * 3, 6), X),
    case(
        r.fuse_activation, lambda b, x: b.relu(dense(b, x, activation=Activation.RELU_N1_TO_1)), X
    ),
    case(r.fuse_activation, lambda b, x: b.maximum(x * 3, np.zeros((2, 1, 1))), X),
    case(r.recognize_clamp, lambda b, x: b.maximum(x, 0), X, gives="RELU"),
    case(r.recognize_clamp, lambda b, x: b.clip(x * 3, 0, 6), X, gives="MUL RELU6"),
    case(r.recognize_clamp, lambda b, x: b.clip(x, -1, 1), X, gives="RELU_N1_TO_1"),
    case(r.recognize_clamp, lambda b, x: b.minimum(b.relu(x), 1), X, gives="RELU_0_TO_1"),
    case(r.recognize_clamp, lambda b, x: b.clip(x, 1, -1), X),
    case(r.recognize_clamp, lambda b, x: b.maximum(x, 0), integers(5)),
    case(r.drop_plain_slope, lambda b, x: b.add(ops.LeakyRelu(x, 1.0)), X, gives=""),
    case(r.drop_plain_slope, lambda b, x: b.add(ops.LeakyRelu(x, 0.0)), X, gives="RELU"),
    case(r.drop_plain_slope, lambda b, x: b.add(ops.LeakyRelu(x, 0.2)), X),
    case(r.drop_product_with_zero, lambda b, x: b.sigmoid(x) * 0, X, gives=""),
    case(
        r.drop_product_with_zero,
        lambda b, x: b.tanh(x) * 0,
        X,
        gives="TANH ZEROS_LIKE",
        open_axes=[0],
    ),
    case(r.drop_product_with_zero, lambda b, x: b.exp(x) * 0, X),
]


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)
