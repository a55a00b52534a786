"""The greatest elements, and the distinct ones."""

from __future__ import annotations

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import DType, Value
from tucano.lib import sorting
from tucano.lib.segments import occurrences
from tucano.lib.sizes import as_size, constant_ints
from tucano.ops import Builder


@lowers("TopKV2")
def top_k(b: Builder, x: Value, k: Value, *, index_type: DType) -> list[Value]:
    return b.add_all(ops.TopK(x, k, index_type))


@lowers("TopK")
def top_k_by_attribute(b: Builder, x: Value, *, k: int) -> list[Value]:
    return b.add_all(ops.TopK(x, b.constant(k)))


@decomposes("ApproxTopK")
def approx_top_k(
    b: Builder,
    x: Value,
    *,
    k: int,
    reduction_dimension: int,
    is_max_k: bool,
    aggregate_to_topk: bool,
) -> list[Value]:
    """The exact answer meets any recall target."""
    if not aggregate_to_topk:
        raise UnsupportedError("without aggregate_to_topk, the result's size depends on the device")
    return sorting.top_k(b, x, k, reduction_dimension, greatest=is_max_k)


@lowers("Unique")
def unique(b: Builder, x: Value, *, out_idx: DType) -> list[Value]:
    return b.add_all(ops.Unique(x, out_idx))


@decomposes("UniqueV2")
def unique_along_axis(b: Builder, x: Value, axis: Value, *, out_idx: DType) -> list[Value]:
    if x.rank == 1:
        return unique(b, x, out_idx=out_idx)
    at = (constant_ints(axis, "the axis") or [0])[0]
    return sorting.unique_slices(b, x, at, out_idx)


@decomposes("UniqueWithCounts", "UniqueWithCountsV2")
def unique_with_counts(
    b: Builder, x: Value, axis: Value | None = None, *, out_idx: DType
) -> list[Value]:
    if axis is None or axis.type.shape == (0,):
        values, indices = unique(b, x, out_idx=out_idx)
        count = b.dim(values, 0)
    else:
        values, indices = unique_along_axis(b, x, axis, out_idx=out_idx)
        count = as_size(b, b.gather(b.shape_of(values), b.scalar(as_size(b, axis) % x.rank)))
    return [values, indices, b.cast(occurrences(b, indices, count), out_idx)]
