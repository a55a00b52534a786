"""What a While does with its variables: which stay, which count, and what is read and written."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from tucano import ops
from tucano.ir import Dim, DType, Effect, Symbol, Value
from tucano.passes.optimize.loops.replay import same_value
from tucano.passes.optimize.loops.rows import Steps, row_of, unshaped


class Counting(NamedTuple):
    """The loop runs while this variable, which goes up by one, is below all these outer values."""

    variable: int
    limits: list[Value]


class Sweep(NamedTuple):
    """Each trip visits the next step of a sequence, from its first one or from its last."""

    steps: Steps
    backward: bool


def known(scalar: Value) -> Dim:
    """An integer scalar's value, or a symbol for it."""
    return (scalar.elements or [Symbol()])[0]


class Loop:
    def __init__(self, op: ops.While) -> None:
        self.op = op
        self.body, self.test = op.body_subgraph, op.cond_subgraph
        self.first, self.now, self.next = op.xs, self.body.inputs, self.body.outputs
        self.varying = [
            i
            for i, after in enumerate(self.next)
            if after is not self.now[i] and not same_value(after, self.first[i])
        ]
        # The outer value of each input of either graph that never changes.
        self.invariants = {
            graph.inputs[i]: self.first[i]
            for i in sorted({*range(len(self.first))} - {*self.varying})
            for graph in op.subgraphs
        }

    def outer(self, value: Value) -> Value | None:
        return value if value.constant is not None else self.invariants.get(value)

    def stride(self, variable: int) -> int | None:
        """The constant by which a variable goes up on each trip."""
        now, after = self.now[variable], self.next[variable]
        if now.dtype not in (DType.INT32, DType.INT64) or now.type.shape != ():
            return None
        match after.producer:
            case ops.Add(activation=ops.Activation.NONE) as add if now in add.inputs:
                other = add.y if add.x is now else add.x
                return other.ints[0] if other.type.shape == () and other.ints else None
        return None

    @cached_property
    def counting(self) -> Counting | None:
        counters, limits = set(), []
        pending, seen = list(self.test.outputs), set()
        while pending:
            if (condition := pending.pop()) in seen:
                continue
            seen.add(condition)
            op = condition.producer
            if isinstance(op, ops.LogicalAnd):
                pending += op.operands
                continue
            if not isinstance(op, ops.Less | ops.Greater):
                return None
            counter, bound = (op.x, op.y) if isinstance(op, ops.Less) else (op.y, op.x)
            limit = self.outer(bound)
            if limit is None or limit.type.shape != () or counter not in self.test.inputs:
                return None
            counters.add(self.test.inputs.index(counter))
            limits.append(limit)
        if len(counters) != 1 or self.stride(variable := counters.pop()) != 1:
            return None
        pure = all(op.effect is Effect.NONE for op in self.test)
        return Counting(variable, limits) if pure else None

    @cached_property
    def trips(self) -> Dim | None:
        """How often the body runs, if constants and shapes tell."""
        if self.counting is None or len(self.counting.limits) != 1:
            return None
        start, limit = known(self.first[self.counting.variable]), known(self.counting.limits[0])
        if isinstance(start, int) and isinstance(limit, int):
            return max(limit - start, 0)
        return limit if start == 0 else None

    @property
    def surely_runs(self) -> bool:
        return isinstance(self.trips, int) and self.trips > 0

    def _sweep(self, steps: Steps, position: Dim) -> Sweep | None:
        if self.counting is None or steps.length != self.trips:
            return None
        variable = self.counting.variable
        trip = known(self.now[variable]) - known(self.first[variable])
        if position == trip or position == steps.length - 1 - trip:
            return Sweep(steps, position != trip)
        return None

    def reads(self, value: Value) -> Sweep | None:
        """The outer sequence of which this value of the body is each step in turn."""
        if (row := row_of(value)) is None or (source := self.outer(row.steps.value)) is None:
            return None
        if len(source.type.shape or ()) != row.steps.value.rank:
            return None
        return self._sweep(Steps(source, row.steps.axis), row.position)

    def fills(self, variable: int) -> tuple[Sweep, Value] | None:
        """How the loop fills this variable, and the value that it writes on each trip."""
        op, result = self.next[variable].producer, self.op.outputs[variable]
        if not isinstance(op, ops.DynamicUpdateSlice) or op.x is not self.now[variable]:
            return None
        starts = op.begin.elements or []
        moving = [axis for axis, start in enumerate(starts) if start != 0]
        if len(moving) != 1 or None in (result.type.shape, op.x.type.shape):
            return None
        steps, item = Steps(op.x, axis := moving[0]), unshaped(op.update)
        row_shape = (*op.x.shape[:axis], 1, *op.x.shape[axis + 1 :])
        if op.update.type.shape != row_shape or item.type.shape != steps.step_shape:
            return None
        sweep = self._sweep(Steps(result, axis), starts[axis])
        return sweep and (sweep, item)
