"""Rounding floats to the values that quantization can hold, as quantization-aware training does."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Array, Value
from tucano.ir.dims import same_shape
from tucano.lib.arithmetic import div_no_nan
from tucano.ops import Builder


def fake_quant(
    b: Builder,
    x: Value,
    low: Array,
    high: Array,
    *,
    bits: int,
    narrow: bool,
    axis: int | None = None,
) -> Value:
    """For a known range, or one for each index of `axis`. The quantizer reads ranges from these.

    With `narrow`, the lowest of the `2 ** bits` levels goes unused.
    """
    if axis is None:
        return b.add(ops.FakeQuant(x, low.item(), high.item(), bits, narrow))
    lows, highs = (tuple(bound.ravel().tolist()) for bound in (low, high))
    return b.add(ops.FakeQuant(x, lows, highs, bits, narrow, axis))


def fake_quant_by_operands(
    b: Builder, x: Value, low: Value, high: Value, *, bits: int, narrow: bool, per_channel: bool
) -> Value:
    """`fake_quant` for a range that the model may compute, with the channels last."""
    expected = x.shape[-1:] if per_channel else ()
    for bound in (low, high):
        same_shape(bound.dims(len(expected)), expected)
    if low.array is not None and high.array is not None:
        axis = x.rank - 1 if per_channel else None
        return fake_quant(b, x, low.array, high.array, bits=bits, narrow=narrow, axis=axis)

    # The range is shifted so that zero is one of the levels. An empty one gives zeros.
    first, last = int(narrow), (1 << bits) - 1
    steps = b.constant(last - first, x.dtype)
    scale = (high - low) / steps
    zero = b.floor(b.clip(first - div_no_nan(b, low, scale), first, last) + 0.5)
    start = (first - zero) * scale
    shifted = b.clip(x, start, (last - zero) * scale) - start
    if per_channel:
        return b.floor(div_no_nan(b, shifted, scale) + 0.5) * scale + start
    return b.floor(shifted * div_no_nan(b, steps, high - low) - (zero - first) + 0.5) * scale
