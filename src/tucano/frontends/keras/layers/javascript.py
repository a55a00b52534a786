"""The layers of TensorFlow.js that have the name of one in Keras, and compute something else."""

from __future__ import annotations

from typing import Literal

import numpy as np

from tucano.frontends.keras.annotations import misfit
from tucano.frontends.keras.arguments import require_rank
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.layers.preprocessing import Encoding, encoded
from tucano.frontends.keras.registry import layer
from tucano.ir import Array, DType, Value
from tucano.lib.resize import bilinear
from tucano.lib.sizes import static_size
from tucano.ops import Builder


@layer("WebResizing", autocasts=False)
def resizing(
    c: Call,
    inputs: Value,
    *,
    height: int,
    width: int,
    interpolation: Literal["bilinear", "nearest"],
    crop_to_aspect_ratio: bool,
) -> Value:
    """It never crops. That option only keeps the corners from being aligned."""
    b, aligns = c.b, not crop_to_aspect_ratio
    _require_images(inputs, height, width)
    if interpolation == "bilinear":
        return bilinear(b, inputs, b.vector([height, width]), align_corners=aligns)
    for axis, old, new in zip((1, 2), _sizes(inputs), (height, width), strict=True):
        step = (old - 1) / (new - 1) if aligns and new > 1 else old / new
        inputs = _pixels_at(b, inputs, axis, np.arange(new) * step + (0.5 if aligns else 0))
    return inputs


@layer("WebCenterCrop", autocasts=False)
def center_crop(c: Call, inputs: Value, *, height: int, width: int) -> Value:
    """It samples a box that is one pixel too large, so some rows and columns are passed over."""
    b, x = c.b, inputs
    _require_images(x, height, width)
    rows, columns = _sizes(x)
    if rows < height or columns < width:
        return b.cast(bilinear(b, x, b.vector([height, width])), x.dtype)
    top, left = (rows - height) // 2, (columns - width) // 2 or int(columns > width)
    for axis, margin, old, new in (1, top, rows, height), (2, left, columns, width):
        first, last = (float(np.float32(edge / old)) for edge in (margin, margin + new))
        at = np.array([0.5 * (first + last) * (old - 1)])
        if new > 1:
            at = first * (old - 1) + np.arange(new) * ((last - first) * (old - 1) / (new - 1))
        x = _pixels_at(b, x, axis, at + 0.5)
        if at[-1] > old - 1:  # by a rounding error, which leaves zeros
            inside = _pixels_at(b, x, axis, np.arange(new - 1))
            x = b.pad(inside, [(0, int(other == axis)) for other in range(4)])
    return x


@layer("WebCategoryEncoding", autocasts=False)
def category_encoding(
    c: Call, inputs: Value, *, num_tokens: int, output_mode: Literal["int"] | Encoding
) -> Value:
    """The layer's dtype is only that of its input."""
    ids = c.b.cast(inputs, DType.INT32)
    return ids if output_mode == "int" else encoded(c, ids, num_tokens, output_mode, DType.FLOAT32)


def _require_images(x: Value, height: int, width: int) -> None:
    require_rank("a batch of images", x, 4, 4)
    if min(height, width) < 1:
        raise misfit(f"an image cannot be {height} by {width}")


def _sizes(x: Value) -> list[int]:
    return [static_size(x, axis, "the size of the image") for axis in (1, 2)]


def _pixels_at(b: Builder, x: Value, axis: int, positions: Array) -> Value:
    """JavaScript has these in float64, so a resize op would break ties in another way."""
    return b.gather(x, b.constant(np.floor(positions), DType.INT32), axis)
