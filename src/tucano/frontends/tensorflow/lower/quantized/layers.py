"""The layers of graphs that TensorFlow 1 rewrote to eight bits."""

from __future__ import annotations

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.quantized.conversions import ONE_STEP
from tucano.frontends.tensorflow.lower.quantized.ranges import Range, codes_of
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.frontends.tensorflow.lower.windows import sliding_of, window_of
from tucano.ir import DerivedTensor, DType, Quantization, Value
from tucano.lib.floats import round_half_away, truncate
from tucano.lib.pooling import average_pool, max_pool
from tucano.lib.resize import source_positions
from tucano.lib.sizes import dims_of, height_and_width
from tucano.ops import Builder

_SUMMED = f"rounding in float32 where a sum exceeds 2^24; {ONE_STEP}"
# The kernel interpolates eight-bit images with weights of seven bits.
_BLEND_STEPS = 128


def _centred(b: Builder, x: Value, span: Range) -> Value:
    """The codes, counted from that of zero. Weights stay in eight bits in the file."""
    zero = span.zero(b)
    if x.constant is None or x.dtype is not DType.QUINT8 or zero.uniform not in range(256):
        return codes_of(b, x) - zero
    stored = DerivedTensor(DType.UINT8, x.constant.shape, lambda codes: codes, [x.constant])
    return b.add(ops.Dequantize(b.constant(stored, quantization=Quantization(1, zero.uniform))))


def _ranges(b: Builder, x: Value, y: Value, bounds: tuple[Value, ...]) -> tuple[Range, Range]:
    x_low, x_high, y_low, y_high = bounds
    return Range.of(b, x_low, x_high, x.dtype), Range.of(b, y_low, y_high, y.dtype)


def _product_range(first: Range, second: Range, dtype: DType) -> Range:
    step, (least, greatest) = first.step * second.step, dtype.limits
    return Range(step * least, step * greatest, dtype)


@decomposes("QuantizedConv2D", error=_SUMMED)
def convolve(
    b: Builder,
    x: Value,
    filter: Value,
    *bounds: Value,
    out_type: DType,
    strides: list[int],
    dilations: list[int],
    padding: str,
) -> list[Value]:
    spans = _ranges(b, x, filter, bounds)
    weights = _centred(b, b.transpose(filter, [3, 0, 1, 2]), spans[1])
    geometry = sliding_of(2, strides, padding, dilations).fields()
    sums = b.add(ops.Conv2D(_centred(b, x, spans[0]), weights, **geometry))
    return _product_range(*spans, out_type).results(b, b.round(sums))


@decomposes("QuantizedMatMul", error=_SUMMED)
def matmul(
    b: Builder,
    x: Value,
    y: Value,
    *bounds: Value,
    Toutput: DType,
    transpose_a: bool,
    transpose_b: bool,
) -> list[Value]:
    spans = _ranges(b, x, y, bounds)
    rows = _centred(b, b.transpose(x, [1, 0]) if transpose_a else x, spans[0])
    weights = _centred(b, y if transpose_b else b.transpose(y, [1, 0]), spans[1])
    return _product_range(*spans, Toutput).results(b, b.add(ops.FullyConnected(rows, weights)))


@decomposes("QuantizedMul", error=ONE_STEP)
def multiply(b: Builder, x: Value, y: Value, *bounds: Value, Toutput: DType) -> list[Value]:
    spans = _ranges(b, x, y, bounds)
    products = _centred(b, x, spans[0]) * _centred(b, y, spans[1])
    return _product_range(*spans, Toutput).results(b, products)


def _add(
    b: Builder, x: Value, y: Value, bounds: tuple[Value, ...], dtype: DType, headroom: int
) -> list[Value]:
    spans = _ranges(b, x, y, bounds)
    limit = b.max(b.abs(b.stack([end for s in spans for end in (s.low, s.high)]))) * headroom
    wide = Range(-limit, limit, dtype)
    first, second = (
        wide.encode(b, span.decode(b, codes_of(b, operand)))
        for operand, span in zip((x, y), spans, strict=True)
    )
    return wide.results(b, first + second)


@decomposes("QuantizedAdd", error="half a step of the operands")
def add(b: Builder, x: Value, y: Value, *bounds: Value, Toutput: DType) -> list[Value]:
    return _add(b, x, y, bounds, Toutput, 1 << 14)


@decomposes("QuantizedBiasAdd", error=ONE_STEP)
def add_bias(b: Builder, x: Value, bias: Value, *bounds: Value, out_type: DType) -> list[Value]:
    return _add(b, x, bias, bounds, out_type, 1 << 17)


@decomposes("QuantizedRelu", "QuantizedRelu6", "QuantizedReluX")
def relu(b: Builder, x: Value, *operands: Value, op: str, Tinput: DType) -> list[Value]:
    *cap, low, high = operands
    span = Range.of(b, low, high, Tinput)
    codes = b.maximum(codes_of(b, x), span.clamp(b, span.zero(b)))
    if op != "QuantizedRelu":
        codes = b.minimum(codes, span.encode(b, cap[0] if cap else b.constant(6.0), span.zero(b)))
    return span.results(b, codes)


@decomposes("QuantizedReshape")
def reshape(b: Builder, x: Value, shape: Value, low: Value, high: Value) -> list[Value]:
    moved = b.reshape(x if x.constant else codes_of(b, x), shape)
    return Range.of(b, low, high, x.dtype).results(b, moved)


@decomposes("QuantizedMaxPool", "QuantizedAvgPool")
def pool(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    op: str,
    ksize: list[int],
    strides: list[int],
    padding: str,
) -> list[Value]:
    window, sliding = window_of(2, ksize), sliding_of(2, strides, padding)
    if op == "QuantizedMaxPool":
        codes = max_pool(b, codes_of(b, x), sliding, window=window)
    else:  # it rounds down, and a whole mean may be computed a little short
        means = average_pool(b, codes_of(b, x), sliding, window=window)
        codes = b.floor(means + 0.5 / (window[0] * window[1]))
    return Range.of(b, low, high, x.dtype).results(b, codes)


@decomposes("QuantizedInstanceNorm", error=ONE_STEP)
def instance_norm(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    output_range_given: bool,
    given_y_min: float,
    given_y_max: float,
    variance_epsilon: float,
    min_separation: float,
) -> list[Value]:
    codes = codes_of(b, x)
    deviation = Range.of(b, low, high, x.dtype).step * (codes - b.mean(codes, [1, 2], True))
    normal = deviation / b.sqrt(b.mean(b.square(deviation), [1, 2], True) + variance_epsilon)
    low = b.constant(given_y_min) if output_range_given else b.min(normal)
    high = b.constant(given_y_max) if output_range_given else b.max(normal)
    span = Range(low, b.maximum(high, low + min_separation), x.dtype)
    return span.results(b, span.encode(b, normal))


@decomposes("QuantizedBatchNormWithGlobalNormalization", error=ONE_STEP)
def batch_norm(
    b: Builder,
    *operands: Value,
    out_type: DType,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> list[Value]:
    x, mean, variance, beta, gamma = (
        Range.of(b, low, high, codes.dtype).decode(b, codes_of(b, codes))
        for codes, low, high in zip(operands[::3], operands[1::3], operands[2::3], strict=True)
    )
    scale = (gamma if scale_after_normalization else 1) / b.sqrt(variance + variance_epsilon)
    # The kernel's range is fixed, and gives it 11 bits after the point.
    span, one = Range(b.constant(-(2.0**20)), b.constant(2.0**20), out_type), 2048
    x, offset, scale = (round_half_away(b, real * one) for real in (x, beta - mean * scale, scale))
    return span.results(b, truncate(b, x * scale / one) + offset)


@decomposes("QuantizedResizeBilinear", error=ONE_STEP)
def resize_bilinear(
    b: Builder,
    x: Value,
    size: Value,
    low: Value,
    high: Value,
    *,
    align_corners: bool,
    half_pixel_centers: bool,
) -> list[Value]:
    if align_corners and half_pixel_centers:
        raise UnsupportedError("align_corners and half_pixel_centers exclude each other")
    span, codes = Range.of(b, low, high, x.dtype), codes_of(b, x)
    if x.dtype is not DType.QUINT8:
        real = b.add(ops.ResizeBilinear(codes, size, align_corners, half_pixel_centers))
        return span.results(b, real if x.dtype.is_float else b.round(real))

    def neighbours(image: Value, axis: int) -> tuple[Value, Value, Value]:
        before, after = dims_of(b, x, 4)[axis], height_and_width(b, size)[axis - 1]
        at = source_positions(b, before, after, align_corners, half_pixel_centers)
        first, second = (
            b.gather(image, b.clip(b.cast(edge(at), DType.INT32), 0, before - 1), axis)
            for edge in (b.floor, b.ceil)
        )
        share = b.floor((at - b.floor(at)) * _BLEND_STEPS)
        return first, second - first, b.expand_dims(share, *[-1] * (3 - axis))

    left, rise, across = neighbours(codes, 2)
    top, rise, down = neighbours(left * _BLEND_STEPS + rise * across, 1)
    blended = top + truncate(b, rise / _BLEND_STEPS) * down
    return span.results(b, b.floor(blended / _BLEND_STEPS + 0.5))
