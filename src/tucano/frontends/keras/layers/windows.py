"""What convolutions and pools share: the place of the channels, and how a window slides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.arguments import KernelForm, Steps, per_axis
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
    if str(padding).lower() not in ("same", "valid"):
        raise UnsupportedError(f"there is no padding {padding!r:.40}")
    kind = Padding[str(padding).upper()]
    return Sliding(per_axis(strides, rank), kind, per_axis(dilation_rate, rank))


def kernel_and_sliding(
    c: Call, kernel: Value, strides: Steps, padding: str, dilation: Steps = 1, *, form: KernelForm
) -> tuple[Value, Sliding]:
    """As TensorFlow takes them."""
    if c.tracer.backend != "theano":
        return kernel, sliding_of(c, kernel.rank - 2, strides, padding, dilation)
    from tucano.frontends.keras.layers.theano import theano_window

    return theano_window(c, kernel, strides, padding, dilation, form=form)
