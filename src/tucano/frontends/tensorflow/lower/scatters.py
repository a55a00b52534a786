"""Tensors with some of their elements replaced, and tensors dealt into parts."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes, tf_op
from tucano.ir import DType, Value
from tucano.lib.axes import flatten
from tucano.lib.coordinates import ravel, true_positions
from tucano.lib.segments import segment_extreme, segment_sum
from tucano.lib.sizes import as_sizes, product, static_size
from tucano.ops import Builder


@decomposes("TensorScatterMax", "TensorScatterMin", "TensorScatterSub", "ScatterNdNonAliasingAdd")
def scatter(b: Builder, x: Value, indices: Value, updates: Value, *, op: str) -> Value:
    dims = b.dims(x)
    depth = static_size(indices, -1, "the length of an index") if indices.rank > 1 else 1
    coordinates = b.reshape(b.cast(indices, DType.INT32), [-1, depth])
    ids, count = ravel(b, coordinates, b.vector(dims[:depth])), product(dims[:depth])
    rows = b.reshape(updates, [b.dim(ids, 0), *dims[depth:]])
    if op.endswith(("Max", "Min")):
        greatest = op.endswith("Max")
        extreme = b.reshape(segment_extreme(b, rows, ids, count, greatest=greatest), dims)
        return b.maximum(x, extreme) if greatest else b.minimum(x, extreme)
    total = b.reshape(segment_sum(b, rows, ids, count), dims)
    return x - total if op.endswith("Sub") else x + total


@decomposes("InplaceAdd", "InplaceSub")
def add_to_rows(b: Builder, x: Value, rows: Value, updates: Value, *, op: str) -> Value:
    count = b.dim(x, 0)
    total = segment_sum(b, updates, rows % count, count)
    return x + total if op == "InplaceAdd" else x - total


@decomposes("InplaceUpdate")
def update_rows(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
    return _overwritten(b, x, rows % b.dim(x, 0), updates)


def _overwritten(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
    """Where a row is named twice, the later update wins."""
    count = b.dim(x, 0)
    writer = segment_extreme(b, b.range(b.dim(rows, 0)) + count, rows, count, greatest=True)
    return b.gather(b.concat([x, updates]), b.maximum(writer, b.range(count)))


@decomposes("TensorStridedSliceUpdate")
def update_slice(
    b: Builder,
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    update: Value,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Value:
    def cut(tensor: Value) -> Value:
        return tf_op(
            b,
            "StridedSlice",
            *(tensor, begin, end, strides),
            begin_mask=begin_mask,
            end_mask=end_mask,
            ellipsis_mask=ellipsis_mask,
            new_axis_mask=new_axis_mask,
            shrink_axis_mask=shrink_axis_mask,
        )

    dims = b.dims(x)
    update = b.broadcast_to(update, b.dims(cut(x)))
    if strides.uniform != 1 or ellipsis_mask or new_axis_mask:
        targets = cut(b.reshape(b.range(product(dims)), dims))
        return b.reshape(_overwritten(b, *(flatten(b, t) for t in (x, targets, update))), dims)

    # A solid block has a builtin.
    shrunk = [axis for axis in range(x.rank) if shrink_axis_mask >> axis & 1]
    given = enumerate(as_sizes(b, begin))
    starts = [0 if (begin_mask & ~shrink_axis_mask) >> axis & 1 else at for axis, at in given]
    corner = b.vector(starts + [0] * (x.rank - len(starts)))
    corner = b.select(corner < 0, corner + b.vector(dims), corner)
    return b.add(ops.DynamicUpdateSlice(x, b.expand_dims(update, *shrunk), corner))


@decomposes("DynamicPartition")
def partition(b: Builder, x: Value, parts: Value, *, num_partitions: int) -> list[Value]:
    rows, parts = flatten(b, x, parts.rank), flatten(b, parts)
    return [b.gather(rows, true_positions(b, b.equal(parts, k))) for k in range(num_partitions)]
