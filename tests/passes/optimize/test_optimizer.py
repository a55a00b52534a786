import os

import pytest

from tests.support import assert_close, build_model, evaluate, op_counts
from tests.support.random_graphs import Backend, RandomGraph, random_inputs
from tests.support.rules import check_optimized, conv, dense, weights
from tucano import ops
from tucano.passes.optimize import optimize
from tucano.targets.litert import LiteRT
from tucano.targets.tensorflow import TensorFlow

GRAPHS = 25 * int(os.environ.get("TUCANO_EXAMPLES", "6"))


def check_random_graph(seed):
    inputs = random_inputs(seed)
    model = build_model(
        lambda b, *xs: RandomGraph(Backend(b), seed).build(xs, 3 + seed % 10),
        *inputs,
        open_axes=[0] * (seed % 3 == 1),
    )
    model.main.remove_dead_ops()
    expected, before = evaluate(model, inputs), op_counts(model).total()
    optimize(model, TensorFlow() if seed % 7 == 0 else LiteRT())
    assert_close(evaluate(model, inputs), expected, 1e-4)
    assert op_counts(model).total() <= before


@pytest.mark.parametrize("first", range(0, GRAPHS, 25))
def test_random_graphs_keep_their_values_and_never_grow(first):
    for seed in range(first, first + 25):
        check_random_graph(seed)


def test_layer_norm_ends_in_the_next_layer():
    def block(b, x):
        mean = b.mean(x, -1, True)
        scale = b.rsqrt(b.mean(b.square(x - mean), -1, True) + 1e-3) * (1 + weights(6) / 5)
        return dense(b, x * scale + (-mean * scale + weights(6, seed=1) / 5))

    counts = check_optimized(block, (2, 3, 6), open_axes=[0, 1])
    assert (counts["MUL"], counts["ADD"], counts.total()) == (1, 1, 8)


def test_subgraphs_are_optimized():
    def function(b, x):
        return b.cond(b.sum(x) > 0, lambda: [b.relu(dense(b, x) + 1)], lambda: [x * 1])

    assert check_optimized(function, (3, 4)) == {
        "SUM": 1,
        "GREATER": 1,
        "IF": 1,
        "FULLY_CONNECTED": 1,
    }


@pytest.mark.parametrize("open_axes", [[0], [0, 1]])
def test_pooled_sequences_need_no_reshape_between_layers(open_axes):
    def network(b, x):
        for _ in range(2):
            x = b.squeeze(conv(b, x[:, None], (1, 3)), 1)
            x = b.squeeze(b.add(ops.MaxPool2D(x[:, :, None], 2, 1, stride_h=2)), 2)
        return x

    assert check_optimized(network, (2, 14, 3), open_axes=open_axes).total() == 6
