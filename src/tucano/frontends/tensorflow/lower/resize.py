"""Resizing images."""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import Value
from tucano.lib import resize
from tucano.ops import Builder

_FILTERS = {filter.name.replace("_", "").lower(): filter for filter in resize.Filter}


@lowers("ResizeBilinear")
def resize_bilinear(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    return resize.bilinear(
        b, x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )


@lowers("ResizeNearestNeighbor")
def resize_nearest_neighbor(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    return b.add(ops.ResizeNearestNeighbor(x, size, align_corners, half_pixel_centers))


@decomposes("ResizeBicubic")
def resize_bicubic(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    return resize.bicubic(
        b, x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )


@decomposes("ResizeArea")
def resize_area(b: Builder, x: Value, size: Value, *, align_corners: bool) -> Value:
    return resize.area(b, x, size, align_corners=align_corners)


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
    if (filter := _FILTERS.get(kernel_type.lower())) is None:
        raise InvalidModelError(f"there is no resampling kernel {kernel_type!r}")
    return resize.scale_and_translate(
        b, x, size, scale, translation, filter=filter, antialias=antialias
    )
