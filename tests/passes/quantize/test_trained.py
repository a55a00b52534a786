import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

import tucano
from tests.support.compiled import check_compiled, needs_gpu
from tests.support.lite import lite_ops, run_tflite, to_tflite
from tests.support.models import build_model, check_rule, evaluate
from tests.support.runtimes import run_in_micro
from tucano import ops, pipeline
from tucano.backends.tflite.writer import write_tflite
from tucano.ir import constant
from tucano.lib.fake_quant import fake_quant
from tucano.passes.optimize.weights import fold_into_layer_before
from tucano.passes.quantize import Quantizer, Settings
from tucano.targets.registry import find_target

X = np.random.default_rng(0).uniform(-1, 1, (1, 5, 5, 3)).astype(np.float32)
STEP = 8 / 255


def weights(b, shape, axis, bits, seed=0):
    array = np.random.default_rng(seed).uniform(-0.5, 0.5, shape).astype(np.float32)
    peaks = np.abs(array).max(tuple(a for a in range(len(shape)) if a != axis))
    return fake_quant(b, b.constant(array), -peaks, peaks, bits=bits, narrow=True, axis=axis)


def layer(b, x, kind, bits, size=3):
    match kind:
        case "dense":
            return b.add(ops.FullyConnected(b.reshape(x, [1, 75]), weights(b, (5, 75), None, bits)))
        case "even dense":
            x = b.reshape(x[:, :4], [1, 60])
            return b.add(ops.FullyConnected(x, weights(b, (5, 60), 0, bits)))
        case "convolution":
            return b.add(ops.Conv2D(x, weights(b, (5, size, size, 3), 0, bits)))
        case "depthwise":
            return b.add(ops.DepthwiseConv2D(x, weights(b, (1, size, size, 3), 3, bits)))
    shape = b.vector([1, 4 + size, 4 + size, 5])
    return b.add(ops.TransposeConv(shape, weights(b, (5, size, size, 3), None, bits), x))


def trained(kind, bits, gammas=(0.9, -0.3, 0.0, 1e-9, 0.5), size=3):
    def function(b, x):
        y = layer(b, b.add(ops.FakeQuant(x, -1.0, 1.0)), kind, bits, size)
        channels = y.shape[-1]
        y = y * np.float32(gammas[:channels]) + np.linspace(-1, 1, channels, dtype=np.float32)
        return b.add(ops.FakeQuant(y, -4.0, 4.0))

    return build_model(function, X)


def quantized(model, scheme="int8", runtime=None, **options):
    target = find_target(runtime)
    plan = Settings(scheme, integer_only=scheme in ("int8", "int16x8"), **options).plan()
    quantizer = Quantizer(plan, None, target, write_tflite)
    stages = pipeline.Settings(target, quantizer=quantizer, quantization_plan=plan)
    pipeline.run_stages(pipeline.TO_TFLITE, model, stages)
    return to_tflite(model)


def weight_bits(model):
    return [op.weights.dtype.bits for op in model.ops() if isinstance(op, ops.Affine)]


KINDS = ["dense", "even dense", "convolution", "depthwise", "transposed"]


@settings(max_examples=20)
@given(
    st.lists(st.sampled_from([-2.0, -0.1, 0.0, 0.3, 5.0]), min_size=4, max_size=4).filter(any),
    st.sampled_from([(-1.0, 1.0), (-0.2, 0.7), (0.1, 0.4)]),
    st.sampled_from([3, 8]),
    st.booleans(),
)
def test_a_factor_goes_into_the_range_of_weights(factors, span, bits, narrow):
    array = np.random.default_rng(0).uniform(-1, 1, (4, 3)).astype(np.float32)

    def function(b, x):
        fake = b.add(ops.FakeQuant(b.constant(array), *span, bits, narrow))
        return b.add(ops.FullyConnected(x, fake)) * np.float32(factors)

    check_rule([fold_into_layer_before], function, X[0, 0])


def test_an_encoding_keeps_its_scales():
    def function(b, x):
        fake = b.add(ops.FakeQuant(b.constant(np.eye(3, dtype="f4")), 0.0, 1.0, is_encoding=True))
        return b.add(ops.FullyConnected(x, fake)) * np.float32([1, 2, 3])

    check_rule([fold_into_layer_before], function, X[0, 0], fires=False)


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("kind", KINDS)
def test_a_layer_and_its_batch_norm_become_one_integer_op(kind, bits, scheme):
    model = trained(kind, bits)
    (expected,) = evaluate(model, [X])
    data = quantized(model, scheme)
    assert not lite_ops(data).keys() & {"MUL", "ADD"}
    lacks_int4 = kind == "transposed" or (kind, scheme) == ("depthwise", "int16x8")
    assert weight_bits(model) == [8 if lacks_int4 else bits]
    for xnnpack in False, True:
        np.testing.assert_allclose(run_tflite(data, [X], xnnpack)[0], expected, atol=1.01 * STEP)


@pytest.mark.parametrize(("steps", "bits"), [(2**26, 4), (2**27, 8), (-(2**30), 8)])
def test_a_file_whose_bias_overflows_beside_four_bits_gets_eight(steps, bits):
    model = trained("even dense", 4)
    quantized(model)
    (dense,) = (op for op in model.ops() if isinstance(op, ops.Affine))
    bias = dense.bias.array.copy()
    assert np.abs(bias).max() <= 2**26
    bias[3] = steps
    dense.set_input(2, constant(bias, quantization=dense.bias.type.quantization))
    source = to_tflite(model)
    data = tucano.convert(source).data
    (graph,) = schema.ModelT.InitFromPackedBuf(data).subgraphs
    assert any(x.type == schema.TensorType.INT4 for x in graph.tensors) == (bits == 4)
    np.testing.assert_allclose(run_tflite(data, [X], True), run_tflite(source, [X], False), 0, STEP)


@pytest.mark.parametrize("scheme", ["dynamic", "int4"])
def test_a_hybrid_layer_keeps_the_four_bits_of_its_training(scheme):
    model = trained("even dense", 4)
    (expected,) = evaluate(model, [X])
    data = quantized(model, scheme)
    assert weight_bits(model) == [4]
    for xnnpack in False, True:
        np.testing.assert_allclose(run_tflite(data, [X], xnnpack)[0], expected, atol=1.01 * STEP)


@pytest.mark.parametrize("kind", KINDS)
def test_four_bits_on_micro(kind):
    model = trained(kind, 4)
    (expected,) = evaluate(model, [X])
    (result,) = run_in_micro(quantized(model, runtime="micro"), [X], 1)
    assert weight_bits(model) == [4 if kind in ("convolution", "depthwise") else 8]
    np.testing.assert_allclose(result, expected, atol=1.01 * STEP)


@needs_gpu
@pytest.mark.thorough
@pytest.mark.parametrize(
    ("kind", "size", "scheme"),
    [*((kind, 3, "int8") for kind in KINDS[:4]), (KINDS[2], 1, "int8"), (KINDS[1], 1, "int4")],
)
def test_four_bits_on_the_gpu(kind, size, scheme):
    model = trained(kind, 4, size=size)
    expected = evaluate(model, [X])
    check_compiled(quantized(model, scheme), [[X]], [expected], gpu=True, tolerance=1.01 * STEP)


@pytest.mark.parametrize(
    ("runtime", "kind", "scheme"),
    [
        ("2.3", "convolution", "int8"),
        ("ethos-u", "convolution", "int8"),
        ("2.15", "even dense", "int8"),  # which that release refuses
        ("2.15", "convolution", "int16x8"),  # and gets wrong
    ],
)
def test_a_target_without_int4_gets_the_same_integers_in_8_bits(runtime, kind, scheme):
    model = trained(kind, 4)
    quantized(model, scheme, runtime)
    assert weight_bits(model) == [8]
    assert any("no kernel for 4" in note.message for note in model.notes)


def test_one_scale_for_uneven_channels_is_warned_of():
    model = trained("convolution", 8, gammas=(3, 0.1, 0.1, 0.1, 0.1))
    quantized(model, per_channel=False)
    assert any("get only one" in note.message for note in model.notes)
