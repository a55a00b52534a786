"""Rounds a layer's weights to float16 so that their errors cancel, with no need for samples.

Neighbouring pixels are alike, and rectified channels share their sign. So the sum of a filter's
errors counts for more than each by itself.
"""

from __future__ import annotations

import numpy as np

from tucano.ir import Array


def balanced_float16(weights: Array, output_axis: int, *, is_rectified: bool) -> Array:
    """Each weight becomes one of the two nearest numbers, and stays if it is one."""
    # [outputs, inputs], and for a convolution the width and the height, which for sound is time.
    order = [output_axis, 3 - output_axis, 2, 1] if weights.ndim == 4 else [0, 1]
    exact = weights.transpose(order)
    rounded = exact.astype(np.float16)
    for first in reversed(range(1 if is_rectified else 2, weights.ndim)):
        if exact.shape[first] > 1:
            groups = *exact.shape[:first], -1
            rounded = _balanced(exact.reshape(groups), rounded.reshape(groups))
    return np.ascontiguousarray(rounded.reshape(exact.shape).transpose(np.argsort(order)))


def _balanced(exact: Array, rounded: Array) -> Array:
    """Lowers the squared errors plus their squared sum, along the last axis."""
    errors = rounded - exact
    total = errors.sum(-1, keepdims=True)
    others = np.nextafter(rounded, np.copysign(np.inf, -errors).astype(np.float16))
    helps = (np.sign(errors) * np.sign(total) > 0) & np.isfinite(others)
    changes = np.where(helps, others.astype(np.float32) - rounded, 0)
    # Turning a weight the other way costs this much for each unit that it takes off the sum.
    prices = np.where(helps, np.abs(changes) - 2 * np.abs(errors), np.inf)
    order = np.argsort(prices, -1)
    moved = np.take_along_axis(np.abs(changes), order, -1)
    left = np.abs(total) - (np.cumsum(moved, -1) - moved)
    pays = np.take_along_axis(prices, order, -1) < 2 * left - moved
    turned = np.empty_like(pays)
    np.put_along_axis(turned, order, pays, -1)
    return np.where(turned, others, rounded)
