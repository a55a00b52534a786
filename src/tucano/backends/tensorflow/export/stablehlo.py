"""StableHLO's ops, dilation and window reductions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tucano import ops
from tucano.backends.tensorflow.export.indexing import dilated
from tucano.backends.tensorflow.export.nodes import as_scalar, node
from tucano.errors import UnsupportedError
from tucano.ir import DType, Value
from tucano.ops import Builder
from tucano.ops.builder import Size
from tucano.ops.stablehlo import combiner_of, windows_last
from tucano.rewrite import rule

# For each op: its equal on numbers, its equal on bools, and the op that reduces by it.
_COMBINERS = {
    ops.StableHloAdd: (ops.Add, ops.LogicalOr, ops.Sum),
    ops.StableHloMultiply: (ops.Mul, ops.LogicalAnd, ops.ReduceProd),
    ops.StableHloMaximum: (ops.Maximum, ops.LogicalOr, ops.ReduceMax),
    ops.StableHloMinimum: (ops.Minimum, ops.LogicalAnd, ops.ReduceMin),
}
_SEGMENTS = {
    ops.StableHloAdd: ops.UnsortedSegmentSum,
    ops.StableHloMultiply: ops.UnsortedSegmentProd,
    ops.StableHloMaximum: ops.UnsortedSegmentMax,
    ops.StableHloMinimum: ops.UnsortedSegmentMin,
}


def _combine(b: Builder, kind: type[ops.StableHloElementwise], x: Value, y: Value) -> Value:
    if kind is ops.StableHloShiftLeft:
        return node(b, "LeftShift", [x, y], x.type)
    if kind is ops.StableHloAnd:
        return x & y if x.dtype is DType.BOOL else node(b, "BitwiseAnd", [x, y], x.type)
    on_numbers, on_bools, _ = _COMBINERS[kind]
    return b.binary(on_bools if x.dtype is DType.BOOL else on_numbers, x, y)


def _reducing(kind: type[ops.StableHloElementwise], dtype: DType) -> type[ops.StableHloElementwise]:
    """An op that TensorFlow can reduce by. Bools are reduced as the numbers 0 and 1."""
    if dtype is DType.BOOL:
        is_any = kind in (ops.StableHloAdd, ops.StableHloMaximum)
        return ops.StableHloMaximum if is_any else ops.StableHloMinimum
    if kind not in _COMBINERS:
        raise UnsupportedError(f"TensorFlow cannot reduce by {kind.builtin}")
    return kind


def _as_number(b: Builder, x: Value) -> Value:
    return b.cast(x, DType.INT32) if x.dtype is DType.BOOL else x


@rule
def elementwise(b: Builder, op: ops.StableHloElementwise) -> Value:
    return _combine(b, type(op), op.x, op.y)


@rule
def dilate(b: Builder, op: ops.Dilate) -> Value:
    return dilated(b, op.x, _entries(b, op.rates, op.x.rank), as_scalar(b, op.filler))


def _entries(b: Builder, vector: Value, length: int) -> Sequence[Size]:
    return vector.ints or [b.scalar(vector[i]) for i in range(length)]


@rule
def pad(b: Builder, op: ops.StableHloPad) -> Value:
    filler, edges = as_scalar(b, op.filler), (op.edge_padding_low, op.edge_padding_high)
    x = dilated(b, op.x, op.rates, filler)
    pairs = list(zip(*edges, strict=True))
    x = b.pad(x, [[max(low, 0), max(high, 0)] for low, high in pairs], filler)
    return x[tuple(slice(max(-low, 0) or None, min(high, 0) or None) for low, high in pairs)]


def _reduce_windows(
    b: Builder, op: ops.ReduceWindow | ops.StableHloReduceWindow, x: Value, *window: Sequence[Size]
) -> Value:
    """One axis at a time: gather the windows along it, and reduce them."""
    kind, x = _reducing(op.combiner, x.dtype), _as_number(b, x)
    for axis, (extent, stride, rate) in enumerate(zip(*window, strict=True)):
        if extent != 1 or stride != 1:
            room = b.maximum(b.scalar(b.dim(x, axis) - (extent - 1) * rate), 0)
            starts = b.expand_dims(b.range(room, 0, stride), 1)
            windows = b.gather(x, starts + b.range(extent) * rate, axis)
            x = b.add(_COMBINERS[kind][2](windows, b.vector([axis + 1])))
    initial = _as_number(b, as_scalar(b, op.initial))
    return b.cast(_combine(b, kind, x, initial), op.x.dtype)


@rule
def reduce_window(b: Builder, op: ops.ReduceWindow) -> Value:
    return _reduce_windows(b, op, op.x, *(_entries(b, v, op.x.rank) for v in op.operands[2:]))


@rule
def reduce_padded_window(b: Builder, op: ops.StableHloReduceWindow) -> Value:
    return _reduce_windows(b, op, b.add(op.preparation), *op.window)


def _starts(b: Builder, indices: Value, axis: int) -> list[Value]:
    """Each component of the index vectors."""
    return [indices] if axis == indices.rank else b.unstack(indices, axis)


def _coordinates(
    b: Builder, starts: dict[int, Value], sizes: Sequence[Size], dtype: DType
) -> list[Value]:
    """For each axis, a tensor that broadcasts to the batch of starts and then the window."""
    coordinates = []
    for axis, size in enumerate(sizes):
        offsets = b.expand_dims(b.cast(b.range(size), dtype), *[-1] * (len(sizes) - 1 - axis))
        start = starts.get(axis)
        coordinates.append(
            offsets if start is None else b.expand_dims(start, *[-1] * len(sizes)) + offsets
        )
    return coordinates


@rule
def gather(b: Builder, op: ops.StableHloGather) -> Value:
    """Each slice is a run of rows: whole trailing axes are not indexed element by element."""
    dims, sizes, dtype = b.dims(op.x), op.slice_sizes, DType.INT64
    components = _starts(b, b.cast(op.indices, dtype), op.index_vector_dim)
    starts = {
        axis: b.clip(start, 0, b.cast(b.scalar(dims[axis] - sizes[axis]), dtype))
        for axis, start in zip(op.start_index_map, components, strict=True)
    }
    partial = [axis for axis, size in enumerate(sizes) if axis in starts or size != dims[axis]]
    depth = max(partial, default=-1) + 1
    rows = b.constant(0, dtype)
    for along, size in zip(_coordinates(b, starts, sizes[:depth], dtype), dims, strict=False):
        rows = rows * b.cast(b.scalar(size), dtype) + along
    batch = [size for axis, size in enumerate(b.dims(op.indices)) if axis != op.index_vector_dim]
    table = b.reshape(op.x, [-1, math.prod(sizes[depth:])])
    slices = b.gather(table, b.broadcast_to(rows, [*batch, *sizes[:depth]]))
    slices = b.reshape(slices, [*batch, *op.kept_sizes])
    order = windows_last(slices.rank, op.offset_dims)
    return b.transpose(slices, [order.index(axis) for axis in range(len(order))])


def _targets(b: Builder, op: ops.StableHloScatter) -> Value:
    """For each update in order, the flat index that it goes to, or -1."""
    shape, dtype = b.dims(op.updates), DType.INT64
    components = _starts(b, b.cast(op.indices, dtype), op.index_vector_dim)
    starts = dict(zip(op.scatter_dims_to_operand_dims, components, strict=True))
    sizes, order = op.window_sizes(shape), windows_last(len(shape), op.update_window_dims)
    batch = [shape[axis] for axis in order[: len(shape) - len(op.update_window_dims)]]
    flat, inside = b.constant(0, dtype), b.constant(True)
    for along, size in zip(_coordinates(b, starts, sizes, dtype), b.dims(op.x), strict=True):
        limit = b.cast(b.scalar(size), dtype)
        flat, inside = flat * limit + along, inside & (along >= 0) & (along < limit)
    flat = b.broadcast_to(b.select(inside, flat, -1), [*batch, *sizes])
    flat = b.reshape(flat, [shape[axis] for axis in order])
    return b.reshape(b.transpose(flat, [order.index(axis) for axis in range(len(order))]), [-1])


@rule
def scatter(b: Builder, op: ops.StableHloScatter) -> Value:
    targets, x, updates = _targets(b, op), b.reshape(op.x, [-1]), b.reshape(op.updates, [-1])
    count = b.scalar(b.dim(x, 0))
    if (combiner := combiner_of(op.update_computation_subgraph)) is None:
        # TensorFlow's scatters leave it open which of two updates wins.
        last = b.add(ops.UnsortedSegmentMax(b.range(b.dim(updates, 0)), targets, count))
        sources = b.select(last >= 0, last + count, b.range(count))
        return b.reshape(b.gather(b.concat([x, updates]), sources), b.dims(op.x))
    targets = b.concat([b.cast(b.range(count), targets.dtype), targets])
    values = _as_number(b, b.concat([x, updates]))
    combined = b.add(_SEGMENTS[_reducing(combiner, x.dtype)](values, targets, count))
    return b.reshape(b.cast(combined, x.dtype), b.dims(op.x))


REGION_RULES = [reduce_padded_window, scatter]
RULES = [elementwise, dilate, pad, reduce_window, gather]
