"""When each value of a graph is needed, in the order in which its ops run."""

from __future__ import annotations

from typing import NamedTuple

from tucano.ir.graph import Graph
from tucano.ir.op import Op
from tucano.ir.value import Value


class Lifetime(NamedTuple):
    """The steps at which a value is made and last read. They are the same if nothing reads it."""

    first: int
    last: int


class Liveness:
    """A snapshot of one graph: it does not follow later changes, and constants have no lifetime.

    Inputs arrive at step 0, the ops run at steps 1 and up, and outputs are read at `end`.
    """

    def __init__(self, graph: Graph) -> None:
        self.steps: dict[Op, int] = {op: step for step, op in enumerate([*graph, graph.end], 1)}
        self.end = self.steps[graph.end]
        self.lifetimes = {value: self._lifetime(value, 0) for value in graph.inputs}
        for op in graph:
            for value in op.outputs:
                self.lifetimes[value] = self._lifetime(value, self.steps[op])

    def _lifetime(self, value: Value, first: int) -> Lifetime:
        return Lifetime(first, max((self.steps[user] for user, _ in value.uses), default=first))

    def ending_at(self, op: Op) -> list[Value]:
        """The operands and results of an op that nothing needs once it has run."""
        values = dict.fromkeys(v for v in (*op.operands, *op.outputs) if v.constant is None)
        return [value for value in values if self.lifetimes[value].last == self.steps[op]]
