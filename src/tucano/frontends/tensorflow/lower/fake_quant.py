"""Ops that round floats to quantized values, as quantization-aware training does."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import DType, Value
from tucano.lib.fake_quant import fake_quant, fake_quant_by_operands
from tucano.ops import Builder


def _check_bits(num_bits: int, least: int, most: int) -> None:
    if not least <= num_bits <= most:
        raise InvalidModelError(f"num_bits is {num_bits}, not from {least} to {most}")


@lowers("FakeQuantWithMinMaxArgs")
def with_min_max_args(
    b: Builder, x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Value:
    _check_bits(num_bits, 2, 16)
    return b.add(ops.FakeQuant(x, min, max, num_bits, narrow_range))


@lowers("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def with_min_max_vars(
    b: Builder, x: Value, low: Value, high: Value, *, op: str, num_bits: int, narrow_range: bool
) -> Value:
    _check_bits(num_bits, 2, 16)
    per_channel = op.endswith("PerChannel")
    return fake_quant_by_operands(
        b, x, low, high, bits=num_bits, narrow=narrow_range, per_channel=per_channel
    )


@decomposes("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    bits: Value | None = None,
    *,
    signed_input: bool,
    range_given: bool,
    num_bits: int = 8,
    narrow_range: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    axis: int = -1,
    options: ImportOptions | None = None,
) -> Value:
    """It has no zero point, and its step is the least with which both ends of the range fit."""
    _check_bits(num_bits, 1, 62)
    bits = b.constant(num_bits) if bits is None else bits
    powers = b.constant(2.0 ** np.arange(63), DType.FLOAT32)
    count = b.cast(b.gather(powers, bits - int(signed_input)), x.dtype)
    first, last = (int(narrow_range) - count if signed_input else count * 0), count - 1

    if not range_given:
        axes = [other for other in range(x.rank) if other != axis]
        low, high = b.min(x, axes), b.max(x, axes)
    if axis == -1:
        low, high = b.reshape(low, []), b.reshape(high, [])
    else:
        low, high = (b.reshape(bound, [-1] + [1] * (x.rank - 1 - axis)) for bound in (low, high))

    # An end on the wrong side of zero sets no limit.
    unlimited = (DType.FLOAT16 if x.dtype is DType.FLOAT16 else DType.FLOAT32).largest
    by_low = b.select(first * low > 0, first / low, unlimited)
    by_high = b.select(last * high > 0, last / high, unlimited)
    low_decides = by_low < by_high
    scale, step = b.minimum(by_low, by_high), b.select(low_decides, low / first, high / last)
    if options and options.quantizes_activations and bits.ints and 2 <= bits.ints[0] <= 16:
        # The quantizer reads ranges from FakeQuant. This one differs only in how it breaks ties.
        lows, highs = (first * step).array, (last * step).array
        if lows is not None and highs is not None and (lows <= highs).all():
            narrow, channels = narrow_range and signed_input, None if axis == -1 else axis
            return fake_quant(b, x, lows, highs, bits=bits.ints[0], narrow=narrow, axis=channels)
    if range_given:
        x = b.clip(
            x, b.select(low_decides, low, first * step), b.select(low_decides, last * step, high)
        )
    return (b.floor(x * scale + 0.5) if round_mode == "HALF_UP" else b.round(x * scale)) * step


@decomposes("QuantizeAndDequantize")
def quantize_and_dequantize_by_attributes(
    b: Builder,
    x: Value,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    input_min: float,
    input_max: float,
    options: ImportOptions | None = None,
) -> Value:
    low, high = b.constant(input_min, x.dtype), b.constant(input_max, x.dtype)
    return quantize_and_dequantize(
        b,
        x,
        low,
        high,
        signed_input=signed_input,
        range_given=range_given,
        num_bits=num_bits,
        options=options,
    )
