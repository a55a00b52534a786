"""Non-maximum suppression."""

from __future__ import annotations

from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib import suppression
from tucano.lib.sizes import as_size, dims_of, smaller
from tucano.ops import Builder


@decomposes("NonMaxSuppression", *(f"NonMaxSuppressionV{version}" for version in (2, 3, 4, 5)))
def non_max_suppression(
    b: Builder,
    boxes: Value,
    scores: Value,
    limit: Value,
    *thresholds: Value,
    op: str,
    iou_threshold: float = 0.5,
    pad_to_max_output_size: bool = False,
) -> list[Value]:
    """Each version takes one more of the IoU threshold, the score threshold and sigma."""
    defaults = [
        b.constant(default, DType.FLOAT32) for default in (iou_threshold, -DType.FLOAT32.largest, 0)
    ]
    iou, floor, sigma = *thresholds, *defaults[len(thresholds) :]
    kept = suppression.non_max_suppression(
        b, boxes, scores, limit, iou, floor, sigma, padded=pad_to_max_output_size
    )
    if op == "NonMaxSuppressionV5":
        return [kept.indices, b.cast(kept.scores, scores.dtype), kept.found]
    if op == "NonMaxSuppressionV4":
        return [kept.indices, kept.found]
    return [kept.indices]


@decomposes("CombinedNonMaxSuppression", error="boxes of equal score may be taken in another order")
def combined_suppression(
    b: Builder,
    boxes: Value,
    scores: Value,
    max_per_class: Value,
    max_total: Value,
    iou_threshold: Value,
    score_threshold: Value,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Value]:
    per_class, total = as_size(b, max_per_class), as_size(b, max_total)
    if pad_per_class:
        total = smaller(b, total, per_class * dims_of(b, scores, 3)[2])
    return suppression.suppress_each_class(
        b, boxes, scores, per_class, total, iou_threshold, score_threshold, clip_boxes=clip_boxes
    )


@decomposes("NonMaxSuppressionWithOverlaps")
def suppress_by_overlaps(
    b: Builder, overlaps: Value, scores: Value, limit: Value, threshold: Value, floor: Value
) -> Value:
    return suppression.suppress_by_overlaps(b, overlaps, scores, limit, threshold, floor)
