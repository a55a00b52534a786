"""Fuses recurrent layers whose steps are written out one after another."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Effect, Graph, Note, Op, Value
from tucano.ops import Builder
from tucano.passes.optimize.loops.cells import (
    OPEN_BATCH,
    Fusion,
    Step,
    fuse,
    match_step,
    same_cell,
)
from tucano.passes.optimize.loops.forms import pieces
from tucano.passes.optimize.loops.replay import needs
from tucano.passes.optimize.loops.rows import Row, Steps, row_of

_ENDS_A_STEP = (ops.Mul, ops.Add, ops.FullyConnected, ops.Tanh, ops.Relu, ops.Relu6)


class _Chain:
    """Steps of one cell from a zero state, each with the inputs that it takes besides h."""

    def __init__(self, first: Step) -> None:
        self.steps = [first]
        self.inputs = [first.sources]

    def extend(self, step: Step) -> bool:
        """Add the step if it is the next one."""
        last = self.steps[-1]
        inputs = [x for x in step.sources if x is not last.h]
        if step.previous_c is not last.c or not 0 < len(inputs) == len(self.inputs[-1]):
            return False
        sources = dict(zip(self.inputs[-1], inputs, strict=True))
        if len(self.steps) > 1:
            sources[self.steps[-2].h] = last.h
        if any(x.type != y.type for x, y in sources.items()) or not same_cell(last, step, sources):
            return False
        self.steps.append(step)
        self.inputs.append(inputs)
        return True


def _chains(graph: Graph) -> list[_Chain]:
    chains: list[_Chain] = []
    ends: dict[Value, _Chain] = {}
    for op in graph:
        if not isinstance(op, _ENDS_A_STEP) or (step := match_step(op.output)) is None:
            continue
        for source in step.sources:
            if source in ends and ends[source].extend(step):
                ends[step.h] = ends.pop(source)
                break
        else:
            if step.previous_c is None:
                chains.append(ends.setdefault(step.h, _Chain(step)))
    return [chain for chain in chains if len(chain.steps) > 1]


def _may_mix_sources(dense: ops.FullyConnected) -> bool:
    """A cell adds the products of its input and its state, or multiplies the two side by side."""
    is_alone = all(isinstance(user, ops.Tanh | ops.Logistic) for user, _ in dense.output.uses)
    return not is_alone or len(pieces(dense.x)) > 1


def fuse_unrolled_layers(graph: Graph, notes: list[Note], fusion: Fusion) -> bool:
    """Make one op of each chain of LSTM or RNN steps. Returns whether any was fused."""
    if not any(type(op) is ops.FullyConnected and _may_mix_sources(op) for op in graph):
        return False
    replaced: dict[Value, Value] = {}
    for chain in _chains(graph):
        last = chain.steps[-1]
        title = f"fuse unrolled {last.layer}"
        with Builder(graph, notes) as b:
            reason = fusion.objection(last) or _fuse_chain(b, chain, replaced)
        message = f"{title}: {reason}" if reason else title
        notes.append(Note("skipped" if reason else "rewritten", message, last.h.label))
    if replaced:
        graph.remove_dead_ops()
    return bool(replaced)


def _fuse_chain(b: Builder, chain: _Chain, replaced: dict[Value, Value]) -> str | None:
    """Returns why it cannot be fused. `replaced` has the new value of each h fused so far."""
    states = [step.h for step in chain.steps]
    if states[0].type.static_shape is None:
        return OPEN_BATCH
    inputs = [[replaced.get(x, x) for x in row] for row in chain.inputs]
    given = {x for row in inputs for x in row}
    inside = {value for value in needs(states, given) - given if value.producer}
    own_ops = {value.producer for value in inside}
    cells = (step.c for step in chain.steps if step.c is not None)
    if any(not own_ops.issuperset(c.users) for c in cells):
        return "the fused op does not give its cell state"
    last = states[-1].producer
    assert last is not None
    later = _dependents(states, last)
    if any(x.producer in later for x in given) or any(op.effect != Effect.NONE for op in later):
        return "its inputs depend on its outputs"

    anchor = last.next
    b.move_before(anchor)
    b.origins = last.origins
    columns = zip(chain.inputs[-1], zip(*inputs, strict=True), strict=True)
    sequences = {source: _stacked(b, list(rows)) for source, rows in columns}
    outputs = fuse(b, chain.steps[-1], states[-2], sequences)
    if all(own_ops.issuperset(h.users) for h in states[:-1]):
        results = {states[-1]: outputs.last(b)}
    else:
        results = dict(zip(states, b.unstack(outputs.value, outputs.axis), strict=True))
    for h, result in results.items():
        result.name = h.name
        h.replace_uses(result)
    replaced |= results
    for op in later:
        values = op.outputs
        b.graph.erase(op)
        b.graph.insert(op, [], anchor)
        op.outputs = values
    return None


def _dependents(states: list[Value], last: Op) -> dict[Op, None]:
    """The ops from the first state up to `last` that depend on any state, in order."""
    found: dict[Op, None] = {}
    op, reached = states[0].producer, set(states)
    while op is not None and op is not last:
        op = op.next
        if not reached.isdisjoint(op.inputs):
            found[op] = None
            reached.update(op.outputs)
    return found


def _stacked(b: Builder, values: list[Value]) -> Steps:
    rows = [row_of(value) for value in values]
    if rows[0] is not None and (steps := rows[0].steps).length == len(rows):
        in_order = [Row(steps, position) for position in range(len(rows))]
        if rows in (in_order, in_order[::-1]):
            return steps if rows == in_order else steps.backward(b)
    return Steps(b.stack(values), 0)
