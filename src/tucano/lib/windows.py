"""What convolutions, pools and patches share: how a window slides.

Their tensors are [batch, spatial axes..., channels].
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tucano.errors import InvalidModelError
from tucano.ir import Value
from tucano.lib.sizes import product
from tucano.ops import Builder, Padding


class Sliding:
    """How a window moves, with an entry for each spatial axis. By default it has no dilation.

    `pads` gives the amounts before and after each axis outright, and goes with VALID `padding`.
    """

    def __init__(
        self,
        strides: Sequence[int],
        padding: Padding = Padding.VALID,
        dilations: Sequence[int] = (),
        pads: Sequence[tuple[int, int]] = (),
    ) -> None:
        self.rank = len(strides)
        self.strides = list(strides)
        self.padding = padding
        self.dilations = list(dilations) or [1] * self.rank
        self.pads = list(pads) or [(0, 0)] * self.rank
        if not self.rank == len(self.dilations) == len(self.pads):
            raise InvalidModelError("the strides, dilations and paddings differ in length")
        if min(self.strides + self.dilations, default=0) < 1:
            raise InvalidModelError("strides and dilations must be positive")

    @property
    def has_pads(self) -> bool:
        return any(map(any, self.pads))

    def padded(self, b: Builder, x: Value, filler: float | None = None) -> Value:
        """`x` with the `pads`, which no op takes as an attribute."""
        return b.pad(x, [(0, 0), *self.pads, (0, 0)], filler) if self.has_pads else x

    def fields(self) -> dict[str, Any]:
        """As the attributes of a convolution op."""
        fields: dict[str, Any] = {"padding": self.padding}
        axes = "dhw"[-self.rank :]
        for axis, stride, dilation in zip(axes, self.strides, self.dilations, strict=True):
            fields[f"stride_{axis}"] = stride
            if dilation > 1:
                fields[f"dilation_{axis}_factor"] = dilation
        return fields


def as_one_row(
    b: Builder, build: Callable[..., Value], x: Value, *weights: Value, sliding: Sliding
) -> Value:
    """`build(b, x, *weights, sliding)` for one spatial axis, as an image of height one."""
    row = b.expand_dims(x, 1)
    filters = [b.expand_dims(each, 0) for each in weights]
    planar = Sliding(
        [1, *sliding.strides], sliding.padding, [1, *sliding.dilations], [(0, 0), *sliding.pads]
    )
    return b.squeeze(build(b, row, *filters, planar), 1)


def with_one_batch_axis(b: Builder, x: Value, count: int, build: Callable[[Value], Value]) -> Value:
    """`build(x)`, with the `count` leading axes merged into one meanwhile."""
    if count == 1:
        return build(x)
    sizes = b.dims(x)
    y = build(b.reshape(x, [product(sizes[:count]), *sizes[count:]]))
    return b.reshape(y, [*sizes[:count], *b.dims(y)[1:]])
