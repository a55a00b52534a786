"""Infinities and NaN in the padding that fills up the accelerator's last group of channels.

The padding starts at zero and goes through each element-wise op, so a logarithm or a quotient
leaves it infinite or NaN. An op that sums over the channels multiplies it by zero, and gives NaN.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Graph, Op, Value
from tucano.ir.dims import normalize_axis
from tucano.targets.gpu.tensors import (
    CHANNEL_GROUP,
    can_hold,
    stored_array,
)
from tucano.targets.target import Target, miscomputes

# What the padding may hold is followed as a few samples: their extremes, and zero.
_ZERO = np.zeros(1, np.float32)
_SPOILED = np.array([np.nan], np.float32)
# The model's own values, which broadcasting puts there. They are no poles, or the model would fail.
_DATA = np.array([-1e3, 1e3], np.float32)
_ANY = np.array([-1e3, 0, 1e3], np.float32)
_MAY_SPOIL = ops.Log, ops.Div, ops.Sqrt, ops.Rsqrt, ops.Pow, ops.Exp, ops.FloorDiv, ops.FloorMod
# These write the padding anew where they change the number of channels. Others may copy it.
_REPACK = ops.Reshape, ops.Transpose, ops.Reduction, ops.BatchMatMul
_MIX_CHANNELS = ops.FullyConnected, ops.Conv2D, ops.TransposeConv


class ChannelPaddingFaults(Target):
    @miscomputes
    def spoiled_padding(self, op: ops.Affine | ops.BatchMatMul | ops.Reduction) -> str | None:
        """To ask this of each op of a graph, `spoiled_operands` is quicker."""
        sources = _padding_sources(op)
        if op.graph is None or not any(map(_may_spoil, sources)):
            return None
        in_order = (source for source in op.graph if source in sources)
        if any(user is op for user, _, _ in _follow_padding(in_order)):
            return "it sums over the channels with their padding, which may be infinite or NaN"
        return None


def spoiled_operands(graph: Graph) -> Iterator[tuple[Op, int, Value]]:
    """Each op that sums over such padding, with the operand's position and the operand.

    An operand that is replaced before the next is asked for counts as mended.
    """
    if any(map(_may_spoil, graph)):
        yield from _follow_padding(graph)


def _follow_padding(ordered: Iterable[Op]) -> Iterator[tuple[Op, int, Value]]:
    padding: dict[Value, Array] = {}
    for op in filter(can_hold, ordered):
        for position, x in _summed_over_channels(op):
            if not np.isfinite(padding.get(x, _ZERO)).all():
                yield op, position, x
        for y in filter(_has_padding, op.outputs):
            padding[y] = _padding_after(op, y, padding)


def _padding_sources(op: Op) -> set[Op]:
    """The op, and those from which padding reaches it."""
    found, pending = {op}, [op]
    while pending:
        for x in filter(_has_padding, pending.pop().operands):
            source = x.producer
            if source and source not in found and not isinstance(source, _MIX_CHANNELS):
                found.add(source)
                pending.append(source)
    return found


def _may_spoil(op: Op) -> bool:
    return isinstance(op, _MAY_SPOIL) and _has_padding(op.output)


def _clears_padding(op: Op) -> bool:
    """A condition's padding is false, so that a selection takes its second value there."""
    if not isinstance(op, ops.SelectV2) or op.condition.shape[-1:] != op.output.shape[-1:]:
        return False
    return op.condition.uniform is True and op.y.uniform == 0


def _has_padding(x: Value) -> bool:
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


def _padding_after(op: Op, y: Value, padding: dict[Value, Array]) -> Array:
    if isinstance(op, ops.Unary | ops.Binary) and op.data.dtype is DType.FLOAT32:
        samples = np.meshgrid(*(_padding_of(x, y, padding) for x in op.operands))
        with np.errstate(all="ignore"):
            return _extremes(np.asarray(op.evaluate(*samples), np.float32))
    if isinstance(op, _MIX_CHANNELS) or _clears_padding(op):
        return _ZERO
    repacked = [x for x in op.operands if isinstance(op, _REPACK) and x.shape[-1:] != y.shape[-1:]]
    kept = [padding.get(x, _ZERO) for x in op.operands if x not in repacked]
    if not all(np.isfinite(samples).all() for samples in kept):
        return _SPOILED
    if isinstance(op, ops.Reshape | ops.Transpose | ops.Pool | ops.Resize):
        return _extremes(np.concatenate([_ZERO, *kept]))
    return _ANY if any(samples.any() for samples in kept) else _ZERO


def _padding_of(x: Value, result: Value, padding: dict[Value, Array]) -> Array:
    """As an element-wise op meets it."""
    is_broadcast = x.shape[-1:] != result.shape[-1:]
    if (array := stored_array(x)) is not None:
        repeats = is_broadcast or array.size == 1
        return np.array([array.min(), array.max()], np.float32) if repeats else _ZERO
    return _DATA if is_broadcast else padding.get(x, _ZERO)


def _extremes(samples: Array) -> Array:
    low, high = samples.min(), samples.max()
    return np.array([low, 0, high] if low < 0 < high else [low, high], np.float32)
