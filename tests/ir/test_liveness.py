import numpy as np

from tests.support import build_model
from tucano.ir.liveness import Liveness


def _build(b, x, unused):
    first, _ = b.split(b.exp(x), 2)
    return first * first + 1, x


def test_lifetimes_run_from_the_definition_to_the_last_read():
    liveness = Liveness(build_model(_build, np.zeros(4), np.zeros(4)).main)
    assert liveness.end == 5
    expected = [(0, 5), (0, 0), (1, 2), (2, 3), (2, 2), (3, 4), (4, 5)]
    assert list(liveness.lifetimes.values()) == expected


def test_each_value_ends_once_and_outputs_never():
    graph = build_model(_build, np.zeros(4), np.zeros(4)).main
    exp, split, mul, _ = graph
    ending = [Liveness(graph).ending_at(op) for op in graph]
    assert ending == [[], [exp.output, split.outputs[1]], [split.output], [mul.output]]
