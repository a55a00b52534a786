"""The geometry that convolutions and pools share. Tensors are channels-last."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Array, Dim
from tucano.ops.enums import Padding


class Window(NamedTuple):
    """How a filter slides over the spatial axes."""

    sizes: Sequence[Dim]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: Padding

    @property
    def spans(self) -> list[Dim]:
        """How far the dilated filter reaches along each axis."""
        return [(k - 1) * d + 1 for k, d in zip(self.sizes, self.dilations, strict=True)]

    def output_sizes(self, sizes: Sequence[Dim]) -> list[Dim]:
        """The spatial sizes of the result, for those of the input."""
        if min(*self.strides, *self.dilations) < 1:
            raise InvalidModelError("strides and dilations must be positive")
        if self.padding is Padding.VALID:
            sizes = [size - span + 1 for size, span in zip(sizes, self.spans, strict=True)]
        result = [(size + s - 1) // s for size, s in zip(sizes, self.strides, strict=True)]
        if any(isinstance(size, int) and size < 0 for size in result):
            cause = f"a window of {self.spans} is larger than its input"
            raise InvalidModelError(cause, "Check the input shapes.")
        return result

    def pads(self, sizes: Sequence[int]) -> list[tuple[int, int]]:
        """What is added before and after each axis. The window's size must be known."""
        if self.padding is Padding.VALID:
            return [(0, 0)] * len(sizes)
        pads = []
        for size, span, stride in zip(sizes, self.spans, self.strides, strict=True):
            assert isinstance(span, int)
            total = max(span - (size % stride or stride), 0)
            pads.append((total // 2, total - total // 2))
        return pads

    def pad(self, x: Array, filler: float = 0) -> Array:
        """`x` with the padding that the window implies."""
        return np.pad(x, [(0, 0), *self.pads(x.shape[1:-1]), (0, 0)], constant_values=filler)

    def taps(self, sizes: Sequence[int]) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Each position in the filter, with the part of the padded input that it meets."""
        counts = self.output_sizes(sizes)
        for tap in np.ndindex(*self.sizes):  # type: ignore[arg-type]
            axes = zip(tap, self.dilations, self.strides, counts, strict=True)
            yield tap, (slice(None), *(slice(t * d, t * d + n * s, s) for t, d, s, n in axes))
