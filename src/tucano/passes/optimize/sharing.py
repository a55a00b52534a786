"""Common subexpressions: what is computed twice is computed once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from tucano import ops
from tucano.ir import DType, Effect, Graph, Op, SplatTensor, Symbol, Value, constant
from tucano.passes.optimize.matching import is_size

# Larger constants count as equal only if they are the same tensor.
_MOST_ELEMENTS_COMPARED = 1024


def share_results(graph: Graph) -> bool:
    """Replace each op by an earlier one that gives the same. Returns whether there was any."""
    first: dict[Hashable, Op] = {}
    # Keys are costly, and the only user of a value needs none until the value gains another.
    unkeyed: set[Op] = set()
    sizes: dict[Hashable, Value] = {}
    changed = False
    for op in graph:
        same: Sequence[Value] | None = _known_results(op, sizes)
        if same is None and not _may_have_twin(op):
            unkeyed.add(op)
        elif same is None and (twin := first.setdefault(_key(op), op)) is not op:
            same = twin.outputs
            # The twin may have other symbols, and what comes later must not find the op that goes.
            if op.outputs and (key := _size_key(op.output)) in sizes:
                sizes[key] = twin.output
        if same is None:
            continue
        for value, earlier in zip(op.outputs, same, strict=True):
            user = next(iter(earlier.uses))[0] if earlier.has_one_use else None
            if user is not None and user in unkeyed and _is_pure(user):
                first.setdefault(_key(user), user)
            value.replace_uses(earlier)
        graph.erase(op)
        changed = True
    if changed:
        graph.remove_dead_ops()
    return changed


def _known_results(op: Op, sizes: dict[Hashable, Value]) -> list[Value] | None:
    """A constant, or earlier shape arithmetic, that the op's one result is sure to equal."""
    if len(op.outputs) != 1:
        return None
    value = op.outputs[0]
    if value.partial is None:
        is_empty = 0 in (value.type.shape or ()) and op.folds and op.effect is Effect.NONE
        if not is_empty or (shape := value.type.static_shape) is None or op.is_quantized:
            return None
        return [constant(np.empty(shape, value.dtype.numpy), value.dtype)]
    elements = tuple(value.partial.flat)
    if op.effect is not Effect.NONE or not all(map(is_size, elements)):
        return None
    if Symbol not in map(type, elements):
        return [constant(np.array(value.partial, value.dtype.numpy))]
    earlier = sizes.setdefault(_size_key(value), value)
    return None if earlier is value else [earlier]


def _size_key(value: Value) -> Hashable:
    partial = value.partial
    return None if partial is None else (value.dtype, partial.shape, tuple(partial.flat))


def _is_pure(op: Op) -> bool:
    opaque = op.graph_names or isinstance(op, ops.Foreign)
    return not opaque and op.effect is Effect.NONE


def _may_have_twin(op: Op) -> bool:
    for value in op.inputs:
        if value is not None and value.constant is None and len(value.uses) == 1:
            return False
    return _is_pure(op)


def _key(op: Op) -> Hashable:
    operands = [value and _operand_key(value) for value in op.inputs]
    results = [(value.dtype, value.type.quantization) for value in op.outputs]
    # A quantized kernel need not round the same way with its operands swapped.
    unordered = isinstance(op, ops.Binary) and op.commutative and not op.is_quantized
    given = frozenset(operands) if unordered else tuple(operands)
    return op.name, given, tuple(op.attributes.values()), tuple(results)


def _operand_key(value: Value) -> Hashable:
    tensor = value.constant
    if tensor is None:
        return value
    if tensor.dtype is not DType.STRING and tensor.size <= _MOST_ELEMENTS_COMPARED:
        return value.type, tensor.numpy().tobytes()
    if isinstance(tensor, SplatTensor):
        return value.type, tensor.element.item()
    return value.type, tensor
