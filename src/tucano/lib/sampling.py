"""Images read at computed positions: crops and projective transforms.

Images have their channels last, and `size` is a vector of the result's height and width.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto

from tucano.ir import DType, Value
from tucano.lib.axes import flatten
from tucano.lib.floats import round_half_away, truncate
from tucano.lib.sizes import as_float, dims_of, height_and_width, ramp
from tucano.ops import Builder, Size


class Interpolation(Enum):
    """How a position between pixels is read."""

    NEAREST = auto()
    BILINEAR = auto()


class FillMode(Enum):
    """What lies outside an image: a constant, its mirror image, itself again, or its edge."""

    CONSTANT = auto()
    REFLECT = auto()
    WRAP = auto()
    NEAREST = auto()


def _pixel_reader(b: Builder, images: Value, which: Value) -> Callable[[Value, Value], Value]:
    """Reads images[which, y, x] as floats. Positions are whole, and clamped to the image."""
    batch, height, width, channels = dims_of(b, images, 4)
    pixels = b.reshape(images, [batch * height * width, channels])
    top = b.expand_dims(which * height, 1, 2)

    def index(position: Value, size: Size) -> Value:
        # The first clamp keeps the cast defined; the second catches what NaN is cast to.
        return b.clip(b.cast(b.clip(position, 0, 2.0**30), DType.INT32), 0, size - 1)

    def read(y: Value, x: Value) -> Value:
        at = (top + index(y, height)) * width + index(x, width)
        return b.cast(b.gather(pixels, at), DType.FLOAT32)

    return read


def _crop_positions(b: Builder, start: Value, end: Value, last: Value, count: Size) -> Value:
    """[boxes, count]. The order of operations decides whether an edge is inside the image."""
    gaps = as_float(b, count - 1)
    spread = start * last + ramp(b, count) * ((end - start) * last / b.maximum(gaps, 1))
    if isinstance(count, int) and count > 1:
        return spread
    return b.select(gaps > 0, spread, 0.5 * (start + end) * last)


def crop_and_resize(
    b: Builder,
    images: Value,
    boxes: Value,
    which: Value,
    size: Value,
    *,
    interpolation: Interpolation,
    fill: float,
) -> Value:
    """A float32 crop of `images[which]` for each box, with `fill` where it leaves the image.

    A box is top, left, bottom and right, where 0 and 1 are the centres of the outermost pixels.
    """
    last_y, last_x = (as_float(b, extent - 1) for extent in dims_of(b, images, 4)[1:3])
    rows, columns = height_and_width(b, size)
    top, left, bottom, right = b.split(b.reshape(boxes, [-1, 4]), 4, 1)
    y = _crop_positions(b, top, bottom, last_y, rows)[:, :, None]
    x = _crop_positions(b, left, right, last_x, columns)[:, None]
    read = _pixel_reader(b, images, flatten(b, which))

    if interpolation is Interpolation.NEAREST:
        crops = read(round_half_away(b, y), round_half_away(b, x))
    else:
        y0, x0, y1, x1 = b.floor(y), b.floor(x), b.ceil(y), b.ceil(x)
        down, across = (y - y0)[..., None], (x - x0)[..., None]
        upper, lower = (_blend(read(row, x0), read(row, x1), across) for row in (y0, y1))
        crops = _blend(upper, lower, down)
    outside = ((y < 0) | (y > last_y)) | ((x < 0) | (x > last_x))
    return b.select(outside[..., None], fill, crops)


def _blend(start: Value, end: Value, share: Value) -> Value:
    return start + (end - start) * share


def _fold_inside(b: Builder, at: Value, size: Value, fill_mode: FillMode) -> Value:
    """Where a position outside the image is read from."""
    if fill_mode is FillMode.CONSTANT:
        return at
    if fill_mode is FillMode.REFLECT:
        turned = at - 2 * size * truncate(b, at / (2 * size))
        below = b.select(turned < -size, turned + 2 * size, -turned - 1)
        at = b.select(at < 0, below, b.select(turned >= size, 2 * size - turned - 1, turned))
    elif fill_mode is FillMode.WRAP:
        laps = truncate(b, at / b.maximum(size - 1, 1))
        at = b.select(at < 0, at + size * (1 - laps), b.select(at > size - 1, at - size * laps, at))
    return b.clip(at, 0, size - 1)


def projective_transform(
    b: Builder,
    images: Value,
    transforms: Value,
    size: Value,
    fill: Value,
    *,
    interpolation: Interpolation,
    fill_mode: FillMode,
) -> Value:
    """Each transform is the first eight entries of a 3 x 3 matrix whose last is one.

    It takes a pixel (x, y, 1) of the result to where that is read. `fill` is a scalar.
    """
    _, height, width, _ = dims_of(b, images, 4)
    rows, columns = height_and_width(b, size)
    fill = b.cast(fill, images.dtype)
    v, u = ramp(b, rows)[:, None], ramp(b, columns)
    a0, a1, a2, b0, b1, b2, c0, c1 = b.split(b.reshape(transforms, [-1, 1, 8]), 8, 2)
    depth = c0 * u + c1 * v + 1
    x = _fold_inside(b, (a0 * u + a1 * v + a2) / depth, as_float(b, width), fill_mode)
    y = _fold_inside(b, (b0 * u + b1 * v + b2) / depth, as_float(b, height), fill_mode)

    if interpolation is Interpolation.NEAREST:
        read = _framed_reader(b, images, fill)
        pixels = read(round_half_away(b, y) + 1, round_half_away(b, x) + 1)
    else:
        pixels = sample_bilinear(b, images, y, x, fill)
    if c0.uniform == 0 and c1.uniform == 0:
        return b.cast(pixels, images.dtype)
    return b.select(b.equal(depth, 0)[..., None], fill, b.cast(pixels, images.dtype))


def _framed_reader(b: Builder, images: Value, fill: Value) -> Callable[[Value, Value], Value]:
    """All that lies outside is clamped to a frame of the fill value, at which positions start."""
    framed = b.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], fill)
    return _pixel_reader(b, framed, b.range(dims_of(b, images, 4)[0]))


def sample_bilinear(b: Builder, images: Value, y: Value, x: Value, fill: Value) -> Value:
    """The images, amid a scalar `fill`, as float32 at positions of [batch, rows, columns]."""
    read = _framed_reader(b, images, fill)
    y0, x0 = b.floor(y), b.floor(x)
    y1, x1 = y0 + 1, x0 + 1
    left, right = (x1 - x)[..., None], (x - x0)[..., None]
    upper, lower = (left * read(row, x1) + right * read(row, x1 + 1) for row in (y1, y1 + 1))
    return (y1 - y)[..., None] * upper + (y - y0)[..., None] * lower
