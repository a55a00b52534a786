"""Loops that are recurrent layers: fused where that is exact, else left with less to do."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Effect, Op, TensorType, Value
from tucano.ops import Builder
from tucano.passes.optimize.loops.cells import OPEN_BATCH, Fusion, Step, fuse, match_step
from tucano.passes.optimize.loops.forms import Block, is_dense, is_linear, pieces, width
from tucano.passes.optimize.loops.loop import Loop
from tucano.passes.optimize.loops.rows import Steps, is_zero, row_of, unshaped
from tucano.rewrite import Rule, Skip, rule

_OTHER_CELL = "it is no plain LSTM or RNN: the fused ops have no mask, and there is none for a GRU"


class _Sequences:
    """For values of a loop's body, the sequences of what they are on each trip."""

    def __init__(self, b: Builder, loop: Loop) -> None:
        self.b, self.loop = b, loop
        self.found: dict[Value, Steps] = {}

    def of(self, value: Value) -> Steps | None:
        if value not in self.found and (sweep := self.loop.reads(value)) is not None:
            self.found[value] = sweep.steps
            if sweep.backward:
                self.found[value] = sweep.steps.untransposed().backward(self.b)
        return self.found.get(value)

    def follow(self, op: Op) -> None:
        """Apply an op that treats each step alike to the whole sequences."""
        if not (is_dense(op) or (op.elementwise and width(op.output))):
            return
        computed = {
            x: self.of(x)
            for x in op.operands
            if x.constant is None or (not is_dense(op) and x.rank > 1)
        }
        whole = {x: steps.along(self.b, 0) for x, steps in computed.items() if steps and width(x)}
        if computed and len(whole) == len(computed):
            attributes = op.attributes | ({"keep_num_dims": True} if is_dense(op) else {})
            twin = op.create([x and whole.get(x, x) for x in op.inputs], attributes)
            self.found[op.output] = Steps(self.b.add(twin), 0)


def _states(loop: Loop, step: Step, variable: int) -> list[int] | None:
    """The variables that carry the step's state, if it does feed itself."""
    if loop.now[variable] not in step.sources:
        return None
    if step.c is None:
        return [variable]
    carriers = (i for i in loop.varying if loop.now[i] is step.previous_c)
    return next(([variable, i] for i in carriers if loop.next[i] is step.c), None)


def _fuse_layer(sequences: _Sequences, step: Step, states: list[int]) -> Skip | None:
    loop, previous_h = sequences.loop, sequences.loop.now[states[0]]
    if step.h.type.static_shape is None:
        return Skip(OPEN_BATCH)
    if not all(is_zero(loop.first[i]) for i in states):
        return Skip("the fused op takes no initial state")
    sources = [x for x in step.sources if x is not previous_h]
    inputs = {x: steps for x in sources if (steps := sequences.of(x))}
    if not 0 < len(inputs) == len(sources):
        return Skip("the loop does not take each step of a sequence in turn")
    sequences.found[step.h] = fuse(sequences.b, step, previous_h, inputs)
    return None


def _result(sequences: _Sequences, variable: int) -> Value | None:
    b, loop = sequences.b, sequences.loop
    if (filled := loop.fills(variable)) is not None:
        sweep, item = filled
        if (steps := sequences.of(item)) is None:
            return None
        return (steps.backward(b) if sweep.backward else steps).along(b, sweep.steps.axis)
    if loop.counting and variable == loop.counting.variable:
        return loop.counting.limits[0] if loop.surely_runs else None
    after = loop.next[variable]
    if (steps := sequences.of(unshaped(after))) is None or after.type.static_shape is None:
        return None
    return b.reshape(steps.last(b), after.type.static_shape)


def _fused_results(b: Builder, op: ops.While, fusion: Fusion) -> list[Value] | Skip | None:
    loop = Loop(op)
    layers: dict[Value, tuple[Step, list[int]]] = {}
    for i in loop.varying:
        if (step := match_step(loop.next[i])) and (states := _states(loop, step, i)):
            layers[step.h] = step, states
    if not layers:
        operands = (x for dense in loop.body if is_dense(dense) for x, _ in pieces(dense.data))
        return Skip(_OTHER_CELL) if any(map(row_of, operands)) else None
    for step, _ in layers.values():
        if cause := fusion.objection(step):
            return Skip(cause)
    if op.effect is not Effect.NONE:
        return Skip("the loop uses variables or random numbers")
    sequences = _Sequences(b, loop)
    for inner in loop.body:
        if inner.output not in layers:
            sequences.follow(inner)
        elif skip := _fuse_layer(sequences, *layers[inner.output]):
            return skip
    results = list(op.xs)
    for i in loop.varying:
        if op.outputs[i].uses:
            if (result := _result(sequences, i)) is None:
                return Skip("the fused op gives h alone, and no cell state or other result")
            results[i] = result
    return results


def _gathers_step(loop: Loop, value: Value) -> ops.Gather | None:
    """The op that takes this matrix out of an outer sequence, if one does."""
    op = value.producer
    if not isinstance(op, ops.Gather) or (row := row_of(value)) is None or row.steps.axis > 1:
        return None
    sequence = loop.invariants.get(op.x)
    return op if sequence and len(sequence.type.shape or ()) == op.x.rank == 3 else None


def _new_invariant(loop: Loop, type: TensorType) -> Value:
    """The body's name for a value that the caller is to append to the loop's operands."""
    loop.test.add_input(type)
    loop.body.set_outputs([*loop.body.outputs, value := loop.body.add_input(type)])
    return value


def _project_early(b: Builder, loop: Loop, dense: ops.FullyConnected) -> Value | None:
    """If the layer takes a step of a sequence, apply it to all of it, and return that outer value.

    The body gets a new input for it, and reads a step of that instead.
    """
    others = dict(pieces(dense.x))
    gathers = (_gathers_step(loop, source) for source in others)
    if len(others) != len(pieces(dense.x)) or not (gather := next(filter(None, gathers), None)):
        return None
    sequence, columns = loop.invariants[gather.x], others.pop(gather.output)
    units = range(width(dense.output))
    activation = ops.Activation.NONE if others else dense.activation
    weights = Block(dense.weights, units, columns).value(b)
    projected = b.add(
        dense.replaced(x=sequence, weights=weights, activation=activation, keep_num_dims=True)
    )

    steps = _new_invariant(loop, gather.x.type.with_shape((*gather.x.shape[:2], len(units))))
    with Builder(loop.body) as inner:
        inner.move_before(dense)
        inner.origins = dense.origins
        result = inner.add(gather.replaced(x=steps))
        if others:
            rest = inner.concat(
                [Block(dense.weights, units, at).value(inner) for at in others.values()], 1
            )
            product = inner.add(ops.FullyConnected(inner.concat(list(others), 1), rest))
            result = inner.add(ops.Add(result, product, dense.activation))
    dense.output.replace_uses(result)
    return projected


@rule
def project_inputs_before_loop(b: Builder, op: ops.While) -> list[Value] | None:
    """One product for the whole sequence is faster than one for each step."""
    loop = Loop(op)
    if loop.counting is None:
        return None
    layers = [x for x in loop.body if isinstance(x, ops.FullyConnected) and is_dense(x)]
    projected = [value for dense in layers if (value := _project_early(b, loop, dense))]
    if not projected:
        return None
    loop.body.remove_dead_ops()
    return b.add_all(op.replaced(xs=[*op.xs, *projected]))[: len(op.outputs)]


@rule
def project_inputs_inside_loop(b: Builder, op: ops.While) -> list[Value] | None:
    """The reverse, for a loop that was written to a file before: a cell is known by its weights."""
    loop, sequences = Loop(op), []
    for gather in [x for x in loop.body if x.outputs and _gathers_step(loop, x.output)]:
        assert isinstance(gather, ops.Gather)
        dense = loop.invariants[gather.x].producer
        if not isinstance(dense, ops.FullyConnected) or not is_linear(dense) or dense.is_quantized:
            continue
        if dense.x.rank != 3 or any(x.constant is None for x in dense.operands[1:]):
            continue
        sequences.append(dense.x)
        with Builder(loop.body) as inner:
            inner.move_before(gather)
            inner.origins = dense.origins
            row = inner.add(gather.replaced(x=_new_invariant(loop, dense.x.type)))
            gather.output.replace_uses(inner.add(dense.replaced(x=row, keep_num_dims=False)))
        loop.body.erase(gather)
    if not sequences:
        return None
    return b.add_all(op.replaced(xs=[*op.xs, *sequences]))[: len(op.outputs)]


def rules_for(fusion: Fusion) -> list[Rule]:
    @rule
    def fuse_recurrent_loop(b: Builder, op: ops.While) -> list[Value] | None:
        """It notes a Skip itself: the driver forgets that when the next rule changes the loop."""
        if isinstance(outcome := _fused_results(b, op, fusion), Skip):
            b.note("skipped", f"fuse recurrent loop: {outcome.reason}")
            return None
        return outcome

    return [fuse_recurrent_loop, project_inputs_before_loop]
