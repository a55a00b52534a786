"""The same scripts and command lines, through TensorFlow and through tucano."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.lite.python import tflite_convert

import tucano
from tests.support import assert_close, lite_ops, random_array, run_tflite
from tests.support.command import DIGITS, ROOT, refusal, succeeds
from tests.support.lite import interpreter, invoke
from tucano.cli.upstream.flags import FLAGS
from tucano.compat import lite, v1

SAVED_MODEL = str(DIGITS / "saved_model")
SAMPLES = np.load(DIGITS / "samples.npz")["image"]
X = random_array((1, 6), low=-1, high=1)


def assert_alike(ours, theirs, x, tolerance):
    """The same types and shapes at both ends, and the same real results."""
    sides = [interpreter(data) for data in (ours, theirs)]
    ends = [[*lite.get_input_details(), *lite.get_output_details()] for lite in sides]
    kinds = [[(d["dtype"], *d["shape"], *d["shape_signature"]) for d in side] for side in ends]
    assert kinds[0] == kinds[1]
    results = []
    for session, (first, last) in zip(sides, ends, strict=True):
        (scale, zero), (out_scale, out_zero) = first["quantization"], last["quantization"]
        limits = np.iinfo(first["dtype"]) if scale else None
        fed = (
            np.clip(np.round(x / scale + zero), limits.min, limits.max).astype(first["dtype"])
            if scale
            else x
        )
        results.append((invoke(session, [fed])[0].astype(np.float32) - out_zero) * (out_scale or 1))
    assert_close(results[:1], results[1:], tolerance)


def dataset():
    for sample in SAMPLES[:40]:
        yield [sample[None]]


def dynamic(api, converter):
    converter.optimizations = [api.Optimize.DEFAULT]


def float16(api, converter):
    dynamic(api, converter)
    converter.target_spec.supported_types = [tf.float16]


def full_int8(api, converter):
    dynamic(api, converter)
    converter.representative_dataset = dataset
    converter.target_spec.supported_ops = [api.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type, converter.inference_output_type = tf.uint8, tf.int8


def sixteen_by_eight(api, converter):
    dynamic(tf.lite, converter)  # TensorFlow's own enums work too
    converter.representative_dataset = api.RepresentativeDataset(dataset)
    converter.target_spec.supported_ops = [
        tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
    ]


@pytest.mark.parametrize(
    ("script", "tolerance"),
    [
        (lambda *_: None, 1e-5),
        (dynamic, 0.01),
        (float16, 1e-3),
        (full_int8, 0.03),
        (sixteen_by_eight, 0.01),
    ],
)
def test_the_usual_scripts(script, tolerance):
    results = []
    for api in lite, tf.lite:
        converter = api.TFLiteConverter.from_saved_model(SAVED_MODEL)
        script(api, converter)
        results.append(converter.convert())
    assert_alike(*results, SAMPLES[60:61], tolerance)
    assert len(results[0]) <= len(results[1])
    ours, theirs = (lite.Interpreter(model_content=data).get_signature_list() for data in results)
    assert ours == theirs


@pytest.fixture(scope="module")
def session():
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, [None, 6], "x")
        weights = tf.compat.v1.Variable(random_array((6, 4), low=-1, high=1))
        y = tf.nn.relu(tf.matmul(x, weights) + 0.5, name="y")
        session = tf.compat.v1.Session()
        session.run(tf.compat.v1.global_variables_initializer())
    yield session, x, y
    session.close()


@pytest.fixture(scope="module")
def frozen(session, tmp_path_factory):
    path = tmp_path_factory.mktemp("frozen") / "graph.pb"
    graph_def = tf.compat.v1.graph_util.convert_variables_to_constants(
        session[0], session[0].graph_def, ["y"]
    )
    path.write_bytes(graph_def.SerializeToString())
    return str(path)


def test_from_session(session):
    apis = v1.lite, tf.compat.v1.lite
    converters = [
        api.TFLiteConverter.from_session(session[0], [session[1]], [session[2]]) for api in apis
    ]
    assert converters[0].get_input_arrays() == converters[1].get_input_arrays()
    assert_alike(*(converter.convert() for converter in converters), X, 1e-5)


@pytest.mark.parametrize("inference_type", [tf.float32, tf.uint8])
def test_from_frozen_graph(frozen, inference_type):
    results = []
    for api in v1.lite, tf.compat.v1.lite:
        converter = api.TFLiteConverter.from_frozen_graph(frozen, ["x"], ["y"], {"x": [1, 6]})
        converter.inference_type = inference_type
        if inference_type == tf.uint8:
            converter.quantized_input_stats = {"x": (128.0, 127.0)}
            converter.default_ranges_stats = (0, 6)
        results.append(converter.convert())
    assert_alike(*results, X, 0.03 if inference_type == tf.uint8 else 1e-5)
    ours, theirs = (interpreter(data).get_input_details()[0] for data in results)
    assert (ours["name"], ours["quantization"]) == (theirs["name"], theirs["quantization"])


def test_live_functions_and_keras_models():
    layer = tf.keras.layers.Dense(3)
    model = tf.keras.Sequential([tf.keras.Input((6,)), layer])
    function = tf.function(lambda x: model(x) * 2).get_concrete_function(tf.TensorSpec((1, 6)))
    expected = model(X).numpy()
    assert_close(
        run_tflite(lite.TFLiteConverter.from_keras_model(model).convert(), [X]), [expected]
    )
    converter = lite.TFLiteConverter.from_concrete_functions([function], model)
    assert_close(run_tflite(converter.convert(), [X]), [expected * 2])


def test_a_list_of_samples_follows_the_order_of_a_keras_models_inputs():
    wide, narrow = tf.keras.Input((6,), name="wide"), tf.keras.Input((6,), name="narrow")
    converter = lite.TFLiteConverter.from_keras_model(tf.keras.Model([wide, narrow], wide * narrow))
    dynamic(lite, converter)
    converter.representative_dataset = lambda: [[X * 100, X]]
    runner = interpreter(converter.convert()).get_signature_runner()
    assert_close(list(runner(wide=X * 100, narrow=X).values()), [X * X * 100], 0.02)


def test_only_what_is_left_becomes_a_flex_op_encoded_as_tensorflow_does():
    from ai_edge_litert import schema_py_generated as schema
    from flatbuffers import flexbuffers

    function = tf.function(lambda x: tf.strings.as_string(tf.math.erf(x), precision=2))
    concrete, nodes = function.get_concrete_function(tf.TensorSpec((1, 6))), []
    for api in tf.lite, lite:
        converter = api.TFLiteConverter.from_concrete_functions([concrete], function)
        converter.target_spec.supported_ops = [api.OpsSet.TFLITE_BUILTINS, api.OpsSet.SELECT_TF_OPS]
        data = converter.convert()
        last = schema.ModelT.InitFromPackedBuf(data).subgraphs[0].operators[-1]
        name, node = flexbuffers.GetRoot(last.customOptions.tobytes()).AsVector
        node = tf.compat.v1.NodeDef.FromString(bytes(node.AsStringBytes))
        nodes.append((name.AsString, node.op, len(node.input), dict(node.attr)))
    assert nodes[0] == nodes[1]
    assert [name for name in lite_ops(data) if name.startswith("Flex")] == ["FlexAsString"]


def test_attributes_are_never_silently_ignored():
    converter = lite.TFLiteConverter.from_saved_model(SAVED_MODEL)
    with pytest.warns(UserWarning, match="no attribute 'optimisations'.*'optimizations'"):
        converter.optimisations = [lite.Optimize.DEFAULT]
    converter.unfold_batchmatmul = True
    with pytest.raises(tucano.UnsupportedError, match="unfold_batchmatmul"):
        converter.convert()


@pytest.mark.parametrize(
    ("optimized", "spec", "stored"),
    [
        (False, {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]}, np.float32),
        (True, {"supported_types": [tf.float32]}, np.float32),
        (True, {"supported_types": [tf.float16]}, np.float16),
    ],
)
def test_what_decides_the_scheme(optimized, spec, stored, recwarn):
    for api in tf.lite, lite:
        converter = api.TFLiteConverter.from_saved_model(SAVED_MODEL)
        converter.optimizations = [api.Optimize.DEFAULT] * optimized
        converter.representative_dataset = None if optimized else dataset
        converter.target_spec = tf.lite.TargetSpec(**spec)
        tensors = interpreter(converter.convert()).get_tensor_details()
        assert {t["dtype"] for t in tensors} - {np.int32} == {np.float32, stored}
    assert any("`optimizations` is empty" in str(w.message) for w in recwarn) != optimized


def test_permitting_tensorflow_ops_permits_float_ones():
    function = tf.function(lambda x: tf.sin(x) + x).get_concrete_function(tf.TensorSpec((1, 6)))
    converter = lite.TFLiteConverter.from_concrete_functions([function])
    dynamic(lite, converter)
    converter.representative_dataset = lambda: [[X]]
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS_INT8]
    with pytest.raises(tucano.UnsupportedError, match="SIN"):
        converter.convert()
    converter.target_spec.supported_ops.append(lite.OpsSet.SELECT_TF_OPS)
    assert_close(run_tflite(converter.convert(), [X]), [np.sin(X) + X], 0.02)


def test_integer_inputs_need_their_statistics(session, frozen, tmp_path):
    graph_def = tf.compat.v1.GraphDef.FromString(Path(frozen).read_bytes())
    options = {"inference_type": tf.uint8, "default_ranges_stats": (0, 6)}
    ends = [session[1]], [session[2]]
    with pytest.raises(tucano.UsageError, match="quantized_input_stats"):
        v1.lite.toco_convert(graph_def, *ends, **options)
    data = v1.lite.toco_convert(graph_def, *ends, quantized_input_stats=[(3, 4)], **options)
    assert interpreter(data).get_input_details()[0]["quantization"] == (0.25, 3)
    flags = f"--graph_def_file={frozen}", f"--output_file={tmp_path}/a", "--inference_type=UINT8"
    assert "--mean_values" in refusal("tflite_convert", *flags)


def test_converting_from_a_path_imports_no_tensorflow():
    script = (
        "import sys; from tucano.compat import lite;"
        "converter = lite.TFLiteConverter.from_saved_model(sys.argv[1]);"
        "converter.optimizations = [lite.Optimize.DEFAULT];"
        "assert converter.convert()[4:8] == b'TFL3' and 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, SAVED_MODEL], check=True)


GRAPH_FLAGS = "--enable_v1_converter --graph_def_file={frozen} --input_arrays x --output_arrays=y"


@pytest.mark.parametrize(
    ("line", "x", "tolerance"),
    [
        (
            "--saved_model_dir {saved} --saved_model_signature_key=serving_default",
            SAMPLES[:1],
            1e-5,
        ),
        (f"{GRAPH_FLAGS} --experimental_new_converter=true", X, 1e-5),
        (
            f"{GRAPH_FLAGS} --input_shapes=1,6 --post_training_quantize --quantize_to_float16",
            X,
            1e-3,
        ),
        (
            f"{GRAPH_FLAGS} --inference_type=QUANTIZED_UINT8 --mean_values=128 --std_dev_values 127"
            " --default_ranges_min -6 --default_ranges_max=6",
            X,
            0.05,
        ),
    ],
)
def test_tflite_convert_command_lines(frozen, tmp_path, monkeypatch, line, x, tolerance):
    words = [word.format(frozen=frozen, saved=SAVED_MODEL) for word in line.split()]
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    succeeds("tflite_convert", *words, "--output_file", ours)
    monkeypatch.setattr(sys, "argv", ["tflite_convert", *words, f"--output_file={theirs}"])
    tflite_convert.run_main(None)
    assert_alike(ours.read_bytes(), theirs.read_bytes(), x, tolerance)


def test_toco_goes_both_ways_and_draws(frozen, tmp_path):
    lite_file, back = tmp_path / "a.lite", tmp_path / "back"
    cut = "--input_array=x", "--output_array=y"
    succeeds(
        "toco",
        "--input_file",
        frozen,
        "--output_file",
        lite_file,
        *cut,
        f"--dump_graphviz={tmp_path}",
    )
    assert "FULLY_CONNECTED" in (tmp_path / "0-read.dot").read_text()
    drawing = "--output_format=GRAPHVIZ_DOT", f"--dump_graphviz={tmp_path}/stages"
    succeeds("toco", f"--input_file={frozen}", f"--output_file={tmp_path}/drawing", *drawing)
    assert (tmp_path / "drawing").read_text() == (tmp_path / "stages/0-read.dot").read_text()
    formats = "--input_format=TFLITE", "--output_format=TENSORFLOW_GRAPHDEF"
    succeeds("toco", f"--input_file={lite_file}", f"--output_file={back}", *formats)
    assert_close(
        run_tflite(tucano.convert(back).data, [X]), run_tflite(lite_file.read_bytes(), [X])
    )


def test_toco_keeps_rnn_states_and_drops_fake_quant(tmp_path):
    with tf.Graph().as_default() as graph:
        x, state = (
            tf.compat.v1.placeholder(tf.float32, [None, 6], name) for name in ("x", "state")
        )
        total = tf.add(tf.quantization.fake_quant_with_min_max_args(x), state, "total")
        tf.negative(total, "y")
    (tmp_path / "rnn.pb").write_bytes(graph.as_graph_def().SerializeToString())
    succeeds(
        "toco", f"--input_file={tmp_path}/rnn.pb", f"--output_file={tmp_path}/rnn.tflite",
        "--input_arrays=x", "--output_arrays=y", "--drop_fake_quant",
        "--rnn_states={state_array:state,back_edge_source_array:total,size:6}",
    )  # fmt: skip
    session = interpreter((tmp_path / "rnn.tflite").read_bytes())
    assert_close([invoke(session, [X])[0] for _ in range(2)], [-X, -2 * X])


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--force_select_tf_ops", "no counterpart of --force_select_tf_ops"),
        ("--allow_dynamic_tensors=false", "micro"),
        ("--input_arays=x", "'input_arrays'"),
        ("--inference_type=HALF", "FLOAT"),
        ("--input_data_types=INT32", "float32"),
        ("--rnn_states=state_array:a", "not complete"),
        ("--inference_type=INT8 --post_training_quantize", "float model"),
        ("--inference_type=INT8 --default_ranges_min=0", "go together"),
    ],
)
def test_flags_are_refused_by_name(frozen, tmp_path, flag, words):
    files = f"--input_file={frozen}", f"--output_file={tmp_path}/a"
    assert words in refusal("toco", *files, *flag.split())


def test_the_migration_guide_has_every_flag_and_attribute():
    documented = set(re.findall(r"\w+", (ROOT / "docs" / "migration.md").read_text()))
    ours = {*v1.lite.TFLiteConverter._DEFAULTS, *lite.TargetSpec._DEFAULTS}
    assert not (FLAGS | ours) - documented
    theirs = vars(tf.lite.TFLiteConverter.from_saved_model(SAVED_MODEL))
    assert not {name for name in theirs if name[0] != "_"} - {*ours, "target_spec"}


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("through_compat", [False, True])
def test_a_shape_set_on_a_concrete_function_holds(loaded, through_compat, tmp_path):
    module = tf.Module()
    module.w = tf.Variable(weights := random_array((6, 2)))
    specs = {"b": tf.TensorSpec([None, 6], name="b"), "a": tf.TensorSpec(None, name="a")}
    traced = tf.function(lambda xs: {"y": xs["b"] @ module.w, "z": -xs["a"]})
    function = traced.get_concrete_function(specs)
    if loaded:
        tf.saved_model.save(module, str(tmp_path), function)
        module = tf.saved_model.load(str(tmp_path))
        function = module.signatures["serving_default"]
    function.inputs[0].set_shape([3, None])
    function.inputs[1].set_shape([1, 6])
    if through_compat:
        data = lite.TFLiteConverter.from_concrete_functions([function]).convert()
    else:
        data = tucano.convert(module if loaded else function).data
    (signature,) = tucano.inspect(data).signatures
    shapes = {x.name: x.shape for x in (*signature.inputs, *signature.outputs)}
    assert shapes == {"a": [3, -1], "b": [1, 6], "y": [1, 2], "z": [3, -1]}
    results = tucano.run(data, {"a": X.reshape(3, 2), "b": X})
    assert_close([results["y"], results["z"]], [X @ weights, -X.reshape(3, 2)])
