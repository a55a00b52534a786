"""Fallbacks for weights and types that a runtime lacks."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import (
    Array,
    DerivedTensor,
    DType,
    Note,
    Op,
    Quantization,
    TensorType,
    Value,
    constant,
)
from tucano.ir.traits import SameScale
from tucano.ops import Builder
from tucano.ops.affine import Affine
from tucano.ops.binary import Comparison
from tucano.ops.quantized import Recoding
from tucano.ops.recurrent import Cell
from tucano.ops.versions import is_hybrid, rank_of
from tucano.passes.legalize.fallbacks.fallback import fallback, quantized_fallback
from tucano.rewrite.operands import with_operands
from tucano.targets.kernels import kernel_of
from tucano.targets.litert import LiteRT
from tucano.targets.micro import (
    Micro,
    has_narrow_bias,
    is_rescaling_relu6,
    runs_type,
    type_name,
    wide_indices,
)

_UINT8_SHIFT = 128
_HALF_OF_INT32 = 1 << 16


def _warn(b: Builder, target: LiteRT, message: str) -> None:
    b.notes.append(Note("warning", f"{target.name} {message}"))


def _recoded(value: Value, dtype: DType, grid: Quantization | None) -> Value:
    """A constant of the same real values, as near as the new type holds them."""
    old, tensor = value.type.quantization, value.constant
    assert tensor is not None

    def recode(data: Array) -> Array:
        real = old.dequantize(data) if old else data
        return grid.quantize(real, dtype) if grid else real

    derived = DerivedTensor(dtype, tensor.shape, recode, [tensor])
    return constant(derived, name=value.name, quantization=grid)


def _symmetric_weights(weights: Value, axis: int | None) -> Value:
    """As int8 without a zero point, with a scale for each index along `axis` or for all."""
    real = np.abs(_recoded(weights, DType.FLOAT32, None).array)  # type: ignore[arg-type]
    peaks = real.max(tuple(a for a in range(real.ndim) if a != axis), initial=0)
    # A nearly empty channel must not get a scale so fine that its bias overflows.
    scale = np.maximum(peaks, (peaks.max() or 1) / 1024) / DType.INT8.limits[1]
    return _recoded(weights, DType.INT8, Quantization(scale, 0, axis or 0))


def _with_bias_scale(op: Affine) -> Value | None:
    """An integer bias as the kernel takes it: at the product of the other two scales."""
    x, weights = op.x.type.quantization, op.weights.type.quantization
    if op.bias is None or op.bias.constant is None or x is None or weights is None:
        return op.bias
    grid = Quantization(x.scale * weights.scale)
    return constant(op.bias.constant, name=op.bias.name, quantization=grid)


def _is_legacy_hybrid(op: Op) -> bool:
    """The first hybrid kernels kept int8 weights in tensors that were marked uint8."""
    return op.output.dtype.is_float and isinstance(op, Affine | Cell | ops.EmbeddingLookup)


def _as_float(b: Builder, value: Value, op: Op) -> Value:
    if (grid := value.type.quantization) is None:
        return value
    if isinstance(state := value.producer, ops.StateTensor):
        return b.add(state.replaced(type=value.type.with_dtype(DType.FLOAT32)))
    if (tensor := value.constant) is None:
        return b.add(ops.Dequantize(value))
    if value.dtype is DType.UINT8 and _is_legacy_hybrid(op):
        signed = DerivedTensor(DType.INT8, tensor.shape, lambda a: a.view(np.int8), [tensor])
        value = constant(signed, name=value.name, quantization=Quantization(grid.scale))
    return _recoded(value, DType.FLOAT32, None)


@quantized_fallback
def scale_channels_after_dequantizing(
    b: Builder, op: ops.Dequantize, target: LiteRT
) -> Value | None:
    """The weights stay small and as they were, for one multiplication of each in every call."""
    x, grid = op.x, op.x.type.quantization
    if x.constant is None or grid is None or not _expands_int8(x, target):
        return None
    if grid.per_tensor or grid.zero_point.any():
        return None
    steps = constant(x.constant, name=x.name, quantization=Quantization(1.0))
    scales = grid.scale.reshape([-1] + [1] * (x.rank - 1 - grid.axis))
    return b.add(ops.Dequantize(steps)) * scales


@quantized_fallback
def dequantize_hybrid_weights(b: Builder, op: Affine, target: LiteRT) -> Value | None:
    if not is_hybrid(op.x, op.weights) or target.has_hybrid(type(op)):
        return None
    if op.weights.constant is None or not _expands_int8(op.weights, target):
        return None
    _warn(b, target, f"lacks this hybrid {op.name}, so it is computed in float")
    return b.add(op.replaced(weights=b.add(ops.Dequantize(op.weights))), op.output.type)


def _expands_int8(weights: Value, target: LiteRT) -> bool:
    """Micro could, but would need the arena to hold the floats."""
    grid = weights.type.quantization
    plain = weights.dtype is DType.INT8 and grid is not None and not grid.block_size
    return plain and target.has_version("DEQUANTIZE", 2) and not isinstance(target, Micro)


@quantized_fallback
def rescale_after_relu6(b: Builder, op: ops.Relu6, target: LiteRT) -> Value | None:
    if not (isinstance(target, Micro) and is_rescaling_relu6(op) and op.x.dtype is not DType.UINT8):
        return None
    return b.add(ops.Quantize(b.add(ops.Relu6(op.x), op.x.type)), op.output.type)


@quantized_fallback
def expand_stored_weights(
    b: Builder, op: ops.Dequantize | ops.Densify, target: LiteRT
) -> Value | None:
    if op.x.constant is None:
        return None
    _warn(b, target, f"lacks this {op.name}, so weights are stored expanded, in more bytes")
    return _recoded(op.x, op.output.dtype, op.output.type.quantization)


@quantized_fallback
def store_weights_plainly(b: Builder, op: Affine, target: LiteRT) -> Value | None:
    """Sparse weights become dense, and narrow integers int8."""
    weights, grid = op.weights, op.weights.type.quantization
    if weights.constant is None or (grid is not None and grid.block_size):
        return None
    if weights.dtype.bits >= 8 and not weights.is_sparse:
        return None
    dtype = DType.INT8 if weights.dtype.bits < 8 else weights.dtype
    return b.add(op.replaced(weights=_recoded(weights, dtype, grid)), op.output.type)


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
    grid = op.weights.type.quantization
    if not is_hybrid(op.x, op.weights) or grid is None or grid.per_tensor or grid.block_size:
        return None
    if op.weights.constant is None or not target.has_hybrid(type(op)):
        return None
    if target.has_per_channel(type(op), hybrid=True):
        return None
    _warn(b, target, f"has one scale for all the weights of a hybrid {op.name}; accuracy may drop")
    return b.add(op.replaced(weights=_symmetric_weights(op.weights, None)), op.output.type)


@quantized_fallback
def dense_layer_as_convolution(b: Builder, op: ops.FullyConnected, target: LiteRT) -> Value | None:
    """Convolutions had a scale per channel long before, and compute the same integers."""
    weights, grid = op.weights, op.weights.type.quantization
    if op.x.type.quantization is None or grid is None or grid.per_tensor or grid.block_size:
        return None
    if weights.constant is None or weights.dtype is not DType.INT8 or isinstance(target, Micro):
        return None
    units, depth = weights.constant.shape
    filters = DerivedTensor(DType.INT8, (units, 1, 1, depth), np.asarray, [weights.constant])
    conv = ops.Conv2D(
        b.reshape(op.x, [1, -1, 1, depth]),
        constant(filters, name=weights.name, quantization=grid),
        op.bias,
        activation=op.activation,
        quantized_bias_type=op.quantized_bias_type,
    )
    y = b.add(conv, op.output.type.with_shape(conv.infer().shape))
    return b.reshape(y, [*b.dims(op.x)[:-1], units] if op.keep_num_dims else [-1, units])


def _shifted(type: TensorType) -> TensorType:
    """The int8 type with the same real values, if this is a quantized uint8 one."""
    if (grid := type.quantization) is None or type.dtype is not DType.UINT8:
        return type
    zero = grid.zero_point - _UINT8_SHIFT
    return type.with_dtype(DType.INT8, Quantization(grid.scale, zero, grid.axis))


def _converted(b: Builder, value: Value, like: TensorType) -> Value:
    type = value.type.with_dtype(like.dtype, like.quantization)
    if type == value.type:
        return value
    if value.constant is not None:
        return _recoded(value, type.dtype, type.quantization)
    # See through the conversions that neighbouring ops were given.
    source = value.producer
    if isinstance(source, ops.Quantize) and source.x.type == type == _shifted(value.type):
        return source.x
    return b.add(ops.Quantize(value), type)


@quantized_fallback
def compute_uint8_as_int8(b: Builder, op: Op, target: LiteRT) -> list[Value] | None:
    types = [_shifted(value.type) for value in op.outputs]
    if not isinstance(target, Micro) or not runs_type(op, DType.INT8, quantized=True):
        return None
    sides = [op.data, op.output] if isinstance(op, ops.Quantize) else [op.data]
    if all(_shifted(value.type) == value.type for value in sides):
        return None
    if {value.dtype for value in sides} == {DType.UINT8, DType.INT8}:
        return None  # this is the conversion itself
    inputs = [value and _converted(b, value, _shifted(value.type)) for value in op.inputs]
    if isinstance(op, ops.Concatenation):  # only the uint8 kernel rescales
        inputs = [value and _converted(b, value, types[0]) for value in inputs]
    twin = op.create(inputs, op.attributes)
    if isinstance(op, Affine):
        if op.weights.constant is None or op.is_shuffled:
            return None
        _warn(b, target, "has no uint8 kernels, so weights are quantized again, to int8")
        axis = None if isinstance(op, ops.FullyConnected) else op.layout.output_axis
        weights, bias = _symmetric_weights(op.weights, axis), _with_bias_scale(op)
        if bias is not None and (x := op.x.type.quantization) and (w := weights.type.quantization):
            bias = _recoded(bias, DType.INT32, Quantization(x.scale * w.scale))
        twin = twin.replaced(weights=weights, bias=bias)
    results = b.add_all(twin, types)
    return [_converted(b, new, old.type) for new, old in zip(results, op.outputs, strict=True)]


def _awaits_lower_rank(op: Op) -> bool:
    """Whether the general rules may yet cure the op by merging its axes."""
    kernel = kernel_of(op)
    limit = kernel.portable_rank if kernel else None
    alike = len(op.operands) > 1 and len({value.type.shape for value in op.operands}) == 1
    return limit is not None and not alike and max(map(rank_of, op.operands)) > limit


@quantized_fallback
def compute_in_float(b: Builder, op: Op, target: LiteRT) -> list[Value] | None:
    if not op.is_quantized or kernel_of(op) is None or _awaits_lower_rank(op):
        return None
    if isinstance(op, Recoding | ops.Cast) or (isinstance(op, Affine) and op.is_shuffled):
        return None
    if isinstance(op, Cell) and not all(state.has_one_use for state in op.states):
        return None
    inputs = list(op.inputs)
    attributes = op.attributes
    if isinstance(op, Affine):
        inputs[op.operand_names.index("bias")] = _with_bias_scale(op)
    for name in "quantized_bias_type", "intermediates":
        attributes.pop(name, None)
    twin = op.create([value and _as_float(b, value, op) for value in inputs], attributes)
    types = [
        v.type.with_dtype(DType.FLOAT32) if v.type.quantization else v.type for v in op.outputs
    ]
    kind = "hybrid" if op.data.dtype.is_float else type_name(op.data)
    _warn(b, target, f"lacks this {kind} {op.name}, so it is computed in float")
    results = b.add_all(twin, types)
    return [_converted(b, new, old.type) for new, old in zip(results, op.outputs, strict=True)]


@fallback
def cast_by_dequantizing(b: Builder, op: ops.Cast, target: LiteRT) -> Value | None:
    """A small integer is its own real value at a scale of one."""
    x = op.x
    if isinstance(source := x.producer, ops.ArgMax | ops.ArgMin) and x.dtype is DType.INT64:
        return b.cast(b.add(source.replaced(output_type=DType.INT32)), op.out_data_type)
    small = DType.INT8, DType.UINT8, DType.INT16
    if x.dtype not in small or op.out_data_type in small:
        return None
    scaled = x.type.with_dtype(x.dtype, Quantization(1.0))
    shape = b.shape_of(x) if x.type.static_shape is None else b.vector(x.type.static_shape)
    real = b.add(ops.Dequantize(b.add(ops.Reshape(x, shape), scaled)))
    return b.cast(real, op.out_data_type)


@quantized_fallback
def use_int32_indices(b: Builder, op: Op, target: LiteRT) -> list[Value] | None:
    if not (isinstance(target, Micro) or isinstance(op, ops.Gather | ops.GatherNd)):
        return None
    narrow = {i: b.cast(op.operands[i], DType.INT32) for i in wide_indices(op)}
    return b.add_all(with_operands(op, narrow), [y.type for y in op.outputs]) if narrow else None


@quantized_fallback
def widen_bias(
    b: Builder, op: ops.DepthwiseConv2D | ops.TransposeConv, target: LiteRT
) -> Value | None:
    if not (isinstance(target, Micro) and has_narrow_bias(op) and op.bias and op.bias.constant):
        return None
    wide = op.bias.constant.numpy().astype(np.int64)
    bias = constant(wide, name=op.bias.name, quantization=op.bias.type.quantization)
    changes = {"quantized_bias_type": DType.INT64} if isinstance(op, ops.TransposeConv) else {}
    return b.add(op.replaced(bias=bias, **changes), op.output.type)


def _fits_float32(value: Value) -> bool:
    if value.dtype.bits <= 16:
        return True
    data = value.array
    return data is not None and bool(
        (np.abs(data.astype(np.float64)) <= DType.FLOAT32.exact_integers).all()
    )


@fallback
def move_in_a_wider_type(b: Builder, op: Op, target: LiteRT) -> list[Value] | None:
    """For ops that only move or compare elements."""
    moves = isinstance(op.quantization, SameScale) or isinstance(
        op, Comparison | ops.ArgMax | ops.ArgMin | ops.ScatterNd
    )
    if not moves or kernel_of(op) is None or _awaits_lower_rank(op):
        return None
    dtype, micro = op.data.dtype, isinstance(target, Micro)
    if dtype.kind not in "biu" or (micro and runs_type(op, dtype)) or not target.has(type(op)):
        return None
    data = [
        i
        for i in range(len(op.inputs))
        if op.variadic or op.operand_names[i] in ("x", "y", "filler", "update")
    ]
    as_float = not runs_type(op, DType.INT32) if micro else isinstance(op, ops.Resize)
    wide = DType.FLOAT32 if as_float else DType.INT32
    if not (all(_fits_float32(op.operands[i]) for i in data) if wide.is_float else dtype.bits < 32):
        return None
    inputs = [b.cast(value, wide) if i in data else value for i, value in enumerate(op.operands)]
    results = b.add_all(op.create(inputs, op.attributes))
    return [b.cast(new, old.dtype) for new, old in zip(results, op.outputs, strict=True)]


@fallback
def move_in_two_halves(
    b: Builder,
    op: ops.Gather | ops.GatherNd | ops.Transpose | ops.MirrorPad | ops.BlockShuffle,
    target: LiteRT,
) -> Value | None:
    """A float32 holds half of an int32 exactly."""
    if not isinstance(target, Micro) or op.x.dtype is not DType.INT32:
        return None
    upper = op.x / _HALF_OF_INT32
    high, low = (
        b.cast(b.add(op.replaced(x=b.cast(half, DType.FLOAT32))), DType.INT32)
        for half in (upper, op.x - upper * _HALF_OF_INT32)
    )
    return high * _HALF_OF_INT32 + low


WEIGHT_FALLBACKS = [
    scale_channels_after_dequantizing,
    expand_stored_weights,
    store_weights_plainly,
    dequantize_hybrid_weights,
    rescale_after_relu6,
    drop_newer_options,
    quantize_weights_per_tensor,
    dense_layer_as_convolution,
    compute_uint8_as_int8,
    use_int32_indices,
    widen_bias,
]
TYPE_FALLBACKS = [compute_in_float, cast_by_dequantizing, move_in_a_wider_type, move_in_two_halves]
