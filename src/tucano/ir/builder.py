"""Adds ops to a graph: infers their types, folds them, and passes outer values into subgraphs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.ir.dims import Symbol
from tucano.ir.dtypes import DType
from tucano.ir.folding import fold, partial_result
from tucano.ir.graph import Graph
from tucano.ir.model import Note, NoteKind
from tucano.ir.op import Formula, Op
from tucano.ir.tensor import ArrayTensor, Tensor
from tucano.ir.types import Quantization, TensorType
from tucano.ir.value import Value

DEEPEST_NESTING = 48
MOST_ELEMENTS = 1 << 36
_PYTHON_DEFAULTS = {np.dtype("float64"): DType.FLOAT32, np.dtype("int64"): DType.INT32}


def constant(
    data: Any,
    dtype: DType | None = None,
    *,
    name: str = "",
    quantization: Quantization | None = None,
) -> Value:
    """A constant from a Tensor, an array or literals. Literals default to 32 bits."""
    if not isinstance(data, Tensor):
        array = np.asarray(data, object if dtype is DType.STRING else None)
        if dtype is None and not isinstance(data, np.ndarray | np.generic):
            dtype = _PYTHON_DEFAULTS.get(array.dtype)
        data = ArrayTensor(array, dtype)
    return Value(TensorType(data.dtype, data.shape, quantization), name, constant=data)


class Scope:
    """A graph being built, and the outer values that have become further inputs of it."""

    def __init__(self, graph: Graph, before: Op | None = None) -> None:
        self.graph = graph
        self.before = before
        self.captures: dict[Value, Value] = {}


class GraphBuilder:
    """The part of `tucano.ops.Builder` that knows no particular op."""

    constant = staticmethod(constant)

    def __init__(self, graph: Graph, notes: list[Note] | None = None) -> None:
        self._scopes = [Scope(graph)]
        self.notes = [] if notes is None else notes
        # Given to each op that is added.
        self.origins: tuple[str, ...] = ()
        self.formula: Formula | None = None

    @property
    def graph(self) -> Graph:
        """The graph that ops are added to now: the innermost one."""
        return self._scopes[-1].graph

    @property
    def is_nested(self) -> bool:
        """Whether a subgraph, such as a loop's body, is being built."""
        return len(self._scopes) > 1

    def move_before(self, op: Op | None) -> None:
        """Add ops ahead of this one from now on; with None, at the end."""
        self._scopes[-1].before = op

    def stand_in_for(self, op: Op) -> None:
        """Give the ops that are added from now on the origins and the formula of this one."""
        self.origins, self.formula = op.origins, op.formula

    @contextmanager
    def one_formula(self) -> Iterator[None]:
        """Mark the ops that are added meanwhile as one formula, unless they are part of one."""
        outer = self.formula
        self.formula = outer or Formula()
        try:
            yield
        finally:
            self.formula = outer

    def note(self, kind: NoteKind, message: str) -> None:
        """Tell the user something about the source node that is being converted."""
        self.notes.append(Note(kind, message, self.origins[-1] if self.origins else ""))

    def retract_notes(self, kept: int) -> None:
        """Drop all but the first `kept` notes: the later ones are about an abandoned attempt."""
        del self.notes[kept:]

    def add(self, op: Op, type: TensorType | None = None, *, folding: bool = True) -> Value:
        """Add an op of one result. A given type, such as a quantized one, replaces inference."""
        return self.add_all(op, None if type is None else [type], folding=folding)[0]

    def add_all(
        self, op: Op, types: Sequence[TensorType] | None = None, *, folding: bool = True
    ) -> list[Value]:
        """Add an op and return its results, which are constants if it folds."""
        if types is None:
            types = op.result_types()
        for result in types:
            if (shape := result.static_shape) and math.prod(shape) > MOST_ELEMENTS:
                cause = f"a tensor of {result} is above the limit of {MOST_ELEMENTS:,} elements"
                raise InvalidModelError(cause, "Check the input shapes.")
        if folding and (tensors := fold(op, types)) is not None:
            name = next((v.name for v in op.operands if v.name), "")
            return [constant(tensor, name=name) for tensor in tensors]
        partial = None
        if op.symbolic_operands is not None:
            partial = partial_result(op, types[0])
            if folding and partial is not None and Symbol not in map(type, partial.flat):
                return [constant(partial, types[0].dtype)]

        scope = self._scopes[-1]
        for position, value in enumerate(op.inputs):
            if value is not None and value.constant is None and value.graph is not scope.graph:
                op.inputs[position] = self.capture(value)
        op.origins = op.origins or self.origins
        op.formula = op.formula or self.formula
        scope.graph.insert(op, types, scope.before)
        if partial is not None:
            op.output.partial = partial
        return list(op.outputs)

    def capture(self, value: Value) -> Value:
        """The current graph's name for a value of this or an enclosing graph."""
        if value.constant is not None:
            return value
        depth = next((i for i, s in enumerate(self._scopes) if s.graph is value.graph), None)
        if depth is None:
            raise InvalidModelError(f"{value.label!r} is used outside its loop or branch")
        for scope in self._scopes[depth + 1 :]:
            if value not in scope.captures:
                inner = scope.captures[value] = scope.graph.add_input(value.type, value.name)
                inner.partial = value.partial
            value = scope.captures[value]
        return value

    @contextmanager
    def nested(self, name: str = "") -> Iterator[Scope]:
        """Build a new graph. The outer values that it uses are appended to its inputs."""
        if len(self._scopes) > DEEPEST_NESTING:
            raise UnsupportedError(f"control flow is nested more than {DEEPEST_NESTING} deep")
        scope, outer = Scope(Graph(name)), (self.origins, self.formula)
        self._scopes.append(scope)
        try:
            yield scope
        except BaseException:
            scope.graph.release()
            raise
        finally:
            self._scopes.pop()
            self.origins, self.formula = outer

    def trace(
        self, function: Callable[..., Sequence[Value]], types: Sequence[TensorType], name: str = ""
    ) -> Scope:
        """Make a graph of what a function builds from inputs of these types."""
        with self.nested(name) as scope:
            results = function(*[scope.graph.add_input(type) for type in types])
            scope.graph.set_outputs([self.capture(value) for value in results])
        return scope

    def rehearse(
        self, function: Callable[..., Sequence[Value]], types: Sequence[TensorType], name: str = ""
    ) -> Graph:
        """Like `trace`, for a graph that is only looked at. It leaves no notes and no uses."""
        noted = len(self.notes)
        try:
            graph = self.trace(function, types, name).graph
        finally:
            self.retract_notes(noted)
        graph.release()
        return graph

    def inline(self, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        """Add a copy of a graph's ops, with shapes inferred anew, and return its outputs."""
        copies = dict(zip(graph.inputs, arguments, strict=True))
        for op in graph:
            results = self.copy(op, [value and copies.get(value, value) for value in op.inputs])
            copies.update(zip(op.outputs, results, strict=True))
        return [copies.get(value, value) for value in graph.outputs]

    def copy(self, op: Op, inputs: Sequence[Value | None]) -> list[Value]:
        """Add a copy of an op on other operands, whose shapes may be better known."""
        graphs = {}
        if not op.shares_subgraphs:
            graphs = dict(zip(op.graph_names, map(self._retraced, op.subgraphs), strict=True))
        twin = op.copy(inputs, **graphs)
        pairs = zip(twin.result_types(), op.outputs, strict=True)
        types = [old.type.with_shape(new.refined(old.type.refreshed()).shape) for new, old in pairs]
        results = self.add_all(twin, types)
        for result, old in zip(results, op.outputs, strict=True):
            result.name = result.name or old.name
        return results

    def _retraced(self, graph: Graph) -> Graph:
        types = [value.type.refreshed() for value in graph.inputs]
        return self.trace(lambda *xs: self.inline(graph, xs), types, graph.name).graph
