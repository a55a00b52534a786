"""Turns a quantized model into one that computes on real values, rounded as the integers were."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.backends.tensorflow.export.nodes import building_before, pinned, replace
from tucano.errors import UnsupportedError
from tucano.ir import (
    DerivedTensor,
    DType,
    Graph,
    Model,
    Op,
    Quantization,
    Tensor,
    TensorType,
    Value,
    constant,
)
from tucano.ir.traits import FixedOutput, SameScale
from tucano.ops import Builder
from tucano.ops.quantized import Recoding
from tucano.ops.recurrent import Cell

# FakeQuant has no finer steps, and float32 could hardly tell its steps apart.
_MOST_BITS = 16
# They hand tensors on as they are stored, so both sides must mean the same by the integers.
_CARRIERS = (ops.If, ops.While, ops.ReadVariable, ops.AssignVariable)


def use_real_values(model: Model, fake_quant: bool) -> RealValues:
    real = RealValues(fake_quant)
    _check_carriers(model)
    for graph in model.graphs():
        real.convert(model, graph)
    return real


def _is_quantized(type: TensorType) -> bool:
    """Wider integers have a scale only as a bias; on a shape or an index it means nothing."""
    return type.quantization is not None and type.dtype.is_integer and type.dtype.bits <= _MOST_BITS


def _real_type(type: TensorType) -> TensorType:
    return type.with_dtype(DType.FLOAT32)


class RealValues:
    def __init__(self, fake_quant: bool) -> None:
        self._fake_quant = fake_quant
        # The types that the operands of the current op had, and those of recurrent states.
        self._stored: dict[Value, TensorType] = {}
        self.states: dict[Value, TensorType] = {}
        self._constants: dict[tuple[Value, Quantization | None, bool], Value] = {}

    def convert(self, model: Model, graph: Graph) -> None:
        self._constants.clear()
        for op in graph:
            if isinstance(op, ops.Densify) and op.x.constant is not None:
                parameters = op.output.type.quantization
                replace(op, [constant(op.x.constant, name=op.x.name, quantization=parameters)])
        originals = {
            op: [value.type for value in op.operands]
            for op in graph
            if op.is_quantized or isinstance(op, Recoding)
        }
        first = graph.end.next
        for value in graph.inputs:
            with building_before(model, graph, first) as b:
                b.origins = (value.name,)
                if _is_quantized(value.type):
                    self._make_real(b, value)
                value.type = value.type.with_dtype(value.dtype)
        for op, types in originals.items():
            self._stored = dict(zip(op.operands, types, strict=True))
            with building_before(model, graph, op) as b:
                self._convert_op(b, op)
        with building_before(model, graph, graph.end) as b:
            for position, value in enumerate(graph.outputs):
                graph.end.set_input(position, self._real(b, value))

    def _make_real(self, b: Builder, value: Value) -> None:
        """Retype an input in place, and give its users the rounded value."""
        stored, uses = value.type, list(value.uses)
        value.type = _real_type(stored)
        rounded = self.rounded(b, value, stored)
        for user, position in uses:
            user.set_input(position, rounded)

    def _convert_op(self, b: Builder, op: Op) -> None:
        types = [value.type for value in op.outputs]
        if isinstance(op, Recoding):
            x = b.cast(self._real(b, op.x, wide=True), _recoded_dtype(op))
            results = [self.rounded(b, x, types[0]) if _is_quantized(types[0]) else x]
        elif isinstance(op, ops.StateTensor):
            results = b.add_all(op.replaced(type=_real_type(op.type)))
            if _is_quantized(op.type):
                self.states[results[0]] = op.type
        elif _moves_integers(op, self._stored):
            results = self._at_one_scale(b, op)
        elif _computes_on_reals(op, self._stored):
            results = self._on_reals(b, op)
        else:
            results = self._on_integers(b, op)
        replace(op, results)

    def _on_reals(self, b: Builder, op: Op) -> list[Value]:
        """The kernel computes a function of the real values."""
        weighs = isinstance(op, ops.Affine | ops.BatchMatMul | ops.EmbeddingLookup | Cell)
        if (
            weighs
            and op.output.dtype in (DType.INT32, DType.INT64)
            and self._stored[op.data].quantization
        ):
            raise UnsupportedError(f"{op.name} gives its accumulators, which floats cannot hold")
        inputs = [
            v and self._operand(b, op, v) if weighs else v and self._real(b, v) for v in op.inputs
        ]
        results = self._copy(b, op, inputs)
        bounded = isinstance(op.quantization, FixedOutput) or isinstance(op, _CARRIERS)
        return [
            self.rounded(b, new, old.type, bounded=bounded) if _is_quantized(old.type) else new
            for new, old in zip(results, op.outputs, strict=True)
        ]

    def _at_one_scale(self, b: Builder, op: Op) -> list[Value]:
        """The kernel moves or compares raw integers, whatever the scales of its operands."""
        common = op.output.type
        inputs = [
            self._reinterpreted(b, value, common)
            if value is not None and _is_data(self._stored[value], value is op.data, common)
            else value and self._integers(b, value)
            for value in op.inputs
        ]
        results = self._copy(b, op, inputs)
        for index, old in enumerate(op.outputs):
            if _is_quantized(old.type):
                result = _rescaled(b, results[index], common, old.type)
                results[index] = self.rounded(b, result, old.type, bounded=True)
        return results

    def _on_integers(self, b: Builder, op: Op) -> list[Value]:
        """The kernel ignores scales."""
        twin = op.create([v and self._integers(b, v) for v in op.inputs], op.attributes)
        results = b.add_all(twin, [v.type.with_dtype(v.dtype) for v in op.outputs])
        return [
            self.rounded(b, _dequantized(b, new, old.type), old.type, bounded=True)
            if _is_quantized(old.type)
            else new
            for new, old in zip(results, op.outputs, strict=True)
        ]

    def _copy(self, b: Builder, op: Op, inputs: list[Value | None]) -> list[Value]:
        types = [
            _real_type(v.type) if _is_quantized(v.type) else v.type.with_dtype(v.dtype)
            for v in op.outputs
        ]
        twin = op.create(inputs, op.attributes)
        if isinstance(twin, ops.ReadVariable):
            twin.type = types[0]
        return b.add_all(twin, types)

    def _operand(self, b: Builder, op: Op, value: Value) -> Value:
        """An operand of an op that has weights."""
        if isinstance(op, ops.Affine) and op.is_shuffled:
            raise UnsupportedError("FULLY_CONNECTED with shuffled weights cannot be exported")
        if isinstance(op, ops.EmbeddingLookup) and value is op.ids:
            return value
        if isinstance(op, ops.Affine) and value is op.bias and value.dtype.is_integer:
            # Kernels assume this scale, whichever is stored.
            x, weights = (self._stored[v].quantization for v in (op.x, op.weights))
            if x and weights:
                scale = Quantization(x.scale * weights.scale)
                return _dequantized(b, value, value.type.with_dtype(value.dtype, scale))
        if value.constant is None or not _is_quantized(value.type):
            return self._real(b, value, wide=True)
        if value.dtype is DType.UINT8 and op.output.dtype.is_float:
            value = _as_signed(value)
        return self._constant(b, value, weights=True)

    def _real(self, b: Builder, value: Value, *, wide: bool = False) -> Value:
        if value.constant is not None and _is_quantized(value.type):
            return self._constant(b, value, weights=wide)
        if wide and value.type.quantization and value.dtype.is_integer:
            return _dequantized(b, value, value.type)
        return _without_scale(value)

    def _integers(self, b: Builder, value: Value) -> Value:
        stored = self._stored[value]
        if value.dtype is stored.dtype:
            return _without_scale(value)
        scale, zero_point = _parameters(b, stored)
        return b.cast(b.round(value / scale) + zero_point, stored.dtype)

    def _reinterpreted(self, b: Builder, value: Value, common: TensorType) -> Value:
        """The real value that the same integers have in another type."""
        if value.constant is not None:
            return self._constant(b, value, quantization=common.quantization)
        if value.dtype.is_float:
            return _rescaled(b, value, self._stored[value], common)
        return _dequantized(b, value, value.type.with_dtype(value.dtype, common.quantization))

    def _constant(
        self,
        b: Builder,
        value: Value,
        *,
        weights: bool = False,
        quantization: Quantization | None = None,
    ) -> Value:
        key = value, quantization, weights
        if key not in self._constants:
            type = value.type.with_dtype(value.dtype, quantization or value.type.quantization)
            real = _dequantized(b, value, type)
            if self._fake_quant:
                assert value.constant is not None
                real = _fake_quant(b, real, type, weights and _is_narrow(value.constant, type))
            self._constants[key] = real
        return self._constants[key]

    def rounded(self, b: Builder, x: Value, type: TensorType, *, bounded: bool = False) -> Value:
        """Without FakeQuant the clamp remains, unless `x` is `bounded` to the range already.

        A quantized model often has no other trace of its activation functions.
        """
        if self._fake_quant:
            return _fake_quant(b, x, type)
        if bounded:
            return x
        scale, zero_point = _parameters(b, type)
        low, high = ((limit - zero_point) * scale for limit in type.dtype.limits)
        return b.clip(x, low, high)


def _recoded_dtype(op: Recoding) -> DType:
    return DType.FLOAT32 if op.output.type.quantization else op.output.dtype


def _moves_integers(op: Op, stored: dict[Value, TensorType]) -> bool:
    if not isinstance(op.quantization, SameScale):
        return False
    rescales = isinstance(op, ops.Concatenation) and stored[op.data].dtype is DType.UINT8
    per_tensor = all(
        v.type.quantization is None or v.type.quantization.per_tensor for v in op.outputs
    )
    return _is_quantized(op.output.type) and per_tensor and not rescales


def _computes_on_reals(op: Op, stored: dict[Value, TensorType]) -> bool:
    if isinstance(op.quantization, SameScale) and op.output.dtype is stored[op.data].dtype:
        return _is_quantized(op.output.type)
    return op.quantization is not None or isinstance(op, (*_CARRIERS, ops.DetectionPostProcess))


def _is_data(type: TensorType, is_main: bool, common: TensorType) -> bool:
    """Whether an operand holds elements, not indices."""
    return is_main or _is_quantized(type) or (type.dtype is common.dtype and type.dtype.bits == 8)


def _without_scale(value: Value) -> Value:
    if value.constant is None or value.type.quantization is None:
        return value
    return constant(value.constant, name=value.name)


def _as_signed(weights: Value) -> Value:
    """Old hybrid models call their int8 weights uint8."""
    tensor, quantization = weights.constant, weights.type.quantization
    assert tensor is not None and quantization is not None
    signed = DerivedTensor(DType.INT8, tensor.shape, lambda q: q.view(np.int8), [tensor])
    symmetric = Quantization(quantization.scale, 0, quantization.axis)
    return constant(signed, name=weights.name, quantization=symmetric)


def _parameters(b: Builder, type: TensorType) -> tuple[Value, Value]:
    """The scale and the zero point, as floats that broadcast against the tensor."""
    quantization = type.quantization
    assert quantization is not None
    scale, zero_point = quantization.scale, quantization.zero_point.astype(np.float32)
    if quantization.per_tensor:
        return b.constant(scale.reshape(())), b.constant(zero_point.reshape(()))
    if quantization.block_size or type.shape is None:
        raise UnsupportedError("only a constant can be exported with scales for its blocks")
    shape = [-1] + [1] * (len(type.shape) - 1 - quantization.axis)
    return pinned(b, scale.reshape(shape)), pinned(b, zero_point.reshape(shape))


def _dequantized(b: Builder, integers: Value, type: TensorType) -> Value:
    assert type.quantization is not None
    if (tensor := integers.constant) is not None:
        real = DerivedTensor(DType.FLOAT32, tensor.shape, type.quantization.dequantize, [tensor])
        return constant(real, name=integers.name)
    scale, zero_point = _parameters(b, type)
    return (b.cast(integers, DType.FLOAT32) - zero_point) * scale


def _rescaled(b: Builder, x: Value, before: TensorType, after: TensorType) -> Value:
    if before.quantization == after.quantization:
        return x
    (old_scale, old_zero), (scale, zero) = _parameters(b, before), _parameters(b, after)
    return (x / old_scale + (old_zero - zero)) * scale


def _is_narrow(tensor: Tensor, type: TensorType) -> bool:
    """Whether weights are symmetric and leave the least integer unused."""
    assert type.quantization is not None
    if type.dtype.kind != "i" or type.quantization.zero_point.any():
        return False
    return all((chunk > type.dtype.limits[0]).all() for chunk in tensor.chunks())


def _fake_quant(b: Builder, x: Value, type: TensorType, narrow: bool = False) -> Value:
    quantization, (least, greatest) = type.quantization, type.dtype.limits
    assert quantization is not None
    scale, zero_point = quantization.scale.astype(np.float64), quantization.zero_point
    if zero_point.min() < least or zero_point.max() > greatest:
        raise UnsupportedError(f"FakeQuant cannot hold the range of {type}, which lacks zero")
    first = least + 1 if narrow else least
    ends = [(limit - zero_point) * scale for limit in (first, greatest)]
    low, high = np.sort(ends, 0).astype(np.float32)  # a block's scale may be negative
    bits = type.dtype.bits
    if quantization.per_tensor:
        return b.add(ops.FakeQuant(x, low.item(), high.item(), bits, narrow))
    ranges = tuple(low.ravel().tolist()), tuple(high.ravel().tolist())
    axis = min(quantization.axis, x.rank - 1)
    if not quantization.block_size:
        return b.add(ops.FakeQuant(x, *ranges, bits, narrow, axis))
    # Each block becomes a channel.
    ranges = tuple(tuple(np.moveaxis(r, axis, -1).ravel().tolist()) for r in (low, high))  # type: ignore[assignment]
    rows = b.move_axis(x, axis, -1)
    blocks = b.reshape(rows, [-1, quantization.block_size])
    rounded = b.add(ops.FakeQuant(blocks, *ranges, bits, narrow, 0))
    return b.move_axis(b.reshape(rounded, b.dims(rows)), -1, axis)


def _check_carriers(model: Model) -> None:
    """Refuse a tensor that is stored at one scale and read at another."""
    variables: dict[tuple[str, str], Value] = {}
    for op in model.ops():
        pairs: list[tuple[Value, Value]] = []
        if isinstance(op, ops.If | ops.While):
            results = op.subgraphs if isinstance(op, ops.If) else [op.body_subgraph]
            pairs += [p for g in op.subgraphs for p in zip(op.xs, g.inputs, strict=True)]
            pairs += [p for g in results for p in zip(op.outputs, g.outputs, strict=True)]
        elif isinstance(op, ops.ReadVariable | ops.AssignVariable) and isinstance(
            handle := op.handle.producer, ops.VarHandle
        ):
            value = op.x if isinstance(op, ops.AssignVariable) else op.output
            pairs.append(
                (value, variables.setdefault((handle.container, handle.shared_name), value))
            )
        for first, second in pairs:
            a, c = (v.type.quantization if _is_quantized(v.type) else None for v in (first, second))
            if a != c:
                cause = f"{op.name} hands {first.type} on as {second.type}"
                raise UnsupportedError(cause, "Quantize the model again.", node=op.label)
