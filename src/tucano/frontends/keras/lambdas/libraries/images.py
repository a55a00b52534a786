"""The functions of `tf.image` that have no op of their own, and TensorFlow 1's resizes."""

from __future__ import annotations

from functools import partial
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import misfit
from tucano.frontends.keras.arguments import require_rank
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.lambdas.libraries import shared
from tucano.frontends.keras.promotion import integers, tensor
from tucano.frontends.tensorflow.lower.registry import tf_op
from tucano.ir import DType, Value
from tucano.lib.sizes import as_float, product, static_size
from tucano.lib.statistics import variance

_YUV_OF_RGB = [
    [0.299, -0.14714119, 0.61497538],
    [0.587, -0.28886916, -0.51496512],
    [0.114, 0.43601035, -0.10001026],
]
_METHODS_IN_V1 = {
    **dict.fromkeys([0, "bilinear"], "ResizeBilinear"),
    **dict.fromkeys([1, "nearest"], "ResizeNearestNeighbor"),
    **dict.fromkeys([2, "bicubic"], "ResizeBicubic"),
}


def resize_in_v1(
    c: Call, images: Value, size: Any, method: int | str = 0, align_corners: bool = False
) -> Value:
    if method not in _METHODS_IN_V1:
        raise UnsupportedError(f"it resizes by the method {method!r:.30}")
    return _resize_op(_METHODS_IN_V1[method], c, images, size, align_corners)


def _resize_op(
    op: str,
    c: Call,
    images: Value,
    size: Any,
    align_corners: bool = False,
    *,
    half_pixel_centers: bool = False,
) -> Value:
    require_rank("its images", images, 4, 4)
    centres = {"align_corners": bool(align_corners), "half_pixel_centers": bool(half_pixel_centers)}
    return tf_op(c.b, op, images, integers(c.b, size), **centres)


def _standardized(c: Call, image: Value) -> Value:
    require_rank("its image", image, 3)
    if not image.dtype.is_float and c.version < (2, 6):
        raise UnsupportedError("releases differ in how they standardize an image of integers")
    b, x, axes = c.b, c.b.cast(image, DType.FLOAT32), range(image.rank - 3, image.rank)
    least = b.rsqrt(as_float(b, product(b.dims(x)[-3:])))
    return (x - b.mean(x, axes, True)) / b.maximum(b.sqrt(variance(b, x, axes, True)), least)


def _converted(c: Call, image: Value, dtype: str, saturate: bool = False) -> Value:
    """Integers span their type's range, and floats that from 0 to 1."""
    wanted = c.tracer.computed_as(shared.cast_dtype(c, dtype))
    if not (wanted.is_float or wanted is image.dtype):
        raise UnsupportedError(f"it converts an image to {wanted}")
    x = c.b.cast(image, wanted)
    return x * (1 / image.dtype.limits[1]) if wanted.is_float and image.dtype.is_integer else x


def _central_crop(c: Call, image: Value, central_fraction: float) -> Value:
    require_rank("its image", image, 3, 4)
    if not 0 < central_fraction <= 1:
        raise misfit(f"it cannot keep {central_fraction} of an image")
    height, width = (static_size(image, axis, "the size of a cropped image") for axis in (-3, -2))
    top, left = (int((side - side * central_fraction) / 2) for side in (height, width))
    return _crop(c, image, top, left, height - 2 * top, width - 2 * left)


def _crop(
    c: Call,
    image: Value,
    offset_height: int,
    offset_width: int,
    target_height: int,
    target_width: int,
) -> Value:
    require_rank("its image", image, 3, 4)
    begin = [0, offset_height, offset_width, 0][-image.rank :]
    sizes = [-1, target_height, target_width, -1][-image.rank :]
    return tf_op(c.b, "Slice", image, integers(c.b, begin), integers(c.b, sizes))


def _as_rgb(c: Call, images: Value) -> Value:
    require_rank("its images", images, 1)
    return c.b.concat([images] * 3, images.rank - 1)


def _as_yuv(c: Call, images: Value) -> Value:
    if not images.dtype.is_float:
        raise misfit("its images are not floats")
    return c.b.matmul(images, tensor(c.b, _YUV_OF_RGB, images.dtype))


def _rotated(c: Call, image: Value, k: int = 1) -> Value:
    require_rank("its image", image, 3, 4)
    rows, columns = image.rank - 3, image.rank - 2
    for axis in [(), (columns,), (rows, columns), (rows,)][k % 4]:
        image = c.b.reverse(image, axis)
    return c.b.move_axis(image, columns, rows) if k % 2 else image


NAMES: dict[str, Any] = {
    "per_image_standardization": _standardized,
    "convert_image_dtype": _converted,
    "central_crop": _central_crop,
    "crop_to_bounding_box": _crop,
    "grayscale_to_rgb": _as_rgb,
    "rgb_to_yuv": _as_yuv,
    "rot90": _rotated,
    "resize_images": resize_in_v1,
    "resize_bilinear": partial(_resize_op, "ResizeBilinear"),
    "resize_bicubic": partial(_resize_op, "ResizeBicubic"),
    "resize_nearest_neighbor": partial(_resize_op, "ResizeNearestNeighbor"),
    "ResizeMethod.NEAREST_NEIGHBOR": "nearest",
    **{
        f"ResizeMethod.{method.upper()}": method
        for method in ("bilinear", "bicubic", "area", "lanczos3", "lanczos5")
    },
}
