"""Non-maximum suppression, with TensorFlow's lengths, ties and thresholds."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib.axes import ranked
from tucano.ops import Builder

_FLOAT = np.finfo(np.float32)
# A row of boxes of area one, far from any real box: the first, and the step to the next.
_FAR_BOX = np.array([2.0**100, 0, 2.0**100 + 2.0**77, 2.0**-77], np.float32)
_FAR_STEP = np.array([2.0**77, 0, 2.0**77, 0], np.float32)


def _is_above(scores: Value, floor: Value) -> Value:
    """A comparison with infinity would have all the arithmetic before it keep its infinities."""
    return scores >= _FLOAT.min if floor.uniform == -math.inf else scores > floor


def _suppress(
    b: Builder,
    boxes: Value,
    scores: Value,
    limit: Value,
    iou: Value,
    floor: Value,
    padded: bool,
) -> list[Value]:
    """The indices of the boxes that stay, padded with zeros to `limit` or not, and their count."""
    # The kernel takes equal scores in no fixed order, so it gets sorted boxes, scored by rank.
    count = b.dim(scores, 0)
    passing = b.select(_is_above(scores, floor), scores, -math.inf)
    ordered, order = b.add_all(ops.TopK(passing, b.scalar(count)))
    ramp = b.cast(b.range(0, count, -1), DType.FLOAT32)
    ranks, boxes = b.select(_is_above(ordered, floor), ramp, 0), b.gather(boxes, order)

    # It chooses a box again and again unless the box suppresses itself. So each that cannot,
    # having no area, is swapped for one that overlaps only itself.
    areas = b.abs(b.prod(boxes[:, 2:] - boxes[:, :2], 1, keep_dims=True))
    solid = (areas >= _FLOAT.tiny) & (areas < _FLOAT.max / 2)
    if iou.uniform is None or iou.uniform >= 1:
        solid &= iou < 1
    boxes = b.select(solid, boxes, ramp[:, None] * _FAR_STEP + _FAR_BOX)

    # It suppresses at the threshold itself, so that is raised by one bit.
    above = b.clip(iou + iou * (0.6 * float(_FLOAT.eps)), _FLOAT.tiny, 1)
    places, kept = b.add_all(ops.NonMaxSuppressionV4(boxes, ranks, limit, above, b.constant(0.0)))
    if padded:
        places = b.select(b.range(limit) < kept, places, b.scalar(count))
        order = b.pad(order, [(0, 1)])
    else:
        places = b.slice(places, [0], [kept])
    return [b.gather(order, places), kept]


def _suppress_softly(
    b: Builder, boxes: Value, scores: Value, limit: Value, floor: Value, sigma: Value, padded: bool
) -> list[Value]:
    """Indices, scores and their count, where overlap only lowers a score.

    A loop, because the kernel chooses boxes twice and takes equal scores in no fixed order.
    """
    # ArgMax refuses an empty axis even in a loop that never runs.
    boxes, scores = b.pad(boxes, [(0, 1), (0, 0)]), b.pad(scores, [(0, 1)], -math.inf)
    corners = b.split(boxes, 2, 1)
    low, high = b.minimum(*corners), b.maximum(*corners)
    areas, rate = b.prod(high - low, 1), -0.5 / sigma
    positions, slots = b.range(b.dim(scores, 0)), b.range(limit)

    def more(count: Value, current: Value, *_: Value) -> Value:
        return (count < limit) & b.any(_is_above(current, floor))

    def choose(count: Value, current: Value, indices: Value, kept: Value) -> list[Value]:
        # Decay raises a negative score, but TensorFlow's queue keeps such a box in its place.
        alive = _is_above(current, floor)
        priorities = b.select(alive, b.minimum(current, scores), -math.inf)
        best = b.add(ops.ArgMax(priorities, b.constant(0)))
        sides = b.minimum(high, b.gather(high, best)) - b.maximum(low, b.gather(low, best))
        shared = b.prod(b.relu(sides), 1)
        iou = b.select(shared > 0, shared / (areas + b.gather(areas, best) - shared), 0)
        decayed = current * b.exp(rate * iou * iou)
        here = b.equal(slots, count)
        return [
            count + 1,
            b.select(alive & b.not_equal(positions, best), decayed, -math.inf),
            b.select(here, best, indices),
            b.select(here, b.gather(current, best), kept),
        ]

    blank = b.fill([limit], 0, DType.INT32), b.fill([limit], 0)
    count, _, indices, kept = b.while_loop(more, choose, [b.constant(0), scores, *blank])
    return [*(v if padded else b.slice(v, [0], [count]) for v in (indices, kept)), count]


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
    defaults = [b.constant(default, DType.FLOAT32) for default in (iou_threshold, _FLOAT.min, 0)]
    given = [b.cast(ranked(b, threshold, 0), DType.FLOAT32) for threshold in thresholds]
    iou, floor, sigma = given + defaults[len(given) :]
    dtype, limit = scores.dtype, ranked(b, limit, 0)
    boxes, scores = (b.cast(ranked(b, *pair), DType.FLOAT32) for pair in ((boxes, 2), (scores, 1)))
    if not pad_to_max_output_size:  # a huge limit stands for none, and must not be allocated
        limit = b.minimum(limit, b.dim(scores, 0))

    def hard() -> list[Value]:
        indices, count = _suppress(b, boxes, scores, limit, iou, floor, pad_to_max_output_size)
        if not pad_to_max_output_size:
            return [indices, b.gather(scores, indices), count]
        kept = b.gather(b.pad(scores, [(0, 1)]), indices)
        return [indices, b.select(b.range(limit) < count, kept, 0), count]

    def soft() -> list[Value]:
        return _suppress_softly(b, boxes, scores, limit, floor, sigma, pad_to_max_output_size)

    indices, kept, count = b.cond(sigma > 0, soft, hard)
    if op.endswith("V5"):
        return [indices, b.cast(kept, dtype), count]
    return [indices, count] if op.endswith("V4") else [indices]
