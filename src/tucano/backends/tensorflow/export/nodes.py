"""What all exports share: adding TensorFlow nodes, and constants that are no weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tucano.errors import context
from tucano.ir import DType, Graph, Model, Op, SplatTensor, TensorType, Value, constant
from tucano.ops import Builder, TfOp


def node(b: Builder, op: str, inputs: Sequence[Value], type: TensorType, **attrs: Any) -> Value:
    """Add a TensorFlow node of one result. Attributes that the types imply are left out."""
    return nodes(b, op, inputs, [type], **attrs)[0]


def nodes(
    b: Builder, op: str, inputs: Sequence[Value], types: Sequence[TensorType], **attrs: Any
) -> list[Value]:
    return b.add_all(TfOp(list(inputs), tuple(types), op, attrs), types)


def pinned(b: Builder, data: Any, dtype: DType = DType.FLOAT32) -> Value:
    """A constant that is part of the computation's form, so that training must not change it."""
    value = constant(data, dtype)
    return node(b, "Const", [], value.type, value=value.constant)


def is_weight(value: Value) -> bool:
    """Whether a SavedModel holds it in a variable."""
    tensor = value.constant
    if tensor is None or not (tensor.dtype.is_float and tensor.shape and tensor.size):
        return False
    return not isinstance(tensor, SplatTensor)


def replace(op: Op, results: Sequence[Value]) -> None:
    """Erase an op in favour of these values, which take over its results' names."""
    for old, new in zip(op.outputs, results, strict=True):
        if new.producer is not None:
            new.name = old.name or new.name
        old.replace_uses(new)
    assert op.graph is not None
    op.graph.erase(op)


@contextmanager
def building_before(model: Model, graph: Graph, op: Op) -> Iterator[Builder]:
    with Builder(graph, model.notes) as b, context(node=op.label):
        b.move_before(op)
        b.origins = op.origins
        yield b
