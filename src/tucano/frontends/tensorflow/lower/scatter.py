"""Tensors with some of their elements replaced, and tensors dealt into parts."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.frontends.tensorflow.lower.slicing import strided_slice
from tucano.ir import Value
from tucano.lib import scatter
from tucano.lib.axes import flatten
from tucano.lib.segments import segment_sum
from tucano.lib.sizes import as_sizes, product
from tucano.ops import Builder


@decomposes("ScatterNdNonAliasingAdd")
def scatter_add(b: Builder, x: Value, indices: Value, updates: Value) -> Value:
    return x + scatter.scattered_sums(b, x, indices, updates)


@decomposes("TensorScatterSub")
def scatter_subtract(b: Builder, x: Value, indices: Value, updates: Value) -> Value:
    return x - scatter.scattered_sums(b, x, indices, updates)


@decomposes("TensorScatterMax", "TensorScatterMin")
def scatter_extreme(b: Builder, x: Value, indices: Value, updates: Value, *, op: str) -> Value:
    return scatter.scatter_extreme(b, x, indices, updates, greatest=op == "TensorScatterMax")


@decomposes("InplaceAdd", "InplaceSub")
def add_to_rows(b: Builder, x: Value, rows: Value, updates: Value, *, op: str) -> Value:
    count = b.dim(x, 0)
    total = segment_sum(b, updates, rows % count, count)
    return x + total if op == "InplaceAdd" else x - total


@decomposes("InplaceUpdate")
def update_rows(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
    return scatter.overwrite_rows(b, x, rows % b.dim(x, 0), updates)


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
        return strided_slice(
            b,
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
        positions = cut(b.reshape(b.range(product(dims)), dims))
        old, positions, new = (flatten(b, tensor) for tensor in (x, positions, update))
        return b.reshape(scatter.overwrite_rows(b, old, positions, new), dims)

    # A solid block has a builtin.
    shrunk = [axis for axis in range(x.rank) if shrink_axis_mask >> axis & 1]
    given = enumerate(as_sizes(b, begin))
    starts = [0 if (begin_mask & ~shrink_axis_mask) >> axis & 1 else at for axis, at in given]
    corner = b.vector(starts + [0] * (x.rank - len(starts)))
    corner = b.select(corner < 0, corner + b.vector(dims), corner)
    return b.add(ops.DynamicUpdateSlice(x, b.expand_dims(update, *shrunk), corner))


@decomposes("DynamicPartition")
def partition(b: Builder, x: Value, parts: Value, *, num_partitions: int) -> list[Value]:
    return scatter.partition(b, x, parts, num_partitions)


@lowers("ScatterNd")
def scatter_nd(
    b: Builder, indices: Value, updates: Value, shape: Value, *, bad_indices_policy: str
) -> Value:
    return scatter.scatter_nd(
        b, indices, updates, shape, skip_outside=bad_indices_policy == "IGNORE"
    )


@decomposes("TensorScatterAdd")
def tensor_scatter_add(
    b: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str
) -> Value:
    return scatter.scatter_add(b, x, indices, updates, skip_outside=bad_indices_policy == "IGNORE")


@decomposes("TensorScatterUpdate")
def tensor_scatter_update(
    b: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str
) -> Value:
    return scatter.scatter_update(
        b, x, indices, updates, skip_outside=bad_indices_policy == "IGNORE"
    )


@decomposes("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(b: Builder, indices: list[Value], parts: list[Value]) -> Value:
    return scatter.stitch(b, indices, parts)
