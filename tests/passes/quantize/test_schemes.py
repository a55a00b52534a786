import sys

import numpy as np
import pytest
import tqdm
from ai_edge_litert import schema_py_generated as schema

import tucano
from tests.support import build_model, lite_ops, networks, random_array, run_tflite
from tests.support.arrays import least_decibels
from tests.support.command import DIGITS
from tests.support.lite import interpreter, invoke
from tests.support.networks import classifier, conv, dense, lstm, tflite_of
from tucano import ops
from tucano.backends.tensorflow.write import write_graph_def
from tucano.ir import DType, TensorType

IMAGE = 1, 8, 8, 3


def samples(shape=IMAGE, count=24, seed=0):
    return [random_array(shape, seed=seed + i, low=-1, high=1) for i in range(count)]


def signal_to_noise(source, result, shape=IMAGE):
    """The least of both kernel sets, on inputs that calibration has not seen."""
    held_out = samples(shape, 8, seed=1000)
    wanted = np.concatenate([y.ravel() for x in held_out for y in run_tflite(source, [x])])
    results = []
    for xnnpack in False, True:
        lite = interpreter(result, xnnpack)
        results.append(np.concatenate([y.ravel() for x in held_out for y in invoke(lite, [x])]))
    return least_decibels(wanted, *results, floor=1e-12)


def quantized(function, scheme="int8", shape=IMAGE, **options):
    source = tflite_of(function, samples(shape)[0])
    if scheme not in ("float16", "dynamic"):
        options.setdefault("calibration", samples(shape))
    return source, tucano.convert(source, quantize=scheme, **options)


def float_tensors(data):
    model = schema.ModelT.InitFromPackedBuf(data)
    return [t for g in model.subgraphs for t in g.tensors if t.type == schema.TensorType.FLOAT32]


@pytest.mark.parametrize(
    ("scheme", "least_db", "share"),
    [("float16", 65, 0.6), ("dynamic", 40, 0.45), ("int8", 30, 0.4), ("int16x8", 45, 0.4)],
)
def test_each_scheme_is_small_and_close(scheme, least_db, share):
    source, result = quantized(classifier, scheme)
    assert signal_to_noise(source, result.data) > least_db
    assert len(result.data) < share * len(source)


def _attention(b, x):
    rows = b.reshape(x, [1, 16, 12])
    scores = b.matmul(dense(b, rows, 8, "q"), dense(b, rows, 8, "k", seed=3), adj_y=True)
    mask = np.where(np.arange(16) < 12, 0, -1e9).astype(np.float32)
    return b.matmul(b.add(ops.Softmax(b.add(ops.Add(scores, b.constant(mask))))), rows)


def _transposed(b, x):
    kernel = networks.weights(b, 4, 3, 3, 3)
    size = b.vector([1, 16, 16, 4])
    return b.add(ops.TransposeConv(size, kernel, x, None, ops.Padding.SAME, 2, 2))


def _depthwise(b, x):
    y = conv(b, x, 8, spread=30)
    return b.add(ops.DepthwiseConv2D(y, networks.weights(b, 1, 3, 3, 16), networks.bias(b, 16)))


@pytest.mark.parametrize("scheme", ["int8", "int16x8", "uint8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: b.concat([b.sigmoid(x), b.tanh(x), conv(b, x, 3)], 3),
        lambda b, x: b.mean(b.maximum(conv(b, x, 3), x) * x - b.square(x) / 3, [1, 2]),
        lambda b, x: b.pad(b.transpose(conv(b, x, 4), [0, 3, 1, 2]), [[0, 0]] * 3 + [[1, 2]], 0.5),
        lambda b, x: b.split(b.add(ops.HardSwish(conv(b, x, 4))), 2, 3),
        _transposed,
        _depthwise,
    ],
)
def test_ops_keep_their_constraints(function, scheme):
    source, result = quantized(function, scheme, io_type="float32")
    assert signal_to_noise(source, result.data) > 28


def test_a_mask_does_not_ruin_the_softmax():
    source, result = quantized(_attention)
    assert signal_to_noise(source, result.data) > 25


@pytest.mark.parametrize("io_type", ["int8", "uint8"])
def test_integer_inputs_and_outputs(io_type):
    source, result = quantized(classifier, io_type=io_type, integer_only=True)
    assert not float_tensors(result.data)
    (output,) = result.result.signatures[0].outputs
    assert (output.dtype, output.scale) == (io_type, 1 / 256)
    assert tucano.verify(source, result.data).passed


def test_an_op_without_an_integer_kernel_is_reported_or_refused():
    def function(b, x):
        return conv(b, networks.named(b, "wave", ops.Sin(conv(b, x, 4))), 4, "last")

    source, result = quantized(function)
    assert any("SIN" in notice and "'wave'" in notice for notice in result.notices)
    assert signal_to_noise(source, result.data) > 30
    with pytest.raises(tucano.UnsupportedError, match="SIN: it has no int8 kernel"):
        quantized(function, integer_only=True)
    quantized(function, integer_only=True, keep_float=["sin"])


def test_what_is_rounded_to_an_index_is_computed_in_float():
    def function(b, x):
        table = b.reshape(conv(b, x, 16), [1024])
        position = b.reshape(x, [192]) * 500 + 512
        return b.gather(table, b.cast(position, DType.INT32))

    source, result = quantized(function)
    assert any("whole numbers" in notice for notice in result.notices)
    assert signal_to_noise(source, result.data) > 30


def graph_def_of(function, folder):
    model, path = build_model(function, samples()[0]), folder / "model.pb"
    write_graph_def(model, path, text=False, fake_quant=True, allow_custom_ops=False)
    return path


def test_an_approximation_is_not_quantized_step_by_step(tmp_path):
    path = graph_def_of(lambda b, x: b.add(ops.Softplus(x)), tmp_path)
    result = tucano.convert(path, quantize="int8", calibration=samples())
    assert signal_to_noise(tucano.convert(path).data, result.data) > 80


def test_zeros_that_stay_zeros_lose_nothing():
    _, result = quantized(lambda b, x: [conv(b, x, 4), b.relu(b.tanh(x) - 2)])
    assert not result.warnings


def test_a_quantized_model_is_not_silently_left_as_it_is():
    data = quantized(classifier)[1].data
    assert "quantized already" in tucano.convert(data, quantize="dynamic").warnings[0]
    with pytest.raises(tucano.UsageError, match="quantized already"):
        tucano.convert(data, quantize="int16x8", calibration=samples())


@pytest.mark.parametrize("terminal", [True, False])
def test_calibration_shows_its_progress_only_on_a_terminal(monkeypatch, capsys, terminal):
    bar = tqdm.tqdm
    monkeypatch.setattr(tqdm, "tqdm", lambda *a, **options: bar(*a, **options | {"delay": 0}))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    quantized(classifier)
    assert ("calibrating" in capsys.readouterr().err) == terminal


def test_keep_float_by_name():
    _, result = quantized(classifier, keep_float=["second"])
    assert lite_ops(result.data)["DEQUANTIZE"] == 2
    with pytest.raises(tucano.UsageError, match="'second'"):
        quantized(classifier, "dynamic", keep_float=["secnd"])


def _loop(b, x):
    def body(i, y):
        return i + 1, b.tanh(dense(b, y * 2, 16))

    y = b.while_loop(lambda i, _: i < 3, body, [b.constant(0), x])[1]
    return b.cond(b.max(y) > -2, lambda: [dense(b, y, 16, "then", 5)], lambda: [y])


@pytest.mark.parametrize("integer_only", [False, True])
def test_calibration_reaches_into_loops_and_branches(integer_only):
    io_type = "int8" if integer_only else "float32"
    # Unless it is named, the product of a recurrent cell needs no range.
    plan = {"version": 1, "default": "int8", "names": {"dense": "int8"}}
    options = {"integer_only": integer_only, "io_type": io_type, "plan": plan}
    source, result = quantized(_loop, shape=(1, 16), **options)
    model = schema.ModelT.InitFromPackedBuf(result.data)
    matrices = [t for g in model.subgraphs for t in g.tensors if list(t.shape) == [16, 16]]
    assert [t.type for t in matrices] == [schema.TensorType.INT8] * 2
    assert tucano.verify(source, result.data).passed
    assert bool(float_tensors(result.data)) != integer_only


@pytest.mark.parametrize("integer_only", [False, True])
def test_variables_keep_their_state(integer_only):
    def accumulate(b, x):
        type = TensorType(DType.FLOAT32, (1, 16))

        def initialize():
            b.add_all(ops.AssignVariable(b.add(ops.VarHandle("total")), b.full_like(x, 0)))
            return []

        b.add_all(ops.CallOnce(b.trace(initialize, []).graph))
        handle = b.add(ops.VarHandle("total"))
        total = b.add(ops.ReadVariable(handle, type)) * 0.5 + dense(b, x, 16)
        b.add_all(ops.AssignVariable(handle, total))
        return total

    source, result = quantized(accumulate, shape=(1, 16), integer_only=integer_only)
    assert tucano.verify(source, result.data, tolerance=0.03).passed


@pytest.mark.parametrize(("scheme", "least_db"), [("int8", 28), ("dynamic", 35)])
def test_the_fused_lstm(scheme, least_db):
    source, result = quantized(lstm, scheme, shape=(1, 6, 32), fuse_recurrent=True)
    assert signal_to_noise(source, result.data, (1, 6, 32)) > least_db
    assert len(result.data) < 0.4 * len(source)


@pytest.mark.parametrize(("scheme", "least_db"), [("int8", 28), ("dynamic", 35), ("float16", 55)])
def test_the_lstm_as_a_loop(scheme, least_db):
    source, result = quantized(lstm, scheme, shape=(1, 6, 32))
    assert "WHILE" in result.result.operators
    assert signal_to_noise(source, result.data, (1, 6, 32)) > least_db
    assert len(result.data) < 0.7 * len(source)


def test_the_gates_of_a_loop_stay_in_float():
    _, result = quantized(lstm, shape=(1, 6, 32))
    tensors = interpreter(result.data).get_tensor_details
    body = next(tensors(i) for i in (1, 2) if len(tensors(i)) > 20)
    integers = [t for t in body if t["dtype"] == np.int8]
    assert len(integers) == 1  # the product's weights


def test_the_int8_lstm_runs_in_micro():
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    source, result = quantized(lstm, shape=(1, 6, 32), target_runtime="micro", integer_only=True)
    micro = runtime.Interpreter.from_bytes(result.data)
    for x in samples((1, 6, 32), 2):
        micro.set_input(x, 0)
        micro.invoke()
        np.testing.assert_allclose(micro.get_output(0), run_tflite(source, [x])[0], atol=0.03)


def test_dynamic_range_shrinks_tables_and_spares_depthwise_weights():
    def function(b, ids):
        rows = b.gather(networks.weights(b, 500, 128), ids)
        kernel, bias = networks.weights(b, 1, 3, 3, 128), networks.bias(b, 128)
        return b.add(ops.DepthwiseConv2D(rows, kernel, bias))

    ids = random_array((1, 4, 4), "int32", low=0, high=500)
    source = tflite_of(function, ids)
    result = tucano.convert(source, quantize="dynamic").data
    assert [list(t.shape) for t in float_tensors(result)].count([1, 3, 3, 128]) == 1
    assert len(result) < 0.3 * len(source)
    assert tucano.verify(source, result, data=[ids], tolerance=0.02).passed


def test_float16_leaves_what_it_cannot_hold():
    table = np.linspace(0, 1e6, 192, dtype=np.float32).reshape(IMAGE)
    source, result = quantized(lambda b, x: x * table, "float16")
    assert "outside the range of float16" in result.notices[0]
    assert tucano.verify(source, result.data, tolerance=1e-6).passed


def test_equalization_wins_where_channels_differ():
    def function(b, x):
        y = conv(b, x, 8, spread=30)
        undo = np.geomspace(1, 30, 8, dtype=np.float32)
        return b.add(ops.DepthwiseConv2D(y, networks.weights(b, 1, 3, 3, 8) * undo, None))

    source, result = quantized(function)
    assert "equalized" in result.quantization.method
    assert signal_to_noise(source, result.data) > 36


def test_the_report_names_the_op_that_loses_most():
    def function(b, x):
        y = conv(b, x, 4)
        large = networks.named(b, "offset", ops.Add(b.tanh(y), b.constant(60.0)))
        return b.relu(networks.named(b, "cancel", ops.Sub(b.relu(large), b.constant(60.0))))

    report = quantized(function, optimize=False, min_snr=None)[1].quantization
    assert max(report.layers, key=lambda layer: layer.loss).node == "cancel"
    assert 0 < report.signal_to_noise["out0"] < 25


def test_a_crushing_concatenation_is_a_warning():
    def function(b, x):
        return b.concat([b.tanh(x), conv(b, x * 100, 3)], 3)

    warnings = quantized(function, min_snr=None)[1].warnings
    assert any("fewer than 16 integer steps" in text for text in warnings)
    assert not quantized(function, "int16x8")[1].warnings


@pytest.mark.parametrize(("scale", "sign"), [(255, "far larger"), (1 / 255, "far less"), (1, None)])
def test_wrongly_scaled_samples_are_a_warning(scale, sign):
    def function(b, x):
        return conv(b, conv(b, x, 8, "conv/batch_normalization/add"), 8)

    _, result = quantized(function, calibration=[x * scale for x in samples()])
    assert [sign in warning for warning in result.warnings] == [True] * bool(sign)


@pytest.mark.parametrize(("scale", "count"), [(16, 2), (1 / 16, 1), (1, 0)])
def test_a_trained_model_notices_a_factor_of_sixteen(scale, count):
    images = np.load(DIGITS / "samples.npz")["image"][:40] * scale
    result = tucano.convert(DIGITS / "saved_model", quantize="int8", calibration=images)
    assert ["check that the samples are scaled" in w for w in result.warnings] == [True] * count


def _trained(b, x):
    kernel = networks.weights(b, 4, 3, 3, 3)
    peaks = tuple(np.abs(kernel.array).max((1, 2, 3)).tolist())
    kernel = b.add(ops.FakeQuant(kernel, tuple(-p for p in peaks), peaks, 8, True, axis=0))
    y = b.add(ops.Conv2D(b.add(ops.FakeQuant(x, -1.0, 1.0)), kernel, networks.bias(b, 4)))
    return b.add(ops.FakeQuant(b.relu(y), 0.0, 2.55))


def test_ranges_from_training_need_no_samples(tmp_path):
    path = graph_def_of(_trained, tmp_path)
    result = tucano.convert(path, quantize="int8", io_type="int8", integer_only=True)
    assert lite_ops(result.data) == {"CONV_2D": 1}
    (output,) = result.result.signatures[0].outputs
    assert (output.scale, output.zero_point) == (pytest.approx(0.01), -128)
    exact = tucano.convert(path).data
    assert tucano.verify(exact, result.data, tolerance=1).differences[0].error <= 0.0101


@pytest.mark.parametrize(("scheme", "least"), [("int8", -127), ("int16x8", -128)])
def test_trained_weights_keep_their_grid_as_far_as_the_kernels_allow(tmp_path, scheme, least):
    steps = np.linspace(-128, 127, 12).round().reshape(4, 1, 1, 3)

    def function(b, x):
        kernel = b.add(ops.FakeQuant(b.constant(np.float32(steps / 128)), -1.0, 127 / 128))
        return b.add(ops.Conv2D(x, kernel))

    source = graph_def_of(function, tmp_path)
    lite = interpreter(tucano.convert(source, quantize=scheme, calibration=samples()).data)
    (kernel,) = [t for t in lite.get_tensor_details() if tuple(t["shape"]) == steps.shape]
    np.testing.assert_array_equal(lite.get_tensor(kernel["index"]), np.maximum(steps, least))


def test_the_uint8_scheme_with_input_statistics_and_a_default_range():
    options = {"input_stats": {"in0": (128, 127)}, "default_range": (-4, 4), "calibration": None}
    source, result = quantized(classifier, "uint8", **options)
    (image,) = result.result.signatures[0].inputs
    assert (image.dtype, image.scale, image.zero_point) == ("uint8", pytest.approx(1 / 127), 128)
    assert not float_tensors(result.data)
    assert tucano.verify(source, result.data, tolerance=1).differences[0].error <= 0.02


def test_a_detector_in_uint8_gives_floats_as_it_does_from_toco():
    def function(b, x):
        boxes, scores = (b.reshape(conv(b, x, 4, seed=seed), [1, 64, 4]) for seed in (1, 2))
        anchors = b.constant(random_array((64, 4), low=0.3, high=1))
        options = 5, 1, 3, 0.25, 0.5, 10.0, 10.0, 5.0, 5.0
        return b.add_all(ops.DetectionPostProcess(boxes, b.sigmoid(scores), anchors, *options))

    options = {"default_range": (-2, 2), "calibration": None, "integer_only": True}
    source, result = quantized(function, "uint8", **options)
    (signature,) = result.result.signatures
    assert [y.dtype for y in (*signature.inputs, *signature.outputs)] == ["uint8", *["float32"] * 4]
    assert (
        run_tflite(result.data, [np.full(IMAGE, 128, np.uint8)])[3]
        == run_tflite(source, [np.zeros(IMAGE, np.float32)])[3]
    )


def test_int8_without_any_ranges_is_refused():
    with pytest.raises(tucano.UsageError, match="`calibration`"):
        quantized(classifier, calibration=None)


def test_an_export_converts_back_with_the_same_weights_and_scales(tmp_path):
    def tensors(data):
        model = schema.ModelT.InitFromPackedBuf(data)
        (graph,) = model.subgraphs
        used = [graph.tensors[i] for op in graph.operators for i in (*op.inputs, *op.outputs)]
        return [(t, model.buffers[t.buffer].data) for t in used if t.type == schema.TensorType.INT8]

    first = quantized(classifier, io_type="int8")[1].data
    tucano.convert(first, tmp_path / "exported")
    second = tucano.convert(tmp_path / "exported", quantize="int8", io_type="int8").data
    for (a, a_data), (b, b_data) in zip(tensors(first), tensors(second), strict=True):
        np.testing.assert_allclose(b.quantization.scale, a.quantization.scale, rtol=1e-6)
        np.testing.assert_array_equal(b.quantization.zeroPoint, a.quantization.zeroPoint)
        np.testing.assert_array_equal(b_data, a_data)
