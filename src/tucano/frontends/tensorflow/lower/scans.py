"""Running products and sums of exponentials, in a logarithmic number of rounds."""

from __future__ import annotations

import math
from collections.abc import Callable

from tucano import ops
from tucano.frontends.tensorflow.lower.logarithms import log1p
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib.axes import along_axis, first_along, pad_axis
from tucano.lib.floats import is_finite, real_valued
from tucano.lib.loops import doublings, powers_of_two, repeat
from tucano.lib.sizes import as_size
from tucano.ops import Builder, Size


def _scan(
    b: Builder,
    x: Value,
    axis: Value,
    combine: Callable[[Value, Value], Value],
    neutral: float,
    exclusive: bool,
    reverse: bool,
) -> Value:
    def scan(along: int) -> Value:
        length = b.dim(x, along)

        def shifted(y: Value, distance: Size) -> Value:
            if not reverse:
                return first_along(b, pad_axis(b, y, along, distance, 0, neutral), along, length)
            start = [distance if other == along else 0 for other in range(x.rank)]
            return b.slice(pad_axis(b, y, along, 0, distance, neutral), start, b.dims(x))

        def double_reach(stage: Value, y: Value) -> list[Value]:
            return [combine(shifted(y, as_size(b, b.gather(powers_of_two(b), stage))), y)]

        return repeat(b, doublings(b, length), double_reach, [shifted(x, 1) if exclusive else x])[0]

    return along_axis(b, x, axis, scan)


@decomposes("Cumprod", error="rounding, unless the results span more than 38 decimal orders")
def cumulative_product(
    b: Builder, x: Value, axis: Value, *, exclusive: bool, reverse: bool
) -> Value:
    products = _scan(b, x, axis, Value.__mul__, 1, exclusive, reverse)
    if not x.dtype.is_float:
        return products
    # Large factors after a zero may overflow among themselves before they meet it.
    zeros, wild = (
        b.add(ops.Cumsum(b.cast(marks, DType.FLOAT32), b.scalar(axis), exclusive, reverse)) > 0
        for marks in (b.equal(x, 0), ~is_finite(b, x))
    )
    return b.select(zeros & ~wild, 0, products)


@decomposes("CumulativeLogsumexp", error="1e-6, relative above one")
@real_valued
def cumulative_logsumexp(
    b: Builder, x: Value, axis: Value, *, exclusive: bool, reverse: bool
) -> Value:
    def log_add_exp(u: Value, v: Value) -> Value:
        high = b.maximum(u, v)
        total = high + log1p(b, b.exp(-b.abs(u - v)))
        return b.select(is_finite(b, high), total, high)

    return _scan(b, x, axis, log_add_exp, -math.inf, exclusive, reverse)
