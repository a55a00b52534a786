import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.support import assert_close, build_model, evaluate, random_array, run_tflite, to_tflite
from tests.support.files import read_bytes, unpacked
from tests.support.lite import interpreter, invoke, lite_ops
from tests.support.samples import TYPES, weighted
from tucano import ops
from tucano.errors import UnsupportedError
from tucano.formats.tensorflow.schema.graph_pb2 import NodeDef
from tucano.formats.tflite import buffer_writer as buffers
from tucano.ir import DerivedTensor, DType, Quantization, Signature, TensorType
from tucano.targets.requirements import required_runtime

X = random_array((2, 600))


def stored_data(data):
    return [bytes(b.data) for b in unpacked(data).buffers if b.data is not None]


def with_repeated_weights(b, x):
    weights = random_array((600,), seed=1)
    lazy = DerivedTensor(DType.FLOAT32, (600,), weights.copy)
    (y,) = b.cond(x[0, 0] > 0, lambda: [x * b.constant(lazy) + 7], lambda: [x - 7])
    return (y + weights + 7) * 7 * (weights + 1)


def test_equal_data_is_stored_once_and_aligned():
    model = build_model(with_repeated_weights, X)
    data = to_tflite(model)
    assert data == to_tflite(build_model(with_repeated_weights, X))
    blobs = stored_data(data)
    assert len(set(blobs)) == len(blobs)
    assert sum(len(blob) == 2400 for blob in blobs) == 2
    root, start = schema.Model.GetRootAs(data), np.frombuffer(data, "u1").ctypes.data
    for index in range(1, root.BuffersLength()):
        assert (root.Buffers(index).DataAsNumpy().ctypes.data - start) % 16 == 0
    for x in X, -X:
        assert_close(run_tflite(data, [x]), evaluate(model, [x]))


def test_equal_checksums_do_not_merge_different_data(monkeypatch):
    monkeypatch.setattr("google_crc32c.extend", lambda *_: 0)
    model = build_model(with_repeated_weights, X)
    assert_close(run_tflite(to_tflite(model), [X]), evaluate(model, [X]))


def test_weights_move_outside_a_flatbuffer_that_would_be_too_large(monkeypatch, tmp_path):
    model = build_model(with_repeated_weights, X)
    assert not any(b.offset for b in unpacked(to_tflite(model)).buffers)
    monkeypatch.setattr(buffers, "LARGEST_FLATBUFFER", 4000)
    data = to_tflite(model)
    assert [b.offset % 16 for b in unpacked(data).buffers if b.offset] == [0, 0]
    assert_close(run_tflite(data, [X]), evaluate(model, [X]))
    assert_close(evaluate(read_bytes(data, tmp_path), [X]), evaluate(model, [X]))


@pytest.mark.parametrize("xnnpack", [False, True])
def test_outputs_may_be_inputs_constants_or_repeated(xnnpack, tmp_path):
    def function(b, x):
        y = x * 2
        return [y, x, b.constant(2.0), y, b.constant(np.array([b"ab", b""], object))]

    model = build_model(function, X)
    data = to_tflite(model)
    results = interpreter(data, xnnpack).get_signature_runner()(in0=X)
    assert_close([results[f"out{i}"] for i in range(5)], evaluate(model, [X]))
    assert read_bytes(data, tmp_path).signatures[0].output_keys == model.signatures[0].output_keys


def test_tensors_have_distinct_names_and_the_ends_their_own():
    def function(b, x):
        b.origins = ("out0",)
        return b.exp(b.abs(x) + 1)

    graph = unpacked(to_tflite(build_model(function, X))).subgraphs[0]
    names = [tensor.name for tensor in graph.tensors]
    assert len(set(names)) == len(names)
    assert [names[graph.inputs[0]], names[graph.outputs[0]]] == [b"in0", b"out0"]


def test_several_signatures(tmp_path):
    model, other = (build_model(f, X) for f in (lambda b, x: x + 1, lambda b, x: x * 3))
    model.signatures.append(Signature("triple", other.main, ["x"], ["y"]))
    data = to_tflite(read_bytes(to_tflite(model), tmp_path))
    lite = interpreter(data)
    assert_close([lite.get_signature_runner("triple")(x=X)["y"]], [X * 3])
    assert_close([lite.get_signature_runner("serving_default")(in0=X)["out0"]], [X + 1])


def test_equal_branches_are_stored_once_and_read_apart(tmp_path):
    def function(b, x):
        for i in range(2):
            (x,) = b.cond(x[0, i] > 0, lambda x=x: [x + 1], lambda x=x: [x * 2])
        return x

    model = build_model(function, X)
    data = to_tflite(model)
    assert len(unpacked(data).subgraphs) == 3
    assert len(read_bytes(data, tmp_path).graphs()) == 5
    assert_close(run_tflite(data, [X]), evaluate(model, [X]))


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("xnnpack", [False, True])
def test_state_is_kept_or_reset(persistent, xnnpack, tmp_path):
    def function(b, x):
        h = b.add(ops.StateTensor(TensorType(DType.FLOAT32, (2, 3)), persistent))
        weights = [b.constant(random_array(shape) / 8) for shape in [(3, 4), (3, 3), (3,)]]
        return b.add(ops.Rnn(x, *weights, h))

    x = random_array((2, 4))
    model = read_bytes(to_tflite(build_model(function, x)), tmp_path)
    assert [op.name for op in model.main] == ["StateTensor", "RNN"]
    lite = interpreter(to_tflite(model), xnnpack)
    lite.allocate_tensors()
    results = []
    for _ in range(2):
        lite.set_tensor(0, x)
        lite.invoke()
        results.append(lite.get_tensor(lite.get_output_details()[0]["index"]))
    assert np.array_equal(*results) != persistent


def test_quantized_state_is_reset_by_quantizing_zeros(tmp_path):
    type = TYPES["q8"].with_shape((2,))
    data = to_tflite(build_model(lambda b: b.add(ops.StateTensor(type, persistent=False))))
    assert lite_ops(data) == {"QUANTIZE": 1}
    assert invoke(interpreter(data), [])[0].tolist() == [-3, -3]
    (state,) = read_bytes(data, tmp_path).main
    assert (state.type, state.persistent) == (type, False)


@pytest.mark.parametrize("kind", ["f32", "q8", "q16"])
def test_a_convolution_without_a_bias_gets_zeros(kind):
    type = TYPES[kind].with_shape((1, 3, 3, 2))
    x = random_array(type.shape, type.dtype.numpy, low=-90, high=90)

    def function(b, x, zeros):
        conv = weighted(b, ops.Conv2D, x, (3, 2, 2, 2)).producer
        data, quantization = np.zeros_like(conv.bias.array), conv.bias.type.quantization
        conv.set_input(2, b.constant(data, quantization=quantization) if zeros else None)
        return conv.output

    without, explicit = (build_model(lambda b, x, z=z: function(b, x, z), type) for z in (0, 1))
    assert_close(run_tflite(to_tflite(without), [x]), run_tflite(to_tflite(explicit), [x]), 0)


@pytest.mark.parametrize("dtype", [DType.INT4, DType.UINT4, DType.INT2])
@pytest.mark.parametrize("count", [7, 9001])
def test_narrow_integers_are_packed(dtype, count, tmp_path):
    low, high = dtype.limits
    q = random_array((count,), dtype.numpy, low=low, high=high + 1)
    quantization = Quantization(0.5)
    model = build_model(
        lambda b: b.add(ops.Dequantize(b.constant(q, dtype, quantization=quantization)))
    )
    data = to_tflite(model)
    assert (count * dtype.bits + 7) // 8 in map(len, stored_data(data))
    assert_close(run_tflite(data, []), [quantization.dequantize(q)])
    assert_close([next(iter(read_bytes(data, tmp_path).main)).x.array], [q])


def test_blockwise_weights(tmp_path):
    quantization = Quantization(random_array((16, 2), low=1, high=2).astype("f2") / 16, 0, 1, 32)
    q, x = random_array((16, 64), "i1", low=-8, high=8), random_array((1, 64))
    model = build_model(
        lambda b, x: b.add(
            ops.FullyConnected(x, b.constant(q, DType.INT4, quantization=quantization))
        ),
        x,
    )
    data = to_tflite(model)
    assert next(iter(read_bytes(data, tmp_path).main)).weights.type.quantization == quantization
    assert_close(run_tflite(data, [x], xnnpack=True), [x @ quantization.dequantize(q).T], 0.02)


def test_tables_and_variables_do_not_share_an_id():
    def function(b, x):
        handle = b.add(ops.VarHandle("v"))
        b.add_all(ops.AssignVariable(handle, x))
        table = b.add(ops.Hashtable(0, DType.INT64, DType.STRING))
        keys, values = b.constant([4], DType.INT64), b.constant([b"four"], DType.STRING)
        b.add_all(ops.HashtableImport(table, keys, values))
        return [b.add(ops.HashtableSize(table)), b.add(ops.ReadVariable(handle, x.type))]

    assert_close(run_tflite(to_tflite(build_model(function, X)), [X]), [np.array([1]), X])


def tf_op(encoding, **attrs):
    def function(b, x):
        return b.add(ops.TfOp([x], (x.type,), "LeakyRelu", attrs, encoding=encoding))

    return build_model(function, X)


def custom_operator(model):
    stored = unpacked(to_tflite(model))
    return stored.operatorCodes[0].customCode, bytes(stored.subgraphs[0].operators[0].customOptions)


def test_tensorflow_nodes_are_flex_or_custom_operators():
    code, options = custom_operator(tf_op("flex", T=DType.FLOAT32, alpha=-0.5))
    name, stored = flexbuffers.GetRoot(options).AsVector
    node = NodeDef.FromString(bytes(stored.AsStringBytes))
    assert (code, name.AsString, node.op) == (b"FlexLeakyRelu", "LeakyRelu", "LeakyRelu")
    assert (node.attr["alpha"].f, node.attr["T"].type) == (-0.5, 1)

    code, options = custom_operator(tf_op("custom", T=DType.INT32, sizes=[1, 2], mode="é", on=True))
    assert code == b"LeakyRelu"
    assert flexbuffers.Loads(options) == {"T": 2, "sizes": [1, 2], "mode": "é", "on": True}

    with pytest.raises(UnsupportedError, match="LeakyRelu is not a TensorFlow Lite operator"):
        to_tflite(tf_op(""))


def test_what_travels_with_a_model_survives(tmp_path):
    model = build_model(lambda b, x: b.add(ops.Gelu(x)), X)
    model.description, model.metadata = "hello", {"mine": b"\1\2\3"}
    model.associated_files = {"labels.txt": b"cat\ndog\n"}
    data = to_tflite(model)
    assert zipfile.ZipFile(io.BytesIO(data)).read("labels.txt") == b"cat\ndog\n"
    assert b"2.9.0".ljust(16, b"\0") in stored_data(data)
    assert required_runtime(model) == ("2.9.0", "GELU version 1")
    back = read_bytes(data, tmp_path)
    for name in "description", "metadata", "associated_files":
        assert getattr(back, name) == getattr(model, name)
    assert to_tflite(back) == data


def test_the_stamp_is_the_release_that_reading_the_file_finds(tmp_path):
    """No operator version shows this feature."""
    x = np.ones((2, 3), np.int32)
    data = to_tflite(build_model(lambda b, x: x + 1, x))
    assert required_runtime(read_bytes(data, tmp_path))[0] == "2.7.0"
    assert b"2.7.0".ljust(16, b"\0") in stored_data(data)


def test_a_composite_may_not_give_one_tensor_twice():
    def function(b, x):
        body = b.trace(lambda y: [b.tanh(y)] * 2, [x.type], "twice").graph
        return b.add_all(ops.StableHloComposite([x], body, "twice", b""), [x.type] * 2)

    with pytest.raises(UnsupportedError, match="one tensor twice"):
        to_tflite(build_model(function, np.ones(3, np.float32)))
