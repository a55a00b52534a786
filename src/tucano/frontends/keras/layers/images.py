"""Resizing, as `tf.image.resize` and Keras do it."""

from __future__ import annotations

from collections.abc import Sequence

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, misfit
from tucano.frontends.keras.arguments import counted, require_rank
from tucano.frontends.keras.layers.windows import with_channels_last
from tucano.ir import DType, Value
from tucano.lib.resize import Filter, area, bicubic, bilinear, scale_and_translate
from tucano.lib.sizes import as_size, larger, smaller
from tucano.ops import Builder, Size

_CENTRED = {"bilinear": bilinear, "bicubic": bicubic}
_FILTERS = {
    "bilinear": Filter.TRIANGLE,
    "bicubic": Filter.KEYS_CUBIC,
    "gaussian": Filter.GAUSSIAN,
    "lanczos3": Filter.LANCZOS3,
    "lanczos5": Filter.LANCZOS5,
    "mitchellcubic": Filter.MITCHELL_CUBIC,
}


def resize(
    b: Builder, x: Value, size: Sequence[Size], method: str = "bilinear", antialias: bool = False
) -> Value:
    """With the channels last."""
    if x.rank == 3:
        return b.squeeze(resize(b, b.expand_dims(x, 0), size, method, antialias), 0)
    sizes = b.vector(size)
    if method == "nearest":
        return b.add(ops.ResizeNearestNeighbor(x, sizes, half_pixel_centers=True))
    if method == "area":
        return area(b, x, sizes)
    if method in _CENTRED and not antialias:
        return _CENTRED[method](b, x, sizes, half_pixel_centers=True)
    if method not in _FILTERS:
        raise InvalidModelError(f"there is no interpolation {method!r:.40}")
    scale = b.cast(sizes, DType.FLOAT32) / b.cast(b.vector(b.dims(x)[1:3]), DType.FLOAT32)
    shift = b.constant([0.0, 0.0])
    return scale_and_translate(
        b, x, sizes, scale, shift, filter=_FILTERS[method], antialias=antialias
    )


def resize_image(
    b: Builder,
    images: Value,
    size: Sequence[int],
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Value:
    require_rank("an image", images, 3, 4)
    if min(counted("sizes", size, 2)) < 1:
        raise misfit(f"it cannot resize to {size}")
    if images.rank == 3:
        options = interpolation, antialias, crop_to_aspect_ratio, pad_to_aspect_ratio, fill_value
        return b.squeeze(resize_image(b, images[None], size, *options, data_format), 0)

    def build(x: Value) -> Value:
        had = b.dims(x)[1:3]
        fitting = [_scaled(b, had[1 - i], size[i], size[1 - i]) for i in (0, 1)]
        if crop_to_aspect_ratio:
            kept = [larger(b, smaller(b, *pair), 1) for pair in zip(had, fitting, strict=True)]
            begin = [(old - new) // 2 for old, new in zip(had, kept, strict=True)]
            x = b.slice(x, [0, *begin, 0], [-1, *kept, -1])
        elif pad_to_aspect_ratio:
            margins = [larger(b, new - old, 0) // 2 for old, new in zip(had, fitting, strict=True)]
            x = b.pad(x, [(0, 0), *((m, m) for m in margins), (0, 0)], fill_value or None)
        return resize(b, x, size, interpolation, antialias)

    return with_channels_last(b, images, data_format, build)


def rounded_to(b: Builder, y: Value, dtype: DType) -> Value:
    """From 3.6 on, Keras gives a resized image the dtype that it had."""
    if dtype.is_integer and y.dtype is not dtype:
        y = b.clip(b.round(y), *dtype.limits)
    return b.cast(y, dtype)


def grayscale(b: Builder, images: Value, data_format: str | None = None) -> Value:
    if not images.dtype.is_float or data_format == "channels_first":
        raise UnsupportedError("these are not floats with their channels last", EXPORT_INSTEAD)
    return b.matmul(images, b.constant([[0.2989], [0.587], [0.114]], images.dtype))


def _scaled(b: Builder, size: Size, times: int, over: int) -> Size:
    """In float32, as Keras computes it."""
    return as_size(b, b.cast(b.cast(b.scalar(size * times), DType.FLOAT32) / over, DType.INT32))
