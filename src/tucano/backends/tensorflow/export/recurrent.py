"""LSTM, RNN and SVDF as matrix products, in a loop over time where there is more than one step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from tucano import ops
from tucano.backends.tensorflow.export.nodes import node
from tucano.backends.tensorflow.export.real_values import RealValues
from tucano.errors import UnsupportedError
from tucano.ir import DType, Quantization, Symbol, TensorType, Value
from tucano.ops import Builder
from tucano.ops.enums import Activation, LstmKernel
from tucano.ops.recurrent import Cell, LstmBase, LstmCell, RnnBase

Results: TypeAlias = tuple[list[Value], dict[Value, Value]]

_LAYER_NORM_EPSILON = 1e-8
_LIST = TensorType(DType.VARIANT, ())
# What the integer LSTM kernel holds the argument of a gate's nonlinearity in.
_GATE = TensorType(DType.INT16, None, Quantization(2**-12))


class Rounding(NamedTuple):
    """`states` has the stored type of each quantized state among an op's operands."""

    real: RealValues
    states: dict[Value, TensorType]

    def to(self, b: Builder, x: Value, grid: TensorType | None) -> Value:
        return x if grid is None else self.real.rounded(b, x, grid)

    def like(self, b: Builder, x: Value, state: Value) -> Value:
        return self.to(b, x, self.states.get(state))


class _Direction(NamedTuple):
    """`step` takes the inputs and the states of one time, and gives new states, output first."""

    inputs: list[Value]
    states: list[Value]
    step: Callable[[list[Value], list[Value]], list[Value]]


def decompose(b: Builder, op: Cell, rounding: Rounding) -> Results:
    """The op's results, and the new value of each operand that it updates."""
    if isinstance(op, ops.Svdf):
        return _svdf(b, op, rounding)
    if isinstance(op, ops.Lstm) and op.kernel_type is LstmKernel.BASIC:
        return _basic_lstm(b, op), {}
    assert isinstance(op, LstmBase | RnnBase)
    directions = _lstms(b, op, rounding) if isinstance(op, LstmBase) else _rnns(b, op, rounding)
    results, updates = [], dict[Value, Value]()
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


def _rnns(b: Builder, op: RnnBase, rounding: Rounding) -> list[_Direction]:
    def direction(
        fed: list[tuple[Value, Value]], recurrent: Value, bias: Value, h: Value
    ) -> _Direction:
        layers, feedback = [_dense(b, weights) for _, weights in fed], _dense(b, recurrent)

        def step(rows: list[Value], states: list[Value]) -> list[Value]:
            total = _biased(b, layers[0](rows[0]), bias)
            for layer, row in zip([*layers[1:], feedback], [*rows[1:], *states], strict=True):
                total = total + layer(row)
            return [rounding.like(b, _activate(b, total, op.activation), h)]

        return _Direction([x for x, _ in fed], [h], step)

    if not isinstance(op, ops.BidirectionalSequenceRnn):
        return [direction([(op.x, op.weights)], op.recurrent_weights, op.bias, op.h)]
    p: list[Any] = op.inputs[1:]
    # With the batch first, the kernel overlooks an auxiliary input that has no weights.
    auxiliary = op.auxiliary if op.time_major or op.auxiliary_weights else None
    return [
        direction(_fed(op.x, auxiliary, p[4 * i], p[9 + i], i == 1), *p[4 * i + 1 : 4 * i + 4])
        for i in (0, 1)
    ]


def _lstms(b: Builder, op: LstmBase, rounding: Rounding) -> list[_Direction]:
    if not isinstance(op, ops.BidirectionalSequenceLstm):
        return [_lstm(b, op, op.cell, [(op.x, op.cell.weights)], rounding)]
    p, directions = [*op.parameters, *[None] * 9], []
    for i, cell in enumerate(op.cells(p)):
        extra = p[39 + 4 * i : 43 + 4 * i]
        fed = _fed(op.x, p[38], cell.weights, None if extra[1] is None else extra, i == 1)
        directions.append(_lstm(b, op, cell, fed, rounding))
    return directions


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


def _inner_grids(op: LstmBase, normalized: bool) -> list[TensorType | None]:
    """Where an integer LSTM holds the sum of each gate, and the output before its projection."""
    if len(op.intermediates) != 5:
        raise UnsupportedError("only the integer LSTM with 16-bit gates can be exported")
    *gates, hidden = (type if type.quantization else None for type in op.intermediates)
    return [*(gates if normalized else [_GATE] * 4), hidden]


def _lstm(
    b: Builder,
    op: LstmBase,
    cell: LstmCell[Any],
    fed: list[tuple[Value, Sequence[Value]]],
    rounding: Rounding,
) -> _Direction:
    first = int(cell.weights[0] is None)  # coupled: the input gate is one minus the forget gate
    normalized, integer = cell.norms[1] is not None, cell.c in rounding.states
    grids = _inner_grids(op, normalized) if integer else [None] * 5
    # The integer kernel has no other.
    activation = Activation.TANH if integer else op.activation
    matrices = [gates[first:] for gates in (*(w for _, w in fed), cell.recurrent_weights)]
    biases = [None] * 4 if normalized else cell.biases
    saturations = [partial(rounding.to, b, grid=grid) for grid in grids[first:4] if integer]
    sums = _gate_sums(b, matrices, biases[first:], saturations)
    project = cell.projection and _dense(b, cell.projection)

    def step(rows: list[Value], states: list[Value]) -> list[Value]:
        h, c = states
        totals = dict(enumerate(sums([*rows, h]), first))

        def gate(index: int, peephole: Value | None, c: Value) -> Value:
            z = totals[index]
            if peephole is not None:
                z = rounding.to(b, z + c * peephole, grids[index])
            if normalized:
                z = z - b.mean(z, 1, True)
                z = z * b.rsqrt(b.mean(b.square(z), 1, True) + _LAYER_NORM_EPSILON)
                z = _biased(b, z * cell.norms[index], cell.biases[index])
                z = rounding.to(b, z, _GATE if integer else None)
            return z

        forget = b.sigmoid(gate(1, cell.peepholes[1], c))
        admit = 1 - forget if first else b.sigmoid(gate(0, cell.peepholes[0], c))
        c = forget * c + admit * _activate(b, gate(2, None, c), activation)
        c = rounding.like(b, _clipped(b, c, op.cell_clip), cell.c)
        h = b.sigmoid(gate(3, cell.peepholes[2], c)) * _activate(b, c, activation)
        if project:
            h = _biased(b, project(rounding.to(b, h, grids[4])), cell.projection_bias)
            h = _clipped(b, h, op.proj_clip)
        return [rounding.like(b, h, cell.h), c]

    return _Direction([x for x, _ in fed], [cell.h, cell.c], step)


def _basic_lstm(b: Builder, op: ops.Lstm) -> list[Value]:
    x, h, weights, bias, c = op.operands
    joined = b.concat([x, h], -1)
    gates = b.add(ops.FullyConnected(joined, weights, bias, keep_num_dims=True))
    admit, candidate, forget, emit = b.split(gates, 4, -1)
    c = b.sigmoid(admit) * b.tanh(candidate) + b.sigmoid(forget) * c
    return [b.sigmoid(emit) * b.tanh(c), c, joined, gates][: len(op.outputs)]


def _svdf(b: Builder, op: ops.Svdf, rounding: Rounding) -> Results:
    filters, length = b.dims(op.time_weights)
    older = b.reshape(op.memory, [-1, filters, length])[:, :, 1:]
    newest = rounding.like(b, _dense(b, op.weights)(op.x), op.memory)
    memory = b.concat([older, b.expand_dims(newest, 2)], 2)
    products = b.reshape(memory * op.time_weights, [-1, filters // op.rank, op.rank * length])
    # The integer kernel insists on a RELU, and leaves it to the range of its result.
    activation = Activation.NONE if op.memory in rounding.states else op.activation
    y = _activate(b, _biased(b, b.sum(products, 2), op.bias), activation)
    return [y], {op.memory: b.reshape(memory, b.dims(op.memory))}
