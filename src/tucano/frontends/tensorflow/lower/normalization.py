"""Batch normalization and local response normalization."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.data_format import all_but_channels, per_channel
from tucano.frontends.tensorflow.lower.registry import lowers
from tucano.ir import Value
from tucano.lib.axes import ranked
from tucano.lib.normalization import batch_normalize
from tucano.lib.sizes import larger, product
from tucano.ops import Builder


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fused_batch_norm(
    b: Builder,
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    op: str,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Value]:
    """The result, the running mean and variance, and those that were used."""

    def aligned(vector: Value) -> Value:
        return per_channel(b, vector, wide, data_format)

    wide, running = b.cast(x, scale.dtype), [mean, variance]
    if is_training:
        wide = wide if x.type.shape else ranked(b, wide, len(data_format))
        axes = all_but_channels(wide, data_format)
        mean = b.mean(wide, axes)
        centred = wide - aligned(mean)
        variance = b.mean(b.square(centred), axes)
        y = centred * aligned(scale * b.rsqrt(variance + epsilon)) + aligned(offset)

        count = product(b.dim(wide, axis) for axis in axes)
        total, freedom = (b.cast(b.scalar(n), wide.dtype) for n in (count, larger(b, count - 1, 1)))
        fresh, rate = [mean, variance * (total / freedom)], exponential_avg_factor
        pairs = zip(running, fresh, strict=True)
        running = [new if rate == 1 else old * (1 - rate) + new * rate for old, new in pairs]
    else:
        y = batch_normalize(wide, mean, scale * b.rsqrt(variance + epsilon), offset, aligned)
    scratch = [b.constant(0, scale.dtype)] if op.endswith("V3") else []
    return [b.cast(y, x.dtype), *running, mean, variance, *scratch]


@lowers("BatchNormWithGlobalNormalization")
def global_batch_norm(
    b: Builder,
    x: Value,
    mean: Value,
    variance: Value,
    offset: Value,
    scale: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Value:
    gain = b.rsqrt(variance + variance_epsilon)
    if scale_after_normalization:
        gain *= scale
    return batch_normalize(x, mean, gain, offset, lambda statistic: statistic)


@lowers("LRN")
def local_response_normalization(
    b: Builder, x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Value:
    normalization = ops.LocalResponseNormalization(x, depth_radius, bias, alpha, beta)
    if min(bias, alpha) >= 0 or beta == 1 or beta % 1:
        return b.add(normalization)
    # TensorFlow takes the power by way of a logarithm, so a negative base gives NaN.
    root = b.add(normalization.replaced(beta=0.5))
    return b.select(b.abs(root) >= 0, b.add(normalization), root)
