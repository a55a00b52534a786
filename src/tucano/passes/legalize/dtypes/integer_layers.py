"""Matrix products, convolutions and pools of integers, which have kernels only for floats."""

from __future__ import annotations

from functools import reduce

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import Op, Value
from tucano.ops import Builder, Window


def from_elementwise_ops(b: Builder, op: Op) -> Value | None:
    match op:
        case ops.BatchMatMul():
            x = b.move_axis(op.x, -1, -2) if op.adj_x else op.x
            y = op.y if op.adj_y else b.move_axis(op.y, -1, -2)
            return b.sum(b.expand_dims(x, -2) * b.expand_dims(y, -3), -1)
        case ops.FullyConnected():
            rows = op.x if op.keep_num_dims else b.reshape(op.x, [-1, b.dim(op.weights, 1)])
            return _biased(b.sum(b.expand_dims(rows, -2) * op.weights, -1), op.bias)
        case ops.MaxPool2D():
            return reduce(b.maximum, _taps(b, op.x, op.window(), op.x.dtype.limits[0]))
        case ops.Conv2D() | ops.DepthwiseConv2D():
            return _biased(_convolved(b, op), op.bias)
    return None


def _biased(y: Value, bias: Value | None) -> Value:
    return y if bias is None else y + bias


def _taps(b: Builder, x: Value, window: Window, filler: int) -> list[Value]:
    """The part of the image that each position of the filter meets."""
    sizes = [size for size in (*x.shape[1:3], *window.sizes) if isinstance(size, int)][:4]
    if len(sizes) < 4:
        raise UnsupportedError(f"a window on {x.dtype} needs a fixed image size")
    padded = b.pad(x, [(0, 0), *window.pads(sizes[:2]), (0, 0)], filler)
    return [padded[part] for _, part in window.taps(sizes[:2])]


def _convolved(b: Builder, op: ops.Conv2D | ops.DepthwiseConv2D) -> Value:
    """Tap by tap, so that memory holds the products of only one."""
    weights, window = op.weights, op.window()
    if isinstance(op, ops.DepthwiseConv2D):
        weights = b.transpose(weights, [3, 1, 2, 0])
    outputs, _, _, depth = b.dims(weights)
    groups = b.dim(op.x, 3) // depth
    terms = []
    taps = _taps(b, op.x, window, 0)
    places = np.ndindex(*(size for size in window.sizes if isinstance(size, int)))
    for part, (i, j) in zip(taps, places, strict=True):
        filters = b.reshape(weights[:, i, j], [groups, outputs // groups, depth])
        total = b.sum(b.reshape(part, [-1, groups, 1, depth]) * filters, -1)
        terms.append(b.reshape(total, [*b.dims(part)[:3], outputs]))
    return reduce(Value.__add__, terms)
