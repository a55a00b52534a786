"""The ops that have no operand of one type to vary."""

import numpy as np
import pytest

from tests.support import assert_close, build_model, evaluate, random_array
from tests.support.kernels import run_kernels
from tests.support.lite import interpreter, invoke, to_tflite
from tests.support.op_samples import draw
from tucano import ops
from tucano.evaluate import Evaluator
from tucano.ir import DType, Quantization


@pytest.mark.parametrize(
    ("dtype", "quantization"),
    [
        (DType.INT8, Quantization(0.03, -7)),
        (DType.UINT8, Quantization(0.02, 100)),
        (DType.INT16, Quantization(2**-14)),
        (DType.INT8, Quantization([0.01, 0.02, 0.05], axis=1)),
    ],
)
def test_quantize_and_dequantize(dtype, quantization):
    def build(b, x):
        quantized = b.add(ops.Quantize(x), x.type.with_dtype(dtype, quantization))
        return quantized, b.add(ops.Dequantize(quantized))

    x = random_array((5, 3))
    model = build_model(build, x)
    for outputs in run_kernels(model, [x]):
        assert_close(outputs, evaluate(model, [x]))


def _check_calls(model, inputs):
    lite, evaluator = interpreter(to_tflite(model)), Evaluator()
    for _ in range(3):
        assert_close(invoke(lite, inputs), evaluator.run(model.main, inputs))


@pytest.mark.parametrize(
    "kind",
    [ops.Lstm, ops.SequenceLstm, ops.Rnn, ops.SequenceRnn, ops.BidirectionalSequenceRnn, ops.Svdf],
)
def test_cells_remember_between_calls(kind):
    d = draw(kind, DType.FLOAT32, seed=1)
    _check_calls(d.model, d.arrays)


def test_variables_and_tables():
    def initialize(b):
        b.add_all(ops.AssignVariable(b.add(ops.VarHandle("total")), b.constant([1.0, 2.0])))
        words, numbers = b.constant([b"a", b"bc"], DType.STRING), b.constant([4, 5], DType.INT64)
        b.add_all(ops.HashtableImport(table(b), words, numbers))
        return []

    def table(b):
        return b.add(ops.Hashtable(1, DType.STRING, DType.INT64))

    def build(b, x, words):
        b.add_all(ops.CallOnce(b.trace(lambda: initialize(b), []).graph))
        handle = b.add(ops.VarHandle("total"))
        total = b.add(ops.ReadVariable(handle, x.type)) + x
        b.add_all(ops.AssignVariable(handle, total))
        found = b.add(ops.HashtableFind(table(b), words, b.constant([-1], DType.INT64)))
        return total, found, b.add(ops.HashtableSize(table(b)))

    inputs = [random_array((2,)), np.array([b"bc", b"x", b"a"], object)]
    _check_calls(build_model(build, *inputs), inputs)


def test_random_ops_have_the_same_distributions():
    def build(b, logits):
        shape = b.constant([100, 100])
        draws = ops.RandomUniform(shape, 1, 2), ops.RandomStandardNormal(shape, 1, 2)
        return [*map(b.add, draws), b.add(ops.Multinomial(logits, b.constant(10000), 1, 2))]

    logits = np.float32([[0, 1, 2]])
    model = build_model(build, logits)
    for got, want in zip(run_kernels(model, [logits])[0], evaluate(model, [logits]), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert [got.mean(), got.std()] == pytest.approx([want.mean(), want.std()], abs=0.05)
