"""Searches, scans and sums over segments. The plain reductions are in `direct`."""

from __future__ import annotations

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import DType, Value
from tucano.lib.sizes import constant_ints, product
from tucano.ops import Builder


@lowers("ArgMax", "ArgMin")
def arg_extremum(b: Builder, x: Value, axis: Value, *, op: str, output_type: DType) -> Value:
    search = ops.ArgMax if op == "ArgMax" else ops.ArgMin
    native = output_type if output_type is DType.INT64 else DType.INT32
    return b.cast(b.add(search(x, axis, native)), output_type)


@lowers("Cumsum")
def cumsum(b: Builder, x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return b.add(ops.Cumsum(x, axis, exclusive, reverse))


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
    rows = b.move_axis(x, reduction_dimension, -1)
    values, indices = b.add_all(ops.TopK(rows if is_max_k else -rows, b.constant(k)))
    results = values if is_max_k else -values, indices
    return [b.move_axis(result, -1, reduction_dimension) for result in results]


@lowers("Unique")
def unique(b: Builder, x: Value, *, out_idx: DType) -> list[Value]:
    return b.add_all(ops.Unique(x, out_idx))


@decomposes("UniqueV2")
def unique_along_axis(b: Builder, x: Value, axis: Value, *, out_idx: DType) -> list[Value]:
    """Slices are compared each with each, so the cost is quadratic in their number."""
    if x.rank == 1:
        return unique(b, x, out_idx=out_idx)
    at = (constant_ints(axis, "the axis") or [0])[0]
    count, *rest = b.dims(moved := b.move_axis(x, at, 0))
    rows, positions = b.reshape(moved, [count, product(rest)]), b.range(count)
    same = b.all(b.equal(rows[:, None], rows[None]), 2)
    # A slice with a NaN equals no slice, not even itself.
    first = b.min(b.select(same, positions, positions[:, None]), 1)
    kept, indices = unique(b, first, out_idx=out_idx)
    return [b.gather(x, kept, at), indices]
