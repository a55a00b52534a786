"""Turns a fused recurrent layer back into a loop, which CompiledModel can load."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tucano import ops
from tucano.ir import DType, Value
from tucano.ops import Activation, Builder
from tucano.rewrite import Skip, rule

# From the weighted input of one time and the states, to the new states with the output first.
_Step = Callable[[Value, Sequence[Value]], list[Value]]


@rule
def unfuse_recurrent_layer(b: Builder, op: ops.SequenceLstm | ops.SequenceRnn) -> Value | Skip:
    """A quantized layer stays, since a loop would round differently."""
    states = [state.producer for state in op.states]
    if any(isinstance(state, ops.StateTensor) and state.persistent for state in states):
        return Skip("its state lasts between calls, and apps reset it through the Interpreter API")
    if not all(state.has_one_use for state in op.states) or op.x.type.static_shape is None:
        return Skip("its state is read elsewhere, or its shape is open")
    if any(x.dtype is not DType.FLOAT32 for x in op.operands) or not _is_plain(op):
        return Skip("it is a variant that has no loop here")
    driven, step = _rnn(b, op) if isinstance(op, ops.SequenceRnn) else _lstm(b, op)
    axis = 0 if op.time_major else 1

    def body(time: Value, sequence: Value, *before: Value) -> list[Value]:
        after = step(b.gather(driven, time, axis), before)
        begin = b.vector([time if i == axis else 0 for i in range(3)])
        written = ops.DynamicUpdateSlice(sequence, b.expand_dims(after[0], axis), begin)
        return [time + 1, b.add(written), *after]

    zeros = [b.full_like(x, 0) for x in (op.output, *op.states)]
    length = b.dim(op.x, axis)
    return b.while_loop(lambda time, *_: time < length, body, [b.constant(0), *zeros])[1]


def _is_plain(op: ops.SequenceLstm | ops.SequenceRnn) -> bool:
    if op.activation is Activation.SIGN_BIT:
        return False
    if isinstance(op, ops.SequenceRnn):
        return True
    cell = op.cell
    return not (op.diagonal_recurrent_tensors or any(cell.norms)) and all(cell.weights)


def _dense(b: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return b.add(ops.FullyConnected(x, weights, bias, keep_num_dims=x.rank != 2))


def _rnn(b: Builder, op: ops.SequenceRnn) -> tuple[Value, _Step]:
    def step(driven: Value, states: Sequence[Value]) -> list[Value]:
        return [b.activate(driven + _dense(b, states[0], op.recurrent_weights), op.activation)]

    return _dense(b, op.x, op.weights, op.bias), step


def _lstm(b: Builder, op: ops.SequenceLstm) -> tuple[Value, _Step]:
    cell = op.cell
    recurrent = b.concat(cell.recurrent_weights)

    def gate(total: Value, peephole: Value | None, c: Value) -> Value:
        return b.sigmoid(total if peephole is None else total + peephole * c)

    def clipped(x: Value, limit: float) -> Value:
        return b.clip(x, -limit, limit) if limit > 0 else x

    def step(driven: Value, states: Sequence[Value]) -> list[Value]:
        h, c = states
        inputs, forget, candidate, outputs = b.split(driven + _dense(b, h, recurrent), 4, 1)
        admitted = gate(inputs, cell.peepholes[0], c) * b.activate(candidate, op.activation)
        c = clipped(gate(forget, cell.peepholes[1], c) * c + admitted, op.cell_clip)
        h = gate(outputs, cell.peepholes[2], c) * b.activate(c, op.activation)
        if cell.projection is not None:
            h = clipped(_dense(b, h, cell.projection, cell.projection_bias), op.proj_clip)
        return [h, c]

    return _dense(b, op.x, b.concat(cell.weights), b.concat(cell.biases)), step
