"""Models from ONNX Runtime's quantizer, and the ops that they are made of."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as ort

import tucano
from tests.support.arrays import random_array
from tests.support.lite import lite_ops, run_tflite
from tests.support.onnx import (
    Const,
    check,
    check_model,
    make_model,
    node,
    run_onnx_runtime,
    run_reference,
    single_node,
)
from tests.support.rules import weights
from tests.support.small_weights import stored_types
from tucano.frontends.tflite.reader import read_tflite

MICROSOFT = "com.microsoft"
IMAGE = {"x": random_array((1, 4, 9, 9))}
TOKENS = {"x": random_array((2, 5, 32))}
INT8, UINT8 = ort.QuantType.QInt8, ort.QuantType.QUInt8


def image_network():
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1] * 4),
        node("Relu", ["c1"], ["r1"]),
        node("MaxPool", ["r1"], ["p1"], kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
        node("Conv", ["p1", "w2"], ["c2"], pads=[1] * 4, group=8),
        node("Add", ["c2", "p1"], ["sum"]),
        node("LeakyRelu", ["sum"], ["leaky"]),
        node("Concat", ["leaky", "p1"], ["joined"], axis=1),
        node("Mul", ["joined", "gain"], ["scaled"]),
        node("MaxPool", ["scaled"], ["p2"], kernel_shape=[2, 2], pads=[1] * 4, strides=[2, 2]),
        node("GlobalAveragePool", ["p2"], ["mean"]),
        node("Reshape", ["mean", "flat"], ["features"]),
        node("Gemm", ["features", "w3", "b3"], ["y"], transB=1),
    ]
    constants = {"w1": weights(8, 4, 3, 3), "b1": weights(8), "w2": weights(8, 1, 3, 3) / 3}
    constants |= {"gain": weights(16, 1, 1), "w3": weights(10, 16), "b3": weights(10)}
    return make_model(nodes, IMAGE, ["y"], constants | {"flat": np.array([1, 16])})


def signal_network():
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], strides=[2]),
        node("Relu", ["c1"], ["r1"]),
        node("ConvTranspose", ["r1", "w2", "b1"], ["y"], strides=[2]),
    ]
    constants = {"w1": weights(6, 5, 3), "b1": weights(6), "w2": weights(6, 6, 2)}
    return make_model(nodes, TOKENS, ["y"], constants)


def attention_network():
    nodes = [
        node("MatMul", ["x", "w1"], ["product"]),
        node("Add", ["product", "b1"], ["q"]),
        node("Transpose", ["x"], ["k"], perm=[0, 2, 1]),
        node("MatMul", ["q", "k"], ["scores"]),
        node("Softmax", ["scores"], ["shares"]),
        node("MatMul", ["shares", "x"], ["mixed"]),
        node("Sigmoid", ["mixed"], ["gate"]),
        node("MatMul", ["gate", "w2"], ["y"]),
    ]
    constants = {"w1": weights(32, 32) / 32, "b1": weights(32) / 8, "w2": weights(32, 48)}
    return make_model(nodes, TOKENS, ["y"], constants)


class Samples(ort.CalibrationDataReader):
    def __init__(self, feeds):
        self._samples = iter([feeds])

    def get_next(self):
        return next(self._samples, None)


def quantized(model, feeds, folder, **options):
    path = folder / "quantized.onnx"
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    model = onnx.shape_inference.infer_shapes(model)
    if feeds is None:
        ort.quantize_dynamic(model, path, **options)
    else:
        ort.quantize_static(model, path, Samples(feeds), **options)
    return onnx.load(path)


def layers(data, folder):
    (path := folder / "result.tflite").write_bytes(data)
    return [
        op for op in read_tflite(path).ops() if op.name.endswith(("CONV", "CONV_2D", "CONNECTED"))
    ]


def masked_attention(folder, **options):
    nodes = [
        node("Transpose", ["x"], ["k"], perm=[0, 2, 1]),
        node("MatMul", ["x", "k"], ["scores"]),
        node("Add", ["scores", "mask"], ["logits"], name="masking"),
        node("Softmax", ["logits"], ["shares"], name="softmax"),
        node("MatMul", ["shares", "x"], ["y"]),
    ]
    mask = np.triu(np.full((5, 5), -np.inf, np.float32), 1)
    with np.errstate(all="ignore"):
        return quantized(
            make_model(nodes, TOKENS, ["y"], {"mask": mask}), TOKENS, folder, **options
        )


def test_the_infinite_scale_of_a_mask_is_refused_and_the_remedy_works(tmp_path):
    with pytest.raises(tucano.InvalidModelError, match="its scale is inf"):
        tucano.convert(masked_attention(tmp_path).SerializeToString())
    model = masked_attention(tmp_path, nodes_to_exclude=["masking", "softmax"])
    check_model(model, TOKENS, tolerance=0.02)


STATIC = {
    "per channel": {"per_channel": True},
    "uint8 activations": {"activation_type": UINT8},
    "uint8": {"activation_type": UINT8, "weight_type": UINT8},
    "operators": {
        "quant_format": ort.QuantFormat.QOperator,
        "activation_type": UINT8,
        "per_channel": True,
        "reduce_range": True,
    },
    "int16": {
        "activation_type": ort.QuantType.QInt16,
        "extra_options": {"ActivationSymmetric": True},
    },
}


@pytest.mark.parametrize("form", STATIC)
def test_a_quantized_network_runs_on_integers_with_its_own_scales(form, tmp_path):
    model = quantized(image_network(), IMAGE, tmp_path, **STATIC[form])
    data = check_model(model, IMAGE, tolerance=0.02)
    counts = lite_ops(data)
    assert (counts["TRANSPOSE"], counts["DEQUANTIZE"]) == (1, 1)
    stored = [onnx.numpy_helper.to_array(x) for x in model.graph.initializer]
    scales = {array.tobytes() for array in stored if array.dtype == np.float32}
    found = layers(data, tmp_path)
    assert len(found) == 3
    for value in (value for op in found for value in (op.x, op.weights, op.output)):
        assert value.type.quantization.scale.tobytes() in scales


@pytest.mark.parametrize("form", ["per channel", "operators"])
@pytest.mark.parametrize("network", [signal_network, attention_network])
def test_other_layers_run_on_integers(network, form, tmp_path):
    model = quantized(network(), TOKENS, tmp_path, **STATIC[form])
    data = check_model(model, TOKENS, tolerance=0.03)
    has_float_layer = (network, form) == (signal_network, "operators")  # no QLinearConvTranspose
    assert sum(not op.is_quantized for op in layers(data, tmp_path)) == has_float_layer


def test_what_no_kernel_takes_is_computed_in_float(tmp_path):
    options = {"activation_type": ort.QuantType.QUInt16, "weight_type": ort.QuantType.QInt16}
    model = quantized(image_network(), IMAGE, tmp_path, **options)
    assert not any(
        op.is_quantized for op in layers(check_model(model, IMAGE, tolerance=0.01), tmp_path)
    )


@pytest.mark.parametrize(
    "flags",
    [
        {"optimize": False},
        {"target_runtime": "micro"},
        {"target_runtime": "2.3"},
        {"quantize": "int8"},
        {"quantize": "dynamic"},
    ],
    ids=str,
)
def test_encodings_survive_other_flags(flags, tmp_path):
    check_model(quantized(image_network(), IMAGE, tmp_path), IMAGE, tolerance=0.03, **flags)


@pytest.mark.parametrize("weight_type", [INT8, UINT8])
def test_dynamic_quantization_is_exact_and_keeps_its_weights_small(weight_type, tmp_path):
    model = quantized(
        attention_network(), None, tmp_path, weight_type=weight_type, reduce_range=True
    )
    data = check_model(model, TOKENS, tolerance=1e-3)
    assert lite_ops(data)["DEQUANTIZE"] == 2


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize("scale", [0.5, [0.5, 0.1, 2.0]], ids=["tensor", "axis"])
def test_ties_go_to_the_even_step(dtype, scale):
    feeds = {"x": np.float32([np.r_[-1e9, np.arange(-12, 12) / 4, 1e9]] * 3).T}
    scale = np.float32(scale)
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    constants = {"scale": scale, "zero": np.full(scale.shape, 3, dtype)}
    check_model(make_model(nodes, feeds, ["q", "y"], constants), feeds, tolerance=1e-7)


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT8"])
@pytest.mark.parametrize(("shape", "block_size"), [((40,), 0), ((3, 40), 16)])
def test_narrow_and_blocked_weights(name, shape, block_size):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name))
    feeds = {"x": random_array((2, 37))}
    constants = {
        "q": random_array((37, 40), "int8", low=0, high=8).astype(dtype),
        "zero": random_array(shape, "int8", low=0, high=8).astype(dtype),
        "scale": random_array(shape, low=0.1, high=1),
    }
    along = {"axis": 0, "block_size": block_size} if block_size else {}
    nodes = [
        node("DequantizeLinear", ["q", "scale", "zero"], ["w"], **along),
        node("MatMul", ["x", "w"], ["y"]),
    ]
    check_model(make_model(nodes, feeds, ["y"], constants), feeds)


def test_a_scale_may_be_an_input():
    scale, zero = np.float32([0.1, 0.02]), np.int8([3, -5])
    check("QuantizeLinear", random_array((3, 2)), scale, zero, open_axes=[0])
    check("DequantizeLinear", random_array((2, 3), "int8"), scale, zero, axis=0)


def large_bytes(*shape):
    return random_array(shape, "uint8", low=200, high=255)


@pytest.mark.parametrize("depth", [7, 1001])
def test_integer_sums_are_exact_beyond_float32(depth):
    zeros = Const(np.uint8(3)), Const(np.uint8([1, 2]))
    check("MatMulInteger", large_bytes(3, depth), Const(large_bytes(depth, 2)), *zeros)
    filters = Const(large_bytes(2, depth, 2, 2))
    check("ConvInteger", large_bytes(1, depth, 3, 3), filters, zeros[0], pads=[1, 0, 0, 1])


@pytest.mark.parametrize("x", [random_array((4, 5)), random_array((6,), low=1, high=2)])
def test_dynamic_quantize_linear(x):
    check("DynamicQuantizeLinear", x, outputs=3, open_axes=[0])


@pytest.mark.parametrize(("direction", "scales"), [("forward", (1,)), ("bidirectional", (2, 16))])
def test_dynamic_quantize_lstm(direction, scales):
    ways = scales[0]
    matrices = [Const(random_array((ways, n, 16), "int8", low=-60, high=60)) for n in (3, 4)]
    scaling = Const(random_array(scales, low=0.01, high=0.02)), Const(np.zeros(scales, np.int8))
    operands = random_array((5, 2, 3)), *matrices, Const(weights(ways, 32)), *[None] * 4
    attributes = {"direction": direction, "hidden_size": 4, "domain": MICROSOFT}
    check("DynamicQuantizeLSTM", *operands, *scaling, *scaling, outputs=3, **attributes)


@pytest.mark.parametrize("outputs", [["y"], ["y", "sums"], ["y", "s"]])
def test_a_scheme_replaces_the_rounding_that_only_layers_see(outputs):
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "s", "z"]),
        node("MatMulInteger", ["q", "w", "z"], ["sums"]),
        node("Cast", ["sums"], ["floats"], to=1),
        node("Mul", ["s", "scale"], ["factor"]),
        node("Mul", ["floats", "factor"], ["y"]),
    ]
    feeds = {"x": random_array((2, 64))}
    constants = {"w": random_array((64, 32), "int8", low=-60, high=60), "scale": np.float32(0.01)}
    model = make_model(nodes, feeds, outputs, constants)
    data = tucano.convert(model.SerializeToString(), quantize="dynamic").data
    assert ("ROUND" in lite_ops(data)) == (len(outputs) > 1)
    result, expected = run_tflite(data, [feeds["x"]])[0], run_onnx_runtime(model, feeds)[0]
    assert np.abs(result - expected).max() < 0.03 * np.abs(expected).max()


def test_products_that_give_floats():
    matrix = Const(random_array((6, 4), "int8", low=-60, high=60))
    scales, bias = Const(weights(4) + 2), Const(weights(4))
    zeros = Const(np.int8([0, 1, -2, 3]))
    check(
        "DynamicQuantizeMatMul",
        random_array((2, 3, 6)),
        matrix,
        scales,
        zeros,
        bias,
        domain=MICROSOFT,
    )
    operands = large_bytes(3, 6), matrix, np.float32(0.1), scales, np.uint8(220), zeros, bias
    check("MatMulIntegerToFloat", *operands, domain=MICROSOFT)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_matmul_n_bits(bits, has_zeros):
    def packed(*shape):
        return Const(random_array(shape, "uint8", low=0, high=255))

    zeros = packed(5, -(-3 * bits // 8)) if has_zeros else None
    operands = random_array((2, 3, 40)), packed(5, 3, 2 * bits), Const(weights(5, 3)), zeros
    sizes = {"K": 40, "N": 5, "block_size": 16, "bits": bits}
    check("MatMulNBits", *operands, None, Const(weights(5)), domain=MICROSOFT, **sizes)


def _four_bit_product(scales, accuracy_level):
    codes = Const(random_array((16, 2, 32), "uint8", low=0, high=255))
    sizes = {"K": 128, "N": 16, "block_size": 64, "accuracy_level": accuracy_level}
    operands = random_array((2, 3, 128)), codes, Const(scales)
    return single_node("MatMulNBits", *operands, domain=MICROSOFT, **sizes)


HALF_SCALES = random_array((16, 2), low=0.01, high=0.1).astype(np.float16).astype(np.float32)


@pytest.mark.parametrize(
    ("factor", "level", "stored"),
    [(1, 4, "int4"), (1, 0, "float32"), (-1, 4, "float32"), (1.001, 4, "float32")],
)
def test_matmul_n_bits_keeps_its_bits_where_that_is_exact(factor, level, stored):
    model, feeds = _four_bit_product(HALF_SCALES * np.float32(factor), level)
    assert stored_types(check_model(model, feeds, tolerance=2e-2 if level else 1e-5)) == [stored]


def test_int4_finds_the_steps_of_matmul_n_bits():
    model, feeds = _four_bit_product(HALF_SCALES, 0)
    assert stored_types(check_model(model, feeds, tolerance=1e-2, quantize="int4")) == ["int4"]


@pytest.mark.parametrize("name", ["INT4", "UINT8"])
def test_a_table_in_blocks_keeps_its_bits(name):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name))
    codes = random_array((16, 64), "uint8", low=0, high=255)
    table = codes if name == "UINT8" else (np.tile(codes, 2) % 16 - 8.0).astype(dtype)
    operands = Const(table), np.int64([[5, 0, -2]]), Const(HALF_SCALES * np.float32([1, -1]))
    data = check("GatherBlockQuantized", *operands, domain=MICROSOFT, block_size=64)
    assert stored_types(data) == ["int4"]


@pytest.mark.parametrize("name", ["INT4", "UINT4", "UINT8"])
def test_gather_block_quantized(name):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name))
    shape, high = ((6, 16), 255) if name == "UINT8" else ((6, 32), 8)
    table = Const(random_array(shape, "uint8", low=0, high=high).astype(dtype))
    operands = table, np.int64([[5, 0, -2]]), Const(weights(6, 2))
    check("GatherBlockQuantized", *operands, domain=MICROSOFT, block_size=16)


@pytest.mark.parametrize(
    ("name", "size"), [("q4_0", 18), ("q4_1", 20), ("q5_0", 22), ("q5_1", 24), ("q8_0", 34)]
)
def test_dequantize_packed(name, size):
    blocks = random_array((2, size), "uint8", low=0, high=255)
    blocks[:, :4] = np.float16([[0.37, -2.5], [-3e-6, 11]]).view(np.uint8)
    attributes = {"format": f"gguf:{name}", "shape": [1, 64]}
    check("DequantizePacked", blocks.ravel(), opset=29, oracle=run_reference, **attributes)


def test_channels_last_leaves_a_quantized_network_no_transposition(tmp_path):
    model = quantized(image_network(), IMAGE, tmp_path)
    flags = {"channels_last": True, "quantize": "int8", "io_type": "int8"}
    assert not {"TRANSPOSE", "DEQUANTIZE"} & {
        *tucano.convert(model.SerializeToString(), **flags).result.operators
    }
    data = tucano.convert(model.SerializeToString(), channels_last=True).data
    assert "TRANSPOSE" not in lite_ops(data)
    (expected,) = run_onnx_runtime(model, IMAGE)
    (result,) = run_tflite(data, [np.moveaxis(IMAGE["x"], 1, -1).copy()])
    assert np.abs(result - expected).max() <= 0.02 * np.abs(expected).max()


@pytest.mark.parametrize("order", [("Gather", "DequantizeLinear"), ("DequantizeLinear", "Gather")])
def test_a_table_stays_in_bytes(order):
    feeds, operands = {"ids": np.int64([[3, 0, 63]])}, {"Gather": ["ids"]}
    steps = zip(order, ["table", "rows"], ["rows", "y"], strict=True)
    nodes = [node(op, [x, *operands.get(op, ["scale", "zero"])], [y]) for op, x, y in steps]
    table = random_array((64, 128), "uint8", high=255)
    constants = {"table": table, "scale": np.float32(0.1), "zero": np.uint8(100)}
    data = check_model(make_model(nodes, feeds, ["y"], constants), feeds)
    assert len(data) < 1.5 * table.nbytes


@pytest.mark.parametrize(("bias", "on_integers"), [(1.0, True), (3e4, False)])
def test_a_bias_that_fills_int32_does_not_overflow(bias, on_integers, tmp_path):
    """It is that of a channel whose weights are all but zero, or one that a mask has."""
    step = np.float32(bias / (2**31 - 1000))
    feeds = {"x": np.full((1, 16), 4, np.float32)}
    constants = {"scale": np.float32(0.05), "zero": np.int8(0), "w": np.full((2, 16), 100, np.int8)}
    constants |= {"w_scale": np.float32([1e-4, step / 0.05]), "b": np.float32([0, bias])}
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        node("DequantizeLinear", ["q", "scale", "zero"], ["real"]),
        node("DequantizeLinear", ["w", "w_scale"], ["weights"], axis=0),
        node("Gemm", ["real", "weights", "b"], ["sums"], transB=1),
        node("QuantizeLinear", ["sums", "scale", "zero"], ["rounded"]),
        node("DequantizeLinear", ["rounded", "scale", "zero"], ["y"]),
    ]
    data = check_model(make_model(nodes, feeds, ["y"], constants), feeds)
    assert [op.is_quantized for op in layers(data, tmp_path)] == [on_integers]


@pytest.mark.parametrize(
    ("op", "dtype", "before", "after"),
    [("Mul", "uint8", 0.25, 2e-4), ("HardSwish", "int8", 20, 3e-3), ("Gelu", "int16", 2e-4, 3e-6)],
)
def test_scales_that_a_kernel_cannot_bridge_leave_it_in_float(op, dtype, before, after):
    feeds = {"x": random_array((64,), low=-30 * before, high=30 * before)}
    nodes = [
        node("QuantizeLinear", ["x", "before", "zero"], ["q"]),
        node("DequantizeLinear", ["q", "before", "zero"], ["real"]),
        node(op, ["real"] * (2 if op == "Mul" else 1), ["result"]),
        node("QuantizeLinear", ["result", "after", "zero"], ["rounded"]),
        node("DequantizeLinear", ["rounded", "after", "zero"], ["y"]),
    ]
    scales = {"before": np.float32(before), "after": np.float32(after)}
    model = make_model(nodes, feeds, ["y"], scales | {"zero": np.zeros((), dtype)})
    check_model(model, feeds, tolerance=1.5 * after)
