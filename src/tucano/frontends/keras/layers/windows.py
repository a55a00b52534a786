"""What convolutions and pools share: the place of the channels, and 1-D as 2-D."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.calls import Call
from tucano.ir import Value
from tucano.lib.sizes import product
from tucano.ops import Builder


def per_axis(given: int | Sequence[int], rank: int) -> list[int]:
    sizes = [given] * rank if isinstance(given, int) else [int(size) for size in given]
    if len(sizes) != rank:
        raise ValueError(f"{rank} sizes are needed, not {given}")
    return sizes


def with_channels_last(
    b: Builder, x: Value, data_format: str | None, build: Callable[[Value], Value], rank: int = 0
) -> Value:
    """With a spatial `rank`, any number of batch axes become one meanwhile."""
    if rank and x.rank > rank + 2:
        sizes = b.dims(x)
        batch, rest = sizes[: -rank - 1], sizes[-rank - 1 :]
        y = with_channels_last(b, b.reshape(x, [product(batch), *rest]), data_format, build)
        return b.reshape(y, [*batch, *b.dims(y)[1:]])
    if data_format != "channels_first":
        return build(x)
    return b.move_axis(build(b.move_axis(x, 1, -1)), -1, 1)


def slide(
    b: Builder, x: Value, build: Callable[..., Value], *kernels: Value, **steps: Sequence[int]
) -> Value:
    """`build(x, *kernels, **steps)`, with at least two spatial axes and TensorFlow's attributes."""
    is_flat = x.rank == 3
    attributes = {name: [1, *[1] * is_flat, *sizes, 1] for name, sizes in steps.items()}
    if not is_flat:
        return build(x, *kernels, **attributes)
    y = build(b.expand_dims(x, 1), *(b.expand_dims(k, 0) for k in kernels), **attributes)
    return b.squeeze(y, 1)


def padding_of(c: Call, padding: Any) -> str:
    """As TensorFlow names it."""
    if c.tracer.backend == "theano":
        cause = "Keras on Theano wrote this file, which flips kernels and pads differently"
        raise UnsupportedError(cause, "Load it with Keras 2 on TensorFlow, and save it again.")
    if str(padding).lower() not in ("same", "valid"):
        raise UnsupportedError(f"there is no padding {padding!r:.40}")
    return str(padding).upper()
