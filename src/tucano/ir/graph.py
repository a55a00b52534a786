"""A graph: inputs, ops in execution order, outputs. It refers to no value of another graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tucano.ir.op import Effect, Op
from tucano.ir.types import TensorType
from tucano.ir.value import Value


class Return(Op):
    """Uses a graph's outputs, so that they are in the use lists. It also closes the ring of ops."""

    values: list[Value]


class Graph:
    """Iterate over it for its ops. Add ops with a `Builder`, which infers their types."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.inputs: list[Value] = []
        # The names that the outputs bear in a file. Rewrites replace values, but never these.
        self.output_names: list[str] = []
        # How many ops in graphs have this one as a subgraph.
        self.callers = 0
        # False only if no op has a subgraph, which saves `walk` a look at each.
        self._may_nest = False
        self.end = Return([])
        self.end.graph = self
        self.end.previous = self.end.next = self.end

    def add_input(self, type: TensorType, name: str = "") -> Value:
        """Append an input, and return it."""
        value = Value(type, name, graph=self)
        self.inputs.append(value)
        return value

    @property
    def outputs(self) -> list[Value]:
        return self.end.values

    def set_outputs(self, values: Sequence[Value], names: Sequence[str] | None = None) -> None:
        """Replace all outputs. Without `names`, they have none."""
        for position in range(len(self.end.inputs)):
            self.end.set_input(position, None)
        self.end.inputs = [None] * len(values)
        for position, value in enumerate(values):
            self.end.set_input(position, value)
        self.output_names = [""] * len(values) if names is None else list(names)

    def __iter__(self) -> Iterator[Op]:
        """The ops in order. Ops may be erased, and added before the current one, meanwhile."""
        op = self.end.next
        while op is not self.end:
            if op.graph is self:
                yield op
            op = op.next

    def __reversed__(self) -> Iterator[Op]:
        op = self.end.previous
        while op is not self.end:
            if op.graph is self:
                yield op
            op = op.previous

    def insert(self, op: Op, types: Sequence[TensorType], before: Op | None = None) -> None:
        """Link a new op in, by default at the end, and give it results of these types."""
        op.graph = self
        op.outputs = [Value(type, graph=self, producer=op) for type in types]
        for position, value in enumerate(op.inputs):
            if value is not None:
                value.uses[op, position] = None
        if op.graph_names:
            self._may_nest = True
            for inner in op.subgraphs:
                inner.callers += 1
        op.next = before or self.end
        op.previous = op.next.previous
        op.previous.next = op.next.previous = op

    def erase(self, op: Op) -> None:
        """Unlink an op. It keeps its operands and subgraphs, so that a copy can take them over."""
        for position, value in enumerate(op.inputs):
            if value is not None:
                del value.uses[op, position]
        op.previous.next, op.next.previous = op.next, op.previous
        op.graph = None
        if op.graph_names:
            for inner in op.subgraphs:
                inner.callers -= 1
                if not inner.callers:
                    inner.release()

    def move_to_start(self, op: Op) -> None:
        """Make it the first op. Its operands must be constants, or be moved there afterwards."""
        op.previous.next, op.next.previous = op.next, op.previous
        op.previous, op.next = self.end, self.end.next
        op.previous.next = op.next.previous = op

    def remove_dead_ops(self) -> None:
        """Erase every op that neither the outputs nor any state depends on."""
        for op in reversed(self):
            if is_dead(op):
                self.erase(op)

    def release(self) -> None:
        """Call this on a graph that is dropped, so that the model's constants do not count it.

        It gets constants of its own, and stays whole. A shared subgraph is left to its other users.
        """
        own: dict[Value, Value] = {}
        for op in (*self, self.end):
            for position, value in enumerate(op.inputs):
                if value is not None and value.constant is not None:
                    if value not in own:
                        own[value] = value.unshared()
                    op.set_input(position, own[value])
            if op.graph_names and not op.shares_subgraphs:
                for inner in op.subgraphs:
                    inner.release()

    def __repr__(self) -> str:
        return f"<graph {self.name!r}>"

    def walk(self) -> Iterator[Graph]:
        """This graph and those nested in it, each once, outer before inner."""
        seen, pending = {self}, [self]
        for graph in pending:
            yield graph
            for op in graph if graph._may_nest else ():
                if op.graph_names:
                    pending += [inner for inner in op.subgraphs if inner not in seen]
                    seen.update(op.subgraphs)


@contextmanager
def scratch_graph() -> Iterator[Graph]:
    """An empty graph in which to try things with a model's constants. It is released at the end."""
    graph = Graph()
    try:
        yield graph
    finally:
        graph.release()


def is_dead(op: Op) -> bool:
    """Whether nothing uses its results, and it changes no state."""
    for value in op.outputs:
        if value.uses:
            return False
    return type(op) is not Return and op.effect is not Effect.WRITES
