"""Colour spaces and adjustments."""

from __future__ import annotations

from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib import colour
from tucano.ops import Builder


@decomposes("RGBToHSV")
def rgb_to_hsv(b: Builder, rgb: Value) -> Value:
    return colour.rgb_to_hsv(b, rgb)


@decomposes("HSVToRGB")
def hsv_to_rgb(b: Builder, hsv: Value) -> Value:
    return colour.hsv_to_rgb(b, hsv)


@decomposes("AdjustHue")
def adjust_hue(b: Builder, rgb: Value, delta: Value) -> Value:
    return colour.adjust_hue(b, rgb, delta)


@decomposes("AdjustSaturation")
def adjust_saturation(b: Builder, rgb: Value, scale: Value) -> Value:
    return colour.adjust_saturation(b, rgb, scale)


@decomposes("AdjustContrastv2")
def adjust_contrast(b: Builder, x: Value, factor: Value) -> Value:
    return colour.adjust_contrast(b, x, factor)


@decomposes("AdjustContrast")
def adjust_contrast_v1(b: Builder, x: Value, factor: Value, low: Value, high: Value) -> Value:
    return b.clip(colour.adjust_contrast(b, b.cast(x, DType.FLOAT32), factor), low, high)
