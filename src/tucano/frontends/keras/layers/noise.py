"""Dropout and noise, which do nothing unless they are called with `training=True`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tucano import ops
from tucano.frontends.keras.annotations import misfit
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.registry import in_ranks, layer
from tucano.ir import DType, Value
from tucano.lib.activations import SELU_ALPHA, SELU_SCALE
from tucano.ops import Size
from tucano.ops.builder import Sizes


def drawn(c: Call, kind: type[ops.Random], shape: Sizes, dtype: DType = DType.FLOAT32) -> Value:
    """Without a seed, for a kernel that has one starts anew whenever it is prepared."""
    c.b.note("notice", "it draws other random numbers than Keras does, and new ones on each call")
    return c.b.cast(c.b.add(kind(c.b.vector(shape))), dtype)


def _checked(rate: float) -> float:
    if not 0 <= rate <= 1:
        raise misfit(f"it cannot drop at a rate of {rate}")
    return rate


def dropout_mask(c: Call, shape: Sizes, rate: float, dtype: DType) -> Value:
    """Zero at that rate, and elsewhere what keeps the mean at one."""
    if _checked(rate) == 1:
        return c.b.fill(shape, 0, dtype)
    return c.b.cast(drawn(c, ops.RandomUniform, shape) >= rate, dtype) * (1 / (1 - rate))


def drop(c: Call, x: Value, rate: float, shape: Sizes | None = None) -> Value:
    """`shape` is that of the noise, which is broadcast."""
    x = x if x.dtype.is_float else c.real(x)
    noise = drawn(c, ops.RandomUniform, c.b.shape_of(x) if shape is None else shape)
    return c.b.select(noise >= _checked(rate), x * (1 / (1 - rate) if rate < 1 else 0), 0)


def dropped(c: Call, x: Value, rate: float, shape: Sizes | None = None) -> Value:
    """`drop` in training, and else `x` itself."""
    return drop(c, x, rate, shape) if rate and c.training else x


def _noise_sizes(c: Call, x: Value, given: Sequence[int | None] | None) -> list[Size]:
    sizes = c.b.dims(x)
    if given is None:
        return sizes
    if len(given) > x.rank:
        raise misfit(f"noise of the shape {list(given)} does not fit {x.type}")
    return [own if size is None else size for size, own in zip(given, sizes, strict=False)]


@layer("Dropout", keeps_mask=True)
def dropout(
    c: Call, inputs: Value, *, rate: float = 0, noise_shape: Sequence[int | None] | None = None
) -> Value:
    return dropped(c, inputs, rate, _noise_sizes(c, inputs, noise_shape)) if c.training else inputs


@layer(*in_ranks("SpatialDropout#D"), keeps_mask=True, ignores=["noise_shape"])
def spatial_dropout(
    c: Call, inputs: Value, *, rate: float = 0, data_format: str | None = None
) -> Value:
    kept = 0, 1 if data_format == "channels_first" else inputs.rank - 1
    return dropout(
        c, inputs, rate=rate, noise_shape=[None if a in kept else 1 for a in range(inputs.rank)]
    )


@layer("AlphaDropout", keeps_mask=True)
def alpha_dropout(
    c: Call, inputs: Value, *, rate: float = 0, noise_shape: Sequence[int | None] | None = None
) -> Value:
    """It drops to SELU's lower bound, and then restores the mean and the variance."""
    if not (c.training and 0 < rate < 1):
        return inputs
    floor = -SELU_ALPHA * SELU_SCALE
    gain = 1 / math.sqrt((1 - rate) * (1 + rate * floor**2))
    is_kept = drawn(c, ops.RandomUniform, _noise_sizes(c, inputs, noise_shape)) >= rate
    return c.b.select(is_kept, c.real(inputs), floor) * gain - gain * floor * rate


def _normal(c: Call, x: Value, deviation: float) -> Value:
    return drawn(c, ops.RandomStandardNormal, c.b.shape_of(x), c.dtype) * deviation


@layer("GaussianDropout", keeps_mask=True)
def gaussian_dropout(c: Call, inputs: Value, *, rate: float = 0) -> Value:
    if not (c.training and 0 < rate < 1):
        return inputs
    return c.real(inputs) * (_normal(c, inputs, math.sqrt(rate / (1 - rate))) + 1)


@layer("GaussianNoise", keeps_mask=True)
def gaussian_noise(c: Call, inputs: Value, *, stddev: float = 0) -> Value:
    return c.real(inputs) + _normal(c, inputs, stddev) if c.training and stddev else inputs
