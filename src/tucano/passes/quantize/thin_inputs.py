"""XNNPACK's kernels take several channels at a time, however few a signal or an image has."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.ir import Array, Value
from tucano.ops import Builder
from tucano.rewrite import rule

_INPUTS_AT_A_TIME, _OUTPUTS_AT_A_TIME = 4, 8
# Fewer products, idle ones included, take about as long as the ops that this adds.
_FEWEST_PRODUCTS = 40_000_000
_MOST_WEIGHTS = 1 << 13
_FEWEST_PADDED = 1 << 14


@rule
def fold_pixels_into_channels(b: Builder, op: ops.Conv2D) -> Value | None:
    """Neighbours along the width become the channels of one pixel, in the input and the result."""
    shape, result = op.x.type.static_shape, op.output.type.static_shape
    if not (shape and result and op.weights.constant and op.bias and op.bias.array is not None):
        return None
    (batch, height, width, depth), (_, rows, columns, units) = shape, result
    if depth * op.stride_w > _INPUTS_AT_A_TIME or op.dilations != (1, 1) or op.is_grouped:
        return None
    weights, count = op.weights.constant.numpy(), max(_OUTPUTS_AT_A_TIME // units, 1)
    if _products(weights) * batch * rows * columns < _FEWEST_PRODUCTS:
        return None
    folded = _folded(weights, count, op.stride_w)
    if folded.size > _MOST_WEIGHTS or 2 * _products(folded) > count * _products(weights):
        return None

    groups = -(-columns // count)
    length = (groups + folded.shape[2] - 1) * count * op.stride_w
    above, (left, _) = op.window().pads([height, width])
    if length < left + width:
        return None
    margins = left * depth, (length - left - width) * depth
    x = b.pad(b.reshape(op.x, [batch, height, width * depth]), [(0, 0), above, margins])
    layer = op.replaced(
        x=b.reshape(x, [batch, height + sum(above), -1, folded.shape[3]]),
        weights=b.constant(folded, name=op.weights.name),
        bias=b.constant(np.tile(op.bias.array, count), name=op.bias.name),
        padding=ops.Padding.VALID,
        stride_w=1,
    )
    y = b.reshape(b.add(layer), [batch, rows, groups * count, units])
    return y if groups * count == columns else b.slice(y, [0] * 4, result)


@rule
def pad_whole_rows(b: Builder, op: ops.Pad) -> Value | None:
    """XNNPACK makes a call for each run of the last axis, unless a convolution absorbs the PAD."""
    shape, result, amounts = op.x.type.static_shape, op.output.type.static_shape, op.paddings.array
    if not (shape and result) or amounts is None or len(shape) < 2 or amounts[-1].any():
        return None
    is_absorbed = any(isinstance(user, ops.Convolution) for user in op.output.users)
    if is_absorbed or shape[-1] != 1 or math.prod(shape) < _FEWEST_PADDED:
        return None
    return b.reshape(b.pad(b.reshape(op.x, shape[:-1]), amounts[:-1].tolist()), result)


RULES = [fold_pixels_into_channels, pad_whole_rows]


def _products(weights: Array) -> int:
    """For one pixel of the result, with those of the channels that a kernel pads."""
    units, *taps, depth = weights.shape
    padded = (units + -units % _OUTPUTS_AT_A_TIME) * (depth + -depth % _INPUTS_AT_A_TIME)
    return int(padded * math.prod(taps))


def _folded(weights: Array, count: int, stride: int) -> Array:
    """The filters of `count` neighbouring results, on an input whose pixels are grouped alike."""
    _, height, taps, depth = weights.shape
    group = count * stride
    span = math.ceil((taps + group - stride) / group) * group
    margins = [[(0, 0), (0, 0), (at, span - taps - at), (0, 0)] for at in range(0, group, stride)]
    shifted = np.concatenate([np.pad(weights, each) for each in margins])
    return shifted.reshape(len(shifted), height, -1, group * depth)
