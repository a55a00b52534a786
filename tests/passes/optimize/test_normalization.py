import numpy as np
import pytest

from tests.support.rules import (
    case,
    check_case,
    untested,
    weights,
)
from tucano import ops
from tucano.ops import Padding
from tucano.passes.optimize import normalization as r

X, IMAGE = (3, 6), (1, 4, 4, 2)


def affine_norm(b, x, axis):
    mean = b.mean(x, axis, True)
    scale = b.rsqrt(b.mean(b.square(x), axis, True)) * weights(6)
    return x * scale + (weights(6, seed=1) - mean * scale)


def variance(b, x, axis):
    centered = x - b.mean(x, axis, True)
    return b.mean(b.square(centered), 1, True) - b.square(b.mean(centered, 1, True))


def l2_floor(b, x, axis=-1, epsilon=1e-12):
    return b.maximum(b.sum(b.square(x), axis, True), epsilon)


def softmax(b, x, axis):
    exp = b.exp(x - b.max(x, axis, True))
    return exp / b.sum(exp, axis, True)


CASES = [
    case(
        r.center_before_scaling,
        lambda b, x: affine_norm(b, x, 1),
        X,
        gives="MEAN SQUARE MEAN RSQRT MUL SUB MUL ADD",
    ),
    case(r.center_before_scaling, lambda b, x, y, s: x * s - s * y, X, X, X, gives="SUB MUL"),
    case(r.center_before_scaling, lambda b, x: affine_norm(b, x, 0), X),
    case(r.center_before_scaling, lambda b, x, y, s: x * s + (1 - y * y), X, X, X),
    case(
        r.apply_gamma_last,
        lambda b, x, v: x * (b.rsqrt(b.abs(v)) * weights(6)),
        X,
        (3, 1),
        gives="ABS RSQRT MUL MUL",
    ),
    case(r.apply_gamma_last, lambda b, x, v: x * (b.rsqrt(b.abs(v)) * weights(6)), X, (1, 6)),
    case(r.drop_mean_of_centered, lambda b, x: variance(b, x, 1), X, gives="MEAN SUB SQUARE MEAN"),
    case(r.drop_mean_of_centered, lambda b, x: variance(b, x, 0), X),
    case(
        r.recognize_l2_normalization,
        lambda b, x: x * b.rsqrt(l2_floor(b, x)),
        X,
        gives="L2_NORMALIZATION",
    ),
    case(
        r.recognize_l2_normalization,
        lambda b, x: x / b.sqrt(l2_floor(b, x)),
        weights(*X) * np.float32(1e-7),
        gives="L2_NORMALIZATION",
    ),
    case(r.recognize_l2_normalization, lambda b, x: x * b.rsqrt(l2_floor(b, x, epsilon=1e-8)), X),
    case(r.recognize_l2_normalization, lambda b, x: x * b.rsqrt(l2_floor(b, x, axis=0)), X),
    case(
        r.recognize_l2_pool,
        lambda b, x: b.sqrt(b.add(ops.AveragePool2D(x * x, 3, 2, Padding.SAME))),
        IMAGE,
        gives="L2_POOL_2D",
    ),
    case(r.recognize_l2_pool, lambda b, x: b.sqrt(b.add(ops.MaxPool2D(x * x, 3, 2))), IMAGE),
    case(r.recognize_softmax, lambda b, x: softmax(b, x, 1), X, gives="SOFTMAX"),
    case(r.recognize_softmax, lambda b, x: softmax(b, x, 0), X),
]


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)
