"""Patches, morphological dilation, and the pool that tells where its maxima lie."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.frontends.tensorflow.lower.windows import sliding_of, window_of
from tucano.ir import DType, Value
from tucano.lib import patches
from tucano.ops import Builder


@decomposes("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(
    b: Builder,
    x: Value,
    *,
    op: str,
    ksizes: list[int],
    strides: list[int],
    padding: str,
    rates: Sequence[int] = (),
) -> Value:
    rank = 2 if op == "ExtractImagePatches" else 3
    sliding = sliding_of(rank, strides, padding, rates)
    return patches.extract_patches(b, x, sliding, window=window_of(rank, ksizes))


@decomposes("MaxPoolWithArgmax")
def max_pool_with_argmax(
    b: Builder,
    x: Value,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    include_batch_in_index: bool,
    Targmax: DType,
) -> list[Value]:
    window, sliding = window_of(2, ksize), sliding_of(2, strides, padding)
    maxima, indices = patches.max_pool_with_indices(
        b, x, sliding, window=window, across_batch=include_batch_in_index
    )
    return [maxima, b.cast(indices, Targmax)]


@decomposes("Dilation2D")
def dilation(
    b: Builder, x: Value, filter: Value, *, strides: list[int], rates: list[int], padding: str
) -> Value:
    return patches.morphological_dilation(b, x, filter, sliding_of(2, strides, padding, rates))
