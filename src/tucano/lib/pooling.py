"""Maximum and average pools over one to three spatial axes, with the channels last."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.ir import Value
from tucano.lib.axes import ranked
from tucano.lib.sizes import product
from tucano.lib.windows import Sliding
from tucano.ops import Builder


def max_pool(b: Builder, x: Value, sliding: Sliding, *, window: Sequence[int]) -> Value:
    """`window` has a size for each spatial axis. No padding is ever the maximum."""
    if sliding.has_pads:
        x = sliding.padded(b, x, -math.inf if x.dtype.is_float else x.dtype.limits[0])
    return _pool(b, ops.MaxPool2D, x, window, sliding)


def average_pool(b: Builder, x: Value, sliding: Sliding, *, window: Sequence[int]) -> Value:
    """SAME padding does not count towards a mean. The `pads` do, as zeros."""
    return _pool(b, ops.AveragePool2D, sliding.padded(b, x), window, sliding)


def _pool(
    b: Builder,
    kind: type[ops.MaxPool2D | ops.AveragePool2D],
    x: Value,
    window: Sequence[int],
    sliding: Sliding,
) -> Value:
    if min(window) < 1:
        raise InvalidModelError(f"a pool's window is {window}")
    if max(sliding.dilations) > 1:
        raise UnsupportedError("a pool's window is dilated")

    def planar(x: Value, window: Sequence[int], strides: Sequence[int]) -> Value:
        if max(*window, *strides) == 1:
            return x
        return b.add(kind(x, window[0], window[1], sliding.padding, strides[0], strides[1]))

    strides = sliding.strides
    if sliding.rank == 1:
        return b.squeeze(planar(b.expand_dims(x, 1), [1, *window], [1, *strides]), 1)
    if sliding.rank == 2:
        return planar(x, window, strides)
    # Over height and width, then over depth. The count of a padded window factors likewise.
    batch, depth, height, width, channels = b.dims(ranked(b, x, 5))
    planes = b.reshape(x, [product([batch, depth]), height, width, channels])
    planes = planar(planes, window[1:], strides[1:])
    height, width = b.dims(planes)[1:3]
    stacks = b.reshape(planes, [batch, depth, product([height, width]), channels])
    stacks = planar(stacks, [window[0], 1], [strides[0], 1])
    return b.reshape(stacks, [batch, b.dim(stacks, 1), height, width, channels])
