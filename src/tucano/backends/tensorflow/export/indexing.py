"""The nodes for slices, slice updates and a table's size."""

from __future__ import annotations

from tucano import ops
from tucano.backends.tensorflow.export.nodes import node
from tucano.ir import DType, Value
from tucano.ops import Builder
from tucano.rewrite import rule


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


RULES = [plain_shrunk_axes, dynamic_update_slice, table_size]
