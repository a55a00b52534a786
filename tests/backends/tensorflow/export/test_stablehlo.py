import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import assert_close, build_model, evaluate, random_array, run_tflite, to_tflite
from tests.support.decomposed_samples import COMBINERS, X, region
from tests.support.export import check_export
from tucano import ops
from tucano.ir import DType, TensorType
from tucano.ops.opaque import opaque_class

SMALL = st.integers(1, 2)
TRIPLES = st.tuples(SMALL, SMALL, SMALL)
EDGES = st.tuples(*[st.integers(-1, 2)] * 3)


def check(build, *inputs):
    """Holds the export and the classes' own evaluation to the interpreter."""
    model = build_model(build, *inputs)
    assert_close(evaluate(model, inputs), run_tflite(to_tflite(model), inputs))
    check_export(build, *inputs)


def test_elementwise():
    def build(b, x, ints):
        shifts, flags = b.abs(b.reverse(ints, 0)), (x > 0, x < 1)
        return [
            *(b.add(op(x, 1 - x)) for op in COMBINERS),
            *(
                b.add(op(ints, shifts))
                for op in (*COMBINERS, ops.StableHloAnd, ops.StableHloShiftLeft)
            ),
            b.add(ops.StableHloAnd(*flags)),
        ]

    check(build, X, random_array((7,), "int32", low=-20, high=20))


@given(TRIPLES, EDGES, EDGES)
def test_dilate_and_pad(rates, lows, highs):
    def build(b, x, given_rates):
        filler, gaps = b.constant(0.5), tuple(rate - 1 for rate in rates)
        return [
            b.add(ops.Dilate(x, b.constant(rates), filler)),
            b.add(ops.Dilate(x, given_rates, filler)),
            b.add(ops.StableHloPad(x, filler, lows, highs, gaps)),
        ]

    check(build, X, np.array(rates, "int32"))


@given(TRIPLES, TRIPLES, TRIPLES, TRIPLES, st.sampled_from(COMBINERS))
def test_reduce_window(sizes, strides, rates, base_rates, combiner):
    def build(b, x):
        initial, padding = b.constant(0.5), (1, 0, -1, 2, 0, 0)
        window = [b.constant(vector, DType.INT64) for vector in (sizes, strides, rates)]
        body = region(b, combiner)
        return [
            *(b.add(ops.ReduceWindow(x, initial, *window, function)) for function in range(1, 5)),
            b.add(
                ops.StableHloReduceWindow(
                    x, initial, body, sizes, strides, base_rates, rates, padding
                )
            ),
        ]

    check(build, X)


def test_gather():
    def build(b, x, indices):
        return [
            b.add(ops.StableHloGather(x, indices, (0, 3), (0,), (1, 0), 2, (1, 2, 3))),
            b.add(ops.StableHloGather(x, indices, (2, 3), (1,), (2, 1), 2, (2, 1, 2))),
            b.add(ops.StableHloGather(x, indices, (1, 2, 3), (), (0, 1, 2), 0, (2, 2, 2))),
            b.add(ops.StableHloGather(x, indices, (3, 4), (0,), (0,), 3, (1, 6, 3))),
        ]

    check(build, X, random_array((3, 4, 2), "int32", low=-1, high=8))


@pytest.mark.parametrize("combiner", [None, *COMBINERS])
def test_scatter(combiner):
    def build(b, x, indices, updates):
        body = region(b, combiner)
        return b.add(ops.StableHloScatter(x, indices, updates, body, (0, 3), (0,), (1, 0), 2))

    check(build, X, random_array((3, 4, 2), "int32", low=-1, high=6), random_array((2, 3, 4, 3)))


@pytest.mark.parametrize(("algorithm", "length"), [(0, 2), (1, 3), (2, 2)])
def test_random_bits(algorithm, length):
    def build(b, state):
        types = TensorType(DType.UINT32, (7,)), TensorType(DType.INT64, (3, 3))
        generators = [ops.StableHloRngBitGenerator(state, type, algorithm) for type in types]
        return [result for op in generators for result in b.add_all(op)]

    check_export(build, np.array([2**63 + 12345, 2**32 - 2, 99][:length], "uint64"))


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 3])
def test_case(index):
    def build(b, index, x):
        branches = [b.trace(lambda x, k=k: [x * k], [x.type]).graph for k in (2, 3, 4)]
        options = "StablehloCaseOptions", (("branch_subgraph_indices", (0, 1, 2)),)
        graphs = {f"subgraph_{i}": graph for i, graph in enumerate(branches)}
        return b.add(opaque_class(3)([index, x], (x.type,), "STABLEHLO_CASE", *options, **graphs))

    check_export(build, np.int32(index), X)
