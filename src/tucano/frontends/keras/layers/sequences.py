"""Runs a cell over a sequence: masks, directions, and state that lasts between calls."""

from __future__ import annotations

from collections.abc import Sequence

from tucano import ops
from tucano.errors import UsageError
from tucano.frontends.keras.arguments import counted
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.layers.cells import Cell
from tucano.ir import TensorType, Value
from tucano.ops import Builder


def scan(
    c: Call,
    cell: Cell,
    x: Value,
    initial: Sequence[Value],
    mask: Value | None,
    *,
    zeroes_masked: bool,
    in_place: bool,
) -> list[Value]:
    """The output and the last states. `x` is batch-major.

    Going backward, the outputs come in the order in which they are made, unless `in_place`.
    """
    b, config = c.b, c.layer.config
    batch, length = b.dim(x, 0), b.dim(x, 1)
    backward, whole = config.get("go_backwards"), config.get("return_sequences")
    variables = _variables(c, cell, x) if config.get("stateful") else []
    states = list(initial) or [b.add(ops.ReadVariable(*variable)) for variable in variables]
    is_unrolled = isinstance(length, int) and (config.get("unroll") or length == 1)
    # Unrolled, Keras zeroes the outputs afterwards, by a mask that it has not turned round.
    zeroes_later = zeroes_masked and is_unrolled and backward and whole
    zeroes_masked = zeroes_masked and not zeroes_later
    # A masked step repeats the output before it, which is the state unless that began elsewhere.
    repeats_output = mask is not None and (not whole if zeroes_masked else bool(states))
    if c.tracer.standalone and c.version < (2, 3) and not config.get("unroll"):
        repeats_output = False  # it gives the state, wherever that began
    blanks = [b.fill([batch, *shape], 0, c.dtype) for shape in cell.shapes]
    states = [c.real(state) for state in states] or blanks
    counted("states", states, len(blanks))
    carried = [*states, blanks[cell.output]] if repeats_output else states

    def counts(time: Value | int, y: Value) -> Value:
        assert mask is not None
        return b.expand_dims(b.gather(mask, time, 1), *[1] * (y.rank - mask.rank + 1))

    def advance(time: Value, carried: Sequence[Value]) -> tuple[Value, list[Value]]:
        before = carried[: len(states)]
        y, after = cell.step(b.gather(x, time, 1), before)
        if mask is None:
            return y, after
        real = counts(time, y)
        after = [b.select(real, new, old) for new, old in zip(after, before, strict=True)]
        if zeroes_masked or repeats_output:
            y = b.select(real, y, 0 if zeroes_masked else carried[-1])
            return y, [*after, y] if repeats_output else after
        return after[cell.output], after

    if is_unrolled and isinstance(length, int):
        outputs = []
        for time in range(length)[:: -1 if backward else 1]:
            y, carried = advance(b.constant(time), carried)
            outputs.append(
                b.select(counts(length - 1 - time, y), y, 0) if zeroes_later and mask else y
            )
        sequence = b.stack(outputs[:: -1 if backward and in_place else 1], 1) if whole else None
    else:

        def body(trip: Value, *values: Value) -> list[Value]:
            time = (length - 1) - trip if backward else trip
            y, after = advance(time, values[: len(carried)])
            if whole:
                begin = b.vector([0, time if in_place else trip, *[0] * (y.rank - 1)])
                after.append(b.add(ops.DynamicUpdateSlice(values[-1], y[:, None], begin)))
            return [trip + 1, *after]

        room = [b.fill([batch, length, *cell.shapes[cell.output]], 0, c.dtype)] if whole else []
        results = b.while_loop(lambda i, *_: i < length, body, [b.constant(0), *carried, *room])
        carried, sequence = results[1 : len(carried) + 1], results[-1] if whole else None

    for (handle, _), state in zip(variables, carried, strict=False):
        b.add_all(ops.AssignVariable(handle, state))
    return [sequence or carried[-1 if repeats_output else cell.output], *carried[: len(states)]]


def _variables(c: Call, cell: Cell, x: Value) -> list[tuple[Value, TensorType]]:
    """The handles and types of a stateful layer's states, which start at zero."""
    variables, known = [], c.tracer.states
    for index, shape in enumerate(cell.shapes):
        sizes = [size for size in (x.shape[0], *shape) if isinstance(size, int)]
        if len(sizes) <= len(shape):
            raise UsageError("a stateful layer needs a fixed shape", "Give it with --input.")
        if (c.layer, index) not in known:
            name = known[c.layer, index] = f"{c.layer.name}/state_{len(known)}"
            first = Builder(c.tracer.initializer)
            first.origins = c.b.origins
            zeros = first.fill(sizes, 0, c.dtype)
            first.add_all(ops.AssignVariable(first.add(ops.VarHandle(name)), zeros))
        handle = c.b.add(ops.VarHandle(known[c.layer, index]))
        variables.append((handle, TensorType(c.dtype, tuple(sizes))))
    return variables
