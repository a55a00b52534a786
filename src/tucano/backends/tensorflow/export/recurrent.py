"""The nodes for LSTM, RNN and SVDF: MatMuls in a loop over tensor lists, with rounding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from tucano import ops
from tucano.backends.tensorflow.export.nodes import node
from tucano.backends.tensorflow.export.real_values import RealValues
from tucano.decompose.recurrent import (
    Direction,
    activate,
    basic_lstm,
    directions,
    gate_sums,
    normalized,
    peepholes,
    svdf_step,
)
from tucano.errors import UnsupportedError
from tucano.ir import DType, Quantization, Symbol, TensorType, Value
from tucano.lib.recurrent import Function, Gates, clipped, lstm_step, rnn_step
from tucano.ops import Builder
from tucano.ops.enums import Activation
from tucano.ops.recurrent import Cell, LstmBase, RnnBase

Results: TypeAlias = tuple[list[Value], dict[Value, Value]]
# From the inputs and the states of one time, to the new states with the output first.
_Step: TypeAlias = Callable[[list[Value], list[Value]], list[Value]]

_LIST = TensorType(DType.VARIANT, ())
# What the integer LSTM kernel holds the argument of a gate's nonlinearity in.
_GATE = TensorType(DType.INT16, None, Quantization(2**-12))


class Rounding(NamedTuple):
    """`states` has the stored type of each quantized state among an op's operands."""

    real: RealValues
    states: dict[Value, TensorType]

    def to(self, b: Builder, x: Value, type: TensorType | None) -> Value:
        return x if type is None else self.real.rounded(b, x, type)

    def like(self, b: Builder, x: Value, state: Value) -> Value:
        return self.to(b, x, self.states.get(state))


def cell_nodes(b: Builder, op: Cell, rounding: Rounding) -> Results:
    """The op's results, and the new value of each operand that it updates."""
    if isinstance(op, ops.Svdf):
        return _svdf(b, op, rounding)
    if isinstance(op, ops.Lstm) and (results := basic_lstm(b, op)):
        return results, {}
    assert isinstance(op, LstmBase | RnnBase)
    passes = directions(op)
    if isinstance(op, LstmBase):
        steps = [_lstm(b, op, direction, rounding) for direction in passes]
    else:
        steps = [_rnn(b, op, direction, rounding) for direction in passes]
    results, updates = [], dict[Value, Value]()
    for direction, step in zip(passes, steps, strict=True):
        if isinstance(op, ops.Lstm | ops.Rnn):
            states = step(direction.inputs, direction.states)
            result = states[0]
        else:
            result, states = _over_time(b, direction, step, op.attributes["time_major"])
        results.append(result)
        updates.update(zip(direction.states, states, strict=True))
    return [b.concat(results, -1)] if op.attributes.get("merge_outputs") else results, updates


def _over_time(
    b: Builder, direction: Direction, step: _Step, time_major: bool
) -> tuple[Value, list[Value]]:
    """The loop has the form that Keras gives it: tensor lists, time first."""
    time_axis = 0 if time_major else 1
    if direction.inputs[0].dims(3)[time_axis] == 1:
        rows = [b.squeeze(x, time_axis) for x in direction.inputs]
        states = step(rows, direction.states)
        return b.expand_dims(states[0], time_axis), states

    inputs = [x if time_major else b.transpose(x, [1, 0, 2]) for x in direction.inputs]
    inputs = [b.reverse(x, 0) if direction.is_backward else x for x in inputs]
    steps, row = b.scalar(b.dim(inputs[0], 0)), direction.states[0].type
    lists = [node(b, "TensorListFromTensor", [x, _sizes(b, x.shape[1:])], _LIST) for x in inputs]
    sizes = _sizes(b, direction.states[0].shape)
    empty = node(b, "TensorListReserve", [sizes, steps], _LIST, element_dtype=row.dtype)

    def body(time: Value, outputs: Value, *states: Value) -> list[Value]:
        rows = [
            node(
                b,
                "TensorListGetItem",
                [items, time, _sizes(b, x.shape[1:])],
                x.type.with_shape(x.shape[1:]),
            )
            for items, x in zip(lists, inputs, strict=True)
        ]
        new = step(rows, list(states))
        return [time + 1, node(b, "TensorListSetItem", [outputs, time, new[0]], _LIST), *new]

    initial = [b.constant(0), empty, *direction.states]
    _, outputs, *states = b.while_loop(lambda time, *_: time < steps, body, initial)
    length = inputs[0].shape[0]
    stacked = row.with_shape((length, *direction.states[0].shape))
    count = -1 if isinstance(length, Symbol) else length
    result = node(b, "TensorListStack", [outputs, sizes], stacked, num_elements=count)
    result = b.reverse(result, 0) if direction.is_backward else result
    return result if time_major else b.transpose(result, [1, 0, 2]), states


def _sizes(b: Builder, shape: Sequence[Any]) -> Value:
    return b.vector([-1 if isinstance(size, Symbol) else size for size in shape])


def _dense(b: Builder, weights: Value) -> Callable[[Value], Value]:
    """Weights are put in TensorFlow's order here, outside any loop."""
    matrix = b.transpose(weights, [1, 0])
    units = matrix.shape[1]
    return lambda x: node(b, "MatMul", [x, matrix], x.type.with_shape((x.dims(2)[0], units)))


def _biased(b: Builder, x: Value, bias: Value | None) -> Value:
    return x if bias is None else node(b, "BiasAdd", [x, bias], x.type)


def _rnn(b: Builder, op: RnnBase, direction: Direction, rounding: Rounding) -> _Step:
    first, *others = (_dense(b, weights) for (weights,) in direction.weights)
    recurrent = _dense(b, direction.recurrent_weights[0])
    activation = partial(activate, b, activation=op.activation)
    (bias,), (h,) = direction.biases or (), direction.states

    def step(rows: list[Value], states: list[Value]) -> list[Value]:
        driven = _biased(b, first(rows[0]), bias)
        for layer, row in zip(others, rows[1:], strict=True):
            driven = driven + layer(row)
        return [rounding.like(b, rnn_step(driven, states[0], recurrent, activation), h)]

    return step


def _gate_sums(
    b: Builder,
    matrices: list[Sequence[Value]],
    biases: Sequence[Value | None],
    saturations: Sequence[Callable[[Value], Value]],
) -> Callable[[list[Value]], list[Value]]:
    """For each gate, the sum of every row times its matrix for that gate, plus the bias.

    An integer kernel saturates after each term.
    """
    count = len(biases)
    # One wide product is faster, but weights that have a range each must stay apart.
    constant = all(w.constant is not None and w.rank == 2 for gates in matrices for w in gates)
    if constant and not saturations:
        present = [bias for bias in biases if bias is not None]
        matrices = [[b.concat(gates)] for gates in matrices]
        biases = [b.concat(present) if present else None]
    layers = [[_dense(b, w) if w.rank == 2 else w.__mul__ for w in gates] for gates in matrices]

    def total(gate: int, rows: list[Value]) -> Value:
        first, *rest = (gates[gate](row) for gates, row in zip(layers, rows, strict=True))
        if not saturations:
            return _biased(b, sum(rest, first), biases[gate])
        saturate = saturations[gate]
        return reduce(lambda x, y: saturate(x + y), rest, saturate(_biased(b, first, biases[gate])))

    def sums(rows: list[Value]) -> list[Value]:
        totals = [total(gate, rows) for gate in range(len(biases))]
        return totals if len(totals) == count else b.split(totals[0], count, 1)

    return sums


def _inner_types(op: LstmBase) -> tuple[Sequence[TensorType | None], TensorType | None]:
    """Where an integer LSTM holds the sum of each gate, and the output before its projection."""
    if len(op.intermediates) != 5:
        raise UnsupportedError("only the integer LSTM with 16-bit gates can be exported")
    *gates, hidden = (type if type.quantization else None for type in op.intermediates)
    return gates if any(op.cell.norms) else [_GATE] * 4, hidden


def _lstm(b: Builder, op: LstmBase, direction: Direction, rounding: Rounding) -> _Step:
    cell, count = direction.cell, len(direction.recurrent_weights)
    assert cell is not None
    is_integer = cell.c in rounding.states
    gate_types, hidden_type = _inner_types(op) if is_integer else ([None] * 4, None)
    # The integer kernel has no other.
    activation = Activation.TANH if is_integer else op.activation
    saturations = [partial(rounding.to, b, type=type) for type in gate_types[-count:] if is_integer]
    matrices = [*direction.weights, direction.recurrent_weights]
    sums = _gate_sums(b, matrices, direction.biases or [None] * count, saturations)
    project = cell.projection and _dense(b, cell.projection)

    def finish(
        peephole: Value | None, type: TensorType | None, norm: Value | None, bias: Value, z: Value
    ) -> Value:
        """A gate's sum, from after its peephole until before its activation."""
        if peephole is not None:
            z = rounding.to(b, z, type)
        if norm is None:
            return z
        z = _biased(b, normalized(b, z) * norm, bias)
        return rounding.to(b, z, _GATE if is_integer else None)

    gates = zip(peepholes(cell), gate_types, cell.norms, cell.biases, strict=True)
    normalizers: Gates[Function | None] = Gates(*(partial(finish, *gate) for gate in gates))

    def step(rows: list[Value], states: list[Value]) -> list[Value]:
        h, c = states
        h, c = lstm_step(
            b,
            gate_sums(sums([*rows, h])),
            c,
            gate_activation=b.sigmoid,
            activation=partial(activate, b, activation=activation),
            peepholes=peepholes(cell),
            normalizers=normalizers,
            cell_clip=op.cell_clip,
            round_cell=partial(rounding.like, b, state=cell.c),
        )
        if project:
            h = _biased(b, project(rounding.to(b, h, hidden_type)), cell.projection_bias)
            h = clipped(b, h, op.proj_clip)
        return [rounding.like(b, h, cell.h), c]

    return step


def _svdf(b: Builder, op: ops.Svdf, rounding: Rounding) -> Results:
    newest = rounding.like(b, _dense(b, op.weights)(op.x), op.memory)
    y, memory = svdf_step(b, op, op.memory, newest)
    # The integer kernel insists on a RELU, and leaves it to the range of its result.
    activation = Activation.NONE if op.memory in rounding.states else op.activation
    return [activate(b, _biased(b, y, op.bias), activation)], {op.memory: memory}
