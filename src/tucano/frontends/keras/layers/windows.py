"""What convolutions and pools share: the place of the channels, and how a window slides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.arguments import Steps, per_axis
from tucano.frontends.keras.calls import Call
from tucano.ir import Value
from tucano.lib.windows import Sliding
from tucano.ops import Builder, Padding


def with_channels_last(
    b: Builder, x: Value, data_format: str | None, build: Callable[[Value], Value]
) -> Value:
    if data_format != "channels_first":
        return build(x)
    return b.move_axis(build(b.move_axis(x, 1, -1)), -1, 1)


def sliding_of(
    c: Call, rank: int, strides: Steps, padding: Any, dilation_rate: Steps = 1
) -> Sliding:
    """Over `rank` spatial axes."""
    if c.tracer.backend == "theano":
        cause = "Keras on Theano wrote this file, which flips kernels and pads differently"
        raise UnsupportedError(cause, "Load it with Keras 2 on TensorFlow, and save it again.")
    if str(padding).lower() not in ("same", "valid"):
        raise UnsupportedError(f"there is no padding {padding!r:.40}")
    kind = Padding[str(padding).upper()]
    return Sliding(per_axis(strides, rank), kind, per_axis(dilation_rate, rank))
