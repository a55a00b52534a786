"""Non-maximum suppression, and the SSD post-processing op."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.backends.tensorflow.export.nodes import as_scalar, nodes, pinned
from tucano.ir import DType, TensorType, Value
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
    limit, iou, floor, *sigmas = (as_scalar(b, value) for value in op.operands[2:])
    if (iou.uniform or 0) <= 0 or any(sigma.uniform != 0 for sigma in sigmas):
        results = _suppress_in_loop(b, op, limit, iou, floor, *sigmas)
        return results if sigmas else results[::2]
    iou = b.constant(_just_below(iou.uniform))
    indices, count = _suppress(b, [op.boxes, op.scores, limit, iou, floor], op.output.type)
    if not sigmas:
        return [indices, count]
    scores = b.gather(b.pad(op.scores, [[0, 1]]), indices)  # there may be no box to take
    return [indices, b.select(b.range(limit) < count, scores, 0), count]


def _suppress_in_loop(
    b: Builder,
    op: ops.Suppression,
    limit: Value,
    iou: Value,
    floor: Value,
    sigma: Value | None = None,
) -> list[Value]:
    """TensorFlow's op cannot suppress at no overlap, and has no hard threshold once it is soft."""
    first, second = b.split(op.boxes, 2, 1)
    lows, highs = b.minimum(first, second), b.maximum(first, second)
    areas, slots = b.prod(highs - lows, 1), b.range(limit)

    def step(count: Value, indices: Value, kept: Value, scores: Value, alive: Value) -> list[Value]:
        best = b.add(ops.ArgMax(b.select(alive, scores, -np.inf), b.constant(0)))
        low, high, area, score = (b.gather(x, best) for x in (lows, highs, areas, scores))
        shared = b.prod(b.maximum(b.minimum(highs, high) - b.maximum(lows, low), 0), 1)
        overlaps = b.select((areas > 0) & (area > 0), shared / (areas + area - shared), 0)
        if sigma is not None:
            scores = scores * b.exp(b.select(sigma > 0, -0.5 / sigma, 0) * b.square(overlaps))
        others = b.not_equal(b.range(b.shape_of(scores)[0]), best)
        alive = alive & others & (overlaps < iou) & (scores > floor)
        here = b.equal(slots, count)
        return [
            count + 1,
            b.select(here, best, indices),
            b.select(here, score, kept),
            scores,
            alive,
        ]

    empty = b.fill([limit], 0, DType.INT32), b.fill([limit], 0, op.scores.dtype)
    count, indices, kept, *_ = b.while_loop(
        lambda count, *rest: (count < limit) & b.any(rest[-1], 0),
        step,
        [b.constant(0), *empty, op.scores, op.scores > floor],
    )
    return [indices, kept, count]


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
    spare = op.max_detections * op.max_classes_per_detection - rows
    padded = [b.pad(x, [(0, spare), (0, 0)][: x.rank]) for x in columns]
    return [b.expand_dims(x, 0) for x in (*padded, b.cast(count, DType.FLOAT32))]


RULES = [non_max_suppression, detection_post_process]
