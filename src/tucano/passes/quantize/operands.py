"""The tensors of a float model, by how quantization treats them."""

from __future__ import annotations

from collections.abc import Iterator

from tucano import ops
from tucano.ir import DType, Graph, Model, Op, Value
from tucano.ir.traits import Recurrent, Weighted

# Fewer save less in integers than their scales, or the op that expands them, would cost.
FEWEST_WEIGHTS = 1024


def is_float32(value: Value | None) -> bool:
    return value is not None and value.dtype is DType.FLOAT32


def float_operands(op: Op) -> list[Value]:
    return [value for value in op.operands if is_float32(value)]


def float_results(op: Op) -> list[Value]:
    return [value for value in op.outputs if is_float32(value)]


def float_constants(op: Op, fewest: int) -> Iterator[tuple[int, Value]]:
    """The constant operands of at least so many elements, with their positions."""
    for position, value in enumerate(op.inputs):
        if value and is_float32(value) and value.constant and value.constant.size >= fewest:
            yield position, value


def dequantized(value: Value, user: Op) -> Value:
    """A stored value in float32, from a DEQUANTIZE just ahead of the op that needs it."""
    assert user.graph is not None
    op = ops.Dequantize(value)
    op.origins = user.origins
    user.graph.insert(op, [op.infer()], user)
    return op.output


def stored(value: Value) -> Value | None:
    """The constant that a value is, before any FakeQuant."""
    source = value.producer.x if isinstance(value.producer, ops.FakeQuant) else value
    return source if source.constant is not None else None


def weights_of(op: Op) -> Value | None:
    """The operand that is quantized symmetrically, if it is constant."""
    if not isinstance(op.quantization, Weighted):
        return None
    weights = op.operand(op.quantization.weights)
    return weights if stored(weights) else None


def has_constant_cell(op: ops.SequenceLstm) -> bool:
    return all(value.constant or value in op.states for value in op.operands[1:])


def holds_parameters(op: Op) -> bool:
    """Whether it has weights, or a range from training."""
    return isinstance(op, ops.FakeQuant) or isinstance(op.quantization, Weighted | Recurrent)


def entry_graphs(model: Model) -> set[Graph]:
    return set(model.entries())


def initializer_graphs(model: Model) -> set[Graph]:
    calls = [op for op in model.ops() if isinstance(op, ops.CallOnce)]
    return {graph for call in calls for graph in call.init_subgraph.walk()}
