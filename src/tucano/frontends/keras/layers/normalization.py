"""Batch, layer, group, RMS, unit and spectral normalization."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, misfit
from tucano.frontends.keras.arguments import Axes, axes_of
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.registry import layer
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.lib.normalization import (
    along,
    batch_normalize,
    inverse_rms,
    l2_normalize,
    scale_and_shift,
    standardize,
    standardize_groups,
)


def _affine_slots(config: Mapping[str, Any]) -> list[str]:
    if config.get("rms_scaling"):
        return ["gamma"]
    return [slot for slot, option in (("gamma", "scale"), ("beta", "center")) if config[option]]


def _batch_slots(config: Mapping[str, Any]) -> list[str]:
    renorm = ["moving_stddev", "renorm_mean", "renorm_stddev"] if config.get("renorm") else []
    return [*_affine_slots(config), "moving_mean", "moving_variance", *renorm]


def _scaled(c: Call, x: Value, axes: Sequence[int]) -> Value:
    return scale_and_shift(c.b, x, axes, c.optional("gamma"), c.optional("beta"))


def _takes_own_statistics(c: Call) -> bool:
    """Whether it uses those of the batch. From TensorFlow 2 on, a frozen one never does."""
    tracer = c.tracer
    is_frozen = not (c.layer.config.get("trainable", True) or tracer.standalone)
    trains = not is_frozen and c.training
    if is_frozen and (c.layer.kind == "BatchNormalizationV1" or tracer.may_behave_as_v1):
        tracer.refuse_training(c.layer, " and is frozen, which TensorFlow 1 and 2 read differently")
    if trains and c.layer.config.get("renorm"):
        tracer.refuse_training(c.layer, ", and renormalizes")
    if tracer.batch_norms.setdefault(c.layer, trains) != trains:
        cause = "it is called with training=True, which changes the averages that another call uses"
        raise UnsupportedError(cause, EXPORT_INSTEAD)
    return trains


def _standardized(
    c: Call, x: Value, axes: Sequence[int], mask: Value | None, epsilon: float
) -> Value:
    """By the statistics of the steps that are not masked."""
    b = c.b
    if mask is None or c.version < (2, 11):
        return standardize(b, x, axes, epsilon)
    # Keras 2's fused kernel ignores a mask, and the file does not say whether that was used.
    if c.version < (2, 15) or (x.rank > 3 and not c.keras_3):
        c.tracer.refuse_training(c.layer, " and with a mask")
    counts = b.broadcast_to(b.expand_dims(mask, -1), b.dims(x))
    total = b.sum(b.cast(counts, x.dtype), axes, True) + (1e-7 if c.keras_3 else 0)
    centred = x - b.sum(b.select(counts, x, 0), axes, True) / total
    variance = b.sum(b.select(counts, b.square(centred), 0), axes, True) / total
    return centred * b.rsqrt(variance + epsilon)


@layer(
    "BatchNormalization",
    "BatchNormalizationV1",
    "BatchNormalizationV2",
    "SyncBatchNormalization",
    slots=_batch_slots,
    keeps_mask=True,
    ignores=["momentum", "synchronized", "fused", "renorm", "renorm_clipping", "renorm_momentum"],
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
    axes = axes_of(x, axis)
    if _takes_own_statistics(c):
        others = [a for a in range(x.rank) if a not in axes]
        return _scaled(c, _standardized(c, x, others, c.mask("inputs", mask), epsilon), axes)
    gain = b.rsqrt(c.weight("moving_variance") + epsilon)
    if scale:
        gain *= c.weight("gamma")
    mean, offset = c.weight("moving_mean"), c.optional("beta")
    return batch_normalize(x, mean, gain, offset, lambda statistic: along(b, statistic, x, axes))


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
    if groups < 1 and groups != -1:
        raise misfit(f"it cannot have {groups} groups")
    b, x, axis = c.b, c.real(inputs), normalize_axis(axis, inputs.rank)
    y = standardize_groups(b, x, axis, None if groups == -1 else groups, epsilon)
    return _whole_like(c, _scaled(c, y, [axis]), inputs, since=(3, 6))


@layer("RMSNormalization", slots=lambda _: ["scale"])
def rms_normalization(c: Call, x: Value, *, axis: Axes, epsilon: float) -> Value:
    y = c.real(x)
    y = y * inverse_rms(c.b, y, axes_of(x, axis), epsilon) * c.weight("scale")
    return y if x.dtype.is_float else c.truncated(y, x.dtype)


@layer("UnitNormalization", keeps_mask=True)
def unit_normalization(c: Call, inputs: Value, *, axis: Axes) -> Value:
    least_square = 1e-24 if c.version >= (3, 6) else 1e-12
    return l2_normalize(c.b, c.real(inputs), axes_of(inputs, axis), least_square)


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
