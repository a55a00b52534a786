import numpy as np
import pytest
import tensorflow as tf

import tucano
from tests.support.hints import build, check, convert, kept_op
from tests.support.lite import lite_ops, run_tflite, to_tflite
from tucano import ops
from tucano.ir import DType, Graph, Model, Signature, TensorType
from tucano.ops import Builder

DETECTION = "TFLite_Detection_PostProcess"
SETTINGS = {
    "max_detections": 3,
    "max_classes_per_detection": 1,
    "num_classes": 2,
    "nms_score_threshold": 0.25,
    "nms_iou_threshold": 0.5,
    **{f"{axis}_scale": 5.0 for axis in "yxhw"},
}
ANCHORS = np.random.default_rng(1).uniform(0.1, 0.9, (8, 4)).astype(np.float32)


def marked(name, function, **attributes):
    kinds = {bool: "b", int: "i", float: "f"}
    text = " ".join(
        f'attr {{ key: "{key}" value {{ {kinds[type(value)]}: {str(value).lower()} }} }}'
        for key, value in attributes.items()
    )
    return tf.function(function, experimental_implements=f'name: "{name}" {text}' if text else name)


@pytest.mark.parametrize("attributes", [{}, {"alpha": 0.5, "tfl_fusable_op": True}])
def test_a_marked_function_is_treated_as_a_hint(attributes):
    built = build(lambda x: marked("mine", lambda x, w: tf.tanh(x) * w, **attributes)(x, [2.0]) + 1)
    assert check(built) == ({"TANH": 1, "MUL": 1, "ADD": 1}, [])
    assert check(built, keep={"mine": "composite"})[0]["STABLEHLO_COMPOSITE"] == 1
    options, operands, _ = kept_op(convert(built, keep=["mine"]).data)
    assert (options, operands[0]) == ({"alpha": 0.5} if attributes else {}, [2, 5, 4])


@pytest.mark.parametrize("body", [lambda x: tf.zeros([4]), lambda x: tf.zeros_like(x)])
def test_a_dummy_body_is_warned_of(body):
    built = build(lambda x: x + marked("mine", body)(x), declared=(None, 5, 4))
    (warning,) = convert(built).warnings
    assert "'mine' ignores its inputs" in warning
    assert convert(built, keep=["mine"]).warnings == []


def lite_model(function, shape):
    graph = Graph()
    with Builder(graph) as b:
        results = function(b, graph.add_input(TensorType(DType.FLOAT32, shape), "x"))
    graph.set_outputs(results, names := [f"y{i}" for i in range(len(results))])
    return to_tflite(Model([Signature("serving_default", graph, ["x"], names)]))


def stock_detector(b, x):
    operands = x[..., :4], x[..., 4:], b.constant(ANCHORS)
    return b.add_all(ops.DetectionPostProcess(*operands, **SETTINGS))


def dummy_detector(x, settings=SETTINGS):
    dummy = marked(DETECTION, lambda *_: [tf.constant(0.0)] * 4, **settings)
    return dummy(x[..., :4], x[..., 4:], ANCHORS)[0]


def with_detection_node(built):
    (node,) = (node for node in built.graph_def.node if node.op == "PartitionedCall")
    (function,) = built.graph_def.library.function
    node.op = DETECTION
    node.attr.clear()
    node.attr.MergeFrom(function.attr["_implements"].func.attr)
    built.graph_def.ClearField("library")
    return built


@pytest.mark.parametrize("form", [lambda built: built, with_detection_node])
def test_the_detection_op_replaces_its_dummy(form):
    built = form(build(dummy_detector, (1, 8, 6)))
    boxes = run_tflite(lite_model(stock_detector, (1, 8, 6)), [built.x])[0]
    assert boxes.any()
    for keep in {}, {DETECTION: "custom"}, {DETECTION: "composite"}:
        operators, warnings = check(built._replace(y=boxes), keep=keep)
        assert (operators[DETECTION], warnings) == (1, [])
    assert "cannot be the reference" in convert(built, verify=True).verification.reference


def test_the_detection_op_survives_a_cut_inside_a_function():
    outer = tf.function(lambda x: dummy_detector(tf.tanh(x, "features")))
    data = convert(build(outer, (1, 8, 6)), inputs={"features": [1, 8, 6]}).data
    assert (lite_ops(data)[DETECTION], lite_ops(data)["TANH"]) == (1, 0)


def test_a_detection_op_that_cannot_run():
    with pytest.raises(tucano.InvalidModelError, match="needs a number for 'max_classes"):
        convert(build(lambda x: dummy_detector(x, {"max_detections": 3}), (1, 8, 6)))
    with pytest.raises(tucano.InvalidModelError, match=r"takes \[1, N, 4\] boxes"):
        convert(build(dummy_detector, (2, 8, 6)))


def suppression(kind, *sigma):
    def function(b, x):
        limits = map(b.constant, (3, 0.5, 0.0, *sigma))
        return b.add_all(kind.create([x[0, :, :4], x[0, :, 4], *limits], {}))

    return function


EXPORTED = {
    DETECTION: stock_detector,
    "NON_MAX_SUPPRESSION_V4": suppression(ops.NonMaxSuppressionV4),
    "NON_MAX_SUPPRESSION_V5": suppression(ops.NonMaxSuppressionV5, 0.0),
    "DYNAMIC_UPDATE_SLICE": lambda b, x: [
        b.add(ops.DynamicUpdateSlice(x, x[:, :2], b.cast(x[0, 0, :3] * 3, DType.INT32)))
    ],
}


@pytest.mark.parametrize("name", EXPORTED)
def test_what_the_exporter_outlines_comes_back(name, tmp_path):
    original = lite_model(EXPORTED[name], (1, 8, 6))
    tucano.convert(original, tmp_path / "exported")
    again = tucano.convert(tmp_path / "exported", to="tflite").data
    assert lite_ops(again)[name] == 1
    x = np.random.default_rng(0).uniform(0, 1, (1, 8, 6)).astype(np.float32)
    for found, wanted in zip(run_tflite(again, [x]), run_tflite(original, [x]), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-6)
