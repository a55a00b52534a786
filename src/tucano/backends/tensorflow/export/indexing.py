"""Slices, gathers and shapes: the operands that TensorFlow wants in a stricter form."""

from __future__ import annotations

from collections.abc import Sequence

from tucano import ops
from tucano.backends.tensorflow.export.nodes import as_scalar, node
from tucano.ir import DType, Op, Value
from tucano.ops import Builder
from tucano.ops.builder import Size
from tucano.rewrite import rule

_SCALARS: dict[type[Op], tuple[str, ...]] = {
    ops.ArgMax: ("axis",),
    ops.ArgMin: ("axis",),
    ops.Cumsum: ("axis",),
    ops.Fill: ("x",),
    ops.HashtableFind: ("default",),
    ops.If: ("condition",),
    ops.Mfcc: ("sample_rate",),
    ops.Multinomial: ("count",),
    ops.OneHot: ("depth", "x", "off"),
    ops.PadV2: ("filler",),
    ops.Range: ("start", "limit", "delta"),
    ops.SparseToDense: ("default",),
    ops.Split: ("axis",),
    ops.SplitV: ("axis",),
    ops.TopK: ("k",),
    ops.UnsortedSegmentMax: ("count",),
    ops.UnsortedSegmentMin: ("count",),
    ops.UnsortedSegmentProd: ("count",),
    ops.UnsortedSegmentSum: ("count",),
}


@rule
def scalar_operands(b: Builder, op: Op) -> list[Value] | None:
    operands = {name: op.operand(name) for name in _SCALARS.get(type(op), ())}
    changes = {name: as_scalar(b, v) for name, v in operands.items() if v.type.shape != ()}
    return b.add_all(op.replaced(**changes), [v.type for v in op.outputs]) if changes else None


@rule
def vector_shape(b: Builder, op: ops.Reshape) -> Value | None:
    if op.shape.type.shape is None or op.shape.rank == 1:
        return None
    return b.add(op.replaced(shape=b.reshape(op.shape, [-1])), op.output.type)


@rule
def distinct_axes(b: Builder, op: ops.Reduction) -> Value | None:
    if op.axes.type.static_shape in ((), (1,)) or op.x.type.shape is None:
        return None
    if (axes := op.reduced) is not None:
        is_plain = op.axes.shape == (len(axes),)
        return None if is_plain else b.add(op.replaced(axes=b.vector(axes)))
    if isinstance(op.axes.producer, ops.Unique | ops.Range):
        return None
    unique = b.add(ops.Unique(b.reshape(op.axes, [-1]) % max(op.x.rank, 1)))
    return b.add(op.replaced(axes=unique), op.output.type)


@rule
def permutation_from_zero(b: Builder, op: ops.Transpose) -> Value | None:
    if op.order is None or op.order == op.permutation.ints:
        return None
    return b.add(op.replaced(permutation=b.vector(op.order)))


@rule
def concatenation_of_one(b: Builder, op: ops.Concatenation) -> Value | None:
    return op.data if len(op.xs) == 1 else None


@rule
def embedding_lookup(b: Builder, op: ops.EmbeddingLookup) -> Value:
    return b.gather(op.x, op.ids)


@rule
def absolute_slice_end(b: Builder, op: ops.StridedSlice) -> Value | None:
    return b.add(op.replaced(end=op.begin + op.end, offset=False)) if op.offset else None


@rule
def plain_shrunk_axes(b: Builder, op: ops.StridedSlice) -> Value:
    """On a shrunk axis, TensorFlow ignores `begin_mask` and refuses a negative stride."""
    shrunk = op.shrink_axis_mask & ~op.ellipsis_mask & ~op.new_axis_mask
    begin, strides = op.begin, op.strides
    if shrunk and isinstance(length := begin.dims(1)[0], int):
        if masked := shrunk & op.begin_mask:
            begin = begin * b.constant([~masked >> i & 1 for i in range(length)], begin.dtype)
        if min(strides.ints or [-1]) < 1:
            strides = b.select(
                b.constant([bool(shrunk >> i & 1) for i in range(length)]), 1, strides
            )
    masks = {name: mask for name, mask in op.attributes.items() if name.endswith("_mask")}
    bounds = [b.cast(bound, begin.dtype) for bound in (begin, op.end, strides)]
    return node(b, "StridedSlice", [op.x, *bounds], op.output.type, **masks)


@rule
def dynamic_update_slice(b: Builder, op: ops.DynamicUpdateSlice) -> Value:
    if op.x.type.shape == ():
        return op.update
    sizes = b.shape_of(op.update)
    room = b.cast(b.shape_of(op.x) - sizes, op.begin.dtype)
    begin = b.cast(b.clip(op.begin, 0, room), DType.INT32)
    bounds = begin, begin + sizes, b.full_like(begin, 1)
    return node(b, "TensorStridedSliceUpdate", [op.x, *bounds, op.update], op.output.type)


@rule
def table_size(b: Builder, op: ops.HashtableSize) -> Value:
    size = node(b, "LookupTableSizeV2", [op.table], op.output.type.with_shape(()))
    size.producer.stateful = True  # type: ignore[union-attr]
    return b.reshape(size, [1])


def dilated(b: Builder, x: Value, rates: Sequence[Size], filler: Value) -> Value:
    """`x` with `rate - 1` fillers between its elements, along each axis."""
    for axis, rate in enumerate(rates):
        if isinstance(rate, Value) or rate > 1:
            dims = b.dims(x)
            gaps = [[0, (rate - 1) if i == axis + 1 else 0] for i in range(x.rank + 1)]
            spread = b.pad(b.expand_dims(x, axis + 1), gaps, filler)
            length = dims[axis] * rate
            x = b.reshape(spread, [*dims[:axis], length, *dims[axis + 1 :]])
            x = x[(*[slice(None)] * axis, slice(length - (rate - 1)))]
    return x


RULES = [
    scalar_operands,
    vector_shape,
    distinct_axes,
    permutation_from_zero,
    concatenation_of_one,
    embedding_lookup,
    absolute_slice_end,
    plain_shrunk_axes,
    dynamic_update_slice,
    table_size,
]
