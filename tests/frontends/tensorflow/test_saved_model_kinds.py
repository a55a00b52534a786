"""TF1 Hub modules, SavedModels without signatures, and one function under two keys."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert import schema_py_generated as schema
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tucano
from tests.support.arrays import assert_close, random_array
from tests.support.lite import interpreter, run_tflite

v1 = tf.compat.v1
X = random_array((2, 3), "float32", 0, -2, 2)


def write_module(folder):
    """As tensorflow_hub did: no schema version, no saver, and no tags for inference."""
    module, table = SavedModel(), random_array((5, 3), "float32", 1, -1, 1)
    for tags in ["train"], []:
        with tf.Graph().as_default(), v1.Session() as session:
            rows = v1.get_variable("rows", (5, 3), partitioner=v1.fixed_size_partitioner(2))
            gain = v1.get_variable("gain", initializer=1.0, use_resource=False)
            x = v1.placeholder(tf.float32, (None, 3))
            y = tf.matmul(x, rows, transpose_b=True) * gain + len(tags)
            meta_graph = module.meta_graphs.add()
            meta_graph.CopyFrom(v1.train.export_meta_graph())
            meta_graph.meta_info_def.tags.extend(tags)
            for key, output in ("classes", -y), ("default", y):
                meta_graph.graph_def.CopyFrom(session.graph.as_graph_def())
                signature = v1.saved_model.predict_signature_def({"x": x}, {"y": output})
                meta_graph.signature_def[key].CopyFrom(signature)
            session.run(
                [part.assign(half) for part, half in zip(rows, np.split(table, [3]), strict=True)]
            )
            session.run(gain.assign(3.0))
            v1.train.Saver().save(session, f"{folder}/variables/variables", write_meta_graph=False)
    (folder / "saved_model.pb").write_bytes(module.SerializeToString())
    return X @ table.T * 3


def test_a_hub_module(tmp_path):
    expected = write_module(tmp_path)
    conversion = tucano.convert(tmp_path)
    assert [s.key for s in conversion.result.signatures] == ["default", "classes"]
    assert_close(run_tflite(conversion.data, [X]), [expected])
    assert_close(run_tflite(tucano.convert(tmp_path, tags=["train"]).data, [X]), [expected + 1])


class Traced(tf.Module):
    def __init__(self):
        self.gain, self.offset = tf.Variable([1.0, 2, 3]), tf.constant(np.ones((2, 3), "f"))
        pairs = tf.lookup.KeyValueTensorInitializer(*np.array([[0, 1], [5, 7]], np.int64))
        self.table = tf.lookup.StaticHashTable(pairs, -1)

    @tf.function
    def __call__(self, x, extra, training=False):
        found = self.table.lookup(tf.cast(extra["b"], tf.int64))
        return {"sum": x * self.gain + self.offset - extra["a"] + float(training), "found": found}


def save_unsigned(model, folder):
    tf.saved_model.save(model, str(folder), signatures={})
    return folder


def traced_model(folder):
    model = Traced()
    model(X, {"b": X, "a": X}, training=True)
    results = model(X, {"b": X + 1, "a": X / 3})
    return save_unsigned(model, folder), [results[key].numpy() for key in ("found", "sum")]


def test_the_one_call_that_was_traced_for_inference(tmp_path):
    path, expected = traced_model(tmp_path)
    conversion = tucano.convert(path)
    (signature,) = conversion.result.signatures
    assert signature.key == "serving_default"
    assert [y.name for y in signature.outputs] == ["found", "sum"]
    assert_close(run_tflite(conversion.data, [X, X / 3, X + 1]), expected)


@pytest.mark.thorough
def test_a_keras_2_model_without_signatures(tmp_path):
    model = tf_keras.Sequential(
        [tf_keras.layers.Dense(2, input_dim=3), tf_keras.layers.Dropout(0.5)]
    )
    data = tucano.convert(save_unsigned(model, tmp_path)).data
    assert_close(run_tflite(data, [X]), [model(X).numpy()])


def test_functions_keep_their_names_and_several_traces_are_refused(tmp_path):
    model = tf.Module()
    with pytest.raises(tucano.InvalidModelError, match="own functions was traced"):
        tucano.convert(save_unsigned(model, tmp_path))
    model.double = tf.function(lambda x: x * 2)
    model.halve = tf.function(lambda x: x / 2).get_concrete_function(tf.TensorSpec([2, 3]))
    model.double(X)
    lite = interpreter(tucano.convert(save_unsigned(model, tmp_path)).data)
    for key, factor in ("double", 2), ("halve", 0.5):
        assert_close([lite.get_signature_runner(key)(x=X)["output_0"]], [X * factor])
    model.double(X[0])
    with pytest.raises(tucano.InvalidModelError, match="'double' was traced for several"):
        tucano.convert(save_unsigned(model, tmp_path))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model = keras.Sequential([keras.Input((3,), name="x"), keras.layers.Dense(3)])
    expected = np.asarray(model(X))
    model.export(folder := str(tmp_path_factory.mktemp("exported")), verbose=False)
    return folder, expected


SAMPLES = [("serve", {"x": X}), ("serving_default", {"x": -X})]


@pytest.mark.parametrize("options", [{}, {"quantize": "int8", "calibration": SAMPLES}])
def test_the_two_keys_of_an_export_share_a_graph(exported, options):
    folder, expected = exported
    data = tucano.convert(folder, **options).data
    assert len(schema.ModelT.InitFromPackedBuf(data).subgraphs) == 1
    lite = interpreter(data, xnnpack=True)
    for key in "serve", "serving_default":
        results = lite.get_signature_runner(key)(x=X)
        assert_close([results["output_0"]], [expected], 0.05 if options else 1e-5)


@pytest.mark.parametrize(
    "options",
    [{"target_runtime": "micro", "strip": True}, {"feedback": {"x": "output_0"}}],
    ids=["micro", "feedback"],
)
def test_what_needs_one_graph_takes_both_keys(exported, options):
    result = tucano.convert(exported[0], inputs={"x": [1, 3]}, **options).result
    keys = [None] if "strip" in options else ["serving_default", "serve"]
    assert [signature.key for signature in result.signatures] == keys


def test_both_keys_reach_a_saved_model(exported, tmp_path):
    folder, expected = exported
    tucano.convert(folder, tmp_path / "again")
    loaded = tf.saved_model.load(str(tmp_path / "again"))
    for key in "serve", "serving_default":
        assert_close([loaded.signatures[key](x=X)["output_0"]], [expected])


def test_signatures_that_differ_keep_their_graphs(tmp_path):
    model, spec = tf.Module(), tf.TensorSpec([2, 3], name="x")
    model.a, model.b = tf.Variable(2.0), tf.Variable(3.0)
    functions = {"a": lambda x: x * model.a, "b": lambda x: x * model.b, "c": lambda x: x + model.a}
    signatures = {k: tf.function(f).get_concrete_function(spec) for k, f in functions.items()}
    tf.saved_model.save(model, str(tmp_path), signatures)
    lite = interpreter(tucano.convert(tmp_path).data)
    results = [lite.get_signature_runner(key)(x=X)["output_0"] for key in "abc"]
    assert_close(results, [X * 2, X * 3, X + 2])


@pytest.mark.thorough
def test_tensorflow_is_the_reference_for_a_traced_call(tmp_path):
    verification = tucano.convert(traced_model(tmp_path)[0], verify=True).verification
    assert verification.passed
    assert "evaluator" not in verification.reference
