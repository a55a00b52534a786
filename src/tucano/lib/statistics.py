"""Statistics and norms over a vector of axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tucano.ir import Value
from tucano.lib.arithmetic import is_finite_strictly
from tucano.ops import Builder
from tucano.ops.builder import Sizes


def variance(b: Builder, x: Value, axes: Sizes, keep_dims: bool = False) -> Value:
    """The mean squared distance from the mean."""
    return b.mean(b.square(x - b.mean(x, axes, keep_dims=True)), axes, keep_dims)


def logsumexp(b: Builder, x: Value, axes: Sequence[int], keep_dims: bool = False) -> Value:
    """Shifted by the maximum, so that no exponential overflows."""
    largest = b.max(x, axes, keep_dims=True)
    shift = b.select(is_finite_strictly(b, largest), largest, 0)
    y = b.log(b.sum(b.exp(x - shift), axes, keep_dims=True)) + shift
    return y if keep_dims else b.squeeze(y, *axes)


def vector_norm(b: Builder, x: Value, order: float, axes: Sizes, keep_dims: bool = False) -> Value:
    """Of real numbers, for a positive `order`, which may be infinite."""
    if order == 2:
        return b.sqrt(b.sum(b.square(x), axes, keep_dims))
    if order == 1:
        return b.sum(b.abs(x), axes, keep_dims)
    if order == math.inf:
        return b.max(b.abs(x), axes, keep_dims)
    return b.pow(b.sum(b.pow(b.abs(x), order), axes, keep_dims), 1 / order)
