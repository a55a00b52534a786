"""Matrix products, biases, normalization and losses."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.elementwise import conjugate
from tucano.frontends.tensorflow.lower.registry import decomposes, lowers
from tucano.ir import DType, Value
from tucano.lib.axes import ranked
from tucano.lib.sizes import larger, product
from tucano.ops import Builder


@lowers("MatMul", "SparseMatMul")
def mat_mul(
    b: Builder, x: Value, y: Value, *, op: str, transpose_a: bool, transpose_b: bool
) -> Value:
    if op == "SparseMatMul":  # "sparse" is only a hint; either operand may be bfloat16
        x, y = b.cast(x, DType.FLOAT32), b.cast(y, DType.FLOAT32)
    return b.matmul(ranked(b, x, 2), ranked(b, y, 2), transpose_a, transpose_b)


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_mat_mul(
    b: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool, Tout: DType | None = None
) -> Value:
    x, y = b.cast(x, Tout or x.dtype), b.cast(y, Tout or y.dtype)
    return b.matmul(conjugate(b, x) if adj_x else x, conjugate(b, y) if adj_y else y, adj_x, adj_y)


def _per_channel(b: Builder, vector: Value, x: Value, data_format: str) -> Value:
    """Shaped to broadcast along the channels of `x`."""
    return b.reshape(vector, [-1] + [1] * (x.rank - 2)) if data_format[1] == "C" else vector


def _all_but_channels(x: Value, data_format: str) -> list[int]:
    channels = 1 if data_format[1] == "C" else x.rank - 1
    return [axis for axis in range(x.rank) if axis != channels]


@lowers("BiasAdd", "BiasAddV1")
def bias_add(b: Builder, x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    return x + _per_channel(b, bias, x, data_format)


@lowers("BiasAddGrad")
def bias_add_grad(b: Builder, x: Value, *, data_format: str) -> Value:
    return b.sum(x, _all_but_channels(x, data_format))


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

    def spread(vector: Value) -> Value:
        return _per_channel(b, vector, wide, data_format)

    wide, running = b.cast(x, scale.dtype), [mean, variance]
    if is_training:
        wide = wide if x.type.shape else ranked(b, wide, len(data_format))
        axes = _all_but_channels(wide, data_format)
        mean = b.mean(wide, axes)
        centred = wide - spread(mean)
        variance = b.mean(b.square(centred), axes)
        y = centred * spread(scale * b.rsqrt(variance + epsilon)) + spread(offset)

        count = product(b.dim(wide, axis) for axis in axes)
        total, freedom = (b.cast(b.scalar(n), wide.dtype) for n in (count, larger(b, count - 1, 1)))
        fresh, rate = [mean, variance * (total / freedom)], exponential_avg_factor
        pairs = zip(running, fresh, strict=True)
        running = [new if rate == 1 else old * (1 - rate) + new * rate for old, new in pairs]
    else:
        gain = scale * b.rsqrt(variance + epsilon)
        y = wide * spread(gain) + spread(offset - mean * gain)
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
    return x * gain + (offset - mean * gain)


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


@decomposes("L2Loss")
def l2_loss(b: Builder, x: Value) -> Value:
    return b.sum(b.square(x)) * 0.5


@decomposes("SoftmaxCrossEntropyWithLogits")
def cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    """The loss, and its gradient."""
    if logits.shape[-1:] == (1,):  # the operands broadcast
        logits = b.broadcast_to(logits, b.shape_of(logits + labels))
    loss = -b.sum(b.add(ops.LogSoftmax(logits)) * labels, -1)
    return [loss, b.add(ops.Softmax(logits)) - labels]


@decomposes("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    """A label out of range is an error, as on TensorFlow's CPU."""
    logits = ranked(b, logits, 2)
    on, off = b.constant(1, logits.dtype), b.constant(0, logits.dtype)
    hot = b.add(ops.OneHot(labels, b.scalar(b.dim(logits, 1)), on, off))
    loss = -b.gather(b.add(ops.LogSoftmax(logits)), labels, 1, batch_dims=1)
    return [loss, b.add(ops.Softmax(logits)) - hot]
