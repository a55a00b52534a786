"""What each output of a graph depends on, told from its ops."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from functools import reduce
from operator import or_

from tucano import ops
from tucano.ir import Graph, Op, Value


class Dependence(enum.Flag):
    NOTHING = 0
    # The values of the inputs, and not only their sizes.
    INPUTS = enum.auto()
    RANDOM = enum.auto()
    # Any real numbers, and sums of them, which round otherwise in another order.
    REALS = enum.auto()
    SUMS = enum.auto()
    # A decision on such numbers, such as a rank or a threshold.
    CHOICE = enum.auto()


_SUMMING = (
    ops.Affine, ops.BatchMatMul, ops.Cell, ops.AveragePool2D, ops.ResizeBilinear, ops.Sum, ops.Mean,
)  # fmt: skip
_CHOOSING = (ops.TopK, ops.Suppression, ops.DetectionPostProcess)


def output_dependence(graph: Graph) -> list[Dependence]:
    """For each output. A variable counts as a constant unless this graph writes it."""
    walk, inputs = _Walk(), [Dependence.INPUTS] * len(graph.inputs)
    while True:
        variables = dict(walk.variables)
        outputs = walk.through(graph, inputs)
        if walk.variables == variables:
            return outputs


def _union(each: Sequence[Dependence]) -> Dependence:
    return reduce(or_, each, Dependence.NOTHING)


class _Walk:
    def __init__(self) -> None:
        # By name; None stands for the variables whose handles are passed into subgraphs.
        self.variables: dict[str | None, Dependence] = {}

    def through(self, graph: Graph, inputs: Sequence[Dependence]) -> list[Dependence]:
        found: dict[Value, Dependence] = dict(zip(graph.inputs, inputs, strict=True))

        def of(value: Value) -> Dependence:
            is_empty = 0 in (value.type.shape or ())
            return Dependence.NOTHING if is_empty else found.get(value, Dependence.NOTHING)

        for op in graph:
            operands = [of(value) for value in op.operands]
            found.update(zip(op.outputs, self._results(op, operands), strict=True))
        return [of(value) for value in graph.outputs]

    def _results(self, op: Op, operands: list[Dependence]) -> list[Dependence]:
        match op:
            case ops.While():
                return self._loop(op, operands)
            case ops.If():
                then, other = (self.through(branch, operands[1:]) for branch in op.subgraphs)
                return [operands[0] | a | b for a, b in zip(then, other, strict=True)]
            case ops.StableHloComposite():
                return self.through(op.decomposition_subgraph, operands)
            case ops.AssignVariable():
                name = _variable_name(op)
                self.variables[name] = self.variables.get(name, Dependence.NOTHING) | operands[1]
                return []
            case ops.ReadVariable():
                name, written = _variable_name(op), self.variables.items()
                return [_union([d for key, d in written if key == name or None in (key, name)])]
            case ops.ShapeOf() | ops.Rank() | ops.ZerosLike():
                return [Dependence.NOTHING]
        return [_union(operands) | _own_dependence(op)] * len(op.outputs)

    def _loop(self, op: ops.While, carried: list[Dependence]) -> list[Dependence]:
        while True:
            (steps,) = self.through(op.cond_subgraph, carried)
            results = self.through(op.body_subgraph, carried)
            widened = [steps | a | b for a, b in zip(carried, results, strict=True)]
            if widened == carried:
                return carried
            carried = widened


def _variable_name(op: Op) -> str | None:
    handle = op.operands[0].producer
    return handle.shared_name if isinstance(handle, ops.VarHandle) else None


def _own_dependence(op: Op) -> Dependence:
    own = Dependence.NOTHING
    if isinstance(op, ops.Random | ops.Multinomial):
        own |= Dependence.RANDOM
    if any(map(_is_real, op.operands)):
        own |= Dependence.REALS
        if isinstance(op, _SUMMING):
            own |= Dependence.SUMS
        if isinstance(op, _CHOOSING) or not all(map(_is_real, op.outputs)):
            own |= Dependence.CHOICE
    return own


def _is_real(value: Value) -> bool:
    return value.dtype.kind in "fc" or value.type.quantization is not None
