"""Non-maximum suppression, and the SSD post-processing op."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.backends.tensorflow.export.nodes import nodes, pinned
from tucano.ir import DType, TensorType, Value
from tucano.lib.suppression import padded_scores
from tucano.ops import Builder
from tucano.rewrite import rule

_COUNT = TensorType(DType.INT32, ())
# TensorFlow takes anything smaller for zero.
_TINY = np.finfo(np.float32).tiny


def _just_below(threshold: float) -> np.float32:
    """Turns TensorFlow's "greater than" into the kernel's "at least"."""
    below = np.nextafter(np.float32(threshold), np.float32(-np.inf))
    return -_TINY if -_TINY < below < 0 else below


def _suppress(b: Builder, inputs: list[Value], indices: TensorType) -> list[Value]:
    """The indices, padded with zeros, and how many of them are real."""
    types = [indices, _COUNT]
    return nodes(b, "NonMaxSuppressionV4", inputs, types, pad_to_max_output_size=True)


@rule
def non_max_suppression(b: Builder, op: ops.Suppression) -> list[Value]:
    limit, iou, floor = (b.reshape(x, []) for x in op.operands[2:5])
    assert iou.uniform is not None, "the target objects to any other threshold"
    iou = b.constant(_just_below(iou.uniform))
    indices, count = _suppress(b, [op.boxes, op.scores, limit, iou, floor], op.output.type)
    if isinstance(op, ops.NonMaxSuppressionV4):
        return [indices, count]
    return [indices, padded_scores(b, op.scores, indices, count, limit), count]


def _decoded_boxes(b: Builder, op: ops.DetectionPostProcess) -> Value:
    origins, sizes = b.split(op.anchors, 2, 1)
    centres = op.x[0, :, :2] / pinned(b, [op.y_scale, op.x_scale]) * sizes + origins
    halves = b.exp(op.x[0, :, 2:4] / pinned(b, [op.h_scale, op.w_scale])) * sizes * 0.5
    return b.concat([centres - halves, centres + halves], 1)


def _best_boxes(
    b: Builder, op: ops.DetectionPostProcess, boxes: Value, scores: Value, limit: int
) -> list[Value]:
    thresholds = np.float32(op.nms_iou_threshold), _just_below(op.nms_score_threshold)
    inputs = [boxes, scores, b.constant(limit), *map(b.constant, thresholds)]
    return _suppress(b, inputs, _COUNT.with_shape([limit]))


def _across_classes(
    b: Builder, op: ops.DetectionPostProcess, boxes: Value, scores: Value
) -> list[Value]:
    """A box competes with its best class. Gives indices, classes, scores, and two counts."""
    indices, count = _best_boxes(b, op, boxes, b.max(scores, 1), op.max_detections)
    per_box = min(op.max_classes_per_detection, op.num_classes)
    best, classes = b.add_all(ops.TopK(b.gather(scores, indices), b.constant(per_box)))
    indices = b.tile(b.expand_dims(indices, 1), [1, per_box])
    return [*(b.reshape(x, [-1]) for x in (indices, classes, best)), count * per_box, count]


def _within_classes(
    b: Builder, op: ops.DetectionPostProcess, boxes: Value, scores: Value
) -> list[Value]:
    limit, columns = op.detections_per_class, b.transpose(scores, [1, 0])
    found = [_best_boxes(b, op, boxes, column, limit) for column in b.unstack(columns)]
    indices, counts = (b.stack(side) for side in zip(*found, strict=True))
    real = b.range(limit) < b.expand_dims(counts, 1)
    candidates = b.select(real, b.gather(columns, indices, 1, 1), -np.inf)
    wanted = min(op.max_detections, limit * op.num_classes)
    best, places = b.add_all(ops.TopK(b.reshape(candidates, [-1]), b.constant(wanted)))
    count = b.minimum(b.sum(counts), wanted)
    return [b.gather(b.reshape(indices, [-1]), places), places // limit, best, count, count]


@rule
def detection_post_process(b: Builder, op: ops.DetectionPostProcess) -> list[Value]:
    boxes, scores = _decoded_boxes(b, op), op.scores[0, :, -op.num_classes :]
    scores = b.reshape(scores, [-1, op.num_classes])
    select = _within_classes if op.use_regular_nms else _across_classes
    indices, classes, best, filled, count = select(b, op, boxes, scores)
    rows = b.dim(indices, 0)
    real = b.range(rows) < filled
    columns = [
        b.select(b.expand_dims(real, 1), b.gather(boxes, indices), 0),
        b.select(real, b.cast(classes, DType.FLOAT32), 0),
        b.select(real, best, 0),
    ]
    missing = op.max_detections * op.max_classes_per_detection - rows
    padded = [b.pad(x, [(0, missing), (0, 0)][: x.rank]) for x in columns]
    return [b.expand_dims(x, 0) for x in (*padded, b.cast(count, DType.FLOAT32))]


RULES = [non_max_suppression, detection_post_process]
