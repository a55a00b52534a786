"""TensorFlow's fused recurrent cells, and greedy CTC decoding."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes, tf_op
from tucano.ir import DType, Value
from tucano.lib.axes import first_along, pad_axis
from tucano.lib.loops import collect
from tucano.lib.sizes import as_size, dims_of, larger
from tucano.ops import Builder


@decomposes("GRUBlockCell")
def gru_cell(
    b: Builder, x: Value, h: Value, w_gates: Value, w_new: Value, b_gates: Value, b_new: Value
) -> list[Value]:
    reset, update = b.split(b.sigmoid(b.matmul(b.concat([x, h], 1), w_gates) + b_gates), 2, 1)
    new = b.tanh(b.matmul(b.concat([x, h * reset], 1), w_new) + b_new)
    return [reset, update, new, update * (h - new) + new]


@decomposes("LSTMBlockCell")
def lstm_cell(
    b: Builder,
    x: Value,
    cell: Value,
    h: Value,
    weights: Value,
    peep_input: Value,
    peep_forget: Value,
    peep_output: Value,
    bias: Value,
    *,
    op: str,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> list[Value]:
    i, new, f, o = b.split(b.matmul(b.concat([x, h], 1), weights) + bias, 4, 1)
    if op == "BlockLSTMV2":
        new, f = f, new
    if use_peephole:
        i, f = i + cell * peep_input, f + cell * peep_forget
    i, f, new = b.sigmoid(i), b.sigmoid(f + forget_bias), b.tanh(new)
    cell = i * new + f * cell
    if cell_clip > 0:
        cell = b.clip(cell, -cell_clip, cell_clip)
    o, squashed = b.sigmoid(o + cell * peep_output if use_peephole else o), b.tanh(cell)
    return [i, cell, f, o, new, squashed, o * squashed]


@decomposes("BlockLSTM", "BlockLSTMV2")
def lstm_sequence(
    b: Builder,
    length: Value,
    xs: Value,
    cell: Value,
    h: Value,
    *parameters: Value,
    op: str,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float = 0.0,
) -> list[Value]:
    def step(t: Value, cell: Value, h: Value) -> tuple[list[Value], list[Value]]:
        results = lstm_cell(
            b,
            *(b.gather(xs, t), cell, h, *parameters),
            op=op,
            forget_bias=forget_bias,
            cell_clip=cell_clip,
            use_peephole=use_peephole,
        )
        return results, [results[1], results[6]]

    blank = b.fill([dims_of(b, xs, 3)[0], *dims_of(b, h, 2)], 0, h.dtype)
    return collect(b, as_size(b, length), step, [blank] * 7, [cell, h], unrolled=4)


@decomposes("CTCGreedyDecoder")
def ctc_greedy(
    b: Builder, logits: Value, lengths: Value, *, merge_repeated: bool, blank_index: int
) -> list[Value]:
    steps, batch, classes = dims_of(b, logits, 3)
    best = b.transpose(b.add(ops.ArgMax(logits, b.constant(2))), [1, 0])
    running = b.range(steps) < lengths[:, None]
    emitted = running & b.not_equal(best, blank_index + (classes if blank_index < 0 else 0))
    if merge_repeated:
        emitted &= b.not_equal(best, first_along(b, pad_axis(b, best, 1, 1, 0, -1), 1, steps))

    marks, at = b.cast(emitted, DType.INT32), b.add(ops.Where(emitted))
    places = b.add(ops.Cumsum(marks, b.constant(1), exclusive=True))
    labels, columns = (b.cast(tf_op(b, "GatherNd", t, at), DType.INT64) for t in (best, places))
    shape = b.vector([batch, larger(b, b.max(b.sum(marks, 1)), 0)])
    scores = b.select(running, b.transpose(b.max(logits, 2), [1, 0]), 0)
    return [
        b.stack([at[:, 0], columns], 1),
        labels,
        b.cast(shape, DType.INT64),
        -b.sum(scores, 1, keep_dims=True),
    ]
