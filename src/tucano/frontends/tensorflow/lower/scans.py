"""Running products and sums of exponentials."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import Value
from tucano.lib import scans
from tucano.ops import Builder


@decomposes("Cumprod", error="rounding, unless the results span more than 38 decimal orders")
def cumprod(b: Builder, x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return scans.cumprod(b, x, axis, exclusive=exclusive, reverse=reverse)


@decomposes("CumulativeLogsumexp", error="1e-6, relative above one")
def cumulative_logsumexp(
    b: Builder, x: Value, axis: Value, *, exclusive: bool, reverse: bool
) -> Value:
    return scans.cumulative_logsumexp(b, x, axis=axis, exclusive=exclusive, reverse=reverse)


@lowers("Cumsum")
def cumsum(b: Builder, x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return b.add(ops.Cumsum(x, axis, exclusive, reverse))
