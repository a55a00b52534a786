import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import flexbuffers
from google.protobuf import text_format

import tucano
from tests.support import assert_close, build_model, random_array, run_tflite, to_tflite
from tests.support.decomposed_samples import weights
from tests.support.export import check_export, export_graph_def, session
from tests.support.tensorflow import trace
from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DerivedTensor, DType, Graph, TensorType
from tucano.ops import Builder

X = random_array((2, 3))


def test_loops_branches_and_composites():
    def build(b, x, n):
        w = weights(b, 3, 3)

        def body(i, x, rows):
            (x,) = b.cond(b.reshape(i < 1, [1]), lambda: [b.matmul(x, w)], lambda: [b.tanh(x)])
            return [i + 1, x, b.concat([rows, x])]

        results = b.while_loop(lambda i, *_: b.reshape(i < n, [1]), body, [b.constant(0), x, x])
        inner = b.trace(lambda x: [b.sin(x)], [x.type]).graph
        outer = b.trace(lambda x: [b.add(ops.StableHloComposite([x], inner, "a")) + 1], [x.type])
        return [*results, b.add(ops.StableHloComposite([x], outer.graph, "b"))]

    check_export(build, X, np.int32(3))


def test_variables_and_tables_are_set_up_by_init():
    def build(b, x, words):
        with Builder(setup := Graph("setup")) as s:
            s.add_all(ops.AssignVariable(s.add(ops.VarHandle("total")), s.constant(X)))
            table = s.add(ops.Hashtable(7, DType.STRING, DType.INT64))
            keys = s.constant([b"a", b"b", b"a"], DType.STRING)
            s.add_all(ops.HashtableImport(table, keys, s.constant([5, 6, 7], DType.INT64)))
        b.add_all(ops.CallOnce(setup))
        before = b.add(ops.ReadVariable(b.add(ops.VarHandle("total")), x.type))

        def add_up(i):
            handle = b.add(ops.VarHandle("total"))
            b.add_all(ops.AssignVariable(handle, b.add(ops.ReadVariable(handle, x.type)) + x))
            return [i + 1]

        b.while_loop(lambda i: i < 2, add_up, [b.constant(0)])
        table = b.add(ops.Hashtable(7, DType.STRING, DType.INT64))
        found = b.add(ops.HashtableFind(table, words, b.constant([-1], DType.INT64)))
        return before, found, b.add(ops.HashtableSize(table))

    check_export(build, X, np.array([b"b", b"z", b"a"], object), calls=3)


def test_names_are_valid_unique_and_fetchable():
    def build(b, x):
        first, second = b.split(x, 2)
        y, z = b.sin(x), b.cos(x)
        y.name = z.name = "_dense 1/é;fused"
        return first, second, y + z, y, y, x

    model = build_model(build, X)
    keys = ["split", "split:1", "sum:2", "a b", "a?b", "x"]
    model.signatures[0] = model.signatures[0]._replace(input_keys=["x:0"], output_keys=keys)
    with session(graph_def := export_graph_def(model)) as runner:
        fetches = ["split:0", "split:1", "sum:2", "a_b:0", "a_b_1:0", "x:0"]
        expected = [X[:1], X[1:], np.sin(X) + np.cos(X), np.sin(X), np.sin(X), X]
        assert_close(runner.run(fetches, {"x:0": X}), expected)
    assert "n_dense_1/_" in {node.name for node in graph_def.node}


def test_outputs_are_found_again_in_their_order():
    def build(b, x):
        y = b.sin(x)
        return b.exp(b.cos(y)), y, *b.split(x, 2), b.tanh(x)

    data = to_tflite(build_model(build, X))
    again = tucano.convert(export_graph_def(data).SerializeToString(), to="tflite").data
    assert_close(run_tflite(again, [X]), run_tflite(data, [X]))


def test_text_and_binary_hold_one_graph(tmp_path):
    def build(b, x):
        return b.while_loop(lambda x: b.sum(x) < 9, lambda x: [b.abs(x + weights(b, 3))], [x])

    data = to_tflite(build_model(build, X))
    for name in ("model.pb", "again.pb", "model.pbtxt"):
        tucano.convert(data, tmp_path / name)
    binary = (tmp_path / "model.pb").read_bytes()
    parsed = text_format.Parse((tmp_path / "model.pbtxt").read_text(), tf.compat.v1.GraphDef())
    assert parsed == tf.compat.v1.GraphDef.FromString(binary)
    assert binary == (tmp_path / "again.pb").read_bytes()


def test_tensorflow_ops_pass_through_with_attributes_and_functions(tmp_path):
    def function(logits):
        decoded, scores = tf.nn.ctc_beam_search_decoder(logits, [4, 3], beam_width=5, top_paths=2)
        mapped = tf.data.Dataset.range(4).map(lambda i: i * i).reduce(np.int64(0), tf.add)
        return decoded[1].values, tf.identity(scores) * 1, tf.cast(logits, tf.float64) / 3, mapped

    logits = random_array((4, 2, 5))
    graph_def, options, expected = trace(function, logits)
    target = tmp_path / "model.pb"
    tucano.convert(graph_def.SerializeToString(), target, outputs=options.outputs)
    with session(tf.compat.v1.GraphDef.FromString(target.read_bytes())) as runner:
        fetches = [f"{name}:0" for name in options.outputs]
        assert_close(runner.run(fetches, {"in0:0": logits}), expected)


def test_retired_ops_are_decomposed(tmp_path):
    matrix = random_array((3, 3))
    graph_def, options, expected = trace(tf.linalg.det, matrix)
    graph_def.versions.producer = 10
    graph_def.node[1].op = "BatchMatrixDeterminant"
    tucano.convert(graph_def.SerializeToString(), tmp_path / "model.pb", outputs=options.outputs)
    with session(tf.compat.v1.GraphDef.FromString((tmp_path / "model.pb").read_bytes())) as runner:
        assert_close(runner.run(["out0:0"], {"in0:0": matrix}), expected)


def test_flex_ops_become_their_nodes():
    def build(b, x):
        attrs = {"T": DType.FLOAT32, "Tshift": DType.INT32, "Taxis": DType.INT32}
        operands = [x, b.constant(1), b.constant(1)]
        return b.add(ops.TfOp(operands, (x.type,), "Roll", attrs, encoding="flex"))

    with session(export_graph_def(to_tflite(build_model(build, X)))) as runner:
        assert_close(runner.run(["out0:0"], {"in0:0": X}), [np.roll(X, 1, 1)])


def test_custom_ops_are_refused_or_kept():
    def build(b, x):
        options = bytes(flexbuffers.Dumps({"rate": 0.5, "sizes": [1, 2], "mode": "fast"}))
        y = b.add(ops.CustomOp([x], (x.type,), "Warp", options))
        return b.add(ops.CustomOp([y], (x.type,), "Blur", b"\1\2\3"))

    data = to_tflite(build_model(build, X))
    with pytest.raises(UnsupportedError, match=r"(?s)'Warp', 'Blur'.*--allow-custom-ops"):
        export_graph_def(data)
    nodes = {node.op: node for node in export_graph_def(data, allow_custom_ops=True).node}
    assert nodes["Warp"].attr["rate"].f == 0.5
    assert list(nodes["Warp"].attr["sizes"].list.i) == [1, 2]
    assert nodes["Blur"].attr["custom_options"].s == b"\1\2\3"


def test_a_graph_beyond_the_format_is_refused_before_its_weights_load():
    def build(b, x):
        return x + b.constant(DerivedTensor(DType.FLOAT32, (1 << 29,), pytest.fail))

    with pytest.raises(UnsupportedError, match="Write a SavedModel"):
        export_graph_def(build_model(build, TensorType(DType.FLOAT32, (1,))))
