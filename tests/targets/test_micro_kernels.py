"""What Micro's kernels ignore or take for granted, against the interpreter."""

import numpy as np
import pytest

import tucano
from tests.support import assert_close, build_model, lite_ops, random_array, run_tflite, to_tflite
from tests.support.op_samples import draw
from tests.support.runtimes import run_in_micro
from tests.support.samples import TYPES, lstm, weighted
from tucano import ops
from tucano.ir import DType, Quantization
from tucano.ops import Activation


def for_micro(source, **options):
    return tucano.convert(source, target_runtime="micro", **options).data


def check(model, inputs, steps=0):
    """Integers may differ by `steps`. Returns the operators."""
    source = to_tflite(model)
    expected, data = run_tflite(source, inputs), for_micro(source)
    for got, want in zip(run_in_micro(data, inputs, len(expected)), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=steps or 1e-5, rtol=0, strict=True)
    return lite_ops(data)


def check_quantized(function, kind, *shapes, steps=1):
    type = TYPES[kind]
    real = [random_array(shape, seed=i, low=-3, high=3) for i, shape in enumerate(shapes)]
    inputs = [type.quantization.quantize(x, type.dtype) for x in real]
    return check(build_model(function, *map(type.with_shape, shapes)), inputs, steps)


@pytest.mark.parametrize("activation", list(Activation)[1:4])
@pytest.mark.parametrize("cls", [ops.Add, ops.Sub, ops.Mul, ops.Div])
def test_activations_on_int32(cls, activation):
    def function(b, x, y):
        return [b.add(cls(x, y, activation)), b.add(cls(x, y[:1], activation))]

    inputs = [np.int32([-9, 1, 2, 30, 2**26 + 1]), np.int32([1, 1, -3, 2, 1])]
    check(build_model(function, *inputs), inputs)


def test_the_optimizer_leaves_no_activation_in_an_int32_sum():
    x = np.int32([-9, 1, 30])
    model = build_model(lambda b, x: b.minimum(b.maximum(x + x, 0), 6), x)
    assert check(model, [x]) == {"ADD": 1, "MAXIMUM": 1, "MINIMUM": 1}


@pytest.mark.parametrize("kind", ["q8", "qu8"])
def test_tanh_at_a_scale_of_its_own(kind):
    def function(b, x):
        quantization = Quantization(1 / 50, x.type.quantization.zero_point)
        return b.add(ops.Tanh(x), x.type.with_dtype(x.dtype, quantization))

    check_quantized(function, kind, (40,))


def test_the_tanh_of_a_hybrid_dense_layer():
    def function(b, x):
        return weighted(
            b, ops.FullyConnected, x, (4, 3), dtype=DType.INT8, activation=Activation.TANH
        )

    x = random_array((2, 3)) * 3
    source = to_tflite(build_model(function, x))
    assert_close(run_in_micro(for_micro(source), [x], 1), run_tflite(source, [x]), 0.02)


def test_a_product_that_narrows_int16():
    def function(b, x, y):
        return b.add(ops.Mul(x, y), x.type.with_dtype(DType.INT8, Quantization(2**-7)))

    type = TYPES["q16"].with_dtype(DType.INT16, Quantization(2**-15)).with_shape((40,))
    inputs = [random_array((40,), "i2", seed, -30000, 30000) for seed in (0, 1)]
    check(build_model(function, type, type), inputs, steps=1)


def test_an_int32_bias_on_int16():
    def function(b, x):
        shape = b.constant([1, 5, 5, 3])
        op = weighted(b, ops.TransposeConv, x, (3, 2, 2, 2), output_shape=shape).producer
        b.graph.erase(op)
        bias = b.constant(op.bias.array.astype("i4"), quantization=op.bias.type.quantization)
        return b.add(op.replaced(bias=bias, quantized_bias_type=DType.INT32))

    assert check_quantized(function, "q16", (1, 4, 4, 2)) == {"TRANSPOSE_CONV": 1}


def test_int64_indices_and_negative_axes_on_quantized_tensors():
    def function(b, x):
        return [
            b.add(ops.Pad(x, b.constant(np.int64([[1, 0], [2, 1]])))),
            b.add(ops.ArgMax(x, b.constant(np.int64(1)), DType.INT32)),
            b.add(ops.ExpandDims(x, b.constant(np.int64(1)))),
            b.add(ops.Transpose(x, b.constant([-1, 0]))),
        ]

    check_quantized(function, "q8", (2, 3), steps=0)


@pytest.mark.parametrize("cls", [ops.Concatenation, ops.DynamicUpdateSlice, ops.Tanh, ops.Softmax])
def test_rank_7(cls):
    d = draw(cls, DType.FLOAT32, rank=7)
    check(d.model, d.arrays)


def test_rank_7_on_uint8():
    check_quantized(lambda b, x: b.add(ops.Relu(x)), "qu8", (2, 1, 2, 1, 2, 1, 2))


def test_a_scalar_is_filled():
    x = np.array(3, np.float32)
    check(build_model(lambda b, x: b.add(ops.Fill(b.constant(np.int32([])), x)), x), [x])


def test_svdf_without_a_bias():
    def function(b, x):
        weights, time = (b.constant(random_array(shape)) for shape in [(4, 3), (4, 1)])
        memory = b.add(ops.StateTensor(x.type.with_shape((2, 4))))
        return b.add(ops.Svdf(x, weights, time, None, memory, 2, Activation.RELU))

    check(build_model(function, x := random_array((2, 3))), [x])


@pytest.mark.parametrize("time_major", [False, True])
def test_the_options_of_an_lstm(time_major):
    x = random_array((3, 3, 4)) * 4
    check(build_model(lambda b, x: lstm(b, x, cell_clip=0.2, time_major=time_major), x), [x])


def detector(classes_per_detection=1, quantization=None):
    def function(b, x, scores):
        anchors = random_array((12, 4), low=0.1, high=1)
        anchors = b.constant(
            quantization.quantize(anchors, DType.UINT8) if quantization else anchors,
            quantization=quantization,
        )
        options = 3, classes_per_detection, 2, -9.0, 0.5, 10.0, 10.0, 5.0, 5.0
        return b.add_all(ops.DetectionPostProcess(x, scores, anchors, *options))

    inputs = [random_array((1, 12, 4)), random_array((1, 12, 2), seed=1)]
    return build_model(function, *inputs), inputs


def test_detection_with_quantized_anchors():
    source = to_tflite(detector(quantization=Quantization(1 / 255))[0])
    model, inputs = detector()
    assert_close(
        run_in_micro(for_micro(source), inputs, 4), run_tflite(to_tflite(model), inputs), 0.01
    )


def test_what_has_no_right_form_is_refused():
    with pytest.raises(tucano.UnsupportedError, match="several classes"):
        for_micro(to_tflite(detector(2)[0]))
    model = build_model(lambda b, x: x[:, 3:], TYPES["qu8"].with_shape((2, 3)))
    with pytest.raises(tucano.UnsupportedError, match="empty tensor"):
        for_micro(to_tflite(model))


def test_variables_keep_their_initial_values_with_an_open_batch():
    start = np.float32([1, 2, 3])

    def function(b, x):
        def initialize():
            return b.add_all(ops.AssignVariable(b.add(ops.VarHandle("sum")), b.constant(start)))

        b.add_all(ops.CallOnce(b.trace(initialize, []).graph))
        handle = b.add(ops.VarHandle("sum"))
        total = b.add(ops.ReadVariable(handle, b.constant(start).type)) + b.sum(x, [0])
        b.add_all(ops.AssignVariable(handle, total))
        return x + total

    x = random_array((1, 3))
    data = for_micro(to_tflite(build_model(function, x, open_axes=[0])))
    assert_close(run_in_micro(data, [x], 1), [start + 3 * x])


def test_feedback_with_an_open_batch():
    x = random_array((1, 3))
    model = build_model(lambda b, x, past: [x * past, x + past], x, x, open_axes=[0])
    data = for_micro(to_tflite(model), feedback={"in1": "out1"})
    assert_close(run_in_micro(data, [x], 1), [x * x])
