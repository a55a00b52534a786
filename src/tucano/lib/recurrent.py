"""One step of the recurrent cells.

A step takes its input already weighted and biased, since a caller may do that for all times in
one product, or by a convolution.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from tucano.ir import Value
from tucano.ops import Builder

T = TypeVar("T")
Function: TypeAlias = Callable[[Value], Value]


class Gates(NamedTuple, Generic[T]):
    """Something for each gate of an LSTM, and for the candidate that the input gate lets in."""

    input: T
    forget: T
    candidate: T
    output: T


_NONE = Gates(None, None, None, None)


def clipped(b: Builder, x: Value, limit: float) -> Value:
    """Within plus and minus `limit`. A limit that is not positive stands for none."""
    return b.clip(x, -limit, limit) if limit > 0 else x


def with_peephole(total: Value, cell: Value, peephole: Value | None) -> Value:
    """A gate's sum, with its view of the cell state if it has weights for one."""
    return total if peephole is None else total + cell * peephole


def rnn_step(driven: Value, hidden: Value, recurrent: Function, activation: Function) -> Value:
    """The next hidden state. `recurrent` multiplies a state by the recurrent weights."""
    return activation(driven + recurrent(hidden))


def lstm_step(
    b: Builder,
    sums: Gates[Value] | Gates[Value | None],
    cell: Value,
    *,
    gate_activation: Function,
    activation: Function,
    peepholes: Gates[Value | None] | Gates[None] = _NONE,
    normalizers: Gates[Function | None] | Gates[None] = _NONE,
    cell_clip: float = 0.0,
    round_cell: Function | None = None,
    input_gate_first: bool = False,
) -> tuple[Value, Value]:
    """The next hidden state, before any projection, and the next cell state.

    `sums` has each gate's weighted input and hidden state. Without one for the input gate, that
    is coupled: one minus the forget gate. A normalizer takes a gate's sum after the peephole and
    before the activation. `round_cell` gives the cell state as it will be stored.
    `input_gate_first` changes only the order of the ops.
    """
    by_gate = Gates(*zip(sums, peepholes, normalizers, strict=True))

    def argument(gate: tuple[Value | None, Value | None, Function | None], cell: Value) -> Value:
        total, peephole, normalize = gate
        assert total is not None, "only the input gate can do without a sum"
        total = with_peephole(total, cell, peephole)
        return normalize(total) if normalize else total

    def admit(input_gate: Value | None = None) -> Value:
        input_gate = input_gate or gate_activation(argument(by_gate.input, cell))
        return input_gate * activation(argument(by_gate.candidate, cell))

    is_coupled = sums.input is None
    admitted = admit() if input_gate_first and not is_coupled else None
    forget_gate = gate_activation(argument(by_gate.forget, cell))
    kept = forget_gate * cell
    admitted = admitted or admit(1 - forget_gate if is_coupled else None)
    cell = clipped(b, kept + admitted, cell_clip)
    if round_cell:
        cell = round_cell(cell)
    output_gate = gate_activation(argument(by_gate.output, cell))
    return output_gate * activation(cell), cell


def gru_step(
    b: Builder,
    driven: Value,
    hidden: Value,
    recurrent_weights: Value,
    recurrent_bias: Value | None = None,
    *,
    reset_after: bool,
    gate_activation: Function,
    activation: Function,
    seen: Sequence[Value] = (),
) -> Value:
    """The next hidden state.

    The columns of `driven` and of the weights are the update gate's, the reset gate's and the
    candidate's. With `reset_after`, the reset gate scales the weighted hidden state, and not the
    state itself; only then is there a `recurrent_bias`. Under dropout, `seen` has the hidden state
    as each of the three sees it.
    """
    driven_update, driven_reset, driven_candidate = b.split(driven, 3, 1)
    gate_columns = 2 * b.dim(recurrent_weights, 0)

    def recall(weights: Value, gates: int) -> Value:
        if not seen:
            return b.matmul(hidden, weights)
        parts = zip(seen, b.split(weights, gates, 1), strict=False)
        return b.concat([b.matmul(*pair) for pair in parts], 1)

    if reset_after:
        recalled = recall(recurrent_weights, 3)
        if recurrent_bias is not None:
            recalled += recurrent_bias
        recalled_update, recalled_reset, recalled_candidate = b.split(recalled, 3, 1)
    else:
        recalled = recall(recurrent_weights[:, :gate_columns], 2)
        recalled_update, recalled_reset = b.split(recalled, 2, 1)
    update_gate = gate_activation(driven_update + recalled_update)
    reset_gate = gate_activation(driven_reset + recalled_reset)
    if reset_after:
        recalled_candidate = reset_gate * recalled_candidate
    else:
        recalled_candidate = b.matmul(
            reset_gate * (seen[2] if seen else hidden), recurrent_weights[:, gate_columns:]
        )
    kept = update_gate * hidden
    return kept + (1 - update_gate) * activation(driven_candidate + recalled_candidate)
