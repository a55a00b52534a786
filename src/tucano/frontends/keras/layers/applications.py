"""The layers that `keras.applications` defines for itself."""

from __future__ import annotations

from tucano.frontends.keras.arguments import counted
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.layers.noise import dropped
from tucano.frontends.keras.registry import layer
from tucano.ir import Value


@layer("LayerScale", slots=lambda _: ["gamma"])
def layer_scale(c: Call, x: Value, *, init_values: float, projection_dim: int) -> Value:
    return x * c.weight("gamma")


@layer("StochasticDepth", unaware_of_masks=True)
def stochastic_depth(c: Call, x: Value, *, drop_path_rate: float) -> Masked | Value:
    if not c.training:
        return c.tensors("x")[0]
    return dropped(c, x, drop_path_rate, [c.b.dim(x, 0), *[1] * (x.rank - 1)])


@layer("CustomScaleLayer")
def scaled_residual(c: Call, inputs: list[Value], *, scale: float) -> Value:
    shortcut, residual = counted("inputs", inputs, 2)
    return shortcut + residual * scale
