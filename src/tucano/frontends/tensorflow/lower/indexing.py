"""Ops that gather by index, and that make a dense tensor of indices."""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import lowers
from tucano.ir import Value
from tucano.lib import indexing
from tucano.lib.axes import along_axis
from tucano.ops import Builder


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


@lowers("GatherNd")
def gather_nd(b: Builder, x: Value, indices: Value, *, bad_indices_policy: str) -> Value:
    return indexing.gather_nd(b, x, indices, skip_outside=bad_indices_policy == "IGNORE")


@lowers("OneHot")
def one_hot(b: Builder, indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Value:
    return b.add(ops.OneHot(indices, depth, on, off, axis))


@lowers("SparseToDense")
def sparse_to_dense(b: Builder, indices: Value, shape: Value, x: Value, default: Value) -> Value:
    return b.add(ops.SparseToDense(indices, shape, x, default))
