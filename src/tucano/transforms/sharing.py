"""Common subexpressions: what is computed twice is computed once."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from tucano import ops
from tucano.ir import DType, Effect, Graph, Op, Shape, SplatTensor, Symbol, Value, constant
from tucano.transforms.matching import is_size

# Larger constants count as equal only if they are the same tensor.
_MOST_ELEMENTS_COMPARED = 1024


def share_results(graph: Graph) -> bool:
    """Replace each op by an earlier one that gives the same. Returns whether there was any."""
    first: dict[Hashable, Op] = {}
    sizes = _Sizes()
    changed = False
    for op in graph:
        if (same := sizes.earlier(op)) is not None:
            op.output.replace_uses(same)
        elif _may_have_twin(op) and (twin := first.setdefault(_key(op), op)) is not op:
            for value, earlier in zip(op.outputs, twin.outputs, strict=True):
                value.replace_uses(earlier)
        else:
            continue
        graph.erase(op)
        changed = True
    if changed:
        graph.remove_dead_ops()
    return changed | sizes.read_early(graph)


def _may_have_twin(op: Op) -> bool:
    for value in op.inputs:
        if value is not None and value.constant is None and len(value.uses) == 1:
            return False
    opaque = op.graph_names or isinstance(op, ops.Foreign)
    return bool(op.inputs) and not opaque and op.effect is Effect.NONE


def _key(op: Op) -> Hashable:
    operands = [value and _operand_key(value) for value in op.inputs]
    results = [(value.dtype, value.type.quantization) for value in op.outputs]
    # A quantized kernel need not round the same way with its operands swapped.
    unordered = isinstance(op, ops.Binary) and op.commutative and not op.is_quantized
    return (
        type(op),
        frozenset(operands) if unordered else tuple(operands),
        *op.attributes.values(),
        *results,
    )


def _operand_key(value: Value) -> Hashable:
    tensor = value.constant
    if tensor is None:
        return value
    if tensor.dtype is not DType.STRING:
        if isinstance(tensor, SplatTensor):
            return value.type, tensor.element.tobytes()
        if tensor.size <= _MOST_ELEMENTS_COMPARED:
            return value.type, tensor.numpy().tobytes()
    return value.type, tensor


class _Sizes:
    """Shape arithmetic, told apart by what it computes and not by how."""

    def __init__(self) -> None:
        self._first: dict[Hashable, Value] = {}
        self._readers: list[ops.ShapeOf] = []

    def earlier(self, op: Op) -> Value | None:
        """A constant or an earlier value that holds the same sizes as the op's result."""
        if len(op.outputs) != 1 or (partial := op.output.partial) is None:
            return None
        value, elements = op.output, tuple(partial.flat)
        if op.effect is not Effect.NONE or not all(map(is_size, elements)):
            return None
        if Symbol not in map(type, elements):
            return constant(np.array(partial, value.dtype.numpy))
        first = self._first.setdefault((value.dtype, partial.shape, elements), value)
        if first is not value:
            return first
        if isinstance(op, ops.ShapeOf):
            self._readers.append(op)
        return None

    def read_early(self, graph: Graph) -> bool:
        """Read each shape off the first value that has it, which frees the later ones to fuse."""
        readers = [op for op in self._readers if op.graph is graph]
        if not readers:
            return False
        holders: dict[Shape | None, Value] = {}
        for value in (*graph.inputs, *(value for op in graph for value in op.outputs)):
            if value.dtype.kind in "biuf" and (value.producer is None or value.uses):
                holders.setdefault(value.type.shape, value)
        moved = [op for op in readers if holders.get(op.x.type.shape, op.x) is not op.x]
        for op in moved:
            op.set_input(0, holders[op.x.type.shape])
        return bool(moved)
