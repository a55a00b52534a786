import numpy as np
import pytest

from tests.support import check_rule
from tests.support.rules import (
    also_used,
    case,
    check_case,
    integers,
    untested,
    weights,
)
from tucano import ops
from tucano.ops import Activation
from tucano.passes.optimize import arithmetic as r

X = (4, 3)
BIG = 2**31 - 1
CASES = [
    case(r.merge_constants, lambda b, x: x * weights(3) / 3, X, gives="MUL"),
    case(r.merge_constants, lambda b, x: 2 - (x + weights(3)), X, gives="SUB"),
    case(r.merge_constants, lambda b, x: (x / 255 - weights(3)) / 0.25 + 1, X, gives="MUL ADD"),
    case(r.merge_constants, lambda b, x: (x - 1) * 3, X),
    case(r.merge_constants, lambda b, x: x + 2.0**23 - 2.0**23, X),
    case(r.merge_constants, lambda b, x: 1 - x + 1e-8, X),
    case(r.merge_constants, lambda b, x: x * 1e30 * 1e30, weights(4) * np.float32(1e-30)),
    case(r.merge_constants, lambda b, x: b.floor(x * 7 / 49), X),
    case(r.merge_constants, lambda b, x: x * weights(4, 1) * weights(3), X),
    case(r.merge_constants, also_used(lambda b, keep, x: keep(x * 2) * 3), X),
    case(
        r.merge_integer_constants,
        lambda b, x: (x + BIG + 5) * BIG * 3,
        integers(6),
        gives="ADD MUL",
    ),
    case(r.merge_integer_constants, lambda b, x: (x + 3) * 2, integers(6)),
    case(r.absorb_negation, lambda b, x, y: [-x + y, x - -y], X, X, gives="SUB ADD"),
    case(r.absorb_negation, lambda b, x, y: -x * y + 2, X, X, gives="MUL SUB"),
    case(r.absorb_negation, lambda b, x, y: -x - y, X, X),
    case(r.negate_difference, lambda b, x, y: -(x - y), X, (3,), gives="SUB"),
    case(r.negate_difference, lambda b, x, y: -b.add(ops.Sub(x, y, Activation.RELU)), X, X),
    case(r.simplify_power, lambda b, x: b.pow(b.pow(x, 2), 0.5), X, gives="SQUARE SQRT"),
    case(r.simplify_power, lambda b, x: [b.pow(2, x), b.pow(x, 3)], X),
    case(
        r.recognize_squared_difference,
        lambda b, x, y: b.square(x - y),
        X,
        X,
        gives="SQUARED_DIFFERENCE",
    ),
    case(
        r.recognize_squared_difference,
        lambda b, x, y: (d := x - y) * d,
        X,
        X,
        gives="SQUARED_DIFFERENCE",
    ),
    case(
        r.recognize_squared_difference, also_used(lambda b, keep, x, y: b.square(keep(x - y))), X, X
    ),
    case(r.add_two_operands, lambda b, x, y: b.add(ops.AddN([x, y])), X, X, gives="ADD"),
    case(r.add_two_operands, lambda b, x, y: b.add(ops.AddN([x, y, x])), X, X),
    case(
        r.invert_comparison,
        lambda b, x: [~(x < 3), ~b.equal(x, 1)],
        integers(9),
        gives="GREATER_EQUAL NOT_EQUAL",
    ),
    case(r.invert_comparison, lambda b, x: ~(x < 3), np.float32([1, np.nan])),
    case(r.swap_selection, lambda b, x, y: b.select(~(x < y), x, y), X, X, gives="LESS SELECT_V2"),
    case(r.swap_selection, lambda b, x, y: b.select(x < y, x, y), X, X),
    case(r.merge_reductions, lambda b, x: b.mean(b.mean(x, 1), 1), (2, 3, 4, 5), gives="MEAN"),
    case(
        r.merge_reductions,
        lambda b, x: b.max(b.max(x, 1, True), 2, True),
        (2, 3, 4),
        gives="REDUCE_MAX",
    ),
    case(
        r.merge_reductions,
        lambda b, x: [b.mean(b.mean(x, 1), 0), b.sum(b.max(x, 1), 0)],
        integers(4, 3),
    ),
    case(r.recognize_mean, lambda b, x: b.sum(x, 1) / 3, X, gives="MEAN"),
    case(r.recognize_mean, lambda b, x: b.sum(x, 1) / 2, X),
    case(r.recognize_mean, lambda b, x: b.sum(x, 1) / 3, X, open_axes=[1]),
]


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)


def test_last_bit_is_followed_through_reshapes():
    def function(b, x):
        return b.floor(b.transpose(b.reshape(x * 37 / 13 + x, [2, 6]), [1, 0]))

    check_rule([r.merge_constants], function, weights(*X), fires=False)
