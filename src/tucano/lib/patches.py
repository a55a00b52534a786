"""Gathered windows: patches, frames, morphological dilation, and a pool that tells where."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.ir import DType, Value
from tucano.lib.axes import pad_axis, ranked
from tucano.lib.floats import lowest
from tucano.lib.loops import repeat
from tucano.lib.sizes import dims_of, larger, product, static_size
from tucano.lib.windows import Sliding, as_one_row
from tucano.ops import Builder, Padding, Size


class _Slide(NamedTuple):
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


def _slides(b: Builder, x: Value, window: Sequence[int], sliding: Sliding) -> list[_Slide]:
    if min(window) < 1:
        raise InvalidModelError("window sizes must be positive")
    sizes = dims_of(b, x, sliding.rank + 2)[1:-1]
    slides = []
    axes = zip(sizes, window, sliding.strides, sliding.dilations, sliding.pads, strict=True)
    for size, width, stride, rate, (before, after) in axes:
        span = (width - 1) * rate + 1
        if sliding.padding is Padding.VALID:
            stops = larger(b, (size - (span - before - after) + stride) // stride, 0)
            slides.append(_Slide(width, stride, rate, stops, before, after))
        else:
            stops = (size + stride - 1) // stride
            margin = larger(b, (stops - 1) * stride + span - size, 0)
            slides.append(_Slide(width, stride, rate, stops, margin // 2, margin - margin // 2))
    return slides


def _pad(b: Builder, x: Value, slides: list[_Slide], filler: float | None = None) -> Value:
    return b.pad(
        ranked(b, x, len(slides) + 2),
        [(0, 0), *((s.before, s.after) for s in slides), (0, 0)],
        filler,
    )


def _patches(b: Builder, x: Value, slides: list[_Slide], taps: list[Value]) -> Value:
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


def extract_patches(b: Builder, x: Value, sliding: Sliding, *, window: Sequence[int]) -> Value:
    """What is under each place of the window, along the last axis, with the channels innermost."""
    if sliding.rank == 1:
        return as_one_row(b, partial(extract_patches, window=[1, *window]), x, sliding=sliding)
    slides = _slides(b, x, window, sliding)
    return _patches(b, _pad(b, x, slides), slides, [slide.taps(b) for slide in slides])


def frames(
    b: Builder, x: Value, axis: int, length: int, step: int, end_filler: float | Value | None = None
) -> Value:
    """An axis cut into [frames, length]. With an `end_filler`, frames may reach past its end."""
    needed = length if end_filler is None else 1
    count = larger(b, (b.dim(x, axis) + (step - needed)) // step, 0)
    if end_filler is not None:
        x = pad_axis(b, x, axis, 0, length - 1, end_filler or None)
    return b.gather(x, _Slide(length, step, 1, count, 0, 0).taps(b), axis)


def max_pool_with_indices(
    b: Builder, x: Value, sliding: Sliding, *, window: Sequence[int], across_batch: bool
) -> list[Value]:
    """The maxima of images, and the int32 position of each in its flattened image, or batch."""
    if max(sliding.dilations) > 1:
        raise UnsupportedError("a pool's window is dilated")
    batch, height, width, channels = dims_of(b, x, 4)
    down, across = slides = _slides(b, x, window, sliding)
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
    if across_batch:
        row += (b.range(batch) * height)[:, None, None, None]
    index = (row * width + column) * channels + b.range(channels)
    return [b.reshape(b.max(windows, 1), shape), index]


def morphological_dilation(b: Builder, x: Value, filter: Value, sliding: Sliding) -> Value:
    """The maximum over each window of images plus `filter`, which is [height, width, channels]."""
    batch, _, _, channels = dims_of(b, x, 4)
    widths = [static_size(filter, axis, "the filter's size") for axis in (0, 1)]
    down, across = slides = _slides(b, x, widths, sliding)
    least = lowest(x.dtype)
    padded = _pad(b, x, slides, least)
    # Adding to the least integer would move it, or wrap it round.
    masked = x.dtype.is_integer and (sliding.padding is Padding.SAME or sliding.has_pads)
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

    start = b.fill(
        [batch * down.stops, across.stops, channels], max(least, -DType.FLOAT32.largest), x.dtype
    )
    (best,) = repeat(b, down.width, take_row, [start])
    return b.reshape(best, [batch, down.stops, across.stops, channels])
