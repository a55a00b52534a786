"""LSTM, RNN and SVDF as matrix products, in a loop over time where there is more than one step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tucano import ops
from tucano.ir import DType, Symbol, TensorType, Value
from tucano.ops import Builder
from tucano.ops.enums import Activation, LstmKernel
from tucano.ops.recurrent import Cell, LstmBase, LstmCell, RnnBase
from tucano.tf.export.nodes import node

# Puts a new state on the grid of the operand that it updates.
Rounding: TypeAlias = Callable[[Builder, Value, Value], Value]
Results: TypeAlias = tuple[list[Value], dict[Value, Value]]

_LAYER_NORM_EPSILON = 1e-8
_LIST = TensorType(DType.VARIANT, ())


class _Direction(NamedTuple):
    """`step` takes the inputs and the states of one time, and gives new states, output first."""

    inputs: list[Value]
    states: list[Value]
    step: Callable[[list[Value], list[Value]], list[Value]]


def decompose(b: Builder, op: Cell, rounded: Rounding) -> Results:
    """The op's results, and the new value of each operand that it updates."""
    if isinstance(op, ops.Svdf):
        return _svdf(b, op, rounded)
    if isinstance(op, ops.Lstm) and op.kernel_type is LstmKernel.BASIC:
        return _basic_lstm(b, op), {}
    assert isinstance(op, LstmBase | RnnBase)
    directions = _lstms(b, op, rounded) if isinstance(op, LstmBase) else _rnns(b, op, rounded)
    results, updates = [], {}
    for index, direction in enumerate(directions):
        if isinstance(op, ops.Lstm | ops.Rnn):
            states = direction.step(direction.inputs, direction.states)
            result = states[0]
        else:
            result, states = _over_time(b, direction, op.attributes["time_major"], index == 1)
        results.append(result)
        updates.update(zip(direction.states, states, strict=True))
    return [b.concat(results, -1)] if op.attributes.get("merge_outputs") else results, updates


def _over_time(
    b: Builder, direction: _Direction, time_major: bool, backward: bool
) -> tuple[Value, list[Value]]:
    """The loop has the form that Keras gives it: tensor lists, time first."""
    time_axis = 0 if time_major else 1
    if direction.inputs[0].dims(3)[time_axis] == 1:
        rows = [b.squeeze(x, time_axis) for x in direction.inputs]
        states = direction.step(rows, direction.states)
        return b.expand_dims(states[0], time_axis), states

    inputs = [x if time_major else b.transpose(x, [1, 0, 2]) for x in direction.inputs]
    inputs = [b.reverse(x, 0) if backward else x for x in inputs]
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
        new = direction.step(rows, list(states))
        return [time + 1, node(b, "TensorListSetItem", [outputs, time, new[0]], _LIST), *new]

    initial = [b.constant(0), empty, *direction.states]
    _, outputs, *states = b.while_loop(lambda time, *_: time < steps, body, initial)
    length = inputs[0].shape[0]
    stacked = row.with_shape((length, *direction.states[0].shape))
    count = -1 if isinstance(length, Symbol) else length
    result = node(b, "TensorListStack", [outputs, sizes], stacked, num_elements=count)
    result = b.reverse(result, 0) if backward else result
    return result if time_major else b.transpose(result, [1, 0, 2]), states


def _sizes(b: Builder, shape: Sequence[Any]) -> Value:
    return b.vector([-1 if isinstance(size, Symbol) else size for size in shape])


def _activate(b: Builder, x: Value, activation: Activation) -> Value:
    if activation is Activation.SIGN_BIT:
        return b.cast(b.add(ops.Bitcast(x, DType.INT32)) < 0, x.dtype)
    return b.activate(x, activation)


def _clipped(b: Builder, x: Value, limit: float) -> Value:
    return b.clip(x, -limit, limit) if limit > 0 else x


def _dense(b: Builder, weights: Value) -> Callable[[Value], Value]:
    """Weights are put in TensorFlow's order here, outside any loop."""
    matrix = b.transpose(weights, [1, 0])
    units = matrix.shape[1]
    return lambda x: node(b, "MatMul", [x, matrix], x.type.with_shape((x.dims(2)[0], units)))


def _biased(b: Builder, x: Value, bias: Value | None) -> Value:
    return x if bias is None else node(b, "BiasAdd", [x, bias], x.type)


def _fed(
    x: Value, auxiliary: Value | None, weights: Any, extra: Any, backward: bool
) -> list[tuple[Value, Any]]:
    """One direction's inputs, each with its weights. An auxiliary without any runs backward."""
    if auxiliary is not None and extra is not None:
        return [(x, weights), (auxiliary, extra)]
    return [(auxiliary if backward and auxiliary is not None else x, weights)]


def _rnns(b: Builder, op: RnnBase, rounded: Rounding) -> list[_Direction]:
    def direction(
        fed: list[tuple[Value, Value]], recurrent: Value, bias: Value, h: Value
    ) -> _Direction:
        layers, feedback = [_dense(b, weights) for _, weights in fed], _dense(b, recurrent)

        def step(rows: list[Value], states: list[Value]) -> list[Value]:
            total = _biased(b, layers[0](rows[0]), bias)
            for layer, row in zip([*layers[1:], feedback], [*rows[1:], *states], strict=True):
                total = total + layer(row)
            return [rounded(b, _activate(b, total, op.activation), h)]

        return _Direction([x for x, _ in fed], [h], step)

    if not isinstance(op, ops.BidirectionalSequenceRnn):
        return [direction([(op.x, op.weights)], op.recurrent_weights, op.bias, op.h)]
    p: list[Any] = op.inputs[1:]
    return [
        direction(_fed(op.x, op.auxiliary, p[4 * i], p[9 + i], i == 1), *p[4 * i + 1 : 4 * i + 4])
        for i in (0, 1)
    ]


def _lstms(b: Builder, op: LstmBase, rounded: Rounding) -> list[_Direction]:
    if not isinstance(op, ops.BidirectionalSequenceLstm):
        return [_lstm(b, op, op.cell, [(op.x, op.cell.weights)], rounded)]
    p, directions = [*op.parameters, *[None] * 9], []
    for i, cell in enumerate(op.cells(p)):
        extra = p[39 + 4 * i : 43 + 4 * i]
        fed = _fed(op.x, p[38], cell.weights, None if extra[1] is None else extra, i == 1)
        directions.append(_lstm(b, op, cell, fed, rounded))
    return directions


def _gate_sums(
    b: Builder, matrices: list[Sequence[Value]], biases: Sequence[Value | None]
) -> Callable[[list[Value]], list[Value]]:
    """For each gate, the sum of every row times its matrix for that gate, plus the bias."""
    count = len(biases)
    # One wide product is faster, but weights that have a range each must stay apart.
    if all(w.constant is not None and w.rank == 2 for gates in matrices for w in gates):
        present = [bias for bias in biases if bias is not None]
        matrices = [[b.concat(gates)] for gates in matrices]
        biases = [b.concat(present) if present else None]
    layers = [[_dense(b, w) if w.rank == 2 else w.__mul__ for w in gates] for gates in matrices]

    def sums(rows: list[Value]) -> list[Value]:
        totals = []
        for gate, bias in enumerate(biases):
            first, *rest = (gates[gate](row) for gates, row in zip(layers, rows, strict=True))
            totals.append(_biased(b, sum(rest, first), bias))
        return totals if len(totals) == count else b.split(totals[0], count, 1)

    return sums


def _lstm(
    b: Builder,
    op: LstmBase,
    cell: LstmCell[Any],
    fed: list[tuple[Value, Sequence[Value]]],
    rounded: Rounding,
) -> _Direction:
    first = int(cell.weights[0] is None)  # coupled: the input gate is one minus the forget gate
    normalized = cell.norms[1] is not None
    matrices = [gates[first:] for gates in (*(w for _, w in fed), cell.recurrent_weights)]
    sums = _gate_sums(b, matrices, [None] * (4 - first) if normalized else cell.biases[first:])
    project = cell.projection and _dense(b, cell.projection)

    def step(rows: list[Value], states: list[Value]) -> list[Value]:
        h, c = states
        totals = dict(enumerate(sums([*rows, h]), first))

        def gate(index: int, peephole: Value | None, c: Value) -> Value:
            z = totals[index] if peephole is None else totals[index] + c * peephole
            if normalized:
                z = z - b.mean(z, 1, True)
                z = z * b.rsqrt(b.mean(b.square(z), 1, True) + _LAYER_NORM_EPSILON)
                z = _biased(b, z * cell.norms[index], cell.biases[index])
            return z

        forget = b.sigmoid(gate(1, cell.peepholes[1], c))
        admit = 1 - forget if first else b.sigmoid(gate(0, cell.peepholes[0], c))
        c = forget * c + admit * _activate(b, gate(2, None, c), op.activation)
        c = rounded(b, _clipped(b, c, op.cell_clip), cell.c)
        h = b.sigmoid(gate(3, cell.peepholes[2], c)) * _activate(b, c, op.activation)
        if project:
            h = _clipped(b, _biased(b, project(h), cell.projection_bias), op.proj_clip)
        return [rounded(b, h, cell.h), c]

    return _Direction([x for x, _ in fed], [cell.h, cell.c], step)


def _basic_lstm(b: Builder, op: ops.Lstm) -> list[Value]:
    x, h, weights, bias, c = op.operands
    joined = b.concat([x, h], -1)
    gates = b.add(ops.FullyConnected(joined, weights, bias, keep_num_dims=True))
    admit, candidate, forget, emit = b.split(gates, 4, -1)
    c = b.sigmoid(admit) * b.tanh(candidate) + b.sigmoid(forget) * c
    return [b.sigmoid(emit) * b.tanh(c), c, joined, gates][: len(op.outputs)]


def _svdf(b: Builder, op: ops.Svdf, rounded: Rounding) -> Results:
    filters, length = b.dims(op.time_weights)
    older = b.reshape(op.memory, [-1, filters, length])[:, :, 1:]
    newest = rounded(b, _dense(b, op.weights)(op.x), op.memory)
    memory = b.concat([older, b.expand_dims(newest, 2)], 2)
    products = b.reshape(memory * op.time_weights, [-1, filters // op.rank, op.rank * length])
    y = _activate(b, _biased(b, b.sum(products, 2), op.bias), op.activation)
    return [y], {op.memory: b.reshape(memory, b.dims(op.memory))}
