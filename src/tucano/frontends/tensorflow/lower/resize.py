"""Resizes that have no builtin. Each weighs a few neighbours along one axis, then the other."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib.floats import divide_or_zero, power_series
from tucano.lib.sizes import as_float, as_size, dims_of, height_and_width, product, ramp, smaller
from tucano.ops import Builder, Size

# TensorFlow looks bicubic weights up in a table of this many steps.
_CUBIC_STEPS = 1024


def _resample(
    b: Builder, x: Value, size: Value, taps: Callable[[int, Size, Size], tuple[Value, Value]]
) -> Value:
    """`taps(axis, before, after)` gives source positions and their weights, both [after, taps]."""
    dims = dims_of(b, x, 4)
    x = b.cast(x, DType.FLOAT32)
    for axis, after in enumerate(height_and_width(b, size), 1):
        before = dims[axis]
        positions, weights = taps(axis - 1, before, after)
        at = b.clip(b.cast(positions, DType.INT32), 0, before - 1)
        lines = b.reshape(x, [product(dims[:axis]), before, product(dims[axis + 1 :])])
        x = b.sum(b.gather(lines, at, 1) * weights[..., None], 2)
        dims[axis] = after
    return b.reshape(x, dims)


def source_step(b: Builder, before: Size, after: Size, align_corners: bool) -> Value:
    """How many source pixels lie between two of the result."""
    corner = smaller(b, after - 1, 1) if align_corners else 0
    return as_float(b, before - corner) / as_float(b, after - corner)


def source_positions(
    b: Builder, before: Size, after: Size, align_corners: bool, half_pixel_centers: bool
) -> Value:
    step = source_step(b, before, after, align_corners)
    return (ramp(b, after) + 0.5) * step - 0.5 if half_pixel_centers else ramp(b, after) * step


def _normalized(b: Builder, weights: Value) -> Value:
    return weights * divide_or_zero(b, 1.0, b.sum(weights, 1, keep_dims=True))


def _whole(b: Builder, x: Value) -> Size:
    return as_size(b, b.cast(b.ceil(x), DType.INT32))


def _keys(b: Builder, x: Value, a: float = -0.5) -> Value:
    near, far = power_series(x, [1, 0, -a - 3, a + 2]), power_series(x, [-4 * a, 8 * a, -5 * a, a])
    return b.select(x < 1, near, b.select(x < 2, far, 0))


def _mitchell(b: Builder, x: Value) -> Value:
    near, far = (
        power_series(x, [8 / 9, 0, -2, 7 / 6]),
        power_series(x, [16 / 9, -10 / 3, 2, -7 / 18]),
    )
    return b.select(x < 1, near, b.select(x < 2, far, 0))


def _lanczos(b: Builder, x: Value, radius: int) -> Value:
    angle = math.pi * x
    window = radius * b.sin(angle) * b.sin(angle / radius) / (angle * angle)
    return b.select(x > radius, 0, b.select(x > 1e-3, window, 1))


# Each filter's radius, and its weight at a distance.
_FILTERS: dict[str, tuple[float, Callable[[Builder, Value], Value]]] = {
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius=radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda b, x: b.select(x < 1.5, b.exp(-2 * x * x), 0)),
    "box": (1, lambda b, x: 0.5 + 0.5 * b.sign(0.5 - x)),
    "triangle": (1, lambda b, x: b.relu(1 - x)),
    "keyscubic": (2, _keys),
    "mitchellcubic": (2, _mitchell),
}


@decomposes("ResizeBicubic")
def resize_bicubic(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    def taps(_: int, before: Size, after: Size) -> tuple[Value, Value]:
        centre = source_positions(b, before, after, align_corners, half_pixel_centers)[:, None]
        offsets, whole = ramp(b, 4) - 1, b.floor(centre)
        distance = b.abs(b.round((centre - whole) * _CUBIC_STEPS) / _CUBIC_STEPS - offsets)
        at = whole + offsets
        if not half_pixel_centers:
            return at, _keys(b, distance, a=-0.75)
        inside = (at >= 0) & (at < as_float(b, before))
        return at, _normalized(b, b.select(inside, _keys(b, distance), 0))

    return _resample(b, x, size, taps)


@decomposes("ResizeArea")
def resize_area(b: Builder, x: Value, size: Value, *, align_corners: bool) -> Value:
    def taps(_: int, before: Size, after: Size) -> tuple[Value, Value]:
        step, pixel = source_step(b, before, after, align_corners), ramp(b, after)[:, None]
        start, end = pixel * step, (pixel + 1) * step
        count = _whole(b, step)
        on_the_grid = step.uniform == count
        at = b.floor(start) + ramp(b, count + (not on_the_grid))
        return at, b.relu(b.minimum(at + 1, end) - b.maximum(at, start)) / step

    return _resample(b, x, size, taps)


@decomposes("ScaleAndTranslate")
def scale_and_translate(
    b: Builder,
    x: Value,
    size: Value,
    scale: Value,
    translation: Value,
    *,
    kernel_type: str,
    antialias: bool,
) -> Value:
    if kernel_type.lower() not in _FILTERS:
        raise InvalidModelError(f"there is no resampling kernel {kernel_type!r}")
    radius, weight = _FILTERS[kernel_type.lower()]

    def taps(axis: int, before: Size, after: Size) -> tuple[Value, Value]:
        step, extent = 1 / scale[axis], as_float(b, before)
        stretch = b.maximum(step, 1) if antialias else b.constant(1.0)
        reach = b.minimum(radius * stretch, 2 * extent)
        centre = ((ramp(b, after) + 0.5) * step - step * translation[axis])[:, None]
        first, last = (
            b.clip(edge, 0, extent - 1)
            for edge in (b.ceil(centre - reach - 0.5), b.floor(centre + reach - 0.5))
        )
        at = first + ramp(b, smaller(b, _whole(b, 2 * reach) + 1, before))
        used = (at <= last) & ((centre >= 0) & (centre <= extent))
        weights = weight(b, b.abs((at + 0.5 - centre) * (1 / stretch)))
        return at, _normalized(b, b.select(used, weights, 0))

    return _resample(b, x, size, taps)
