"""A model's variables and hash tables, with the contents that its initializers give them."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.evaluate import Evaluator
from tucano.ir import ArrayTensor, DType, Effect, Graph, Model, Op, SplatTensor, Tensor, TensorType
from tucano.ir.dims import plain_dims


class Variable:
    """`initial` is None if the model assigns it before it reads it."""

    def __init__(self, name: str, type: TensorType, initial: Tensor | None = None) -> None:
        self.name = name
        self.type = type
        self.initial = initial
        self.trainable = False

    @property
    def contents(self) -> Tensor:
        if self.initial is not None:
            return self.initial
        shape = [max(size, 0) for size in plain_dims(self.type.shape or ())]
        return SplatTensor(self.type.dtype, shape, b"" if self.type.dtype is DType.STRING else 0)


class Table:
    """`contents` is None if an entry graph fills it."""

    def __init__(self, name: str, key_dtype: DType, value_dtype: DType) -> None:
        self.name = name
        self.key_dtype = key_dtype
        self.value_dtype = value_dtype
        self.contents: tuple[Tensor, Tensor] | None = None


Resource: TypeAlias = Variable | Table
# By the `identity` of the ops that name them.
Resources: TypeAlias = dict[object, Resource]


def identity(op: Op | None) -> object:
    """What tells the resource that an op names from all others. None for any other op."""
    if isinstance(op, ops.VarHandle):
        return op.container, op.shared_name
    return op.table_id if isinstance(op, ops.Hashtable) else None


def take_resources(model: Model) -> Resources:
    """Find the resources, run the initializers now, and remove the ops that would run them."""
    resources: Resources = {}
    for op in model.ops():
        if isinstance(op, ops.Hashtable):
            table = Table(f"table_{op.table_id}", op.key_dtype, op.value_dtype)
            resources.setdefault(identity(op), table)
        elif isinstance(op, ops.VarHandle):
            _declare(resources, op)
    calls = [op for op in model.ops() if isinstance(op, ops.CallOnce)]
    for graph in dict.fromkeys(op.init_subgraph for op in calls):
        _initialize(resources, graph)
    for op in calls:
        assert op.graph is not None
        op.graph.erase(op)
    return resources


def _declare(resources: Resources, handle: ops.VarHandle) -> None:
    """A variable's type covers all that is assigned to it and read from it."""
    unknown = Variable(handle.shared_name or "variable", TensorType(DType.UNKNOWN, None))
    variable = resources.setdefault(identity(handle), unknown)
    assert isinstance(variable, Variable)
    pending = [handle.output]
    for value in pending:
        for user, position in value.uses:
            if isinstance(user, ops.ReadVariable | ops.AssignVariable):
                type = (user.x if isinstance(user, ops.AssignVariable) else user.output).type
                known = variable.type.dtype is not DType.UNKNOWN
                variable.type = variable.type.widened(type) if known else type
            elif isinstance(user, ops.If):  # the condition comes first
                pending += [graph.inputs[position - 1] for graph in user.subgraphs]
            elif isinstance(user, ops.While):
                pending += [graph.inputs[position] for graph in user.subgraphs]
                pending.append(user.outputs[position])


def _initialize(resources: Resources, graph: Graph) -> None:
    writes = [op for op in graph if op.effect is Effect.WRITES]
    for op in writes:
        stores = isinstance(op, ops.AssignVariable | ops.HashtableImport)
        if not stores or identity(op.operands[0].producer) is None:
            cause = f"the initializer runs {op.name}, whose effect cannot be stored"
            raise UnsupportedError(cause, "Convert the original model instead.", node=op.label)
    values = [value for op in writes for value in op.operands[1:]]
    tensors = {value: value.constant for value in values if value.constant is not None}
    if computed := [value for value in values if value.constant is None]:
        graph.set_outputs(computed)
        arrays = Evaluator().run(graph, [])
        tensors |= {v: ArrayTensor(a, v.dtype) for v, a in zip(computed, arrays, strict=True)}
    for op in writes:
        handle, *contents = op.operands
        resource = resources[identity(handle.producer)]
        if isinstance(resource, Variable):
            resource.initial = tensors[contents[0]]
        elif resource.contents is None:
            resource.contents = _first_entries(*(tensors[value] for value in contents))


def _first_entries(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The kernel keeps the first of two equal keys, where TensorFlow fails."""
    kept = np.sort(np.unique(keys.numpy(), return_index=True)[1])
    first, second = (ArrayTensor(t.numpy().ravel()[kept], t.dtype) for t in (keys, values))
    return first, second
