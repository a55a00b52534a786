"""Stores weights in a form that the target takes."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import (
    Array,
    DerivedTensor,
    DType,
    Op,
    Quantization,
    Value,
    constant,
)
from tucano.ops import Builder
from tucano.ops.affine import Affine
from tucano.ops.recurrent import Cell
from tucano.ops.versions import is_hybrid
from tucano.passes.legalize.fallbacks.fallback import (
    quantized_fallback,
    warn,
)
from tucano.targets.litert import LiteRT


def recoded(value: Value, dtype: DType, parameters: Quantization | None) -> Value:
    """A constant of the same real values, as near as the new type holds them."""
    old, tensor = value.type.quantization, value.constant
    assert tensor is not None

    def recode(data: Array) -> Array:
        real = old.dequantize(data) if old else data
        return parameters.quantize(real, dtype) if parameters else real

    derived = DerivedTensor(dtype, tensor.shape, recode, [tensor])
    return constant(derived, name=value.name, quantization=parameters)


def symmetric_weights(weights: Value, axis: int | None) -> Value:
    """As int8 without a zero point, with a scale for each index along `axis` or for all."""
    real = np.abs(recoded(weights, DType.FLOAT32, None).array)  # type: ignore[arg-type]
    peaks = real.max(tuple(a for a in range(real.ndim) if a != axis), initial=0)
    # A nearly empty channel must not get a scale so fine that its bias overflows.
    scale = np.maximum(peaks, (peaks.max() or 1) / 1024) / DType.INT8.limits[1]
    return recoded(weights, DType.INT8, Quantization(scale, 0, axis or 0))


@quantized_fallback
def scale_channels_after_dequantizing(
    b: Builder, op: ops.Dequantize, target: LiteRT
) -> Value | None:
    """The weights stay small and as they were, for one multiplication of each in every call."""
    x, parameters = op.x, op.x.type.quantization
    if x.constant is None or parameters is None or not _expands_int8(x, target):
        return None
    if parameters.per_tensor or parameters.zero_point.any():
        return None
    steps = constant(x.constant, name=x.name, quantization=Quantization(1.0))
    scales = parameters.scale.reshape([-1] + [1] * (x.rank - 1 - parameters.axis))
    return b.add(ops.Dequantize(steps)) * scales


@quantized_fallback
def expand_stored_weights(
    b: Builder, op: ops.Dequantize | ops.Densify, target: LiteRT
) -> Value | None:
    if op.x.constant is None:
        return None
    warn(b, target, f"lacks this {op.name}, so weights are stored expanded, in more bytes")
    return recoded(op.x, op.output.dtype, op.output.type.quantization)


@quantized_fallback
def look_up_in_int8(b: Builder, op: ops.Dequantize, target: LiteRT) -> Value | None:
    """A table of narrower integers gets a byte for each, with the same values."""
    lookup = op.x.producer
    if not isinstance(lookup, ops.Gather) or lookup.x.constant is None or op.x.dtype.bits >= 8:
        return None
    warn(b, target, f"lacks this {op.x.dtype} lookup, so its table is stored as int8")
    table = recoded(lookup.x, DType.INT8, lookup.x.type.quantization)
    rows = b.add(lookup.replaced(x=table), op.x.type.with_dtype(DType.INT8, op.x.type.quantization))
    return b.add(ops.Dequantize(rows), op.output.type)


@quantized_fallback
def store_weights_plainly(b: Builder, op: Affine, target: LiteRT) -> Value | None:
    """Sparse weights become dense, and narrow integers int8."""
    weights, parameters = op.weights, op.weights.type.quantization
    if weights.constant is None or (parameters is not None and parameters.block_size):
        return None
    if weights.dtype.bits >= 8 and not weights.is_sparse:
        return None
    dtype = DType.INT8 if weights.dtype.bits < 8 else weights.dtype
    return b.add(op.replaced(weights=recoded(weights, dtype, parameters)), op.output.type)


@quantized_fallback
def dequantize_hybrid_weights(b: Builder, op: Affine, target: LiteRT) -> Value | None:
    if not is_hybrid(op.x, op.weights) or target.has_hybrid(type(op)):
        return None
    if op.weights.constant is None or not _expands_int8(op.weights, target):
        return None
    warn(b, target, f"lacks this hybrid {op.name}, so it is computed in float")
    return b.add(op.replaced(weights=b.add(ops.Dequantize(op.weights))), op.output.type)


def _expands_int8(weights: Value, target: LiteRT) -> bool:
    parameters = weights.type.quantization
    plain = weights.dtype is DType.INT8 and parameters is not None and not parameters.block_size
    return plain and target.dequantizes_weights


@quantized_fallback
def drop_newer_options(
    b: Builder, op: Affine | ops.BatchMatMul | Cell, target: LiteRT
) -> list[Value] | None:
    """Neither option changes what the op stands for."""
    hybrid = op.data.dtype.is_float and op.is_quantized
    twin: Op
    if hybrid and isinstance(op, ops.Hybridizable) and op.asymmetric_quantize_inputs:
        twin = op.replaced(asymmetric_quantize_inputs=False)
    elif isinstance(op, ops.BiasTyped) and op.quantized_bias_type is DType.INT64:
        twin = op.replaced(quantized_bias_type=DType.FLOAT32)
    else:
        return None
    results = b.add_all(twin, [value.type for value in op.outputs])
    return None if target.objection(twin) else results


@quantized_fallback
def quantize_weights_per_tensor(b: Builder, op: Affine, target: LiteRT) -> Value | None:
    parameters = op.weights.type.quantization
    if (
        not is_hybrid(op.x, op.weights)
        or parameters is None
        or parameters.per_tensor
        or parameters.block_size
    ):
        return None
    if op.weights.constant is None or not target.has_hybrid(type(op)):
        return None
    if target.has_per_channel(type(op), hybrid=True):
        return None
    warn(b, target, f"has one scale for all the weights of a hybrid {op.name}; accuracy may drop")
    return b.add(op.replaced(weights=symmetric_weights(op.weights, None)), op.output.type)


@quantized_fallback
def dense_layer_as_convolution(b: Builder, op: ops.FullyConnected, target: LiteRT) -> Value | None:
    """Convolutions had a scale per channel long before, and compute the same integers."""
    weights, parameters = op.weights, op.weights.type.quantization
    if (
        op.x.type.quantization is None
        or parameters is None
        or parameters.per_tensor
        or parameters.block_size
    ):
        return None
    if weights.constant is None or weights.dtype is not DType.INT8:
        return None
    units, depth = weights.constant.shape
    filters = DerivedTensor(DType.INT8, (units, 1, 1, depth), np.asarray, [weights.constant])
    conv, y = as_convolution(b, op, constant(filters, name=weights.name, quantization=parameters))
    return None if conv.graph is not None and target.objection(conv) else y


def as_convolution(b: Builder, op: ops.FullyConnected, filters: Value) -> tuple[Op, Value]:
    """A CONV_2D with these filters of 1 x 1, and the result in the dense layer's shape."""
    units, _, _, depth = b.dims(filters)
    conv = ops.Conv2D(
        b.reshape(op.x, [1, -1, 1, depth]),
        filters,
        op.bias,
        activation=op.activation,
        quantized_bias_type=op.quantized_bias_type,
    )
    y = b.add(conv, op.output.type.with_shape(conv.infer().shape))
    return conv, b.reshape(y, [*b.dims(op.x)[:-1], units] if op.keep_num_dims else [-1, units])
