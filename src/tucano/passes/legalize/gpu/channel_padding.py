"""Keeps infinities and NaN out of the lanes that fill up the accelerator's last group of channels.

The accelerator holds channels in groups of four. The spare lanes start at zero and go through each
element-wise op, so a logarithm or a quotient leaves them infinite or NaN. An op that sums over the
channels multiplies them by zero, and so gives NaN.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Graph, Note, Op, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder
from tucano.passes.legalize.gpu.workarounds import CHANNEL_GROUP, may_take, stored_array

# What the spare lanes may hold is followed as a few samples: their extremes, and zero.
_ZERO = np.zeros(1, np.float32)
_SPOILED = np.array([np.nan], np.float32)
# The model's own values, which broadcasting puts there. They are no poles, or the model would fail.
_DATA = np.array([-1e3, 1e3], np.float32)
_ANY = np.array([-1e3, 0, 1e3], np.float32)
_MAY_SPOIL = ops.Log, ops.Div, ops.Sqrt, ops.Rsqrt, ops.Pow, ops.Exp, ops.FloorDiv, ops.FloorMod
# These write the spare lanes anew where they change the number of channels. Others may copy them.
_REPACK = ops.Reshape, ops.Transpose, ops.Reduction, ops.BatchMatMul
_MIX_CHANNELS = ops.FullyConnected, ops.Conv2D, ops.TransposeConv


def clear_spare_lanes(graph: Graph, notes: list[Note]) -> bool:
    """Put a selection ahead of each op that would meet such a lane. Returns whether any did."""
    if not any(isinstance(op, _MAY_SPOIL) and _has_spare_lanes(op.output) for op in graph):
        return False
    b = Builder(graph, notes)
    lanes: dict[Value, Array] = {}
    cleared: dict[Value, Value] = {}
    for op in graph:
        if not may_take(op):
            continue
        for position, x in _summed_over_channels(op):
            if not np.isfinite(lanes.get(x, _ZERO)).all():
                b.move_before(op)
                b.origins = op.origins
                cleared[x] = cleared.get(x) or _cleared(b, x)
                op.set_input(position, cleared[x])
        for y in filter(_has_spare_lanes, op.outputs):
            lanes[y] = _lanes_after(op, y, lanes)
    return bool(cleared)


def _has_spare_lanes(x: Value) -> bool:
    """A vector is held as a batch."""
    shape = x.type.shape or ()
    if len(shape) < 2 or x.dtype is not DType.FLOAT32:
        return False
    return isinstance(shape[-1], int) and shape[-1] % CHANNEL_GROUP != 0


def _summed_over_channels(op: Op) -> Iterator[tuple[int, Value]]:
    summed: list[Value] = []
    if isinstance(op, _MIX_CHANNELS):
        summed = [op.x, op.weights]
    elif isinstance(op, ops.BatchMatMul):
        summed = [x for x, is_inner in ((op.x, not op.adj_x), (op.y, op.adj_y)) if is_inner]
    elif isinstance(op, ops.Sum | ops.Mean | ops.ReduceProd) and op.x.rank:
        axes = {normalize_axis(axis, op.x.rank) for axis in op.axes.ints or ()}
        summed = [op.x] if op.x.rank - 1 in axes else []
    return ((i, x) for i, x in enumerate(op.inputs) if x is not None and x in summed)


def _lanes_after(op: Op, y: Value, lanes: dict[Value, Array]) -> Array:
    if isinstance(op, ops.Unary | ops.Binary) and op.data.dtype is DType.FLOAT32:
        samples = np.meshgrid(*(_lanes_of(x, y, lanes) for x in op.operands))
        with np.errstate(all="ignore"):
            return _extremes(np.asarray(op.evaluate(*samples), np.float32))
    if isinstance(op, _MIX_CHANNELS):
        return _ZERO
    repacked = [x for x in op.operands if isinstance(op, _REPACK) and x.shape[-1:] != y.shape[-1:]]
    kept = [lanes.get(x, _ZERO) for x in op.operands if x not in repacked]
    if not all(np.isfinite(samples).all() for samples in kept):
        return _SPOILED
    if isinstance(op, ops.Reshape | ops.Transpose | ops.Pool | ops.Resize):
        return _extremes(np.concatenate([_ZERO, *kept]))
    return _ANY if any(samples.any() for samples in kept) else _ZERO


def _lanes_of(x: Value, result: Value, lanes: dict[Value, Array]) -> Array:
    """As an element-wise op meets them."""
    is_broadcast = x.shape[-1:] != result.shape[-1:]
    if (array := stored_array(x)) is not None:
        repeats = is_broadcast or array.size == 1
        return np.array([array.min(), array.max()], np.float32) if repeats else _ZERO
    return _DATA if is_broadcast else lanes.get(x, _ZERO)


def _extremes(samples: Array) -> Array:
    low, high = samples.min(), samples.max()
    return np.array([low, 0, high] if low < 0 < high else [low, high], np.float32)


def _cleared(b: Builder, x: Value) -> Value:
    """The spare lanes of a condition are false."""
    b.note("rewritten", "clear spare lanes for gpu")
    channels = x.shape[-1]
    assert isinstance(channels, int)
    return b.select(b.constant(np.ones([*[1] * (x.rank - 1), channels], bool)), x, 0)
