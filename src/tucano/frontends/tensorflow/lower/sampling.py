"""Images read at computed positions: crops and projective transforms."""

from __future__ import annotations

from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import Value
from tucano.lib import sampling
from tucano.lib.sampling import FillMode, Interpolation
from tucano.ops import Builder


@decomposes("CropAndResize")
def crop_and_resize(
    b: Builder,
    images: Value,
    boxes: Value,
    which: Value,
    size: Value,
    *,
    method: str,
    extrapolation_value: float,
) -> Value:
    interpolation = Interpolation.NEAREST if method == "nearest" else Interpolation.BILINEAR
    return sampling.crop_and_resize(
        b, images, boxes, which, size, interpolation=interpolation, fill=extrapolation_value
    )


@decomposes("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    b: Builder,
    images: Value,
    transforms: Value,
    size: Value,
    fill_value: Value | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Value:
    if interpolation not in Interpolation.__members__:
        raise InvalidModelError(f"there is no interpolation {interpolation!r}")
    if fill_mode not in FillMode.__members__:
        raise InvalidModelError(f"there is no fill mode {fill_mode!r}")
    fill = fill_value or b.constant(0.0)
    return sampling.projective_transform(
        b,
        images,
        transforms,
        size,
        fill,
        interpolation=Interpolation[interpolation],
        fill_mode=FillMode[fill_mode],
    )
