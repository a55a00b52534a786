"""Non-maximum suppression over several classes, or by a given table of overlaps."""

from __future__ import annotations

import math

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes, tf_ops
from tucano.ir import DType, Value
from tucano.lib.axes import flatten, pad_axis
from tucano.lib.floats import LARGEST
from tucano.lib.loops import collect
from tucano.lib.sizes import as_size, dims_of, smaller
from tucano.ops import Builder

_MANY_CLASSES = 32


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
    batch, count, classes = dims_of(b, scores, 3)
    box_sets = dims_of(b, boxes, 4)[2]  # one for all classes, or one for each
    per_class, total = as_size(b, max_per_class), as_size(b, max_total)
    if pad_per_class:
        total = smaller(b, total, per_class * classes)
    per_class = smaller(b, smaller(b, per_class, total), count + 1)

    # A further box of zeros, which no threshold lets through, fills the slots that stay empty.
    boxes = pad_axis(b, b.transpose(boxes, [0, 2, 1, 3]), 2, 0, 1)
    scores = flatten(b, pad_axis(b, b.transpose(scores, [0, 2, 1]), 2, 0, 1, -math.inf), 2)
    box_lists = flatten(b, boxes, 2)

    def one_class(i: Value) -> tuple[list[Value], list[Value]]:
        own = b.gather(box_lists, i // (classes // box_sets)), b.gather(scores, i)
        limits = b.scalar(per_class), iou_threshold, score_threshold
        kept, found = tf_ops(b, "NonMaxSuppressionV4", *own, *limits, pad_to_max_output_size=True)
        return [b.select(b.range(per_class) < found, kept, count)], []

    if isinstance(classes, int) and classes > _MANY_CLASSES:
        b.note("notice", f"the boxes are sorted and suppressed once for each of {classes} classes")
    blank = b.fill([batch * classes, per_class], 0, DType.INT32)
    (kept,) = collect(b, batch * classes, one_class, [blank], unrolled=4)

    slots = [batch, classes * per_class]
    ranked = smaller(b, total, slots[1])
    candidates = b.reshape(b.gather(scores, kept, 1, batch_dims=1), slots)
    best, slot = b.add_all(ops.TopK(candidates, b.scalar(ranked)))
    real, label = best >= -LARGEST, slot // per_class
    box = b.gather(b.reshape(kept, slots), slot, 1, batch_dims=1)
    if box_sets != 1:
        box += label % box_sets * (count + 1)
    corners = b.gather(b.reshape(boxes, [batch, box_sets * (count + 1), 4]), box, 1, batch_dims=1)
    columns = [
        b.clip(corners, 0, 1) if clip_boxes else corners,
        b.select(real, best, 0),
        b.select(real, b.cast(label, DType.FLOAT32), 0),
    ]
    padded = [pad_axis(b, column, 1, 0, total - ranked) for column in columns]
    return [*padded, b.sum(b.cast(real, DType.INT32), 1)]


@decomposes("NonMaxSuppressionWithOverlaps")
def suppression_by_overlaps(
    b: Builder, overlaps: Value, scores: Value, limit: Value, threshold: Value, floor: Value
) -> Value:
    boxes = b.range(dims_of(b, scores, 1)[0])

    def take_best(found: Value, kept: Value, alive: Value) -> list[Value]:
        # The kernel refuses an empty vector, even in a loop that never runs.
        best = b.add(
            ops.ArgMax(
                pad_axis(b, b.select(alive, scores, -math.inf), 0, 0, 1, -math.inf), b.constant(0)
            )
        )
        distinct = ~(b.gather(overlaps, best, 1) > threshold) & b.not_equal(boxes, best)
        return [found + 1, b.select(b.equal(boxes, found), best, kept), alive & distinct]

    start = [b.constant(0), boxes, scores > floor]
    found, kept, _ = b.while_loop(lambda n, _, alive: (n < limit) & b.any(alive), take_best, start)
    return kept[:found]
