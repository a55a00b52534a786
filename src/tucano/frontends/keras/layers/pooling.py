"""Pools: windowed, global and adaptive."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tucano.errors import UnsupportedError
from tucano.frontends.keras.calls import EXPORT_INSTEAD, Call
from tucano.frontends.keras.functions.lattice import as_float, quotient_dtype
from tucano.frontends.keras.layers.windows import padding_of, per_axis, slide, with_channels_last
from tucano.frontends.keras.registry import in_ranks, layer
from tucano.frontends.tensorflow.lower.registry import tf_op
from tucano.ir import DType, Value
from tucano.lib.sizes import static_size

# Before, the numbers in a mask weigh the steps of an average.
_MASKS_ARE_TRUTHS = (3, 15)


@layer(*in_ranks("MaxPooling#D", "AveragePooling#D"))
def pool(
    c: Call,
    inputs: Value,
    *,
    pool_size: int | Sequence[int],
    strides: int | Sequence[int] | None,
    padding: str,
    data_format: str | None = None,
) -> Value:
    op = "MaxPool" if "Max" in c.layer.kind else "AvgPool"
    with c.b.one_formula():
        return pooled(c, op, inputs, pool_size, strides, padding, data_format)


def pooled(
    c: Call,
    op: str,
    inputs: Value,
    pool_size: int | Sequence[int],
    strides: int | Sequence[int] | None,
    padding: str,
    data_format: str | None,
) -> Value:
    rank = inputs.rank - 2
    build = partial(tf_op, c.b, op + "3D" * (rank == 3), padding=padding_of(c, padding))
    steps = {"ksize": per_axis(pool_size, rank), "strides": per_axis(strides or pool_size, rank)}
    return with_channels_last(c.b, inputs, data_format, lambda x: slide(c.b, x, build, **steps))


@layer(*in_ranks("GlobalMaxPooling#D", "GlobalAveragePooling#D"))
def global_pool(
    c: Call,
    inputs: Value,
    mask: Value | None = None,
    *,
    data_format: str | None = None,
    keepdims: bool = False,
) -> Value:
    b, first = c.b, data_format == "channels_first"
    axes = range(1 + first, inputs.rank - 1 + first)
    if "Max" in c.layer.kind:
        return b.max(inputs, axes, keepdims)
    mask = c.mask_as_given("inputs", mask) if inputs.rank == 3 else None
    # Keras 2 averages integers as integers, unless it divides by a mask.
    if not inputs.dtype.is_float and (c.keras_3 or mask or inputs.dtype is DType.BOOL):
        dtype = quotient_dtype(inputs.dtype) if mask else as_float(inputs.dtype, c.version)
        inputs = b.cast(inputs, dtype)
    if mask is None:
        return b.mean(inputs, axes, keepdims)
    mask = b.expand_dims(mask, 2 - first)
    if c.version >= _MASKS_ARE_TRUTHS:
        mask = b.cast(mask, DType.BOOL)
    weights = b.cast(mask, inputs.dtype)
    return b.sum(inputs * weights, axes, keepdims) / b.sum(weights, axes, keepdims)


@layer(*in_ranks("AdaptiveMaxPooling#D", "AdaptiveAveragePooling#D"))
def adaptive_pool(
    c: Call, inputs: Value, *, output_size: int | Sequence[int], data_format: str | None = None
) -> Value:
    first, window = data_format == "channels_first", []
    for axis, count in enumerate(per_axis(output_size, inputs.rank - 2), 1 + first):
        size = static_size(inputs, axis, "the size that is pooled")
        if size % count:
            raise UnsupportedError(f"{size} does not divide into {count} windows", EXPORT_INSTEAD)
        window.append(size // count)
    return pool(c, inputs, pool_size=window, strides=None, padding="valid", data_format=data_format)
