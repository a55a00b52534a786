import numpy as np
import pytest

import tucano
from tests.support import assert_close, build_model, evaluate, random_array, run_tflite
from tests.support.export import check_export
from tucano import ops

CORNERS = random_array((24, 2), low=0, high=4).round()
BOXES = np.concatenate([CORNERS, CORNERS + random_array((24, 2), seed=1, low=1, high=3).round()], 1)
SCORES = random_array((24,), low=0, high=1)


@pytest.mark.parametrize("iou", [0.0, 0.5, 1.0])
def test_suppression_at_the_threshold(iou):
    def build(b, boxes, scores, threshold):
        c = b.constant
        return [
            result
            for t in (c(iou), threshold)
            for op in (
                ops.NonMaxSuppressionV4(boxes, scores, c(30), t, c(0.2)),
                ops.NonMaxSuppressionV5(boxes, scores, c(30), t, c(0.2), c(0.0)),
                ops.NonMaxSuppressionV5(boxes, scores, c(6), t, c(0.2), c(0.5)),
            )
            for result in b.add_all(op)
        ]

    check_export(build, BOXES, SCORES, np.float32(iou))


@pytest.mark.parametrize(("regular", "classes"), [(False, 1), (False, 2), (True, 1)])
def test_post_processing(regular, classes):
    def build(b, x, scores):
        anchors = b.constant(random_array((24, 4), low=0.3, high=1))
        options = 5, classes, 3, 0.25, 0.5, 10.0, 10.0, 5.0, 5.0, 4, regular
        return b.add_all(ops.DetectionPostProcess(x, scores, anchors, *options))

    inputs = random_array((1, 24, 4)), random_array((1, 24, 4), seed=2, low=0, high=1)
    graph_def = check_export(build, *inputs)
    meaning = graph_def.library.function[-1].attr["_implements"].func
    assert (meaning.name, meaning.attr["num_classes"].i) == ("TFLite_Detection_PostProcess", 3)
    again = tucano.convert(graph_def.SerializeToString(), to="tflite").data
    assert_close(run_tflite(again, inputs), evaluate(build_model(build, *inputs), inputs))
