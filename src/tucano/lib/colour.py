"""Colour spaces and adjustments. The last axis holds the three channels."""

from __future__ import annotations

import numpy as np

from tucano.ir import Value
from tucano.lib.floats import divide_or_zero, real_valued
from tucano.ops import Builder


def _value_and_chroma(b: Builder, rgb: Value) -> tuple[Value, Value]:
    value = b.max(rgb, -1, keep_dims=True)
    return value, value - b.min(rgb, -1, keep_dims=True)


def _saturation(b: Builder, value: Value, chroma: Value) -> Value:
    return b.select(value > 0, chroma / value, 0)


def _sextant(b: Builder, rgb: Value, value: Value, chroma: Value) -> Value:
    """The hue, from -1 to 5."""
    red, green, blue = b.split(rgb, 3, -1)
    not_red = b.select(b.equal(green, value), (blue - red) / chroma + 2, (red - green) / chroma + 4)
    return b.select(chroma > 0, b.select(b.equal(red, value), (green - blue) / chroma, not_red), 0)


def _shortfall(b: Builder, sextant: Value) -> Value:
    """How far each channel of a pure hue, from 0 to 6, lies below the brightest."""
    distance = b.abs(sextant - np.array([3, 2, 4]))
    return b.clip(distance * np.array([-1, 1, 1]) + np.array([2, -1, -1]), 0, 1)


@real_valued
def rgb_to_hsv(b: Builder, rgb: Value) -> Value:
    """Hue and saturation run from zero to one."""
    value, chroma = _value_and_chroma(b, rgb)
    hue = _sextant(b, rgb, value, chroma) / 6
    return b.concat([b.select(hue < 0, hue + 1, hue), _saturation(b, value, chroma), value], -1)


@real_valued
def hsv_to_rgb(b: Builder, hsv: Value) -> Value:
    """The inverse of `rgb_to_hsv`."""
    hue, saturation, value = b.split(hsv, 3, -1)
    return (1 - saturation * _shortfall(b, hue * 6)) * value


@real_valued
def adjust_hue(b: Builder, rgb: Value, delta: Value) -> Value:
    """`delta` is in whole turns."""
    value, chroma = _value_and_chroma(b, rgb)
    turned = (_sextant(b, rgb, value, chroma) + delta * 6) % 6
    return value - chroma * _shortfall(b, turned)


@real_valued
def adjust_saturation(b: Builder, rgb: Value, scale: Value) -> Value:
    """The scaled saturation is kept between zero and one."""
    value, chroma = _value_and_chroma(b, rgb)
    saturation = b.clip(_saturation(b, value, chroma) * scale, 0, 1)
    return value - (value - rgb) * divide_or_zero(b, saturation * value, chroma)


@real_valued
def adjust_contrast(b: Builder, x: Value, factor: Value) -> Value:
    """Stretch each channel of each image about its mean. It may have any number of channels."""
    mean = b.mean(x, [-3, -2], keep_dims=True)
    return (x - mean) * factor + mean
