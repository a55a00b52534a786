"""Non-maximum suppression and the SSD post-processing op."""

from __future__ import annotations

from typing import Any

import numpy as np

from tucano.ir import Array, Dim, DType, Index, Op, Symbol, TensorType, Value


def _overlaps(box: Array, boxes: Array) -> Array:
    """Intersection over union. Corners may come in either order."""
    (low, high), (lows, highs) = (
        (np.minimum(b[..., :2], b[..., 2:]), np.maximum(b[..., :2], b[..., 2:]))
        for b in (box, boxes)
    )
    area, areas = (high - low).prod(-1), (highs - lows).prod(-1)
    shared = np.maximum(np.minimum(high, highs) - np.maximum(low, lows), 0).prod(-1)
    return np.where((area > 0) & (areas > 0), shared / (area + areas - shared), 0)


class Suppression(Op):
    """Results are padded with zeros to `limit`; the last one counts those that are real.

    Unlike in TensorFlow, an overlap equal to the threshold suppresses. Unlike `evaluate`, the
    kernel takes equal scores in no fixed order, and may choose a box again if it does not suppress
    itself: one without area, under a threshold above 1, or in soft suppression.
    """

    boxes: Value
    scores: Value
    limit: Index
    iou_threshold: Value
    score_threshold: Value

    undefined_on = "Sc"

    @property
    def _length(self) -> tuple[Dim]:
        return ((self.limit.elements or [Symbol()])[0],)

    @staticmethod
    def _select(
        boxes: Array, scores: Array, limit: Array, iou: Array, floor: Array, sigma: Any
    ) -> Any:
        indices, kept = np.zeros(limit.item(), np.int32), np.zeros(limit.item(), np.float32)
        alive, count = scores > floor, 0
        while count < len(indices) and alive.any():
            best = np.flatnonzero(alive)[scores[alive].argmax()]
            indices[count], kept[count], alive[best] = best, scores[best], False
            overlaps = _overlaps(boxes[best], boxes)
            scores = scores * np.exp(-0.5 / sigma * overlaps**2) if sigma > 0 else scores
            alive &= (overlaps < iou) & (scores > floor)
            count += 1
        return [indices, kept, np.array(count)]


class NonMaxSuppressionV4(
    Suppression, builtin="NON_MAX_SUPPRESSION_V4", options="NonMaxSuppressionV4Options"
):
    """Gives the indices of the boxes that it keeps, and their count."""

    def infer(self) -> list[TensorType]:
        return [TensorType(DType.INT32, self._length), TensorType(DType.INT32, ())]

    def evaluate(self, *inputs: Array) -> Any:
        return self._select(*inputs, sigma=0)[::2]  # type: ignore[misc]


class NonMaxSuppressionV5(
    Suppression, builtin="NON_MAX_SUPPRESSION_V5", options="NonMaxSuppressionV5Options"
):
    """Also gives their scores, which overlaps lower if `sigma` is above zero."""

    sigma: Value

    def infer(self) -> list[TensorType]:
        indices = TensorType(DType.INT32, self._length)
        return [indices, indices.with_dtype(DType.FLOAT32), TensorType(DType.INT32, ())]

    def evaluate(self, *inputs: Array) -> Any:
        return self._select(*inputs)


class DetectionPostProcess(Op, custom="TFLite_Detection_PostProcess"):
    """Decodes boxes against anchors and suppresses them: boxes, classes, scores and their count."""

    x: Value
    scores: Value
    anchors: Value
    max_detections: int
    max_classes_per_detection: int
    num_classes: int
    nms_score_threshold: float
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    detections_per_class: int = 100
    use_regular_nms: bool = False

    folds = False

    def infer(self) -> list[TensorType]:
        count = self.max_detections * self.max_classes_per_detection
        shapes = (1, count, 4), (1, count), (1, count), (1,)
        return [TensorType(DType.FLOAT32, shape) for shape in shapes]

    def _suppress(self, boxes: Array, scores: Array, limit: int) -> list[int]:
        kept: list[int] = []
        for index in np.argsort(-scores, kind="stable"):
            if len(kept) == limit or scores[index] < np.float32(self.nms_score_threshold):
                break
            if not (
                _overlaps(boxes[index], boxes[kept]) > np.float32(self.nms_iou_threshold)
            ).any():
                kept.append(index)
        return kept

    def evaluate(self, x: Array, scores: Array, anchors: Array) -> Any:
        centres = x[0, :, :2] / [self.y_scale, self.x_scale] * anchors[:, 2:] + anchors[:, :2]
        halves = np.exp(x[0, :, 2:4] / [self.h_scale, self.w_scale]) * anchors[:, 2:] / 2
        boxes = np.concatenate([centres - halves, centres + halves], -1).astype(np.float32)
        scores = scores[0, :, -self.num_classes :]
        if self.use_regular_nms:
            found = [
                (box, label)
                for label in range(self.num_classes)
                for box in self._suppress(boxes, scores[:, label], self.detections_per_class)
            ]
            found = sorted(found, key=lambda at: -scores[at])[: self.max_detections]
            count = len(found)
        else:
            kept = self._suppress(boxes, scores.max(-1), self.max_detections)
            labels = np.argsort(-scores, kind="stable")[:, : self.max_classes_per_detection]
            found, count = [(box, label) for box in kept for label in labels[box]], len(kept)
        results = [np.zeros(type.static_shape or ()) for type in self.infer()]
        for row, (box, label) in enumerate(found):
            results[0][0, row], results[1][0, row] = boxes[box], label
            results[2][0, row] = scores[box, label]
        return [*results[:3], np.array([count])]
