"""Activations and normalizations that TensorFlow has no op for, written as its Python API does."""

from __future__ import annotations

import math
from itertools import pairwise

from tucano import ops
from tucano.ir import Value
from tucano.ops import Builder
from tucano.ops.enums import Activation
from tucano.rewrite import rule

_L2_EPSILON = 1e-12
# TensorFlow's kernels broadcast over this many runs of axes.
_MOST_BROADCAST_RUNS = 5


def clamped(b: Builder, x: Value, activation: Activation) -> Value:
    """A fused activation on its own. Kernels ignore those that are no clamp."""
    return x if activation.bounds == (None, None) else b.activate(x, activation)


@rule
def unfuse_activation(b: Builder, op: ops.Arithmetic | ops.Pool) -> Value | None:
    if op.activation is Activation.NONE:
        return None
    return clamped(b, b.add(op.replaced(activation=Activation.NONE)), op.activation)


@rule
def clamp(b: Builder, op: ops.ReluN1To1 | ops.Relu0To1) -> Value:
    assert op.high is not None
    return b.clip(op.x, op.low, op.high)


@rule
def hard_swish(b: Builder, op: ops.HardSwish) -> Value:
    return op.x * (b.add(ops.Relu6(op.x + 3)) * (1 / 6))


@rule
def gelu(b: Builder, op: ops.Gelu) -> Value:
    x = op.x
    if op.approximate:
        return 0.5 * x * (1 + b.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * b.pow(x, 3))))
    return 0.5 * x * b.add(ops.Erfc(-x * math.sqrt(0.5)))


@rule
def prelu(b: Builder, op: ops.Prelu) -> Value:
    return b.relu(op.x) - b.relu(-op.x) * op.y


@rule
def scale_softmax(b: Builder, op: ops.Softmax) -> Value | None:
    return None if op.beta == 1 else b.add(ops.Softmax(op.x * op.beta))


@rule
def l2_normalization(b: Builder, op: ops.L2Normalization) -> Value:
    return op.x * b.rsqrt(b.maximum(b.sum(b.square(op.x), -1, True), _L2_EPSILON))


@rule
def select_by_one_element(b: Builder, op: ops.Select) -> Value | None:
    """The kernel takes tensors of one element whatever their ranks."""
    shapes = [value.type.static_shape for value in op.operands]
    if len(set(shapes)) == 1 or any(s is None or math.prod(s) != 1 for s in shapes):
        return None
    condition, x, y = (b.reshape(value, b.dims(op.output)) for value in op.operands)
    return b.select(condition, x, y)


@rule
def tile_deep_broadcast(b: Builder, op: ops.Binary | ops.SelectV2) -> Value | None:
    shape = op.output.type.shape
    if shape is None or len(shape) <= _MOST_BROADCAST_RUNS:
        return None
    padded = [(1,) * (len(shape) - v.rank) + v.shape for v in op.operands]
    patterns = [[d == 1 for d in dims] for dims in zip(*padded, strict=True) if set(dims) != {1}]
    runs = 1 + sum(a != c for a, c in pairwise(patterns))
    if runs <= _MOST_BROADCAST_RUNS:
        return None
    operands = [b.expand_dims(v, *[0] * (len(shape) - v.rank)) for v in op.operands]
    sizes = [
        next((b.dim(v, axis) for v in operands if v.shape[axis] != 1), 1)
        for axis in range(len(shape))
    ]
    tiled = [
        b.tile(v, [size if d == 1 else 1 for d, size in zip(v.shape, sizes, strict=True)])
        for v in operands
    ]
    return b.add(op.create(tiled, op.attributes), op.output.type)


RULES = [
    unfuse_activation,
    clamp,
    hard_swish,
    gelu,
    prelu,
    scale_softmax,
    l2_normalization,
    select_by_one_element,
    tile_deep_broadcast,
]
