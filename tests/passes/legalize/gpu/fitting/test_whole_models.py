"""The GPU target as users meet it: shapes, sources, what stays on the CPU, and the default."""

import numpy as np
import pytest

import tucano
from tests.support.arrays import assert_close, random_array
from tests.support.compiled import check_compiled, needs_gpu
from tests.support.gpu_target import check_on_cpu, check_on_gpu, fitted, left_inside
from tests.support.lite import interpreter, invoke, lite_ops, run_tflite, to_tflite
from tests.support.models import build_model, evaluate, op_counts
from tests.support.stages import prepare_tflite
from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType, Quantization
from tucano.targets.gpu import GPU
from tucano.targets.gpu_runtime import GpuRuntime
from tucano.targets.partition import taken_parts

X, WEIGHTS = random_array((2, 4), low=-1, high=1), random_array((4, 4), seed=1, low=-1, high=1)
IDS = np.int32([[1, 3, 0]])


def _encoder(b, ids):
    x = b.gather(b.constant(WEIGHTS), ids)
    for _ in range(20):
        x = b.tanh(b.matmul(x, WEIGHTS))
    return x[:, 0]


def _parts(model):
    return taken_parts(model.main, set(filter(GPU.refusal, model.main)))


def test_a_tflite_with_an_open_batch():
    source = to_tflite(build_model(_encoder, IDS, open_axes=[0]))
    result = tucano.convert(source, target_runtime="gpu")
    assert any("fixed at 1" in notice for notice in result.notices)
    assert "STRIDED_SLICE" not in lite_ops(result.data)
    assert_close(run_tflite(result.data, [IDS]), run_tflite(source, [IDS]))


def test_another_open_size_is_refused_with_the_flag_to_add():
    source = to_tflite(build_model(_encoder, IDS, open_axes=[0, 1]))
    with pytest.raises(UnsupportedError, match=r"'in0': \(1,SIZE\)"):
        tucano.convert(source, target_runtime="gpu")
    assert tucano.convert(source, target_runtime="gpu", inputs={"in0": [1, 3]}).data


def test_each_signature_is_fitted():
    model, other = (build_model(_encoder, IDS, open_axes=[0]) for _ in range(2))
    model.signatures.append(other.signatures[0]._replace(key="other"))
    prepare_tflite(model, GpuRuntime())
    assert not any(map(GPU.objection, model.ops()))


def test_reshapes_that_are_all_it_takes_are_made_by_default():
    model = build_model(_encoder, IDS)
    expected = evaluate(model, [IDS])
    prepare_tflite(model)
    assert not GPU.left_out(model.main)
    check_on_cpu(model, [IDS], expected)


def test_they_are_not_made_for_a_model_that_needs_more():
    model = build_model(lambda b, ids: b.add(ops.LogSoftmax(_encoder(b, ids))), IDS)
    prepare_tflite(model)
    assert "RESHAPE" not in op_counts(model)


def _with_state(b, x):
    """Each layer reads a variable of its own, writes it, and reads it again."""
    with b.nested() as start:
        for name in "ab":
            b.add_all(ops.AssignVariable(b.add(ops.VarHandle(name)), b.constant(X)))
    b.add_all(ops.CallOnce(start.graph))
    for handle in [b.add(ops.VarHandle(name)) for name in "ab"]:
        x = b.tanh(b.matmul(x, WEIGHTS) + b.add(ops.ReadVariable(handle, x.type)))
        b.add_all(ops.AssignVariable(handle, x))
        x = b.matmul(b.add(ops.ReadVariable(handle, x.type)), WEIGHTS)
    return x


def test_variables_are_read_at_the_start_and_written_at_the_end():
    source, model = to_tflite(build_model(_with_state, X)), build_model(_with_state, X)
    assert len(_parts(model)) == 3
    prepare_tflite(model, GpuRuntime())
    assert len(_parts(model)) == 1
    before, after = interpreter(source), interpreter(to_tflite(model))
    for _ in range(3):
        assert_close(invoke(after, [X]), invoke(before, [X]))


@needs_gpu
@pytest.mark.thorough
def test_the_accelerator_keeps_that_state():
    model = build_model(_with_state, X)
    before = interpreter(to_tflite(model))
    expected = [invoke(before, [X]) for _ in range(3)]
    prepare_tflite(model, GpuRuntime())
    check_compiled(to_tflite(model), [[X]] * 3, expected, gpu=True)


def test_only_the_drawing_of_random_numbers_stays_in_a_branch():
    def dropout(b, x, is_training):
        y = b.matmul(x, WEIGHTS)
        noise = ops.RandomUniform(b.vector([2, 4]), 1, 2)
        (y,) = b.cond(is_training, lambda: [y * b.add(noise)], lambda: [y])
        return b.matmul(y, WEIGHTS)

    source, model = (build_model(dropout, X, np.array(True)) for _ in range(2))
    prepare_tflite(model, GpuRuntime())
    assert list(left_inside(model)) == ["IF"] and len(_parts(model)) == 1
    before, after = interpreter(to_tflite(source)), interpreter(to_tflite(model))
    for flag in True, False, True:
        assert_close(invoke(after, [X, np.array(flag)]), invoke(before, [X, np.array(flag)]))


def test_what_follows_a_suppression_is_left_as_the_cpu_likes_it():
    def detector(b, x):
        boxes = b.matmul(x, WEIGHTS)
        limits = b.constant(2), b.constant(0.5), b.constant(-9.0)
        kept, _ = b.add_all(ops.NonMaxSuppressionV4(boxes, boxes[:, 0], *limits))
        return b.add(ops.LogSoftmax(b.gather(boxes, kept)))

    model, expected = fitted(detector, X)
    assert "LOG_SOFTMAX" in op_counts(model) and "STRIDED_SLICE" not in op_counts(model)
    check_on_cpu(model, [X], expected)


def _huge(b, x):
    """The second layer gives millions, of which the last norm leaves nothing."""

    def norm(y):
        return y * b.rsqrt(b.mean(b.square(y), -1, True) + 1e-6)

    hidden = b.add(ops.Gelu(b.matmul(norm(x), WEIGHTS * 3000) + 1))
    return norm(b.matmul(hidden, WEIGHTS * 3000))


@needs_gpu
def test_layers_beyond_float16_are_rescaled():
    model, expected = fitted(_huge, X)
    check_on_cpu(model, [X], expected)
    check_on_gpu(model, [X], expected, float16=True)


@pytest.mark.parametrize("padding", list(ops.Padding))
def test_a_long_filter_is_summed_in_blocks(padding):
    def bank(b, x):
        filters, bias = b.constant(random_array((2, 1, 150, 1)) / 50), b.constant(X[0, :2])
        return b.add(ops.Conv2D(x, filters, bias, padding, 1, 3))

    signal = random_array((1, 1, 200, 1))
    model, expected = fitted(bank, signal)
    assert op_counts(model)["CONV_2D"] == 10
    check_on_cpu(model, [signal], expected)


def test_sums_of_codes_are_refused():
    def layer(b, x):
        codes = b.constant(np.full((3, 4), 255, np.uint8), quantization=Quantization(1))
        return b.add(ops.FullyConnected(x, b.add(ops.Dequantize(codes))))

    with pytest.raises(UnsupportedError, match="8-bit codes"):
        fitted(layer, X)


@needs_gpu
def test_the_bits_of_a_float_are_not_those_of_a_float16():
    def function(b, x):
        return b.add(ops.Bitcast(b.abs(x), DType.INT32))

    inputs = [np.float32([[1, -2, 0.5, 3]])]
    model, expected = fitted(function, *inputs)
    check_on_gpu(model, inputs, expected, float16=True)
