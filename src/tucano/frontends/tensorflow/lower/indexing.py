"""Ops that gather and scatter by index."""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.frontends.tensorflow.lower.shapes import zero_of
from tucano.ir import DType, Value
from tucano.lib.axes import along_axis
from tucano.lib.sizes import product, static_size
from tucano.ops import Builder, Size


@lowers("Gather")
def gather_rows(b: Builder, x: Value, indices: Value) -> Value:
    return b.gather(x, indices)


@lowers("GatherV2")
def gather(b: Builder, x: Value, indices: Value, axis: Value, *, batch_dims: int) -> Value:
    batch = batch_dims + indices.rank if batch_dims < 0 else batch_dims

    def build(at: int) -> Value:
        if 0 <= at < batch:
            raise InvalidModelError(f"axis {at} is one of the {batch} batch axes")
        return b.gather(x, indices, at, batch)

    return along_axis(b, x, axis, build)


def _index_depth(indices: Value) -> int:
    return static_size(indices, -1, "the length of an index")


def _inside(b: Builder, indices: Value, shape: Value) -> Value:
    """Whether each index, along the last axis, lies in a tensor of that shape."""
    limits = b.cast(shape[: _index_depth(indices)], indices.dtype)
    return b.all((indices >= 0) & (indices < limits), -1)


def _zero_unless(b: Builder, condition: Value, x: Value) -> Value:
    """The condition covers the leading axes."""
    condition = b.expand_dims(condition, *range(condition.rank, x.rank))
    return b.select(condition, x, b.constant(zero_of(x.dtype), x.dtype))


@lowers("GatherNd")
def gather_nd(b: Builder, x: Value, indices: Value, *, bad_indices_policy: str) -> Value:
    if indices.type.shape and indices.shape[-1] == 0:
        return b.broadcast_to(x, [*b.dims(indices)[:-1], *b.dims(x)])
    if bad_indices_policy != "IGNORE":
        return b.add(ops.GatherNd(x, indices))
    inside = _inside(b, indices, b.shape_of(x))
    return _zero_unless(b, inside, b.add(ops.GatherNd(x, _zero_unless(b, inside, indices))))


def _as_index_rows(b: Builder, indices: Value) -> Value:
    """The scatters take a vector as that many indices of length one."""
    return b.expand_dims(indices, 1) if len(indices.type.shape or ()) == 1 else indices


@lowers("ScatterNd")
def scatter_nd(
    b: Builder, indices: Value, updates: Value, shape: Value, *, bad_indices_policy: str
) -> Value:
    indices = _as_index_rows(b, indices)
    if bad_indices_policy == "IGNORE":
        inside = _inside(b, indices, shape)
        indices, updates = _zero_unless(b, inside, indices), _zero_unless(b, inside, updates)
    return b.add(ops.ScatterNd(indices, updates, shape))


@decomposes("TensorScatterAdd")
def tensor_scatter_add(
    b: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str
) -> Value:
    shape = b.add(ops.ShapeOf(x, DType.INT64 if indices.dtype is DType.INT64 else DType.INT32))
    added = scatter_nd(b, indices, updates, shape, bad_indices_policy=bad_indices_policy)
    return x | added if x.dtype is DType.BOOL else x + added


def _last_writers(b: Builder, targets: Value, count: Size, first: Size = 0) -> Value:
    """For each of `count` rows, the last position in `targets` that names it, else a negative.

    Positions are counted from `first`.
    """
    positions = b.range(first + b.dim(targets, 0), first)
    return b.add(ops.UnsortedSegmentMax(positions, targets, b.scalar(count)))


@decomposes("TensorScatterUpdate")
def tensor_scatter_update(
    b: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str
) -> Value:
    """A gather from the old rows and the new: no arithmetic touches them. The last write wins."""
    indices = _as_index_rows(b, indices)
    sizes, depth = b.dims(x), _index_depth(indices)
    count, written = product(sizes[:depth]), product(b.dims(indices)[:-1])
    targets = b.cast(indices, DType.INT32)
    if written == 1 and depth and bad_indices_policy != "IGNORE":  # which the kernel does in place
        begin = b.pad(b.reshape(targets, [depth]), [(0, x.rank - depth)])
        block = b.reshape(updates, [1] * depth + sizes[depth:])
        return b.add(ops.DynamicUpdateSlice(x, block, begin))
    if depth != 1:
        steps = b.vector([product(sizes[axis + 1 : depth]) for axis in range(depth)])
        targets = b.sum(targets * steps, -1)
    targets = b.reshape(targets, [written])
    if bad_indices_policy == "IGNORE":
        targets = b.select(b.reshape(_inside(b, indices, b.shape_of(x)), [written]), targets, -1)
    sources = b.maximum(_last_writers(b, targets, count, count), b.range(count))
    old, new = b.reshape(x, [count, *sizes[depth:]]), b.reshape(updates, [written, *sizes[depth:]])
    return b.reshape(b.gather(b.concat([old, new]), sources), sizes)


@decomposes("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(b: Builder, indices: list[Value], parts: list[Value]) -> Value:
    """The last write wins. TensorFlow leaves a row that nothing writes undefined."""
    targets = b.concat([b.reshape(index, [-1]) for index in indices])
    rows = [
        b.reshape(part, [product(b.dims(index)), *b.dims(part)[index.rank :]])
        for index, part in zip(indices, parts, strict=True)
    ]
    count = b.maximum(b.max(targets), -1) + 1
    return b.gather(b.concat(rows), b.maximum(_last_writers(b, targets, count), 0))


@lowers("OneHot")
def one_hot(b: Builder, indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Value:
    return b.add(ops.OneHot(indices, depth, on, off, axis))


@lowers("SparseToDense")
def sparse_to_dense(b: Builder, indices: Value, shape: Value, x: Value, default: Value) -> Value:
    return b.add(ops.SparseToDense(indices, shape, x, default))
