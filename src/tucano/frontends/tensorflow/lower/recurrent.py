"""TensorFlow's block cells. For their gradients, they give every gate as a result too."""

from __future__ import annotations

from typing import NamedTuple

from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import Value
from tucano.lib.loops import collect
from tucano.lib.recurrent import clipped, with_peephole
from tucano.lib.sizes import as_size, dims_of
from tucano.ops import Builder


@decomposes("GRUBlockCell")
def gru_cell(
    b: Builder,
    x: Value,
    hidden: Value,
    gate_weights: Value,
    candidate_weights: Value,
    gate_bias: Value,
    candidate_bias: Value,
) -> list[Value]:
    gates = b.sigmoid(b.matmul(b.concat([x, hidden], 1), gate_weights) + gate_bias)
    reset_gate, update_gate = b.split(gates, 2, 1)
    joined = b.concat([x, hidden * reset_gate], 1)
    candidate = b.tanh(b.matmul(joined, candidate_weights) + candidate_bias)
    return [reset_gate, update_gate, candidate, update_gate * (hidden - candidate) + candidate]


class _LstmResults(NamedTuple):
    input_gate: Value
    cell: Value
    forget_gate: Value
    output_gate: Value
    candidate: Value
    squashed_cell: Value
    hidden: Value


@decomposes("LSTMBlockCell")
def lstm_cell(
    b: Builder,
    x: Value,
    cell: Value,
    hidden: Value,
    *parameters: Value,
    op: str,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> _LstmResults:
    weights, *peepholes, bias = parameters
    input_peephole, forget_peephole, output_peephole = peepholes if use_peephole else [None] * 3
    sums = b.split(b.matmul(b.concat([x, hidden], 1), weights) + bias, 4, 1)
    if op == "BlockLSTMV2":
        input_sum, forget_sum, candidate_sum, output_sum = sums
    else:
        input_sum, candidate_sum, forget_sum, output_sum = sums
    input_sum = with_peephole(input_sum, cell, input_peephole)
    forget_sum = with_peephole(forget_sum, cell, forget_peephole)
    input_gate, forget_gate = b.sigmoid(input_sum), b.sigmoid(forget_sum + forget_bias)
    candidate = b.tanh(candidate_sum)
    cell = clipped(b, input_gate * candidate + forget_gate * cell, cell_clip)
    output_gate = b.sigmoid(with_peephole(output_sum, cell, output_peephole))
    squashed = b.tanh(cell)
    hidden = output_gate * squashed
    return _LstmResults(input_gate, cell, forget_gate, output_gate, candidate, squashed, hidden)


@decomposes("BlockLSTM", "BlockLSTMV2")
def lstm_sequence(
    b: Builder,
    length: Value,
    xs: Value,
    cell: Value,
    hidden: Value,
    *parameters: Value,
    op: str,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float = 0.0,
) -> list[Value]:
    def step(t: Value, cell: Value, hidden: Value) -> tuple[list[Value], list[Value]]:
        results = lstm_cell(
            b,
            b.gather(xs, t),
            cell,
            hidden,
            *parameters,
            op=op,
            forget_bias=forget_bias,
            cell_clip=cell_clip,
            use_peephole=use_peephole,
        )
        return list(results), [results.cell, results.hidden]

    blank = b.fill([dims_of(b, xs, 3)[0], *dims_of(b, hidden, 2)], 0, hidden.dtype)
    blanks = [blank] * len(_LstmResults._fields)
    return collect(b, as_size(b, length), step, blanks, [cell, hidden], unrolled=4)
