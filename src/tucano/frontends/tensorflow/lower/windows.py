"""Sliding windows: patches, morphological dilation, and pooling that tells where."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib.axes import flatten, ranked
from tucano.lib.floats import LARGEST, lowest
from tucano.lib.loops import repeat
from tucano.lib.segments import segment_sum
from tucano.lib.sizes import dims_of, larger, product, static_size
from tucano.ops import Builder, Size


class Slide(NamedTuple):
    """A window's way along one axis."""

    width: int
    stride: int
    rate: int
    stops: Size
    before: Size
    after: Size

    def starts(self, b: Builder) -> Value:
        """Counted from the start of the padding."""
        return b.range(self.stops) * self.stride

    def taps(self, b: Builder) -> Value:
        """[stops, width]"""
        return self.starts(b)[:, None] + b.range(self.width) * self.rate


def _slides(
    b: Builder,
    x: Value,
    widths: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
) -> list[Slide]:
    if min(*widths, *strides, *rates) < 1:
        raise InvalidModelError("window sizes, strides and rates must be positive")
    if any(given[0] != 1 or given[-1] != 1 for given in (widths, strides, rates)):
        raise UnsupportedError("windows slide over the spatial axes only")
    slides = []
    axes = zip(dims_of(b, x, len(widths)), widths, strides, rates, strict=True)
    for size, width, stride, rate in list(axes)[1:-1]:
        span = (width - 1) * rate + 1
        if padding == "VALID":
            stops = larger(b, (size - span + stride) // stride, 0)
            slides.append(Slide(width, stride, rate, stops, 0, 0))
        else:
            stops = (size + stride - 1) // stride
            margin = larger(b, (stops - 1) * stride + span - size, 0)
            slides.append(Slide(width, stride, rate, stops, margin // 2, margin - margin // 2))
    return slides


def _pad(b: Builder, x: Value, slides: list[Slide], filler: float | None = None) -> Value:
    return b.pad(
        ranked(b, x, len(slides) + 2),
        [(0, 0), *((s.before, s.after) for s in slides), (0, 0)],
        filler,
    )


def _patches(b: Builder, x: Value, slides: list[Slide], taps: list[Value]) -> Value:
    """[batch, stops..., taps and channels], one axis at a time, so that no rank exceeds four."""
    *dims, depth = dims_of(b, x, len(slides) + 2)
    for axis in range(len(slides), 0, -1):
        slide, at = slides[axis - 1], taps[axis - 1]
        outer, inner = product(dims[:axis]), product(dims[axis + 1 :])
        if at.array is None or at.array.size != dims[axis] or (np.diff(at.array.flat) != 1).any():
            x = b.gather(b.reshape(x, [outer, dims[axis], inner * depth]), at, 1)
        x = b.reshape(x, [outer * slide.stops, slide.width, inner, depth])
        x = b.transpose(x, [0, 2, 1, 3])
        dims[axis], depth = slide.stops, slide.width * depth
    return b.reshape(x, [*dims, depth])


@decomposes("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(
    b: Builder,
    x: Value,
    *,
    ksizes: list[int],
    strides: list[int],
    padding: str,
    rates: Sequence[int] = (1, 1, 1, 1, 1),
) -> Value:
    slides = _slides(b, x, ksizes, strides, rates, padding)
    return _patches(b, _pad(b, x, slides), slides, [slide.taps(b) for slide in slides])


@decomposes("MaxPoolWithArgmax")
def max_pool_with_argmax(
    b: Builder,
    x: Value,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    include_batch_in_index: bool,
    Targmax: DType,
) -> list[Value]:
    batch, height, width, channels = dims_of(b, x, 4)
    down, across = slides = _slides(b, x, ksize, strides, [1] * 4, padding)
    # Repeating the edge in place of padding changes neither a maximum nor its first position.
    rows = b.clip(down.taps(b) - down.before, 0, height - 1)
    columns = b.clip(across.taps(b) - across.before, 0, width - 1)
    shape = [batch, down.stops, across.stops, channels]
    windows = b.reshape(
        _patches(b, x, slides, [rows, columns]),
        [product(shape[:3]), down.width * across.width, channels],
    )
    tap = b.reshape(b.add(ops.ArgMax(windows, b.constant(1))), shape)
    row = b.maximum(tap // across.width + (down.starts(b) - down.before)[:, None, None], 0)
    column = b.maximum(tap % across.width + (across.starts(b) - across.before)[:, None], 0)
    if include_batch_in_index:
        row += (b.range(batch) * height)[:, None, None, None]
    index = (row * width + column) * channels + b.range(channels)
    return [b.reshape(b.max(windows, 1), shape), b.cast(index, Targmax)]


@decomposes("MaxPoolGradWithArgmax")
def unpool(
    b: Builder, x: Value, pooled: Value, index: Value, *, include_batch_in_index: bool
) -> Value:
    dims = dims_of(b, x, 4)
    index = b.cast(index, DType.INT32)
    if not include_batch_in_index:
        index += (b.range(dims[0]) * product(dims[1:]))[:, None, None, None]
    return b.reshape(segment_sum(b, flatten(b, pooled), flatten(b, index), product(dims)), dims)


@decomposes("Dilation2D")
def dilation(
    b: Builder, x: Value, filter: Value, *, strides: list[int], rates: list[int], padding: str
) -> Value:
    batch, _, _, channels = dims_of(b, x, 4)
    widths = [static_size(filter, axis, "the filter's size") for axis in (0, 1)]
    down, across = slides = _slides(b, x, [1, *widths, 1], strides, rates, padding)
    least = lowest(x.dtype)
    padded = _pad(b, x, slides, least)
    # Adding to the least integer would move it, or wrap it round.
    masked = x.dtype.is_integer and padding == "SAME"
    real = _pad(b, b.full_like(x, True, DType.BOOL), slides) if masked else None

    def windows(image: Value, row: Value) -> Value:
        lines = b.gather(image, down.starts(b) + row * down.rate, 1)
        lines = b.reshape(lines, [batch * down.stops, b.dim(lines, 2), channels])
        return b.gather(lines, across.taps(b), 1)

    def take_row(row: Value, best: Value) -> list[Value]:
        sums = windows(padded, row) + b.gather(filter, row)
        if real is not None:
            sums = b.select(windows(real, row), sums, least)
        return [b.maximum(best, b.max(sums, 2))]

    start = b.fill([batch * down.stops, across.stops, channels], max(least, -LARGEST), x.dtype)
    (best,) = repeat(b, down.width, take_row, [start])
    return b.reshape(best, [batch, down.stops, across.stops, channels])
