"""Batch, layer, group, RMS, unit and spectral normalization."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tucano.errors import UnsupportedError
from tucano.frontends.keras.calls import EXPORT_INSTEAD, Call, Masked
from tucano.frontends.keras.registry import layer
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder

Axes: TypeAlias = int | Sequence[int] | None


def axes_of(x: Value, axis: Axes) -> list[int]:
    given = range(x.rank) if axis is None else [axis] if isinstance(axis, int) else axis
    return sorted(normalize_axis(a, x.rank) for a in given)


def along(b: Builder, weight: Value, x: Value, axes: Sequence[int]) -> Value:
    """A weight that has the sizes of `x` on these axes, shaped to broadcast against it."""
    sizes = b.dims(weight)
    if weight.rank == x.rank or not axes:
        return weight
    kept = dict(zip(axes, sizes, strict=True))
    return b.reshape(weight, [kept.get(axis, 1) for axis in range(axes[0], x.rank)])


def _affine_slots(config: Mapping[str, Any]) -> list[str]:
    rms = config.get("rms_scaling")
    return ["gamma"] * bool(config["scale"] or rms) + ["beta"] * bool(config["center"] and not rms)


def _batch_slots(config: Mapping[str, Any]) -> list[str]:
    renorm = ["moving_stddev", "renorm_mean", "renorm_stddev"] * bool(config.get("renorm"))
    return [*_affine_slots(config), "moving_mean", "moving_variance", *renorm]


def _scaled(c: Call, x: Value, axes: Sequence[int]) -> Value:
    if gamma := c.optional("gamma"):
        x = x * along(c.b, gamma, x, axes)
    return x + along(c.b, beta, x, axes) if (beta := c.optional("beta")) else x


@layer(
    "BatchNormalization",
    "BatchNormalizationV1",
    "BatchNormalizationV2",
    "SyncBatchNormalization",
    slots=_batch_slots,
    keeps_mask=True,
    ignores=["momentum", "synchronized", "fused", "renorm", "renorm_clipping", "renorm_momentum"],
    trains_differently=True,
)
def batch_normalization(
    c: Call,
    inputs: Value,
    mask: Value | None = None,
    *,
    axis: Axes,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Value:
    b, x = c.b, c.real(inputs)
    gain = b.rsqrt(c.weight("moving_variance") + epsilon)
    gain = gain * c.weight("gamma") if scale else gain
    shift = c.weight("moving_mean") * gain
    offset = c.weight("beta") - shift if center else -shift
    axes = axes_of(x, axis)
    return x * along(b, gain, x, axes) + along(b, offset, x, axes)


def standardize(b: Builder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    with b.one_formula():
        centred = x - b.mean(x, axes, keep_dims=True)
        return centred * inverse_rms(b, centred, axes, epsilon)


def inverse_rms(b: Builder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    with b.one_formula():
        return b.rsqrt(b.mean(b.square(x), axes, keep_dims=True) + epsilon)


@layer("LayerNormalization", slots=_affine_slots, keeps_mask=True, autocasts=False)
def layer_normalization(
    c: Call,
    inputs: Value,
    *,
    axis: Axes,
    epsilon: float,
    center: bool,
    scale: bool,
    rms_scaling: bool = False,
) -> Value:
    b, x, axes = c.b, c.real(inputs), axes_of(inputs, axis)
    if rms_scaling:  # despite its name, by the variance
        y = x * inverse_rms(b, x - b.mean(x, axes, True), axes, epsilon)
    else:
        y = standardize(b, x, axes, epsilon)
    return _whole_like(c, _scaled(c, y, axes), inputs, since=(3, 12))


def _whole_like(c: Call, y: Value, inputs: Value, since: tuple[int, int]) -> Value:
    """From some release on, what is normalized from integers loses its fractions."""
    if inputs.dtype.is_float or c.version < since:
        return y
    return c.real(c.truncated(y, inputs.dtype))


@layer("GroupNormalization", slots=_affine_slots, keeps_mask=True)
def group_normalization(
    c: Call,
    inputs: Value,
    mask: Value | None = None,
    *,
    groups: int,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Value:
    if not c.keras_3 and c.mask("inputs", mask):
        raise UnsupportedError("its statistics are weighted by a mask", EXPORT_INSTEAD)
    b, x, axis = c.b, c.real(inputs), normalize_axis(axis, inputs.rank)
    sizes = b.dims(x)
    count = sizes[axis] if groups == -1 else groups
    if axis == 1:
        y = standardize(b, b.reshape(x, [sizes[0], count, -1]), [2], epsilon)
    elif axis == x.rank - 1:
        grouped = b.reshape(x, [sizes[0], -1, count, sizes[axis] // count])
        y = standardize(b, grouped, [1, 3], epsilon)
    else:
        grouped = b.reshape(x, [*sizes[:axis], count, sizes[axis] // count, *sizes[axis + 1 :]])
        y = standardize(b, grouped, [a for a in range(1, x.rank + 1) if a != axis], epsilon)
    return _whole_like(c, _scaled(c, b.reshape(y, sizes), [axis]), inputs, since=(3, 6))


@layer("RMSNormalization", slots=lambda _: ["scale"])
def rms_normalization(c: Call, x: Value, *, axis: Axes, epsilon: float) -> Value:
    y = c.real(x)
    y = y * inverse_rms(c.b, y, axes_of(x, axis), epsilon) * c.weight("scale")
    return y if x.dtype.is_float else c.truncated(y, x.dtype)


def l2_normalize(b: Builder, x: Value, axis: Axes, least_square: float) -> Value:
    with b.one_formula():
        squares = b.sum(b.square(x), axes_of(x, axis), keep_dims=True)
        return x * b.rsqrt(b.maximum(squares, least_square))


@layer("UnitNormalization", keeps_mask=True)
def unit_normalization(c: Call, inputs: Value, *, axis: Axes) -> Value:
    return l2_normalize(c.b, c.real(inputs), axis, 1e-24 if c.version >= (3, 6) else 1e-12)


@layer(
    "SpectralNormalization",
    slots=lambda _: ["vector_u"],
    trains_differently=True,
    unaware_of_masks=True,
)
def spectral_normalization(c: Call, inputs: Value, *, power_iterations: int) -> Masked:
    """Training has normalized the kernel itself."""
    given = c.given["inputs"]
    y = c.run(c.part("layer"), given)[0]
    if c.keras_3 and not given.dtype.is_float:
        return Masked(c.truncated(y.value, given.dtype))
    return c.tracer.cast(y, given.dtype, keeps_mask=False) if c.keras_3 else y
