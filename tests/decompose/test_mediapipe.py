"""MediaPipe's custom operators reach every target. tests/api/test_task_libraries.py holds their
classes to MediaPipe's own kernels."""

import numpy as np
import pytest

import tucano
from tests.support import assert_close, build_model, evaluate, random_array, run_tflite, to_tflite
from tests.support.compiled import check_compiled
from tests.support.export import run_graph_def
from tests.support.lite import lite_ops
from tests.support.mediapipe_ops import (
    IMAGE,
    STORED_FORMS,
    classified,
    pooled,
    segmenter,
    stored,
    transposed,
    unpooled,
)
from tests.support.runtimes import run_in_micro
from tucano.ir import DType

SEGMENTER = to_tflite(build_model(segmenter, IMAGE))


def stored_form(name):
    return to_tflite(build_model(STORED_FORMS[name], IMAGE))


@pytest.mark.parametrize("name", STORED_FORMS)
def test_the_stock_kernels_run_the_result(name):
    conversion = tucano.convert(stored_form(name))
    assert conversion.source.needs["a custom kernel"] and not conversion.result.needs
    for xnnpack in False, True:
        results = run_tflite(conversion.data, [IMAGE], xnnpack)
        assert_close(results, evaluate(classified(name), [IMAGE]), 1e-4)


@pytest.mark.parametrize(
    ("name", "target"),
    [("segmenter", "micro"), ("segmenter", "gpu"), ("segmenter", "2.3"), ("attention", "micro")],
)
def test_other_targets(name, target):
    data = tucano.convert(stored_form(name), target_runtime=target).data
    expected = evaluate(classified(name), [IMAGE])
    if target == "micro":
        assert_close(run_in_micro(data, [IMAGE], len(expected)), expected, 1e-4)
    else:
        assert_close(run_tflite(data, [IMAGE]), expected, 1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize("name", STORED_FORMS)
def test_the_export_has_plain_nodes(name):
    import tensorflow as tf

    graph_def = tf.compat.v1.GraphDef.FromString(
        tucano.convert(stored_form(name), to="graphdef").data
    )
    expected = evaluate(classified(name), [IMAGE])
    assert_close(next(run_graph_def(graph_def, [[IMAGE]], len(expected))), expected, 1e-4)


@pytest.mark.thorough
def test_the_resampler_agrees_with_the_gpus_kernel():
    data = stored_form("resampler")
    expected = run_tflite(tucano.convert(data).data, [IMAGE])
    check_compiled(data, [[IMAGE]], [expected], gpu=True, tolerance=1e-3)


def test_xnnpack_agrees_also_where_the_file_has_the_delegates_size():
    filled = to_tflite(build_model(lambda b, x: transposed(b, x[:, :7], (14, 12), (3, 3)), IMAGE))
    for data in SEGMENTER, filled:
        converted = tucano.convert(data).data
        assert_close(run_tflite(converted, [IMAGE]), run_tflite(data, [IMAGE], xnnpack=True), 1e-4)


@pytest.mark.thorough
def test_a_conversion_can_be_verified_without_the_kernels():
    assert tucano.convert(stored_form("attention"), verify=True).verification.passed


def test_another_input_size_is_followed():
    image = random_array((1, 4, 10, 3))
    resized = tucano.convert(SEGMENTER, inputs={"in0": image.shape}).data
    assert_close(run_tflite(resized, [image]), evaluate_at(image), 1e-4)


def evaluate_at(image):
    return run_tflite(to_tflite(build_model(segmenter, image)), [image], xnnpack=True)


@pytest.mark.thorough
@pytest.mark.parametrize("target", [None, "ethos-u"])
def test_the_places_of_the_maxima_survive_a_quantization(target):
    # Whole numbers, so that no two values of a window fall on one step.
    images = np.random.default_rng(0).permuted(np.tile(np.arange(144.0), (4, 1)), axis=1)
    images = (images.reshape(4, 8, 6, 3) / 72 - 1).astype("f4")
    options = {"quantize": "int8", "integer_only": True, "io_type": "float32"}
    data = tucano.convert(SEGMENTER, calibration=images, target_runtime=target, **options).data
    assert_close(run_tflite(data, [images[:1]]), evaluate_at(images[:1]), 0.03)


def test_an_app_with_kernels_of_its_own_keeps_them():
    assert lite_ops(tucano.convert(SEGMENTER, allow_custom_ops=True).data) == lite_ops(SEGMENTER)
    kept = tucano.convert(stored_form("attention"), allow_custom_ops=True).data
    assert not tucano.convert(kept).result.needs  # they are still of the version that has a class


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: unpooled(b, x, b.cast(x, DType.INT32)),  # TensorFlow Addons counts otherwise
        lambda b, x: unpooled(b, *pooled(b, x), strides=(1, 1)),
        lambda b, x: transposed(b, x, (15, 15)),
        lambda b, x: stored(b, "MaxPoolingWithArgmax2D", [x], [x.shape] * 2, b"\1"),
        lambda b, x: stored(b, "Landmarks2TransformMatrix", [x[0]], [(1, 4, 4)], b"\1\2", 2),
        lambda b, x: stored(b, "TransformLandmarks", [x, x], [x.shape], version=1),
    ],
)
def test_what_is_not_as_mediapipe_has_it_stays_a_custom_op(function):
    assert tucano.convert(to_tflite(build_model(function, IMAGE))).result.needs["a custom kernel"]
