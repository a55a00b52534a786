import numpy as np
import pytest
import tensorflow as tf

from tests.support import assert_close, build_model, random_array, run_tflite, to_tflite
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
from tucano.ir import BUILTIN_OPS, DType, Quantization, TensorType
from tucano.ir.traits import FixedOutput
from tucano.ops.enums import Activation, Padding
from tucano.targets.kernels import runs

X = random_array((1, 5, 6, 4), low=-3, high=3)
DTYPES = [DType.INT8, DType.UINT8, DType.INT16]


def type_spanning(dtype, limit, offset=0):
    """A type that covers about -limit to limit."""
    if dtype is DType.INT16:
        return quantized_type(limit / 32768, 0, dtype)
    return quantized_type(limit / 128, offset + 128 * (dtype is DType.UINT8), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ops_with_weights(dtype):
    def build(b, x):
        x, unsigned = quantize(b, x, type_spanning(dtype, 3, 7)), dtype is DType.UINT8
        scale = np.array([0.002] if unsigned else np.linspace(0.001, 0.003, 8), "float32")
        stored = {"dtype": DType.UINT8, "zero_point": 100} if unsigned else {}
        wide = DType.INT64 if dtype is DType.INT16 else DType.INT32
        bias = quantized_weights(b, (8,), scale * x.type.quantization.scale, dtype=wide)

        def w(*shape, axis=0):
            return quantized_weights(b, shape, scale, axis=axis, **stored)

        layers = [
            ops.Conv2D(x, w(8, 2, 3, 4), bias, Padding.SAME, activation=Activation.RELU),
            ops.DepthwiseConv2D(x, w(1, 3, 3, 8, axis=3), bias, Padding.SAME, 2, 2),
            ops.DepthwiseConv2D(x, w(1, 2, 2, 8, axis=3), bias, Padding.SAME, 1, 1, 2, 2),
            ops.DepthwiseConv2D(x, w(1, 2, 2, 8, axis=3), bias, Padding.SAME, 1, 2),
            ops.TransposeConv(b.vector([1, 10, 12, 8]), w(8, 3, 3, 4), x, bias, Padding.SAME, 2, 2),
            ops.FullyConnected(x, w(8, 4), bias, Activation.RELU6, keep_num_dims=True),
        ]
        return [add_quantized(b, layer, type_spanning(dtype, 2.5, -9)) for layer in layers]

    check_export(build, X)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ops_with_their_own_scales(dtype):
    def build(b, x):
        x, y = (
            quantize(b, x, type_spanning(dtype, 3, 7)),
            quantize(b, x[:, :1], type_spanning(dtype, 2, -5)),
        )
        unary = "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH ABS ELU GELU EXP"
        layers = [
            *(BUILTIN_OPS[name](x) for name in unary.split()),
            *(
                BUILTIN_OPS[name](x, y)
                for name in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "PRELU")
            ),
            *(op(x, b.vector([1, 2])) for op in (ops.Mean, ops.Sum)),
            ops.LeakyRelu(x, 0.2),
            ops.BatchMatMul(x, y, adj_y=True),
        ]
        # The int16 kernels of these two interpolate in a table.
        tabled = (ops.Gelu, ops.Exp) if dtype is DType.INT16 else ()
        layers = [op for op in layers if runs(type(op), x.type) and not isinstance(op, tabled)]
        results = [add_quantized(b, layer, type_spanning(dtype, 5, 11)) for layer in layers]
        return [*results, quantize(b, x, type_spanning(dtype, 1, 3)), b.add(ops.Dequantize(x))]

    check_export(build, X)


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_ops_with_fixed_scales_or_plain_results(dtype):
    def build(b, x):
        x = quantize(b, x, type_spanning(dtype, 3, 7))
        fixed = [cls for cls in BUILTIN_OPS.values() if isinstance(cls.quantization, FixedOutput)]
        shift = 128 * (dtype is DType.UINT8)
        return [
            *(
                add_quantized(
                    b,
                    op(x),
                    quantized_type(
                        op.quantization.scale, op.quantization.zero_point + shift, dtype
                    ),
                )
                for op in fixed
            ),
            b.add(ops.ArgMax(x, b.constant(3))),
            x < b.reverse(x, 1),
            b.shape_of(x),
        ]

    check_export(build, X)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ops_that_share_a_scale(dtype):
    def build(b, x):
        x = quantize(b, x, type_spanning(dtype, 3, 7))
        filler = b.constant(9, dtype, quantization=x.type.quantization)
        return [
            b.add(ops.AveragePool2D(x, 2, 2, Padding.SAME)),
            b.add(ops.MaxPool2D(x, 2, 2, activation=Activation.RELU)),
            b.add(ops.ResizeNearestNeighbor(x, b.vector([7, 3]))),
            b.pad(x, [[0, 0], [1, 0], [0, 0], [0, 0]]),
            b.pad(x, [[0, 0], [1, 0], [0, 0], [0, 0]], filler),
            b.maximum(x, filler),
            b.concat([x, b.reverse(x, 1)], 3),
            *b.split(x, 2, 2),
            b.gather(x, [2, 0], 1),
            b.max(x, 1),
            *b.add_all(ops.TopK(x, b.constant(2))),
        ]

    check_export(build, X)


def test_kernels_that_ignore_scales():
    def build(b, x):
        q, other = quantize(b, x, quantized_type(0.03, 7)), quantized_type(0.1, -20)
        u, v = (quantize(b, x, quantized_type(scale, 120, DType.UINT8)) for scale in (0.03, 0.05))
        return [
            add_quantized(b, ops.Reshape(q, b.vector([-1])), other),
            b.add(ops.Maximum(q, quantize(b, x, other))),
            b.add(ops.Cast(q, DType.FLOAT32)),
            b.add(ops.Reshape(q, b.vector([-1])), TensorType(DType.INT8, (120,))),
            add_quantized(b, ops.Concatenation([u, v]), quantized_type(0.04, 100, DType.UINT8)),
        ]

    check_export(build, X)


def test_compressed_weights():
    def build(b, x):
        scales = np.linspace(0.01, 0.02, 6)
        half = b.constant(random_array((4,), "float16"))
        stored = [
            half,
            *(quantized_weights(b, (6, 4), scales, dtype=d) for d in (DType.INT8, DType.INT4)),
        ]
        table = quantized_weights(b, (6, 4), scales)
        return [
            *(x + b.add(ops.Dequantize(w)) for w in stored),
            b.add(ops.EmbeddingLookup(b.constant([5, 1]), table)),
        ]

    check_export(build, X)


def test_hybrid_weights_are_dequantized():
    def build(b, x):
        return b.add(ops.FullyConnected(x, quantized_weights(b, (6, 4), 0.01)))

    # These inputs lose nothing when the kernel quantizes them.
    x = random_array((3, 4), "int32", low=-127, high=127).astype("float32")
    x[:, 0] = 127
    check_export(build, x)


def test_blocks_keep_their_ranges():
    q = random_array((3, 64), "int8", low=-8, high=8)
    blocks = Quantization([[0.1, -0.2], [0.3, 0.4], [0.5, 0.6]], 0, 1, 32)
    x = random_array((2, 64))

    def build(b, x):
        return b.add(ops.FullyConnected(x, b.constant(q, DType.INT4, quantization=blocks)))

    graph_def = export_graph_def(build_model(build, x))
    assert_close(next(run_graph_def(graph_def, [[x]], 1)), [x @ blocks.dequantize(q).T])
    assert [n.attr["num_bits"].i for n in graph_def.node if "FakeQuant" in n.op] == [4]


def quantized_layer(b, x):
    w = quantized_weights(b, (3, 2, 2, 4), [0.001, 0.002, 0.003])
    bias = quantized_weights(b, (3,), [3e-5, 6e-5, 9e-5], dtype=DType.INT32)
    return add_quantized(b, ops.Conv2D(x, w, bias), quantized_type(1 / 255, -128))


def test_fake_quant_carries_every_range():
    graph_def = export_graph_def(
        build_model(quantized_layer, quantized_type(0.03, 7).with_shape(X.shape))
    )
    nodes = {node.name: node for node in graph_def.node}
    ranges = [(n.attr["min"].f, n.attr["max"].f) for n in graph_def.node if n.op.endswith("Args")]
    np.testing.assert_allclose(ranges, [(-135 * 0.03, 120 * 0.03), (0, 1)], rtol=1e-6)
    (per_channel,) = (node for node in graph_def.node if node.op.endswith("PerChannel"))
    highs = tf.make_ndarray(nodes[per_channel.input[2]].attr["value"].tensor)
    np.testing.assert_allclose(highs, [0.127, 0.254, 0.381], rtol=1e-6)
    assert per_channel.attr["narrow_range"].b


def test_without_fake_quant_the_clamps_remain():
    type = quantized_type(0.03, 7).with_shape(X.shape)
    q = type.quantization.quantize(X, DType.INT8)
    data = to_tflite(build_model(quantized_layer, type))
    graph_def = export_graph_def(data, fake_quant=False)
    ((actual,),) = run_graph_def(graph_def, [[type.quantization.dequantize(q)]], 1)
    assert not any("FakeQuant" in node.op for node in graph_def.node)
    assert actual.min() == 0
    np.testing.assert_allclose(actual, (run_tflite(data, [q])[0] + 128.0) / 255, atol=1 / 255)


def test_fake_quant_from_training_can_be_left_out_too():
    def build(b, x):
        w = b.add(ops.FakeQuant(b.constant([0.4, 0.9, 5.0, -1.0]), 0.0, 3.0, 2))
        return b.add(ops.FakeQuant(x, 0.0, 2.55)) * w

    graph_def = export_graph_def(build_model(build, X), fake_quant=False)
    expected = X.clip(0, 2.55) * np.float32([0, 1, 3, 0])
    assert_close(next(run_graph_def(graph_def, [[X]], 1)), [expected])


def test_a_variable_at_two_scales_is_refused():
    def build(b, x):
        handle = b.add(ops.VarHandle("v"))
        b.add_all(ops.AssignVariable(handle, quantize(b, x, quantized_type(0.1))))
        return b.add(ops.ReadVariable(handle, quantized_type(0.2).with_shape(x.shape)))

    with pytest.raises(UnsupportedError, match="READ_VARIABLE hands"):
        export_graph_def(build_model(build, X))
