"""Batch, layer, group, RMS and unit normalization."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tucano.errors import InvalidModelError
from tucano.ir import Value
from tucano.ops import Builder


def along(b: Builder, weight: Value, x: Value, axes: Sequence[int]) -> Value:
    """A weight that has the sizes of `x` on these ascending axes, shaped to broadcast with it."""
    sizes = b.dims(weight)
    if weight.rank == x.rank or not axes:
        return weight
    if weight.rank != len(axes):
        raise InvalidModelError(f"a weight of {weight.type} does not fit the axes {list(axes)}")
    kept = dict(zip(axes, sizes, strict=True))
    return b.reshape(weight, [kept.get(axis, 1) for axis in range(axes[0], x.rank)])


def scale_and_shift(
    b: Builder, x: Value, axes: Sequence[int], scale: Value | None, offset: Value | None
) -> Value:
    """`x * scale + offset`, with weights as `along` takes them."""
    if scale is not None:
        x = x * along(b, scale, x, axes)
    return x if offset is None else x + along(b, offset, x, axes)


def batch_normalize(
    x: Value, mean: Value, gain: Value, offset: Value | None, aligned: Callable[[Value], Value]
) -> Value:
    """`(x - mean) * gain + offset` as one product and one sum, which fold into a layer before.

    `gain` is the scale over the standard deviation. `aligned` shapes a statistic to fit `x`.
    """
    scaled = x * aligned(gain)
    shift = mean * gain
    return scaled + aligned(-shift if offset is None else offset - shift)


def inverse_rms(b: Builder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """One over the root of the mean square plus `epsilon`. The axes stay, with a size of one."""
    with b.one_formula():
        return b.rsqrt(b.mean(b.square(x), axes, keep_dims=True) + epsilon)


def standardize(b: Builder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """With a mean of zero and a variance of one over these axes."""
    with b.one_formula():
        centred = x - b.mean(x, axes, keep_dims=True)
        return centred * inverse_rms(b, centred, axes, epsilon)


def standardize_groups(
    b: Builder, x: Value, axis: int, groups: int | None, epsilon: float
) -> Value:
    """`standardize` each group of channels of each example. With None, each channel is a group."""
    sizes = b.dims(x)
    count = sizes[axis] if groups is None else groups
    if axis == 1:
        y = standardize(b, b.reshape(x, [sizes[0], count, -1]), [2], epsilon)
    elif axis == x.rank - 1:
        grouped = b.reshape(x, [sizes[0], -1, count, sizes[axis] // count])
        y = standardize(b, grouped, [1, 3], epsilon)
    else:
        grouped = b.reshape(x, [*sizes[:axis], count, sizes[axis] // count, *sizes[axis + 1 :]])
        y = standardize(b, grouped, [a for a in range(1, x.rank + 1) if a != axis], epsilon)
    return b.reshape(y, sizes)


def l2_normalize(b: Builder, x: Value, axes: Sequence[int], least_square: float | Value) -> Value:
    """Divided by its length over these axes, whose square counts as at least `least_square`."""
    with b.one_formula():
        squares = b.sum(b.square(x), axes, keep_dims=True)
        return x * b.rsqrt(b.maximum(squares, least_square))
