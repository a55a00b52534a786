import numpy as np

from tests.support import build_model, op_counts, random_array
from tests.support.rules import check_optimized, weights
from tucano import ops
from tucano.ir import DType, Quantization, TensorType
from tucano.passes.optimize import optimize
from tucano.targets.litert import LiteRT

X = (3, 4)


def test_equal_chains_are_computed_once():
    def function(b, x, y):
        return b.sum(b.tanh(x * y) + weights(4), 0) / b.sum(weights(4) + b.tanh(y * x), 0)

    assert set(check_optimized(function, X, X).values()) == {1}


def test_ops_that_differ_in_any_respect_stay_apart():
    def function(b, x, y):
        return [x - y, y - x, b.sum(x, 0), b.sum(x, 0, True), b.sum(x, 1), x * 2, x * 3]

    assert check_optimized(function, X, X) == {"SUB": 2, "SUM": 3, "MUL": 2}


def test_random_numbers_and_reads_are_not_shared():
    def function(b, x):
        handle = b.add(ops.VarHandle("v"))
        before = b.add(ops.ReadVariable(handle, x.type))
        b.add_all(ops.AssignVariable(b.add(ops.VarHandle("v")), x))
        after = b.add(ops.ReadVariable(handle, x.type))
        return [before, after, *(b.add(ops.RandomUniform(b.vector([2]))) for _ in range(2))]

    model = build_model(function, random_array(X))
    optimize(model, LiteRT())
    assert [op.name for op in model.main] == [
        "VAR_HANDLE",
        "READ_VARIABLE",
        "ASSIGN_VARIABLE",
        "READ_VARIABLE",
        *["RANDOM_UNIFORM"] * 2,
    ]


def test_quantizers_to_different_scales_are_not_shared():
    def function(b, x):
        types = [TensorType(DType.INT8, X, Quantization(scale)) for scale in (0.1, 0.2, 0.1)]
        return [b.add(ops.Quantize(x), type) for type in types]

    model = build_model(function, random_array(X))
    optimize(model, LiteRT())
    assert op_counts(model) == {"QUANTIZE": 2}


def test_equal_sizes_are_computed_once_however_they_are_written():
    def function(b, x):
        return [b.dim(x, 0) * 2, b.dim(b.concat([x, x]), 0)]

    assert check_optimized(function, X, open_axes=[0]) == {"SHAPE": 1, "STRIDED_SLICE": 1, "MUL": 1}


def test_integers_that_may_wrap_around_are_not_taken_for_sizes():
    def function(b, x):
        return b.cast(b.cast(x, DType.INT32), DType.INT64)

    assert check_optimized(function, np.int64([1, 2**40])) == {"CAST": 2}


def test_empty_results_are_constants():
    assert not check_optimized(lambda b, x: b.tanh(x[:0]), X)


def test_sizes_of_equal_tensors_that_have_symbols_of_their_own():
    def function(b, x):
        first, second = (b.add(ops.Where(x > 0)) for _ in range(2))
        sizes = [b.dim(first, 0), b.dim(second, 0), b.dim(b.concat([second, second], 1), 0)]
        return [size * factor for factor, size in enumerate(sizes, 2)]

    assert check_optimized(function, X)["STRIDED_SLICE"] == 1
