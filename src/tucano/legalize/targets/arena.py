"""Estimates the memory that TFLite Micro needs for a model."""

from __future__ import annotations

import math
from collections import Counter

from tucano import ops
from tucano.ir import DType, Graph, Model, Op, Value
from tucano.ops.affine import Affine
from tucano.ops.recurrent import Cell

_ALIGNMENT = 16
# The interpreter's own records with 64-bit pointers, which is more than a 32-bit device needs.
_FIXED_BYTES = 1024
_BYTES_PER_TENSOR = 32
_BYTES_PER_OP = 176
_BYTES_PER_CELL = 768
_BYTES_PER_CHANNEL = 8
# The planner leaves gaps between tensors.
_SLACK = 1.15


def arena_estimate(model: Model) -> int:
    """Bytes for the reference kernels, rounded up to a KiB. Optimized ones may want more."""
    graphs = model.graphs()
    total = _FIXED_BYTES + sum(_peak(graph) for graph in graphs) * _SLACK
    variables = {}
    for graph in graphs:
        tensors = {*graph.inputs, *(v for op in graph for v in (*op.operands, *op.outputs))}
        total += _BYTES_PER_TENSOR * len(tensors) + sum(map(_kept_bytes, graph))
        for op in graph:
            if isinstance(op, ops.AssignVariable) and op.handle.producer is not None:
                variables[str(op.handle.producer.attributes)] = _size(op.x)
    return math.ceil((total + sum(variables.values())) / 1024) * 1024


def _size(value: Value) -> int:
    count = math.prod(dim for dim in value.type.shape or () if isinstance(dim, int))
    return math.ceil(count * value.dtype.bits / 8 / _ALIGNMENT) * _ALIGNMENT


def _kept_bytes(op: Op) -> int:
    """What the op holds for as long as the interpreter lives."""
    if isinstance(op, ops.StateTensor):
        return _size(op.output) if op.persistent else 2 * 4 * _size(op.output)
    if isinstance(op, Affine) and op.is_quantized and isinstance(op.channels, int):
        return _BYTES_PER_OP + _BYTES_PER_CHANNEL * op.channels
    if op.is_quantized and op.outputs and op.output.dtype is DType.INT16:
        return _BYTES_PER_OP + 2 * 1026 * isinstance(op, ops.Softmax)  # its two tables
    return _BYTES_PER_CELL if isinstance(op, Cell) else _BYTES_PER_OP


def _scratch_bytes(op: Op) -> int:
    """What the op needs only while it runs."""
    if isinstance(op, Cell):
        return 4 * max(map(_size, op.states), default=0)
    if isinstance(op, ops.BatchMatMul):
        return _size(op.x) + _size(op.y)  # transposed copies
    if isinstance(op, ops.TransposeConv | ops.Mean | ops.Sum) and op.is_quantized:
        return 4 * _size(op.output)
    if isinstance(op, ops.DetectionPostProcess):
        return _size(op.scores) + 3 * _size(op.x)
    return sum(2 * _size(value) for value in op.operands if value.dtype is DType.INT4)


def _peak(graph: Graph) -> int:
    """The most bytes that are in use at once."""
    remaining = Counter({value: len(value.uses) for value in graph.inputs})
    peak = live = sum(map(_size, graph.inputs))
    for op in graph:
        if isinstance(op, ops.StateTensor):
            continue
        remaining.update({value: len(value.uses) for value in op.outputs})
        live += sum(map(_size, op.outputs))
        peak = max(peak, live + _scratch_bytes(op))
        remaining.subtract(value for value in op.operands if value in remaining)
        for value in {*op.operands, *op.outputs}:
            if value in remaining and not remaining[value]:
                live -= _size(value)
    return peak
