"""Bin counts and histograms."""

from __future__ import annotations

from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib import counting
from tucano.lib.segments import ids_of
from tucano.lib.sizes import as_size
from tucano.ops import Builder


@decomposes("Bincount")
def bincount(b: Builder, values: Value, size: Value, weights: Value) -> Value:
    return counting.bincount(b, values, as_size(b, size), weights)


@decomposes("DenseBincount")
def dense_bincount(
    b: Builder, values: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    rows = None
    if values.rank == 2:
        count = b.dim(values, 0)
        rows = b.range(count)[:, None], count
    return counting.bincount(b, values, as_size(b, size), weights, binary=binary_output, rows=rows)


@decomposes("SparseBincount")
def sparse_bincount(
    b: Builder,
    indices: Value,
    values: Value,
    shape: Value,
    size: Value,
    weights: Value,
    *,
    binary_output: bool,
) -> Value:
    rows = None if shape.dims(1) == (1,) else (indices[:, 0], as_size(b, shape[0]))
    return counting.bincount(b, values, as_size(b, size), weights, binary=binary_output, rows=rows)


@decomposes("RaggedBincount")
def ragged_bincount(
    b: Builder, splits: Value, values: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    rows = ids_of(b, splits, b.dim(values, 0)), b.dim(splits, 0) - 1
    return counting.bincount(b, values, as_size(b, size), weights, binary=binary_output, rows=rows)


@decomposes(
    "HistogramFixedWidth",
    error="none for float32 and a constant range; else 1e-7 relative in the edges of the bins",
)
def histogram(b: Builder, values: Value, span: Value, nbins: Value, *, dtype: DType) -> Value:
    return b.cast(counting.histogram(b, values, span, as_size(b, nbins)), dtype)
