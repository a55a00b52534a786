import numpy as np
import pytest

from tests.support.rules import (
    also_used,
    case,
    check_case,
    conv,
    dense,
    depthwise,
    untested,
    weights,
)
from tucano import ops
from tucano.ops import Activation, Padding
from tucano.passes.optimize import weights as r

X, IMAGE = (3, 6), (2, 5, 5, 4)
SAME = {"padding": Padding.SAME}
ONE_TINY = np.float32([1, 1, 1, 1e-7])
BEFORE, AFTER = r.fold_into_layer_before, r.fold_into_layer_after


def normalize(x):
    return x * weights(x.shape[-1], seed=1) + weights(x.shape[-1], seed=2)


def gamma(channels):
    return 1 + weights(channels, seed=1) / 5


def adjust(x):
    """As mild as a layer norm's gamma and beta."""
    return x * gamma(x.shape[-1]) + weights(x.shape[-1], seed=2) / 5


def fake_quant(b, array):
    return b.add(ops.FakeQuant(b.constant(array), -1.0, 1.0))


def transposed(b, x):
    shape, filters = b.vector([2, 10, 10, 3]), b.constant(weights(3, 3, 3, 4))
    return b.add(ops.TransposeConv(shape, filters, x, None, Padding.SAME, 2, 2))


def volume(b, x):
    return b.add(ops.Conv3D(x, b.constant(weights(2, 2, 2, 3, 4))))


def twins(b, x):
    matrix = b.constant(weights(8, 6))
    return [b.add(ops.FullyConnected(x, matrix)) * scale for scale in (2, 3)]


def scores(b, x, y):
    return b.matmul(b.transpose(b.reshape(dense(b, x), [3, 2, 2]), [1, 0, 2]), y)


CASES = [
    case(
        BEFORE, lambda b, x: normalize(conv(b, x, **SAME)), IMAGE, gives="CONV_2D", open_axes=[0, 1]
    ),
    case(BEFORE, lambda b, x: normalize(depthwise(b, x)), IMAGE, gives="DEPTHWISE_CONV_2D"),
    case(BEFORE, lambda b, x: normalize(transposed(b, x)), IMAGE, gives="TRANSPOSE_CONV"),
    case(BEFORE, lambda b, x: normalize(volume(b, x)), (1, 3, 3, 3, 3), gives="CONV_3D"),
    case(BEFORE, lambda b, x: -(2 - dense(b, x) / 3), X, gives="FULLY_CONNECTED"),
    case(
        BEFORE, lambda b, x: dense(b, x, activation=Activation.RELU) * 2, X, gives="FULLY_CONNECTED"
    ),
    case(
        BEFORE,
        lambda b, x: b.matmul(x, fake_quant(b, weights(4, 6)), adj_y=True) + 2,
        X,
        gives="FAKE_QUANT FULLY_CONNECTED",
    ),
    case(
        BEFORE,
        lambda b, x: b.matmul(x, fake_quant(b, weights(4, 6)), adj_y=True) * 2,
        X,
        gives="FAKE_QUANT FULLY_CONNECTED",
    ),
    case(BEFORE, lambda b, x: dense(b, x, activation=Activation.RELU) * -2, X),
    case(BEFORE, lambda b, x: dense(b, x, activation=Activation.RELU6) * 2, X),
    case(BEFORE, lambda b, x: dense(b, x, activation=Activation.RELU) + 2, X),
    case(BEFORE, lambda b, x: [dense(b, x) * weights(3, 1), dense(b, x) + weights(1, 1, 4)], X),
    case(BEFORE, lambda b, x: dense(b, x, units=1) * weights(4), X),
    case(BEFORE, lambda b, x: [2 / dense(b, x), dense(b, x) * 1e30, dense(b, x) - np.inf], X),
    case(BEFORE, lambda b, x: dense(b, x, bias=b.constant([2.0**23] * 4)) - 2.0**23, X),
    case(BEFORE, also_used(lambda b, keep, x: keep(dense(b, x)) * 2), X),
    case(BEFORE, twins, X),
    case(BEFORE, lambda b, x: b.slice(dense(b, x) * ONE_TINY, [0, 3], [3, 1]), X),
    case(BEFORE, lambda b, x: [dense(b, x) * 1e-6, dense(b, x) * 1e6, dense(b, x) * ONE_TINY], X),
    case(
        BEFORE,
        lambda b, x: b.add(ops.Tanh(dense(b, x) * ONE_TINY)),
        X,
        gives="FULLY_CONNECTED TANH",
    ),
    case(
        r.fold_shift_into_summand,
        lambda b, x, y: dense(b, x) + dense(b, y) + weights(4),
        X,
        X,
        gives="FULLY_CONNECTED FULLY_CONNECTED ADD",
    ),
    case(r.fold_shift_into_summand, lambda b, x, y: dense(b, x) + y + 1e-9, X, (3, 4)),
    case(r.fold_shift_into_summand, lambda b, x, y: dense(b, x) + dense(b, y) - 1e4, X, X),
    case(
        r.use_stored_bias,
        lambda b, x: dense(b, x) + fake_quant(b, weights(4)),
        X,
        gives="FAKE_QUANT FULLY_CONNECTED",
    ),
    case(r.use_stored_bias, lambda b, x: conv(b, x) + fake_quant(b, weights(4)), IMAGE),
    case(
        r.fold_number_into_distant_layer,
        lambda b, x, y: scores(b, x, y) / 8,
        X,
        (2, 2, 5),
        gives="FULLY_CONNECTED RESHAPE TRANSPOSE BATCH_MATMUL",
    ),
    case(
        r.fold_number_into_distant_layer,
        lambda b, x: b.add(ops.DepthToSpace(conv(b, x), 2)) + 1,
        IMAGE,
        gives="CONV_2D DEPTH_TO_SPACE",
    ),
    case(r.fold_number_into_distant_layer, lambda b, x, y: scores(b, x, y) + 8, X, (2, 2, 5)),
    case(r.fold_number_into_distant_layer, lambda b, x, y: scores(b, x, y) / 1e6, X, (2, 2, 5)),
    case(
        r.fold_number_into_distant_layer, lambda b, x, y: scores(b, x, y) * weights(5), X, (2, 2, 5)
    ),
    case(
        AFTER,
        lambda b, x: dense(b, adjust(x)),
        (2, 3, 6),
        gives="FULLY_CONNECTED",
        open_axes=[0, 1],
    ),
    case(
        AFTER,
        lambda b, x: dense(b, b.reshape(adjust(x), [2, 100])),
        IMAGE,
        gives="RESHAPE FULLY_CONNECTED",
    ),
    case(
        AFTER,
        lambda b, x: [dense(b, y := adjust(x)), dense(b, y, 2)],
        X,
        gives="FULLY_CONNECTED FULLY_CONNECTED",
    ),
    case(AFTER, lambda b, x: conv(b, 0.5 - adjust(x), groups=2), IMAGE, gives="CONV_2D"),
    case(AFTER, lambda b, x: depthwise(b, adjust(x)), IMAGE, gives="DEPTHWISE_CONV_2D"),
    case(AFTER, lambda b, x: volume(b, adjust(x)), (1, 3, 3, 3, 3), gives="CONV_3D"),
    case(AFTER, lambda b, x: transposed(b, x * gamma(4)), IMAGE, gives="TRANSPOSE_CONV"),
    case(AFTER, lambda b, x: [transposed(b, x + 1), conv(b, x + 1, **SAME)], IMAGE),
    case(AFTER, lambda b, x: dense(b, x - 1e5), weights(3, 6) + np.float32(1e5)),
    case(AFTER, lambda b, x: dense(b, (x - 127.5) / 127.5), X, gives="FULLY_CONNECTED"),
    case(AFTER, lambda b, x: dense(b, (x - 100) * 2), X, gives="SUB FULLY_CONNECTED"),
    case(AFTER, lambda b, x: conv(b, (x - 1) / 2, **SAME), IMAGE, gives="SUB CONV_2D"),
    case(
        AFTER,
        lambda b, x: dense(b, adjust(b.reshape(x / 255, [2, 100]))),
        IMAGE,
        gives="RESHAPE FULLY_CONNECTED",
    ),
    case(AFTER, lambda b, x: dense(b, x * np.float32([1, 1, 1, 1, 1, 30])), X),
    case(AFTER, lambda b, x: dense(b, x * np.float32([1, 1, 1, 1, 1, 0])), X),
    case(AFTER, lambda b, x: [dense(b, x - 5), dense(b, x * 1e-6), dense(b, x * 1e6)], X),
    case(AFTER, lambda b, x: dense(b, x + 2.0**23 - 2.0**23), X),
    case(AFTER, lambda b, x: dense(b, x + 1 + 1 + 1), X),
    case(AFTER, lambda b, x: dense(b, x * weights(3, 1)), X),
    case(AFTER, lambda b, x: dense(b, x * weights(6)), (3, 1)),
    case(AFTER, also_used(lambda b, keep, x: dense(b, keep(x * 2))), X),
]


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)
