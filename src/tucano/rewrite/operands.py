"""Tells data from indices, and runs an op on its data in another type."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.ops import Builder

# Ops whose results are sums and differences of their operands' elements.
SUMS = (
    ops.Add, ops.Sub, ops.Neg, ops.AddN, ops.Sum, ops.Cumsum, ops.ScatterNd, ops.SegmentSum,
    ops.UnsortedSegmentSum, ops.ZerosLike,
)  # fmt: skip


def data_operands(op: Op) -> dict[int, Value]:
    """The operands that share the main one's type, by position."""
    skipped = (0,) if isinstance(op, ops.Select | ops.SelectV2) else op.index_positions
    dtype = op.data.dtype
    return {i: x for i, x in enumerate(op.inputs) if x and x.dtype is dtype and i not in skipped}


def with_operands(op: Op, changes: Mapping[int, Value]) -> Op:
    """A new op like this one, with the operands at these positions replaced."""
    return op.create([changes.get(i, x) for i, x in enumerate(op.inputs)], op.attributes)


def recoded(
    b: Builder, op: Op, encode: Callable[[Value], Value], decode: Callable[[Value], Value]
) -> list[Value]:
    """The op's results, computed on its encoded data."""
    encoded = {i: encode(x) for i, x in data_operands(op).items()}
    results = zip(b.add_all(with_operands(op, encoded)), op.outputs, strict=True)
    return [new if new.dtype is old.dtype else decode(new) for new, old in results]


def whole_slice(b: Builder, x: Value) -> Value:
    """A copy in memory of its own, which a RESHAPE would share."""
    return b.add(ops.Slice(x, b.vector([0] * x.rank), b.vector([-1] * x.rank)), x.type)


def bitcast(b: Builder, x: Value, dtype: DType) -> Value:
    """The same bits as another type. It undoes a bitcast that made `x`."""
    if isinstance(source := x.producer, ops.Bitcast) and source.x.dtype is dtype:
        return source.x
    return b.add(ops.Bitcast(x, dtype))


def broadcast_shape(b: Builder, xs: Sequence[Value]) -> Value:
    """The shape that the values broadcast to, as a vector."""
    shapes = {x.type.shape or x: x for x in xs if x.type.shape != ()}
    shape, *others = [b.shape_of(x) for x in shapes.values() or xs[:1]]
    for other in others:
        shape = b.add(ops.BroadcastArgs(shape, other))
    return shape


def broadcast_all(b: Builder, xs: Sequence[Value], like: Value) -> list[Value]:
    """The operands in the shape of the result `like` that they broadcast to."""
    dims = like.type.shape
    full = [x for x in xs if dims is not None and x.type.shape == dims]
    shape = broadcast_shape(b, full or xs)
    return [
        x if x in full else b.add(ops.BroadcastTo(x, shape), x.type.with_shape(dims)) for x in xs
    ]
