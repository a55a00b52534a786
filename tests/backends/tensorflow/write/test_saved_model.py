import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tucano
from tests.support import assert_close, build_model, lite_ops, random_array, run_tflite, to_tflite
from tests.support.decomposed_samples import weights
from tests.support.export import (
    add_quantized,
    export_saved_model,
    quantized_type,
    quantized_weights,
)
from tucano import ops
from tucano.ir import DType, Graph, TensorType
from tucano.ops import Builder
from tucano.ops.enums import Activation, Padding
from tucano.ops.recurrent import LstmCell

X = random_array((2, 6, 6, 2), low=-1, high=1)


def convolutional(b, x):
    y = b.add(ops.Conv2D(x, weights(b, 4, 3, 3, 2), weights(b, 4), activation=Activation.RELU))
    dilated = weights(b, 1, 2, 2, 4), weights(b, 4, seed=2), Padding.SAME, 1, 1, 2, 2
    y = b.add(ops.DepthwiseConv2D(y, *dilated))
    y = b.add(ops.Conv2D(y, weights(b, 4, 2, 2, 4), weights(b, 4, seed=3), *dilated[2:]))
    return b.add(ops.FullyConnected(y, weights(b, 3, 64), weights(b, 3)))


def recurrent(b, x):
    def gates(*shape):
        return [weights(b, *shape, seed=seed) for seed in range(4)]

    states = [b.add(ops.StateTensor(TensorType(DType.FLOAT32, (2, 3)), False)) for _ in "hc"]
    cell = LstmCell(
        gates(3, 12), gates(3, 3), [None] * 3, gates(3), None, None, *states, [None] * 4
    )
    return b.add(ops.SequenceLstm(b.reshape(x, [2, 6, 12]), cell.flat()))


def branching(b, x):
    w = weights(b, 2, 2)
    return b.cond(b.sum(x) < 100, lambda: [b.matmul(x, w)], lambda: [x])


def quantized(b, x):
    x = add_quantized(b, ops.Quantize(x), quantized_type(1 / 128))
    w = quantized_weights(b, (3, 72), [0.001, 0.002, 0.003])
    bias = quantized_weights(b, (3,), np.array([0.001, 0.002, 0.003]) / 128, dtype=DType.INT32)
    return b.add(
        ops.Dequantize(add_quantized(b, ops.FullyConnected(x, w, bias), quantized_type(0.05)))
    )


@pytest.mark.parametrize("build", [convolutional, recurrent, branching, quantized])
def test_fine_tune_and_convert_again(build, tmp_path):
    data = to_tflite(build_model(build, X))
    loaded = export_saved_model(data, tmp_path / "exported")
    function, tolerance = (
        loaded.signatures["serving_default"],
        0.051 if build is quantized else 1e-5,
    )
    assert_close([function(in0=X)["out0"]], run_tflite(data, [X]), tolerance)
    assert len(function.trainable_variables) == len(loaded.trainable_variables) > 0

    losses = []
    for _ in range(3):
        with tf.GradientTape() as tape:
            losses.append(tf.reduce_mean(tf.square(function(in0=X)["out0"])))
        gradients = tape.gradient(losses[-1], list(loaded.trainable_variables))
        for variable, gradient in zip(loaded.trainable_variables, gradients, strict=True):
            variable.assign_sub(0.02 * gradient / (tf.norm(gradient) + 1e-9))
    assert losses[2] < losses[1] < losses[0]

    tf.saved_model.save(loaded, str(tmp_path / "tuned"), signatures=loaded.signatures)
    again = tucano.convert(tmp_path / "tuned", to="tflite").data
    assert_close(run_tflite(again, [X]), [function(in0=X)["out0"]], tolerance)


@pytest.mark.parametrize("build", [convolutional, recurrent, branching])
@pytest.mark.parametrize("target", ["exported", "exported.pb"])
def test_the_way_back_adds_no_operators(build, target, tmp_path):
    data = tucano.convert(to_tflite(build_model(build, X)), optimize=False).data
    tucano.convert(data, tmp_path / target)
    again = tucano.convert(tmp_path / target, to="tflite", fuse_recurrent=True).data
    assert_close(run_tflite(again, [X]), run_tflite(data, [X]))
    assert lite_ops(again).total() <= lite_ops(data).total(), lite_ops(again)


def counter(b, words):
    with Builder(setup := Graph("setup")) as s:
        s.add_all(ops.AssignVariable(s.add(ops.VarHandle("n")), s.constant([10], DType.INT64) + 1))
        table = s.add(ops.Hashtable(7, DType.STRING, DType.INT64))
        keys = s.constant([b"a", b"b"], DType.STRING)
        s.add_all(ops.HashtableImport(table, keys, s.constant([5, 6], DType.INT64)))
    b.add_all(ops.CallOnce(setup))
    handle, table = b.add(ops.VarHandle("n")), b.add(ops.Hashtable(7, DType.STRING, DType.INT64))
    total = b.add(ops.ReadVariable(handle, TensorType(DType.INT64, (1,))))
    found = b.add(ops.HashtableFind(table, words, b.constant([0], DType.INT64)))
    b.add_all(ops.AssignVariable(handle, total + found))
    return total


def test_variables_and_tables_load_as_objects_and_in_a_session(tmp_path):
    word, path = np.array([b"b"], object), tmp_path / "exported"
    loaded = export_saved_model(build_model(counter, word), path)
    function = loaded.signatures["serving_default"]
    assert [function(in0=tf.constant(word))["out0"].numpy().item() for _ in "ab"] == [11, 17]
    assert not loaded.trainable_variables

    with tf.compat.v1.Session(graph=tf.Graph()) as runner:
        meta = tf.compat.v1.saved_model.load(runner, ["serve"], str(path))
        signature = meta.signature_def["serving_default"]
        feeds = {signature.inputs["in0"].name: word}
        assert [runner.run(signature.outputs["out0"].name, feeds).item() for _ in "ab"] == [11, 17]
        assert len(tf.compat.v1.global_variables()) == 1
        saver = meta.saver_def
        runner.run(
            saver.save_tensor_name, {saver.filename_tensor_name: f"{path}/variables/variables"}
        )
    assert tf.saved_model.load(str(path)).variables[0].numpy() == [23]

    tf.saved_model.save(loaded, str(tmp_path / "again"), signatures=loaded.signatures)
    for folder in (path, tmp_path / "again"):
        assert run_tflite(tucano.convert(folder, to="tflite").data, [word]) == [[23]]


def test_keys_that_python_cannot_take_get_a_suffix(tmp_path):
    keys = ["lambda", "self", "a/b", "a_b", "1st", "Z", "a0"]
    model = build_model(lambda b, *xs: [b.stack(xs), xs[0], xs[0]], *[np.float32(0)] * len(keys))
    outputs = ["y:1", "x", "x"]
    model.signatures[0] = model.signatures[0]._replace(input_keys=keys, output_keys=outputs)
    function = export_saved_model(model, tmp_path / "exported").signatures["serving_default"]
    given = ["lambda_1", "self_1", "a/b", "a_b_1", "1st", "Z", "a0"]
    assert set(function.structured_input_signature[1]) == set(given)
    results = function(**{key: tf.constant(float(i)) for i, key in enumerate(given)})
    assert {key: y.numpy().tolist() for key, y in results.items()} == {
        "y:1": list(range(7)),
        "x": 0,
        "x_1": 0,
    }


def test_signatures_share_weights_but_equal_layers_do_not(tmp_path):
    def build(b, x):
        layers = [weights(b, 2, 2), weights(b, 2, 2)]
        layers[0].name, layers[1].name = "first", "second"
        for w in (*layers, layers[0]):
            x = b.add(ops.FullyConnected(x, w))
        return x

    model = build_model(build, X)
    model.signatures.append(build_model(build, X[:1]).signatures[0]._replace(key="single one"))
    loaded = export_saved_model(model, tmp_path / "exported")
    assert [variable.name for variable in loaded.variables] == ["first:0", "second:0"]
    whole, single = loaded.signatures["serving_default"], loaded.signatures["single one"]
    assert_close([single(in0=X[:1])["out0"]], [whole(in0=X)["out0"][:36]])


def test_writing_is_repeatable_and_needs_no_tensorflow(tmp_path):
    (source := tmp_path / "model.tflite").write_bytes(to_tflite(build_model(recurrent, X)))
    script = (
        "import sys, tucano; tucano.convert(*sys.argv[1:]); assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, source, tmp_path / "first"], check=True)
    tucano.convert(source, tmp_path / "second")
    first, second = (
        {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}
        for name in ("first", "second")
    )
    assert len(first) == 3
    assert first == second
