"""XNNPACK's 8-bit kernels take channels four or eight at a time, however few an image has."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.ir import Value
from tucano.ops import Builder
from tucano.rewrite import rule

_CHANNELS_AT_A_TIME = 4
# Fewer products take less time than the two ops that this adds.
_FEWEST_PRODUCTS = 5_000_000


@rule
def fold_stride_into_channels(b: Builder, op: ops.Conv2D) -> Value | None:
    """The pixels of one stride along the width become the channels of one pixel."""
    shape, result, stride = op.x.type.static_shape, op.output.type.static_shape, op.stride_w
    if not (shape and result and op.weights.constant and op.weights.has_one_use):
        return None
    (batch, height, width, depth), taps = shape, op.weights.constant.shape[2]
    fits = 1 < stride < taps and depth * stride <= _CHANNELS_AT_A_TIME and width % stride == 0
    is_large = math.prod(result[:3]) * op.weights.constant.size >= _FEWEST_PRODUCTS
    if not (fits and is_large) or op.dilations != (1, 1) or op.is_grouped:
        return None
    rows, (left, _) = op.window().pads([height, width])
    ahead = -left % stride
    margins = [(0, 0), (0, 0), (ahead, -(ahead + taps) % stride), (0, 0)]
    weights = np.pad(op.weights.constant.numpy(), margins)
    weights = weights.reshape(*weights.shape[:2], -1, stride * depth)
    before = (left + ahead) // stride
    after = result[2] + weights.shape[2] - 1 - before - width // stride
    if after < 0:
        return None
    x = b.reshape(op.x, [batch, height, width // stride, stride * depth])
    x = b.pad(x, [(0, 0), rows, (before, after), (0, 0)])
    folded = b.constant(weights, name=op.weights.name)
    return b.add(op.replaced(x=x, weights=folded, padding=ops.Padding.VALID, stride_w=1))
