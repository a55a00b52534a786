"""Estimates the memory that TFLite Micro needs for a model."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.ir import DType, Graph, Model, Op, Value
from tucano.ir.liveness import Liveness
from tucano.ops.affine import Affine
from tucano.ops.recurrent import Cell

_ALIGNMENT = 16
# The interpreter's own records with 64-bit pointers, which is more than a 32-bit device needs.
_FIXED_BYTES = 1024
_BYTES_PER_TENSOR = 32
_BYTES_PER_OP = 176
_BYTES_PER_CELL = 768
_BYTES_PER_CHANNEL = 8
# Two lookup tables, of 513 int16 each.
_SOFTMAX_TABLE_BYTES = 2 * 513 * 2
# For scratch buffers, which change from one version of the kernels to the next.
_SLACK = 1.05


def arena_estimate(model: Model) -> int:
    """The size of the tensor arena that an app must give Micro for a final model, in bytes.

    It is for the reference kernels, and rounded up to a KiB. Optimized ones may want more.
    """
    graphs = model.graphs()
    total = _FIXED_BYTES + sum(_planned_bytes(graph) for graph in graphs) * _SLACK
    variables = {}
    for graph in graphs:
        tensors = {*graph.inputs, *(v for op in graph for v in (*op.operands, *op.outputs))}
        total += _BYTES_PER_TENSOR * len(tensors) + sum(map(_persistent_bytes, graph))
        for op in graph:
            if isinstance(op, ops.AssignVariable) and op.handle.producer is not None:
                variables[str(op.handle.producer.attributes)] = _bytes(op.x)
    return math.ceil((total + sum(variables.values())) / 1024) * 1024


def _bytes(value: Value) -> int:
    """With the padding that aligns the next tensor."""
    count = math.prod(dim for dim in value.type.shape or () if isinstance(dim, int))
    return math.ceil(count * value.dtype.bits / 8 / _ALIGNMENT) * _ALIGNMENT


def _persistent_bytes(op: Op) -> int:
    """What the op holds for as long as the interpreter lives."""
    if isinstance(op, ops.StateTensor):
        zeros = 0 if op.persistent else 32 // op.output.dtype.bits  # in float32
        return _bytes(op.output) * (1 + zeros)
    if isinstance(op, ops.BatchMatMul):  # transposed copies
        copied = [x for x, is_adjoint in ((op.x, op.adj_x), (op.y, op.adj_y)) if not is_adjoint]
        return _BYTES_PER_CELL + sum(map(_bytes, copied))
    if isinstance(op, Affine) and op.is_quantized and isinstance(op.channels, int):
        return _BYTES_PER_OP + _BYTES_PER_CHANNEL * op.channels
    if op.is_quantized and op.outputs and op.output.dtype is DType.INT16:
        return _BYTES_PER_OP + (_SOFTMAX_TABLE_BYTES if isinstance(op, ops.Softmax) else 0)
    return _BYTES_PER_CELL if isinstance(op, Cell) else _BYTES_PER_OP


def _scratch_bytes(op: Op) -> int:
    """What the op needs only while it runs."""
    if isinstance(op, Cell):
        return 4 * max(map(_bytes, op.states), default=0)
    if isinstance(op, ops.TransposeConv | ops.Mean | ops.Sum) and op.is_quantized:
        return 4 * _bytes(op.output)
    if isinstance(op, ops.DetectionPostProcess):
        return 3 * (_bytes(op.scores) + _bytes(op.x))
    return sum(2 * _bytes(value) for value in op.operands if value.dtype is DType.INT4)


def _lifetimes(graph: Graph) -> list[tuple[int, int, int]]:
    """The size, the first step and the last step of each tensor and scratch buffer."""
    liveness = Liveness(graph)
    found = [(_scratch_bytes(op), liveness.steps[op], liveness.steps[op]) for op in graph]
    for value, (first, last) in liveness.lifetimes.items():
        if not isinstance(value.producer, ops.StateTensor):
            found.append((_bytes(value), first, last))
    return [lifetime for lifetime in found if lifetime[0]]


def _planned_bytes(graph: Graph) -> int:
    """Micro puts each tensor, the largest first, in the lowest gap that is free while it lives."""
    lifetimes = sorted(_lifetimes(graph), key=lambda lifetime: (-lifetime[0], -lifetime[1]))
    sizes, firsts, lasts = np.array(lifetimes, np.int64).reshape(-1, 3).T
    offsets = np.zeros_like(sizes)
    for i, (size, first, last) in enumerate(lifetimes):
        rivals = np.flatnonzero((firsts[:i] <= last) & (lasts[:i] >= first))
        for start, length in sorted(zip(offsets[rivals], sizes[rivals], strict=True)):
            if start >= offsets[i] + size:
                break
            offsets[i] = max(offsets[i], start + length)
    return int((offsets + sizes).max(initial=0))
