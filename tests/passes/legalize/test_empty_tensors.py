"""Layers that are applied to what a detector found, which may be nothing."""

import numpy as np
import pytest

from tests.support import build_model, op_counts, random_array
from tests.support.kernels import check_legalized
from tests.support.rules import conv, depthwise, weights
from tucano import ops
from tucano.ir import DType

IMAGES = random_array((3, 4, 4, 4))
MASKS = [np.array(mask, bool) for mask in ([0, 0, 0], [1, 0, 1])]


def _found(b, x, mask):
    return b.gather(x, b.reshape(b.add(ops.Where(mask)), [-1]))


def _upsample(b, x):
    sizes = b.vector([b.dim(x, 0), 8, 8, 2])
    filters = b.constant(weights(2, 2, 2, 4))
    return b.add(ops.TransposeConv(sizes, filters, x, stride_h=2, stride_w=2))


def _reverse(b, x):
    return b.add(ops.ReverseSequence(x, b.fill([b.dim(x, 0)], 2, DType.INT32), 1))


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    "layer",
    [
        conv,
        depthwise,
        _upsample,
        _reverse,
        lambda b, x: b.add(ops.MaxPool2D(x, 2, 2)),
        lambda b, x: b.add(ops.DepthToSpace(x, 2)),
        lambda b, x: b.matmul(x[:, 0, 0], x[:, 0, 1], adj_y=True),
        lambda b, x: b.matmul(x[:, 0, 0], x[:, 0, 1], adj_x=True),
    ],
)
def test_layer_on_what_was_found(layer, mask):
    model = build_model(lambda b, x, mask: layer(b, _found(b, x, mask)), IMAGES, mask)
    check_legalized(model, [IMAGES, mask])


@pytest.mark.parametrize("mask", MASKS)
def test_a_run_of_layers_is_padded_once(mask):
    def build(b, x, mask):
        y = conv(b, _found(b, x, mask))
        return conv(b, b.concat([b.tanh(y) * y, y + 1], 3), size=(2, 2))

    counts = op_counts(check_legalized(build_model(build, IMAGES, mask), [IMAGES, mask]))
    assert counts["PAD"] == counts["SLICE"] == 1


@pytest.mark.parametrize("rows", [(0, 2), (2, 1), (3, 3)])
def test_product_of_two_lists_that_are_fed(rows):
    inputs = [random_array((count, 4)) for count in rows]
    model = build_model(lambda b, x, y: b.matmul(x, y[1:], adj_y=True), *inputs, open_axes=[0])
    check_legalized(model, inputs)


def test_an_open_batch_is_not_padded():
    model = check_legalized(build_model(conv, IMAGES, open_axes=[0]), [IMAGES])
    assert op_counts(model) == {"CONV_2D": 1}
