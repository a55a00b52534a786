import numpy as np
import pytest

from tests.support.rules import (
    case,
    check_case,
    untested,
    weights,
)
from tucano import ops
from tucano.ops import Activation
from tucano.passes.optimize import activations as r

X = (5, 4)
ROOT, GATED, LEAKY = 2**0.5, r.recognize_gated_activation, r.recognize_leaky_activation


def erf(b, x):
    return b.add(ops.Erf(x))


def tanh_gelu(b, x, cube, coefficient=0.044715):
    return 0.5 * x * (1 + b.tanh(0.7978845608 * (x + coefficient * cube)))


def relu6(b, x):
    return b.relu6(x)


CASES = [
    case(GATED, lambda b, x: x * (0.5 * (1 + erf(b, x / ROOT))), X, gives="GELU", open_axes=[0]),
    case(GATED, lambda b, x: (0.5 + 0.5 * erf(b, x * (1 / ROOT))) * x, X, gives="GELU"),
    case(GATED, lambda b, x: x * (1 + erf(b, x / ROOT)), X, gives="GELU MUL"),
    case(GATED, lambda b, x: 0.5 * x * b.add(ops.Erfc(-x / ROOT)), X, gives="GELU"),
    case(GATED, lambda b, x: tanh_gelu(b, x, b.pow(x, 3)), X, gives="GELU"),
    case(GATED, lambda b, x: tanh_gelu(b, x, b.square(x) * x), X, gives="GELU"),
    case(GATED, lambda b, x: tanh_gelu(b, x, b.pow(x, 3), 0.045), X),
    case(GATED, lambda b, x: x * b.sigmoid(1.59577 * (x + 0.044715 * x * x * x)), X, gives="GELU"),
    case(GATED, lambda b, x: x * b.sigmoid(1.702 * x), X),
    case(GATED, lambda b, x: x * (1 + erf(b, x / 1.41)), X),
    case(GATED, lambda b, x: x * (2 + erf(b, x / ROOT)), X),
    case(GATED, lambda b, x, y: y * (1 + erf(b, x / ROOT)), X, X),
    case(GATED, lambda b, x: x * (1 + erf(b, x / np.full((2, 1, 1), ROOT))), X),
    case(GATED, lambda b, x: x * (relu6(b, x + 3) / 6), X, gives="HARD_SWISH"),
    case(
        GATED,
        lambda b, x: x / 6 * b.add(ops.Add(x, b.constant(3.0), Activation.RELU6)),
        X,
        gives="HARD_SWISH",
    ),
    case(GATED, lambda b, x: x * b.clip(x / 6 + 0.5, 0, 1), X, gives="HARD_SWISH"),
    case(GATED, lambda b, x: [x * b.clip(x / 5 + 0.5, 0, 1), x * b.relu(x + 3)], X),
    case(LEAKY, lambda b, x: b.relu(x) - weights(4) * b.relu(-x), X, gives="PRELU"),
    case(LEAKY, lambda b, x: weights(4) * (x - b.abs(x)) * 0.5 + b.relu(x), X, gives="PRELU"),
    case(LEAKY, lambda b, x: b.maximum(x, 0) + 2 * b.minimum(x, 0), X, gives="LEAKY_RELU"),
    case(LEAKY, lambda b, x: b.maximum(0.2 * x, x), X, gives="LEAKY_RELU"),
    case(LEAKY, lambda b, x: b.select(x < 0, x * weights(4), x), X, gives="PRELU"),
    case(LEAKY, lambda b, x: [b.maximum(2 * x, x), b.select(x < 1, x * 2, x)], X),
    case(LEAKY, lambda b, x: b.relu(x) - weights(2, 1, 1) * b.relu(-x), X),
    case(LEAKY, lambda b, x, y: b.relu(x) - 0.5 * b.relu(-y), X, X),
]


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)
