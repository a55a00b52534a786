"""Pools: windowed, global and adaptive."""

from __future__ import annotations

from collections.abc import Callable

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD
from tucano.frontends.keras.arguments import Steps, per_axis
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.containers import WEB_BACKEND
from tucano.frontends.keras.lattice import as_float, quotient_dtype
from tucano.frontends.keras.layers.windows import sliding_of, with_channels_last
from tucano.frontends.keras.registry import in_ranks, layer
from tucano.ir import DType, Value
from tucano.lib.pooling import average_pool, max_pool
from tucano.lib.sizes import static_size

# Before, the numbers in a mask weigh the steps of an average.
_MASKS_ARE_TRUTHS = (3, 15)


@layer(*in_ranks("MaxPooling#D", "AveragePooling#D"))
def pool(
    c: Call,
    inputs: Value,
    *,
    pool_size: Steps,
    strides: Steps | None,
    padding: str,
    data_format: str | None = None,
) -> Value:
    build = max_pool if "Max" in c.layer.kind else average_pool
    with c.b.one_formula():
        return pooled(c, build, inputs, pool_size, strides, padding, data_format)


def pooled(
    c: Call,
    build: Callable[..., Value],
    inputs: Value,
    pool_size: Steps,
    strides: Steps | None,
    padding: str,
    data_format: str | None,
) -> Value:
    """`build` is a pool of `lib`."""
    rank = inputs.rank - 2
    sliding, window = sliding_of(c, rank, strides or pool_size, padding), per_axis(pool_size, rank)
    if c.tracer.backend == "theano" and padding == "same":
        from tucano.frontends.keras.layers.theano import theano_pool

        return with_channels_last(
            c.b, inputs, data_format, lambda x: theano_pool(c.b, build, x, sliding, window)
        )
    return with_channels_last(
        c.b, inputs, data_format, lambda x: build(c.b, x, sliding, window=window)
    )


def _spatial_axes(x: Value, data_format: str | None) -> range:
    return range(2, x.rank) if data_format == "channels_first" else range(1, x.rank - 1)


@layer(*in_ranks("GlobalMaxPooling#D", "GlobalAveragePooling#D"))
def global_pool(
    c: Call,
    inputs: Value,
    mask: Value | None = None,
    *,
    data_format: str | None = None,
    keepdims: bool = False,
) -> Value:
    b, axes = c.b, _spatial_axes(inputs, data_format)
    if "Max" in c.layer.kind:
        return b.max(inputs, axes, keepdims)
    takes_mask = inputs.rank == 3 and c.tracer.backend != WEB_BACKEND
    mask = c.mask_as_given("inputs", mask) if takes_mask else None
    # Keras 2 averages integers as integers, unless it divides by a mask.
    if not inputs.dtype.is_float and (c.keras_3 or mask or inputs.dtype is DType.BOOL):
        dtype = quotient_dtype(inputs.dtype) if mask else as_float(inputs.dtype, c.version)
        inputs = b.cast(inputs, dtype)
    if mask is None:
        return b.mean(inputs, axes, keepdims)
    mask = b.expand_dims(mask, 1 if data_format == "channels_first" else 2)
    if c.version >= _MASKS_ARE_TRUTHS:  # so a masked step may hold a NaN or an infinity
        mask = b.cast(mask, DType.BOOL)
        counted = b.select(mask, inputs, 0)
    else:
        counted = inputs * b.cast(mask, inputs.dtype)
    return b.sum(counted, axes, keepdims) / b.sum(b.cast(mask, inputs.dtype), axes, keepdims)


@layer(*in_ranks("AdaptiveMaxPooling#D", "AdaptiveAveragePooling#D"))
def adaptive_pool(
    c: Call, inputs: Value, *, output_size: Steps, data_format: str | None = None
) -> Value:
    axes, window = _spatial_axes(inputs, data_format), []
    for axis, count in zip(axes, per_axis(output_size, len(axes)), strict=True):
        size = static_size(inputs, axis, "the size that is pooled")
        if size % count:
            raise UnsupportedError(f"{size} does not divide into {count} windows", EXPORT_INSTEAD)
        window.append(size // count)
    return pool(c, inputs, pool_size=window, strides=None, padding="valid", data_format=data_format)
