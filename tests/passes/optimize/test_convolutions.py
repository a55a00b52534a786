import numpy as np
import pytest

from tests.support.rules import (
    case,
    check_case,
    conv,
    depthwise,
    untested,
    weights,
)
from tucano import ops
from tucano.ops import Padding
from tucano.passes.optimize import convolutions as r

IMAGE, SEQUENCE = (2, 6, 7, 2), (2, 9, 2)
STRIDED = {"stride_h": 2, "stride_w": 2}


def pad(b, x, *margins, filler=None):
    return b.pad(x, [(0, 0), *margins, (0, 0)], filler)


def conv1d(b, x):
    return b.squeeze(conv(b, b.expand_dims(x, 1), (1, 3)), 1)


def pool(b, x):
    return b.add(ops.MaxPool2D(x, 3, 3))


def pool1d(b, x, width):
    return b.squeeze(b.add(ops.AveragePool2D(x[:, :, None], 3, width, Padding.SAME, 2)), 2)


def dilated(layer, rates, margin, extra_crop=0):
    """As TensorFlow writes it: pad up to a multiple of the rate, and crop that again."""

    def build(b, x):
        paddings, crops = [], []
        for axis, rate in enumerate(rates, 1):
            rest = (rate - (b.dim(x, axis) + 2 * margin) % rate) % rate
            paddings += [margin, margin + rest]
            crops += [extra_crop, rest]
        block = b.vector(rates)
        y = layer(b, b.add(ops.SpaceToBatch(x, block, b.reshape(b.vector(paddings), [-1, 2]))))
        return b.add(ops.BatchToSpace(y, block, b.reshape(b.vector(crops), [-1, 2])))

    return build


DILATE = r.recognize_dilated_convolution
CASES = [
    case(
        r.pool_along_the_row,
        lambda b, x: pool1d(b, x, 1),
        SEQUENCE,
        gives="RESHAPE " * 6 + "AVERAGE_POOL_2D",
    ),
    case(r.pool_along_the_row, lambda b, x: pool1d(b, x, 2), SEQUENCE),
    case(
        r.fold_padding,
        lambda b, x: conv(b, pad(b, x, (1, 1), (1, 1))),
        IMAGE,
        gives="CONV_2D",
        open_axes=[1, 2],
    ),
    case(
        r.fold_padding,
        lambda b, x: depthwise(b, pad(b, x, (0, 1), (1, 1)), **STRIDED),
        IMAGE,
        gives="DEPTHWISE_CONV_2D",
    ),
    case(
        r.fold_padding,
        lambda b, x: conv1d(b, pad(b, x, (1, 1))),
        SEQUENCE,
        gives="RESHAPE CONV_2D RESHAPE",
    ),
    case(
        r.fold_padding,
        lambda b, x: pool(b, pad(b, b.relu(x), (1, 1), (1, 1))),
        IMAGE,
        gives="RELU MAX_POOL_2D",
    ),
    case(
        r.fold_padding,
        lambda b, x: pool(b, pad(b, x, (1, 1), (1, 1), filler=-np.inf)),
        IMAGE,
        gives="MAX_POOL_2D",
    ),
    case(r.fold_padding, lambda b, x: pool(b, pad(b, x, (1, 1), (1, 1))), IMAGE),
    case(r.fold_padding, lambda b, x: conv(b, pad(b, x, (1, 1), (1, 1)), **STRIDED), IMAGE),
    case(
        r.fold_padding,
        lambda b, x: conv(b, pad(b, x, (0, 1), (1, 1)), **STRIDED),
        IMAGE,
        open_axes=[1],
    ),
    case(r.fold_padding, lambda b, x: conv(b, pad(b, x, (1, 1), (1, 1), filler=1)), IMAGE),
    case(r.fold_padding, lambda b, x: conv1d(b, pad(b, x, (2, 0))), SEQUENCE),
    case(DILATE, dilated(conv, [2, 3], 0), IMAGE, gives="CONV_2D"),
    case(
        DILATE,
        dilated(depthwise, [2, 3], 2),
        IMAGE,
        gives="PAD DEPTHWISE_CONV_2D",
        open_axes=[0, 1, 2],
    ),
    case(
        DILATE,
        dilated(lambda b, x: b.tanh(conv1d(b, x) + weights(4)), [2], 2),
        SEQUENCE,
        gives="PAD RESHAPE CONV_2D RESHAPE ADD TANH",
        open_axes=[1],
    ),
    case(DILATE, dilated(conv, [2, 2], 2, extra_crop=1), IMAGE, gives="PAD CONV_2D"),
    case(DILATE, dilated(conv, [2, 2], 0, extra_crop=1), IMAGE),
    case(DILATE, dilated(lambda b, x: conv(b, x, padding=Padding.SAME), [2, 2], 0), IMAGE),
    case(DILATE, dilated(lambda b, x: conv(b, x) * weights(2, 1), [2, 2], 0), IMAGE),
]


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)
