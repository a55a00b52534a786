"""Layers that move, repeat, crop or pad elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tucano.frontends.keras.annotations import misfit
from tucano.frontends.keras.arguments import numbers, per_axis, require_rank
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.layers.images import resize, rounded_to
from tucano.frontends.keras.layers.windows import with_channels_last
from tucano.frontends.keras.registry import in_ranks, layer
from tucano.ir import DType, Value
from tucano.lib.axes import repeat_elements
from tucano.lib.resize import bilinear
from tucano.lib.sizes import product


@layer("Flatten")
def flatten(c: Call, inputs: Value, *, data_format: str | None = None) -> Value:
    b, is_first = c.b, data_format == "channels_first" and inputs.rank > 1
    x = b.move_axis(inputs, 1, -1) if is_first else inputs
    return b.reshape(x, [b.dim(x, 0), product(b.dims(x)[1:])])


@layer("Reshape")
def reshape(c: Call, inputs: Value, *, target_shape: Sequence[int]) -> Value:
    return c.b.reshape(inputs, [c.b.dim(inputs, 0), *target_shape])


@layer("Permute")
def permute(c: Call, inputs: Value, *, dims: Sequence[int]) -> Value:
    return c.b.transpose(inputs, [0, *dims])


@layer("RepeatVector")
def repeat_vector(c: Call, inputs: Value, *, n: int) -> Value:
    return c.b.tile(c.b.expand_dims(inputs, 1), [1, n, 1])


def _margins(x: Value, given: Any, data_format: str | None) -> list[list[int]]:
    """A pair for each axis."""
    require_rank("its input", x, 3)
    pairs = numbers("margins", given).astype(int)
    if pairs.ndim == 1 and x.rank > 3:
        pairs = pairs[:, None]
    if pairs.shape not in ((), (1,), (2,), (1, 1), (1, 2), (x.rank - 2, 1), (x.rank - 2, 2)):
        raise misfit(f"the margins {given!r:.60} do not fit {x.type}")
    spatial: list[list[int]] = np.broadcast_to(pairs, (x.rank - 2, 2)).tolist()
    none = [0, 0]
    return [none, none, *spatial] if data_format == "channels_first" else [none, *spatial, none]


@layer(*in_ranks("ZeroPadding#D"))
def zero_padding(c: Call, inputs: Value, *, padding: Any, data_format: str | None = None) -> Value:
    return c.b.pad(inputs, _margins(inputs, padding, data_format))


@layer(*in_ranks("Cropping#D"))
def crop(c: Call, inputs: Value, *, cropping: Any, data_format: str | None = None) -> Value:
    margins = _margins(inputs, cropping, data_format)
    return inputs[tuple(slice(before or None, -after or None) for before, after in margins)]


@layer(*in_ranks("UpSampling#D"))
def upsample(
    c: Call,
    inputs: Value,
    *,
    size: int | Sequence[int],
    data_format: str | None = None,
    interpolation: str = "nearest",
) -> Value:
    b, factors = c.b, per_axis(size, inputs.rank - 2)
    from_corners = interpolation == "bilinear" and c.tracer.standalone
    if interpolation != "nearest" and c.version < (2, 3) and not from_corners:
        message = "pixel centres are at halves; on TensorFlow 1 they may have been at the corners"
        b.note("warning", message)
    if interpolation != "nearest" and not c.keras_3:
        c.gives = DType.FLOAT32

    def build(x: Value) -> Value:
        if x.rank == 4:
            sizes = [b.dim(x, axis) * factor for axis, factor in enumerate(factors, 1)]
            if from_corners:
                return bilinear(b, x, b.vector(sizes))
            y = resize(b, x, sizes, interpolation)
            if not c.keras_3:
                return y
            return rounded_to(b, y, x.dtype) if c.version >= (3, 6) else b.cast(y, x.dtype)
        for axis, factor in enumerate(factors, 1):
            x = repeat_elements(b, x, axis, factor)
        return x

    return with_channels_last(b, inputs, data_format, build)
