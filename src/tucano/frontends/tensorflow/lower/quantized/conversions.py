"""Into, out of and between the ranges of TensorFlow 1's quantized tensors."""

from __future__ import annotations

from tucano.frontends.tensorflow.lower.quantized.ranges import Range, codes_of
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.lib.axes import along_axis
from tucano.lib.floats import round_half_away
from tucano.ops import Builder

ONE_STEP = "a value that falls between two codes may take the other"


def _along(b: Builder, bound: Value, x: Value, axis: int) -> Value:
    """A bound, shaped to broadcast against `x`. An axis of -1 means one for the whole tensor."""
    if axis == -1:
        return b.reshape(bound, [])
    return b.reshape(bound, [-1] + [1] * (x.rank - 1 - normalize_axis(axis, x.rank)))


@decomposes("QuantizeV2", error=ONE_STEP)
def quantize(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> list[Value]:
    low, high = _along(b, low, x, axis), _along(b, high, x, axis)
    narrowest = b.maximum(b.maximum(b.abs(low), b.abs(high)), 1) * ensure_minimum_range
    low = b.minimum(low, 0)
    high = b.maximum(b.maximum(high, low + narrowest), 0)
    span, (least, greatest) = Range(low, high, T), T.limits
    if mode == "MIN_FIRST":
        codes = span.encode(b, x)
    elif mode == "MIN_COMBINED":
        scaled = (b.clip(x, low, high) - low) * span.density(b)
        rounded = round_half_away(b, scaled + least) if least else b.floor(scaled + 0.5)
        codes = span.clamp(b, rounded)
    else:
        if narrow_range:
            least += 1
        from_low, from_high = (
            b.select(bound * code > 0, code / bound, DType.FLOAT32.largest)
            for code, bound in ((least, low), (greatest, high))
        )
        scale = b.minimum(from_low, from_high)
        low, high = least / scale, greatest / scale
        scaled = b.clip(x, low, high) * scale
        to_even = round_mode == "HALF_TO_EVEN"
        codes = span.clamp(b, b.round(scaled) if to_even else round_half_away(b, scaled))
    shape = [] if axis == -1 else [-1]
    return [b.cast(codes, T), b.reshape(low, shape), b.reshape(high, shape)]


@decomposes("Dequantize")
def dequantize(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    T: DType,
    mode: str,
    narrow_range: bool,
    axis: int,
    dtype: DType,
) -> Value:
    span = Range(_along(b, low, x, axis), _along(b, high, x, axis), T)
    codes, (least, greatest) = codes_of(b, x), T.limits
    if mode == "MIN_FIRST":
        real = span.decode(b, codes)
    elif mode == "MIN_COMBINED":
        real = (codes - least) * span.step + span.low
    elif least:
        if narrow_range:
            least += 1
        real = codes * b.maximum(span.low / least, span.high / greatest)
    else:
        real = codes * (span.high / greatest)
    return b.cast(real, dtype)


def _wide_real(span: Range, codes: Value) -> Value:
    """Of 32-bit codes. Counted from the middle of the range, float32 is exact enough."""
    return codes * span.step + 0.5 * (span.low + span.high)


@decomposes("RequantizationRange", error="1e-6 relative")
def used_range(b: Builder, x: Value, low: Value, high: Value, *, Tinput: DType) -> list[Value]:
    span, codes = Range.of(b, low, high, Tinput), codes_of(b, x)
    least, greatest = (_wide_real(span, code + 0.5) for code in (b.min(codes), b.max(codes)))
    return [b.minimum(least, 0), greatest]


@decomposes("Requantize", error=ONE_STEP)
def requantize(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    new_low: Value,
    new_high: Value,
    *,
    Tinput: DType,
    out_type: DType,
) -> list[Value]:
    real = _wide_real(Range.of(b, low, high, Tinput), codes_of(b, x))
    span = Range.of(b, new_low, new_high, out_type)
    codes = b.floor((real - span.low) * span.density(b) + (0.5 + out_type.limits[0]))
    return span.results(b, span.clamp(b, codes))


@decomposes("QuantizeDownAndShrinkRange", error=ONE_STEP)
def shrink_range(
    b: Builder, x: Value, low: Value, high: Value, *, Tinput: DType, out_type: DType
) -> list[Value]:
    new_low, new_high = used_range(b, x, low, high, Tinput=Tinput)
    return requantize(b, x, low, high, new_low, new_high, Tinput=Tinput, out_type=out_type)


@decomposes("QuantizedConcat", error=ONE_STEP)
def concatenate(
    b: Builder, axis: Value, xs: list[Value], lows: list[Value], highs: list[Value], *, T: DType
) -> list[Value]:
    spans = [Range.of(b, low, high, T) for low, high in zip(lows, highs, strict=True)]
    low = b.minimum(b.min(b.stack([span.low for span in spans])), 0)
    high = b.max(b.stack([span.high for span in spans]))
    if T.limits[0]:
        high = b.maximum(-low, b.abs(high))
        low = -high
    whole = Range(low, high, T)

    def moved(x: Value, span: Range) -> Value:
        codes, same = codes_of(b, x), b.equal(span.low, low) & b.equal(span.high, high)
        return b.select(same, codes, whole.encode(b, span.decode(b, codes), whole.zero(b)))

    parts = list(map(moved, xs, spans))
    return whole.results(b, along_axis(b, parts[0], axis, lambda along: b.concat(parts, along)))
