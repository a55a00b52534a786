"""Layers that later releases of Keras dropped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD
from tucano.frontends.keras.arguments import Steps
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.layers import merging
from tucano.frontends.keras.layers.activations import activate
from tucano.frontends.keras.registry import in_ranks, layer, with_bias
from tucano.ir import Value
from tucano.lib.patches import extract_patches
from tucano.lib.windows import Sliding


@layer(
    *in_ranks("LocallyConnected#D", ranks=(1, 2)),
    slots=with_bias("kernel"),
    ignores=["filters", "use_bias", "padding"],
)
def locally_connected(
    c: Call,
    inputs: Value,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    activation: Any,
    data_format: str | None = None,
    implementation: int = 1,
) -> Value:
    """Each window has a kernel of its own."""
    if implementation != 1 or data_format == "channels_first":
        cause = "it is read only with implementation=1 and with the channels last"
        raise UnsupportedError(cause, EXPORT_INSTEAD)
    b, kernel = c.b, c.weight("kernel")

    windows = extract_patches(b, inputs, Sliding(strides), window=kernel_size)
    rows = b.reshape(windows, [b.dim(inputs, 0), *b.dims(kernel)[:2]])
    y = b.move_axis(b.matmul(b.move_axis(rows, 0, 1), kernel), 0, 1)
    y = b.reshape(y, [*b.dims(windows)[:-1], b.dim(kernel, -1)])
    return activate(c, c.biased(y), activation)


@layer(
    "Merge",
    ignores=["mode_type", "output_shape", "output_shape_type", "output_mask_type", "arguments"],
)
def merge(
    c: Call, inputs: list[Value], mask: Any = None, *, mode: Any, concat_axis: int, dot_axes: Steps
) -> Masked | Value:
    if mode == "concat":
        return merging.concatenate(c, inputs, axis=concat_axis)
    if mode == "dot":
        return merging.dot(c, inputs, axes=dot_axes, normalize=False)
    if mode == "max":
        return merging.extreme(c, inputs)
    if mode not in ("sum", "mul", "ave"):
        raise UnsupportedError(f"it merges by {mode!r:.30}", EXPORT_INSTEAD)
    return {"sum": merging.add, "mul": merging.multiply, "ave": merging.average}[mode](c, inputs)
