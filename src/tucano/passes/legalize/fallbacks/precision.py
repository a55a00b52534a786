"""Computes an op in another type, where the target lacks its kernel for this one."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import (
    DerivedTensor,
    DType,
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
from tucano.passes.legalize.fallbacks.fallback import (
    awaits_lower_rank,
    fallback,
    is_improvement,
    quantized_fallback,
    warn,
)
from tucano.passes.legalize.fallbacks.weights import recoded, symmetric_weights
from tucano.rewrite.operands import with_operands
from tucano.targets.kernels import kernel_of, type_name
from tucano.targets.litert import LiteRT

_UINT8_SHIFT = 128


def _with_bias_scale(op: Affine) -> Value | None:
    """An integer bias as the kernel takes it: at the product of the other two scales."""
    x, weights = op.x.type.quantization, op.weights.type.quantization
    if op.bias is None or op.bias.constant is None or x is None or weights is None:
        return op.bias
    parameters = Quantization(x.scale * weights.scale)
    return constant(op.bias.constant, name=op.bias.name, quantization=parameters)


def _is_legacy_hybrid(op: Op) -> bool:
    """The first hybrid kernels kept int8 weights in tensors that were marked uint8."""
    return op.output.dtype.is_float and isinstance(op, Affine | Cell | ops.EmbeddingLookup)


def _as_float(b: Builder, value: Value, op: Op) -> Value:
    if (parameters := value.type.quantization) is None:
        return value
    if isinstance(state := value.producer, ops.StateTensor):
        return b.add(state.replaced(type=value.type.with_dtype(DType.FLOAT32)))
    if (tensor := value.constant) is None:
        return b.add(ops.Dequantize(value))
    if value.dtype is DType.UINT8 and _is_legacy_hybrid(op):
        signed = DerivedTensor(DType.INT8, tensor.shape, lambda a: a.view(np.int8), [tensor])
        value = constant(signed, name=value.name, quantization=Quantization(parameters.scale))
    return recoded(value, DType.FLOAT32, None)


def _shifted(type: TensorType) -> TensorType:
    """The int8 type with the same real values, if this is a quantized uint8 one."""
    if (parameters := type.quantization) is None or type.dtype is not DType.UINT8:
        return type
    zero = parameters.zero_point - _UINT8_SHIFT
    return type.with_dtype(DType.INT8, Quantization(parameters.scale, zero, parameters.axis))


def _converted(b: Builder, value: Value, like: TensorType) -> Value:
    type = value.type.with_dtype(like.dtype, like.quantization)
    if type == value.type:
        return value
    if value.constant is not None:
        return recoded(value, type.dtype, type.quantization)
    # See through the conversions that neighbouring ops were given.
    source = value.producer
    if isinstance(source, ops.Quantize) and source.x.type == type == _shifted(value.type):
        return source.x
    return b.add(ops.Quantize(value), type)


@quantized_fallback
def compute_uint8_as_int8(b: Builder, op: Op, target: LiteRT) -> list[Value] | None:
    types = [_shifted(value.type) for value in op.outputs]
    if not target.wants_int8_for_uint8(type(op)):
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
        warn(b, target, "has no uint8 kernels, so weights are quantized again, to int8")
        axis = None if isinstance(op, ops.FullyConnected) else op.layout.output_axis
        weights, bias = symmetric_weights(op.weights, axis), _with_bias_scale(op)
        if bias is not None and (x := op.x.type.quantization) and (w := weights.type.quantization):
            bias = recoded(bias, DType.INT32, Quantization(x.scale * w.scale))
        twin = twin.replaced(weights=weights, bias=bias)
    results = b.add_all(twin, types)
    return [_converted(b, new, old.type) for new, old in zip(results, op.outputs, strict=True)]


@quantized_fallback
def compute_in_float(b: Builder, op: Op, target: LiteRT) -> list[Value] | None:
    if not op.is_quantized or kernel_of(op) is None or awaits_lower_rank(op):
        return None
    if isinstance(op, Recoding | ops.Cast) or (isinstance(op, Affine) and op.is_shuffled):
        return None
    if op.outputs[0].type.quantization and op.outputs[0].dtype.bits < 8:
        return None  # no QUANTIZE would lead back to it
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
    warn(b, target, f"lacks this {kind} {op.name}, so it is computed in float")
    results = b.add_all(twin, types)
    return [_converted(b, new, old.type) for new, old in zip(results, op.outputs, strict=True)]


@quantized_fallback
def use_int32_indices(b: Builder, op: Op, target: LiteRT) -> list[Value] | None:
    indices = {i: x for i in op.index_positions if (x := op.inputs[i]) is not None}
    narrow = {i: b.cast(x, DType.INT32) for i, x in indices.items() if x.dtype is not DType.INT32}
    if not narrow:
        return None
    results = b.add_all(with_operands(op, narrow), [y.type for y in op.outputs])
    return results if is_improvement(target, op, results[0]) else None


def _fits_float32(value: Value) -> bool:
    if value.dtype.bits <= 16:
        return True
    data = value.array
    if data is None:
        return False
    wide = data.astype(np.float64)
    return bool(((np.abs(wide) <= 2**31) & (wide.astype(np.float32) == wide)).all())


@fallback
def move_in_a_wider_type(b: Builder, op: Op, target: LiteRT) -> list[Value] | None:
    """For ops that only move or compare elements."""
    moves = isinstance(op.quantization, SameScale) or isinstance(
        op, Comparison | ops.ArgMax | ops.ArgMin | ops.ScatterNd
    )
    if not moves or (kernel := kernel_of(op)) is None or awaits_lower_rank(op):
        return None
    if op.data.dtype.kind not in "biu":
        return None
    data = {
        i: x
        for i, x in enumerate(op.operands)
        if op.variadic or op.operand_names[i] in ("x", "y", "filler", "update")
    }
    holds = {
        DType.INT8: op.data.dtype is DType.BOOL and target.has_static_arena,
        DType.INT32: op.data.dtype.bits < 32,
        DType.FLOAT32: all(map(_fits_float32, data.values())),
    }
    for wide in (dtype for dtype in holds if holds[dtype] and dtype in kernel.plain):
        twin = with_operands(op, {i: b.cast(x, wide) for i, x in data.items()})
        results = b.add_all(twin)
        if twin.graph is None or target.objections(twin) < target.objections(op):
            return [b.cast(new, old.dtype) for new, old in zip(results, op.outputs, strict=True)]
    return None
