"""One step of each recurrent cell."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tucano.errors import UnsupportedError, UsageError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, misfit
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.arguments import counted
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.layers.activations import activate
from tucano.frontends.keras.layers.recurrent_dropout import Masks, dropout_masks
from tucano.frontends.keras.registry import find_recipe, layer, with_bias
from tucano.ir import Value
from tucano.lib.recurrent import Function, Gates, gru_step, lstm_step, rnn_step
from tucano.ops import Size

# An input and the states give an output and the next states.
StepFunction: TypeAlias = Callable[[Value, Sequence[Value]], tuple[Value, list[Value]]]

CELL_SLOTS = with_bias("kernel", "recurrent_kernel")
CELL_OPTIONS = [
    *["units", "use_bias", "unit_forget_bias", "implementation", "use_cudnn"],
    *["activation", "recurrent_activation", "reset_after"],
]


class Cell(NamedTuple):
    step: StepFunction
    # Of each state, without the batch.
    shapes: list[list[Size]]
    # Which state the output is.
    output: int = 0


def slots_of_inner_cell(config: Mapping[str, Any]) -> list[str]:
    return [f"cell/{name}" for name in CELL_SLOTS(config)]


def make_cell(c: Call, x: Value, prefix: str = "") -> Cell:
    """Of a cell, or of a layer that has the weights of its own cell under `prefix`.

    The first axis of `x` is the batch.
    """
    kind = c.layer.kind.removesuffix("Cell")
    kernel, recurrent = c.weight(f"{prefix}kernel"), c.weight(f"{prefix}recurrent_kernel")
    build = {"SimpleRNN": _simple, "LSTM": _lstm, "GRU": _gru}[kind]
    masks = dropout_masks(c, x, kernel, recurrent)
    step = build(c, kernel, recurrent, c.optional(f"{prefix}bias"), masks)
    return Cell(step, _state_shapes(kind, c.b.dim(recurrent, 0)))


def _state_shapes(kind: str, units: Size) -> list[list[Size]]:
    """An LSTM has a cell state beside its hidden state."""
    return [[units], [units]] if "LSTM" in kind else [[units]]


def make_cudnn_cell(c: Call) -> Cell:
    """cuDNN keeps each gate's matrices by rows of outputs, and has two biases."""
    b, is_lstm = c.b, c.layer.kind == "CuDNNLSTM"
    gates = 4 if is_lstm else 3

    def relaid(name: str) -> Value:
        parts = b.split(c.weight(name), gates, 1)
        return b.concat([b.transpose(b.reshape(p, b.dims(p)[::-1]), [1, 0]) for p in parts], 1)

    kernel, recurrent = relaid("kernel"), relaid("recurrent_kernel")
    biases = b.reshape(c.weight("bias"), [2, -1])
    c.layer.config |= {"activation": "tanh", "recurrent_activation": "sigmoid", "reset_after": True}
    step = (
        _lstm(c, kernel, recurrent, b.sum(biases, 0), Masks())
        if is_lstm
        else _gru(c, kernel, recurrent, biases, Masks())
    )
    return Cell(step, _state_shapes(c.layer.kind, b.dim(recurrent, 0)))


def cell_of_layer(c: Call, sequence: Value) -> Cell:
    """The cell that was passed to an RNN, which may be a stack of them."""
    inner = Call(c.tracer, c.part("cell"), {})
    layers = inner.layer.parts.get("cells", [inner.layer])
    if inner.layer.composite:
        layers = [inner.layer]
    if not layers:
        raise misfit("its stack has no cells")
    for one in (x for x in layers if not x.composite):
        if not one.kind.endswith("Cell") or (recipe := find_recipe(one)) is None:
            raise UnsupportedError(f"its cell is a custom {one.kind}", EXPORT_INSTEAD)
        c.tracer.check(one, recipe)
    cells = [
        _replaced_cell(c, one) if one.composite else make_cell(Call(c.tracer, one, {}), sequence)
        for one in layers
    ]

    def step(x: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        after: list[Value] = []
        for cell in cells:
            x, own = cell.step(x, states[len(after) : len(after) + len(cell.shapes)])
            after += own
        return x, after

    shapes = [shape for cell in cells for shape in cell.shapes]
    return Cell(step, shapes, len(shapes) - len(cells[-1].shapes))


def _replaced_cell(c: Call, cell: Layer) -> Cell:
    """Its Composite takes the input and the states, and gives the output and the next states."""
    if not isinstance(units := cell.config.get("units"), int):
        cause = f"the file does not tell the sizes of the states of its {cell.kind}"
        raise UnsupportedError(cause, "Name the Composite after the RNN, to replace all of it.")

    def step(x: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        y, *after = (result.value for result in c.run(cell, [*map(Masked, [x, *states])]))
        if len(after) != len(states):
            raise UsageError(f"the Composite must give the output and {len(states)} states")
        return y, after

    return Cell(step, _state_shapes(cell.kind, units))


def _affine(
    c: Call, x: Value, masks: Sequence[Value], kernel: Value, bias: Value | None = None
) -> Value:
    """With a mask for each gate, each meets its own columns of the kernel."""
    b = c.b
    inputs = [x * mask for mask in masks] or [x]
    parts = zip(inputs, b.split(kernel, len(inputs), 1), strict=True)
    y = b.concat([b.matmul(*pair) for pair in parts], -1)
    return y + bias if bias else y


def _activation(c: Call, option: str) -> Function:
    return lambda x: activate(c, x, c.option(option, Any))


def _simple(
    c: Call, kernel: Value, recurrent: Value, bias: Value | None, masks: Masks
) -> StepFunction:
    def step(x: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        driven = _affine(c, x, masks.inputs, kernel, bias)
        h = rnn_step(
            driven,
            states[0],
            lambda h: _affine(c, h, masks.states, recurrent),
            _activation(c, "activation"),
        )
        return h, [h]

    return step


def _lstm(
    c: Call, kernel: Value, recurrent: Value, bias: Value | None, masks: Masks
) -> StepFunction:
    def step(x: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        driven = _affine(c, x, masks.inputs, kernel, bias)
        gates = driven + _affine(c, states[0], masks.states, recurrent)
        return lstm_update(c, gates, states[1])

    return step


def lstm_update(c: Call, sums: Value, cell: Value) -> tuple[Value, list[Value]]:
    """The last axis of `sums` has the gates in the order of `Gates`."""
    h, cell = lstm_step(
        c.b,
        Gates(*c.b.split(sums, 4, sums.rank - 1)),
        cell,
        gate_activation=_activation(c, "recurrent_activation"),
        activation=_activation(c, "activation"),
    )
    return h, [h, cell]


def _gru(
    c: Call, kernel: Value, recurrent: Value, bias: Value | None, masks: Masks
) -> StepFunction:
    reset_after = bool(c.layer.config.get("reset_after"))
    bias, recurrent_bias = (bias[0], bias[1]) if bias and reset_after else (bias, None)

    def step(x: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        (h,) = states
        h = gru_step(
            c.b,
            _affine(c, x, masks.inputs, kernel, bias),
            h,
            recurrent,
            recurrent_bias,
            reset_after=reset_after,
            seen=[h * mask for mask in masks.states],
            gate_activation=_activation(c, "recurrent_activation"),
            activation=_activation(c, "activation"),
        )
        return h, [h]

    return step


@layer("SimpleRNNCell", "LSTMCell", "GRUCell", slots=CELL_SLOTS, ignores=CELL_OPTIONS)
def single_step(c: Call, inputs: Value, states: list[Value] | Value) -> list[Any]:
    cell, states = make_cell(c, inputs), states if isinstance(states, list) else [states]
    return list(cell.step(inputs, counted("states", states, len(cell.shapes))))


@layer("StackedRNNCells")
def stack(c: Call, inputs: Value, states: Any) -> Value:
    raise UnsupportedError("a stack of cells is called outside an RNN", EXPORT_INSTEAD)
