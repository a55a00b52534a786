"""Where the numbers in a value come from, through loops, branches and variables too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from tucano import ops
from tucano.ir import Model, Op, Value


def holds_floats(value: Value) -> bool:
    """Whether it holds floats, or pairs of them."""
    return value.type.dtype.kind in "fc"


class Flow:
    """Follows floats. An integer or a bool ends a path."""

    def __init__(self, model: Model) -> None:
        # The values that a subgraph's input, a control op's result or a read takes over unchanged.
        self.passed: dict[Value, list[Value]] = defaultdict(list)
        # Each variable is one value, between all its assignments and all its reads.
        variables: dict[object, Value] = {}
        for op in model.ops():
            if op.graph_names:
                self._connect(op)
            elif isinstance(op, ops.AssignVariable):
                variable = variables.setdefault(self._name(op.handle), Value(op.x.type))
                self.passed[variable].append(op.x)
            elif isinstance(op, ops.ReadVariable):
                variable = variables.setdefault(self._name(op.handle), Value(op.output.type))
                self.passed[op.output].append(variable)

    def _connect(self, op: Op) -> None:
        arguments = op.arguments
        pairs = [(graph.inputs, arguments) for graph in op.subgraphs]
        if isinstance(op, ops.While):
            carried = op.body_subgraph.outputs
            pairs += [(graph.inputs, carried) for graph in op.subgraphs]
            pairs += [(list(op.outputs), carried), (list(op.outputs), arguments)]
        else:
            pairs += [(list(op.outputs), graph.outputs) for graph in op.subgraphs]
        for takers, givers in pairs:
            for taker, giver in zip(takers, givers, strict=False):
                self.passed[taker].append(giver)

    def _name(self, handle: Value) -> object:
        seen = set()
        while handle in self.passed and handle not in seen:
            seen.add(handle)
            handle = self.passed[handle][0]
        op = handle.producer
        return (op.container, op.shared_name) if isinstance(op, ops.VarHandle) else None

    def sources(self, value: Value) -> list[Value]:
        """The floats that it is computed from, or that it takes over."""
        if value in self.passed:
            return self.passed[value]
        op = value.producer
        if op is None or isinstance(op, ops.ZerosLike):
            return []
        return [x for x in op.operands if holds_floats(x)]

    def before(self, values: Iterable[Value], passes: Callable[[Value], bool]) -> set[Value]:
        """These values and all that they come from, looking only behind one that `passes`."""
        pending = list(dict.fromkeys(filter(holds_floats, values)))
        found = set(pending)
        for value in pending:
            for source in self.sources(value) if passes(value) else ():
                if source not in found:
                    found.add(source)
                    pending.append(source)
        return found

    def after(
        self, values: Iterable[Value], region: set[Value], needs: Callable[[Value], int]
    ) -> set[Value]:
        """These values, and each one of the region that has as many found sources as it `needs`."""
        takers = defaultdict(list)
        for value in region:
            for source in self.sources(value):
                takers[source].append(value)
        pending = list(dict.fromkeys(values))
        found = set(pending)
        missing: dict[Value, int] = {}
        for value in pending:
            for taker in takers[value]:
                missing[taker] = (missing[taker] if taker in missing else needs(taker)) - 1
                if missing[taker] == 0 and taker not in found:
                    found.add(taker)
                    pending.append(taker)
        return found
