"""Evens out the channels of a tensor between two layers, so that all use its 8 bits."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tucano import ops
from tucano.ir import Array, Model, Op, Value
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.statistics import Statistics

_MOST_GAIN = 16.0
# A channel's few samples understate its peak, so gains leave it this much room.
_HEADROOM = 0.8
# A positive factor passes through these.
_HOMOGENEOUS = ops.Activation.NONE, ops.Activation.RELU


def channel_gains(
    model: Model, plan: Plan, statistics: Mapping[Value, Statistics]
) -> dict[Value, Array]:
    """For such tensors, what each channel is multiplied by. The next layers divide by it."""
    gains: dict[Value, Array] = {}
    for op in model.ops():
        if not (_is_plain_layer(plan, op) and op.output in statistics):
            continue
        assert isinstance(op, ops.Affine)
        if plan[op].activations.bits > 8 or op.activation not in _HOMOGENEOUS:
            continue
        if (region := _region(plan, op.output)) is None:
            continue
        values, layers = region
        peaks = statistics[op.output].peaks
        if not peaks.max() > 0 or any(v not in statistics for v in values):
            continue
        room = _HEADROOM * peaks.max() / np.maximum(peaks, peaks.max() / _MOST_GAIN)
        # A depthwise layer has a scale for each channel and takes any gain for free. In the
        # others, what the activations gain the weights lose, so they meet half way.
        free = all(isinstance(x, ops.DepthwiseConv2D) and plan[x].per_channel for x in layers)
        gain = (np.maximum(room, 1) ** (1 if free else 0.5)).astype(np.float32)
        gains |= dict.fromkeys(values, gain)
    return gains


def _is_plain_layer(plan: Plan, op: Op) -> bool:
    return (
        plan[op].is_integer
        and isinstance(op, ops.Affine)
        and op.weights.constant is not None
        and (op.bias is None or op.bias.constant is not None)
        and not op.is_grouped
    )


def _region(plan: Plan, start: Value) -> tuple[list[Value], list[Op]] | None:
    """The values that carry the same channels on, and the layers that they end in."""
    values, layers = [start], []
    for value in values:
        for user in value.users:
            if _is_plain_layer(plan, user) and input_channels(user) == start.shape[-1]:
                layers.append(user)
            elif plan[user].is_integer and _keeps_channels(user):
                values.append(user.output)
            else:
                return None
    return values, layers


def input_channels(layer: Op) -> int | None:
    """The size of the operand's last axis, if that is the axis that the weights run along."""
    assert isinstance(layer, ops.Affine)
    last = (layer.x.type.shape or (None,))[-1]
    flattens = isinstance(layer, ops.FullyConnected) and last != layer.weights.shape[1]
    return last if isinstance(last, int) and not flattens else None


def _keeps_channels(op: Op) -> bool:
    """Whether scaling a channel by a positive number before the op is the same as after it."""
    x, y = op.data.type.shape, op.outputs[0].type.shape if op.outputs else None
    if not x or not y or x[-1] != y[-1]:
        return False
    if isinstance(op, ops.MaxPool2D | ops.AveragePool2D):
        return op.activation in _HOMOGENEOUS
    if isinstance(op, ops.Mean | ops.ReduceMax):
        return op.reduced is not None and len(x) - 1 not in op.reduced
    return isinstance(op, ops.Pad | ops.Reshape | ops.Relu | ops.LeakyRelu | ops.Resize)
