from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import assert_close, build_model, evaluate, random_array
from tests.support.decomposed_samples import BATCH, DEPTH, UNITS, lstm_cell, state, weights
from tests.support.export import (
    add_quantized,
    check_export,
    export_graph_def,
    quantize,
    quantized_type,
    quantized_weights,
    run_graph_def,
)
from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType, TensorType
from tucano.ops.enums import Activation, LstmKernel
from tucano.ops.recurrent import LstmCell

FLAG = st.booleans()


def sequence(steps, time_major, seed=0):
    return random_array((steps, BATCH, DEPTH) if time_major else (BATCH, steps, DEPTH), seed=seed)


@given(st.tuples(FLAG, FLAG, FLAG, FLAG), FLAG, st.sampled_from([1, 3]), st.sampled_from([0, 0.5]))
def test_lstms_stream(features, time_major, steps, clip):
    def build(b, x):
        clips = {"cell_clip": clip, "proj_clip": clip}
        cells = [lstm_cell(b, *features).flat() for _ in range(2)]
        return [
            b.add(ops.SequenceLstm(x, cells[0], time_major=time_major, **clips)),
            b.add(ops.Lstm(x[0] if time_major else x[:, 0], cells[1], **clips)),
        ]

    graph_def = check_export(build, sequence(steps, time_major), calls=2)
    assert {"state_3", "next_state_3"} <= {node.name for node in graph_def.node}


@pytest.mark.parametrize("auxiliary", ["none", "weighted", "backward"])
@pytest.mark.parametrize("time_major", [False, True])
def test_both_directions(auxiliary, time_major):
    def build(b, x, more):
        more, weighted = None if auxiliary == "none" else more, auxiliary == "weighted"
        extra = [weights(b, UNITS, DEPTH, seed=50 + i) if weighted else None for i in range(8)]
        first, second = lstm_cell(b, peepholes=True), lstm_cell(b, seed=20)
        cells = [*first.flat()[:17], *second.flat()[:17], first.h, first.c, second.h, second.c]
        options = {"time_major": time_major, "merge_outputs": time_major}
        rnns = [
            value
            for seed in (1, 2)
            for value in (
                *(weights(b, *s, seed=seed) for s in ((UNITS, DEPTH), (UNITS, UNITS), (UNITS,))),
                state(b, UNITS),
            )
        ]
        return [
            *b.add_all(ops.BidirectionalSequenceLstm(x, [*cells, more, *extra], **options)),
            *b.add_all(ops.BidirectionalSequenceRnn.create([x, *rnns, more, *extra[:2]], options)),
        ]

    check_export(build, sequence(3, time_major), sequence(3, time_major, 1), calls=2)


@pytest.mark.parametrize("activation", list(Activation))
def test_rnns_and_svdf(activation):
    def build(b, x):
        cell = weights(b, UNITS, DEPTH), weights(b, UNITS, UNITS), weights(b, UNITS)
        svdf = weights(b, 2 * UNITS, DEPTH), weights(b, 2 * UNITS, 3), weights(b, UNITS)
        return [
            b.add(ops.SequenceRnn(x, *cell, state(b, UNITS), activation)),
            b.add(ops.Rnn(x[:, 0], *cell, state(b, UNITS), activation)),
            b.add(ops.Svdf(x[:, 0], *svdf, state(b, 6 * UNITS), 2, activation)),
        ]

    check_export(build, sequence(3, False), calls=4)


def test_basic_lstm():
    def build(b, x, h, c):
        parameters = [h, weights(b, 4 * UNITS, DEPTH + UNITS), weights(b, 4 * UNITS), c]
        return b.add_all(ops.Lstm(x, parameters, kernel_type=LstmKernel.BASIC))[:2]

    states = [random_array((BATCH, UNITS), seed=seed) for seed in (1, 2)]
    inputs = [random_array((BATCH, DEPTH)), *states]
    expected = evaluate(model := build_model(build, *inputs), inputs)
    assert_close(next(run_graph_def(export_graph_def(model), [inputs], 2)), expected)


def test_state_that_is_reset_is_no_input():
    def build(b, x):
        cell = lstm_cell(b)._replace(**{name: state(b, UNITS, persistent=False) for name in "hc"})
        for op in b.graph:
            if op.persistent:
                b.graph.erase(op)
        return b.add(ops.SequenceLstm(x, cell.flat()))

    graph_def = check_export(build, sequence(5, False), calls=2, open_axes=[1])
    assert [node.name for node in graph_def.node if "Placeholder" in node.op] == ["in0"]


def test_state_inside_a_branch_is_refused():
    def build(b, x):
        def branch():
            cell = weights(b, UNITS, DEPTH), weights(b, UNITS, UNITS), weights(b, UNITS)
            return [b.add(ops.Rnn(x, *cell, state(b, UNITS)))]

        return b.cond(b.sum(x) < 100, branch, lambda: [b.fill([BATCH, UNITS], x[0, 0])])

    with pytest.raises(UnsupportedError, match="recurrent state in a subgraph"):
        check_export(build, random_array((BATCH, DEPTH)))


@pytest.mark.parametrize("weight_scale", [0.004, 0.05])
def test_integer_lstm_saturates_as_its_kernel(weight_scale):
    def build(b, x):
        hidden, seeds = quantized_type(1 / 128, 3), count()

        def gates(shape, scale, dtype=DType.INT8):
            return [
                quantized_weights(b, shape, scale, dtype=dtype, seed=next(seeds)) for _ in range(4)
            ]

        cell = LstmCell(
            *(gates((UNITS, DEPTH), weight_scale), gates((UNITS, UNITS), weight_scale), [None] * 3),
            *(gates((UNITS,), weight_scale / 32, DType.INT32), None, None, state(b, UNITS, hidden)),
            *(state(b, UNITS, quantized_type(2**-11, 0, DType.INT16)), [None] * 4),
        )
        inner = (*[TensorType(DType.FLOAT32, (0,))] * 4, hidden.with_shape([0]))
        lstm = ops.SequenceLstm(
            quantize(b, x, quantized_type(1 / 32)), cell.flat(), intermediates=inner
        )
        return add_quantized(b, lstm, hidden)

    check_export(build, sequence(2, False), calls=2)


def test_integer_svdf():
    def build(b, x):
        memory = state(b, 3 * UNITS, quantized_type(0.001, 0, DType.INT16))
        svdf = ops.Svdf(
            quantize(b, x, quantized_type(1 / 32, 5)),
            quantized_weights(b, (UNITS, DEPTH), 0.01),
            quantized_weights(b, (UNITS, 3), 0.0005, dtype=DType.INT16),
            quantized_weights(b, (UNITS,), 0.0005 * 0.001, dtype=DType.INT32),
            *(memory, 1, Activation.RELU),
        )
        return add_quantized(b, svdf, quantized_type(0.05, -10))

    check_export(build, random_array((BATCH, DEPTH)), calls=4)
