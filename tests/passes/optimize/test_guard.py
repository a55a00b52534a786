import numpy as np

from tests.support import build_model, op_counts, random_array, run_tflite, to_tflite
from tests.support.rules import check_optimized, dense, integers, weights
from tucano import ops
from tucano.ir import DerivedTensor, DType, Quantization, TensorType
from tucano.passes.optimize import optimize
from tucano.targets.litert import LiteRT
from tucano.targets.registry import find_target
from tucano.targets.tensorflow import TensorFlow

X = (3, 4)


def hard_swish(b, x):
    return x * b.relu6(x + 3) / 6


def skipped(model):
    return [note.message for note in model.notes if note.kind == "skipped"]


def test_only_allowed_ops_are_created():
    assert check_optimized(hard_swish, X) == {"HARD_SWISH": 1}
    model = build_model(hard_swish, random_array(X))
    optimize(model, find_target("1.14"))
    assert op_counts(model) == {"ADD": 1, "MUL": 1, "DIV": 1}
    assert skipped(model) == ["recognize gated activation: the target runtime lacks HARD_SWISH"]


def test_tensorflow_gets_no_op_that_it_lacks():
    assert "HARD_SWISH" not in check_optimized(hard_swish, X, target=TensorFlow())


def test_no_op_is_created_for_a_type_that_its_kernel_lacks():
    x = integers(*X).astype(np.int64)
    counts = check_optimized(lambda b, x, y: (d := x - y) * d, x, x * 2)
    assert counts == {"SUB": 1, "MUL": 1}


def test_no_op_broadcasts_above_the_portable_rank():
    def function(b, x, y):
        return x < b.broadcast_to(y, x.shape)

    assert "BROADCAST_TO" in check_optimized(function, (2, 2, 2, 2, 2), (2, 1))
    assert "BROADCAST_TO" not in check_optimized(function, (2, 2, 2, 2), (2, 1))


def test_quantized_results_stay_bit_for_bit():
    def function(b, x):
        scaled = b.relu(dense(b, x) * weights(4))
        q = b.add(ops.Quantize(scaled), TensorType(DType.INT8, X, Quantization(0.01, -3)))
        flat = b.reshape(b.reshape(b.transpose(b.transpose(q, [1, 0]), [1, 0]), [2, 6]), [-1])
        return b.add(ops.Relu(flat), TensorType(DType.INT8, (12,), Quantization(0.02, 1)))

    x = random_array(X)
    model = build_model(function, x)
    (expected,) = run_tflite(to_tflite(model), [x])
    optimize(model, LiteRT())
    assert [op.name for op in model.main] == [
        "FULLY_CONNECTED",
        "MUL",
        "QUANTIZE",
        "RESHAPE",
        "RELU",
    ]
    np.testing.assert_array_equal(run_tflite(to_tflite(model), [x])[0], expected)


def test_compressed_weights_stay_as_they_are_stored():
    def function(b, x):
        half = b.add(ops.Dequantize(b.constant(weights(4, 4).astype(np.float16))))
        small = b.constant(integers(4, 4).astype(np.int8), quantization=Quantization(0.01))
        return [b.add(ops.FullyConnected(x, stored)) * 2 for stored in (half, small)]

    assert check_optimized(function, X) == {"DEQUANTIZE": 1, "FULLY_CONNECTED": 2, "MUL": 2}


def test_large_weights_are_scaled_without_being_read():
    def unreadable():
        raise AssertionError("the weights were read")

    def function(b, x):
        matrix = b.constant(DerivedTensor(DType.FLOAT32, (300, 400), unreadable))
        return b.relu(b.matmul(x * 2, matrix) * weights(400) + weights(400))

    model = build_model(function, random_array((2, 300)))
    optimize(model, LiteRT())
    assert op_counts(model) == {"FULLY_CONNECTED": 1}


def test_reads_of_a_state_before_and_after_its_update_stay_apart():
    def function(b, x):
        state = b.add(ops.StateTensor(TensorType(DType.FLOAT32, X)))
        before = b.tanh(state)
        parameters = map(b.constant, (weights(4, 4), weights(4, 4), weights(4)))
        y = b.add(ops.Rnn(x, *parameters, state))
        return [before, y, b.tanh(state)]

    model = build_model(function, random_array(X))
    optimize(model, LiteRT())
    assert op_counts(model)["TANH"] == 2


def test_weights_that_an_embedding_shares_are_not_scaled():
    def function(b, ids):
        table = weights(50, 4)
        return b.matmul(b.tanh(b.gather(b.constant(table), ids)) * weights(4), table.T) + 1

    counts = check_optimized(function, np.int32([3, 7]))
    assert counts == {"GATHER": 1, "TANH": 1, "MUL": 1, "FULLY_CONNECTED": 1}
