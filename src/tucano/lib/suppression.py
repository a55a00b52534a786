"""Non-maximum suppression. A box is two corners, and overlap is intersection over union."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.ir import DType, Value
from tucano.lib.axes import flatten, pad_axis, ranked
from tucano.lib.loops import collect
from tucano.lib.sizes import dims_of, smaller
from tucano.ops import Builder, Size

_FLOAT = np.finfo(np.float32)
_MANY_CLASSES = 32
# A row of boxes of area one, far from any real box: the first, and the step to the next.
_FAR_BOX = np.array([2.0**100, 0, 2.0**100 + 2.0**77, 2.0**-77], np.float32)
_FAR_STEP = np.array([2.0**77, 0, 2.0**77, 0], np.float32)


class Kept(NamedTuple):
    """The boxes that stay, best first. The scores are float32, and `found` is how many are real."""

    indices: Value
    scores: Value
    found: Value


def _is_above(scores: Value, floor: Value) -> Value:
    """A comparison with infinity would have all the arithmetic before it keep its infinities."""
    return scores >= -DType.FLOAT32.largest if floor.uniform == -math.inf else scores > floor


def _suppress_by_builtin(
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
    # The ranks are chosen as integers, which a quantization cannot make equal.
    countdown, boxes = b.range(0, count, -1), b.gather(boxes, order)
    ranks = b.cast(b.select(_is_above(ordered, floor), countdown, 0), DType.FLOAT32)
    ramp = b.cast(countdown, DType.FLOAT32)

    # It chooses a box again and again unless the box suppresses itself. So each that cannot,
    # having no area, is swapped for one that overlaps only itself.
    areas = b.abs(b.prod(boxes[:, 2:] - boxes[:, :2], 1, keep_dims=True))
    solid = (areas >= _FLOAT.tiny) & (areas < DType.FLOAT32.largest / 2)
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


def suppress_in_loop(
    b: Builder,
    boxes: Value,
    scores: Value,
    limit: Value,
    floor: Value,
    *,
    sigma: Value | None = None,
    iou: Value | None = None,
) -> Kept:
    """Take the best box for as long as one scores above `floor`. Pads with zeros to `limit`.

    With a positive `sigma`, each box that is taken lowers the scores of those that it overlaps.
    With `iou`, it rules out those that it overlaps by that much or more.
    """
    # ArgMax refuses an empty axis even in a loop that never runs.
    boxes, scores = b.pad(boxes, [(0, 1), (0, 0)]), b.pad(scores, [(0, 1)], -math.inf)
    corners = b.split(boxes, 2, 1)
    low, high = b.minimum(*corners), b.maximum(*corners)
    areas = b.prod(high - low, 1)
    rate = None if sigma is None else -0.5 / sigma
    positions, slots = b.range(b.dim(scores, 0)), b.range(limit)

    def more(count: Value, current: Value, *_: Value) -> Value:
        return (count < limit) & b.any(_is_above(current, floor))

    def choose(count: Value, current: Value, indices: Value, kept: Value) -> list[Value]:
        # Decay raises a negative score, but such a box keeps its place in the queue.
        alive = _is_above(current, floor)
        priorities = b.select(alive, b.minimum(current, scores), -math.inf)
        best = b.add(ops.ArgMax(priorities, b.constant(0)))
        sides = b.minimum(high, b.gather(high, best)) - b.maximum(low, b.gather(low, best))
        shared = b.prod(b.relu(sides), 1)
        overlap = b.select(shared > 0, shared / (areas + b.gather(areas, best) - shared), 0)
        decayed = current if rate is None else current * b.exp(rate * overlap * overlap)
        if iou is not None:
            alive &= overlap < iou
        here = b.equal(slots, count)
        return [
            count + 1,
            b.select(alive & b.not_equal(positions, best), decayed, -math.inf),
            b.select(here, best, indices),
            b.select(here, b.gather(current, best), kept),
        ]

    blank = b.fill([limit], 0, DType.INT32), b.fill([limit], 0)
    count, _, indices, kept = b.while_loop(more, choose, [b.constant(0), scores, *blank])
    return Kept(indices, kept, count)


def padded_scores(b: Builder, scores: Value, indices: Value, count: Value, limit: Value) -> Value:
    """The scores at the first `count` of `limit` indices, and then zeros."""
    taken = b.gather(b.pad(scores, [(0, 1)]), indices)  # there may be no box to take
    return b.select(b.range(limit) < count, taken, 0)


def non_max_suppression(
    b: Builder,
    boxes: Value,
    scores: Value,
    limit: Value,
    iou: Value,
    floor: Value,
    sigma: Value | None = None,
    *,
    padded: bool = False,
) -> Kept:
    """Up to `limit` boxes that score above `floor`. Of equal scores, the earlier box comes first.

    A box is dropped if a better one overlaps it by more than `iou`. With a positive `sigma`,
    overlap lowers its score instead. `padded` fills the results up to `limit` with zeros.
    """
    iou, floor, sigma = (
        b.cast(ranked(b, scalar, 0), DType.FLOAT32)
        for scalar in (iou, floor, sigma or b.constant(0.0))
    )
    limit = ranked(b, limit, 0)
    boxes = b.cast(ranked(b, boxes, 2), DType.FLOAT32)
    scores = b.cast(ranked(b, scores, 1), DType.FLOAT32)
    if not padded:  # a huge limit stands for none, and must not be allocated
        limit = b.minimum(limit, b.dim(scores, 0))

    def hard() -> Kept:
        indices, count = _suppress_by_builtin(b, boxes, scores, limit, iou, floor, padded)
        if padded:
            return Kept(indices, padded_scores(b, scores, indices, count, limit), count)
        return Kept(indices, b.gather(scores, indices), count)

    def soft() -> Kept:
        # Not by the builtin, which chooses boxes twice and takes equal scores in no fixed order.
        kept = suppress_in_loop(b, boxes, scores, limit, floor, sigma=sigma)
        if padded:
            return kept
        indices, decayed, count = kept
        return Kept(b.slice(indices, [0], [count]), b.slice(decayed, [0], [count]), count)

    return Kept(*b.cond(sigma > 0, soft, hard))


def suppress_each_class(
    b: Builder,
    boxes: Value,
    scores: Value,
    per_class: Size,
    total: Size,
    iou: Value,
    floor: Value,
    *,
    clip_boxes: bool = False,
) -> list[Value]:
    """The best `total` of each image, of which no class has more than `per_class`.

    Boxes are [batch, box, 1 or class, 4] and scores [batch, box, class]. Gives boxes, scores and
    classes, all float32 and padded with zeros, and how many of each image are real.
    """
    batch, count, classes = dims_of(b, scores, 3)
    box_sets = dims_of(b, boxes, 4)[2]  # one for all classes, or one for each
    if box_sets == 0:
        raise InvalidModelError(f"boxes of {boxes.type} have none for a class")
    per_class = smaller(b, smaller(b, per_class, total), count + 1)

    # A further box of zeros, which no threshold lets through, fills the slots that stay empty.
    boxes = pad_axis(b, b.transpose(boxes, [0, 2, 1, 3]), 2, 0, 1)
    scores = flatten(b, pad_axis(b, b.transpose(scores, [0, 2, 1]), 2, 0, 1, -math.inf), 2)
    box_lists = flatten(b, boxes, 2)

    def one_class(i: Value) -> tuple[list[Value], list[Value]]:
        own = b.gather(box_lists, i // (classes // box_sets)), b.gather(scores, i)
        kept, _, found = non_max_suppression(b, *own, b.scalar(per_class), iou, floor, padded=True)
        return [b.select(b.range(per_class) < found, kept, count)], []

    if isinstance(classes, int) and classes > _MANY_CLASSES:
        b.note("notice", f"the boxes are sorted and suppressed once for each of {classes} classes")
    blank = b.fill([batch * classes, per_class], 0, DType.INT32)
    (kept,) = collect(b, batch * classes, one_class, [blank], unrolled=4)

    slots = [batch, classes * per_class]
    wanted = smaller(b, total, slots[1])
    candidates = b.reshape(b.gather(scores, kept, 1, batch_dims=1), slots)
    best, slot = b.add_all(ops.TopK(candidates, b.scalar(wanted)))
    real, label = best >= -DType.FLOAT32.largest, slot // per_class
    box = b.gather(b.reshape(kept, slots), slot, 1, batch_dims=1)
    if box_sets != 1:
        box += label % box_sets * (count + 1)
    corners = b.gather(b.reshape(boxes, [batch, box_sets * (count + 1), 4]), box, 1, batch_dims=1)
    columns = [
        b.clip(corners, 0, 1) if clip_boxes else corners,
        b.select(real, best, 0),
        b.select(real, b.cast(label, DType.FLOAT32), 0),
    ]
    padded = [pad_axis(b, column, 1, 0, total - wanted) for column in columns]
    return [*padded, b.sum(b.cast(real, DType.INT32), 1)]


def suppress_by_overlaps(
    b: Builder, overlaps: Value, scores: Value, limit: Value, threshold: Value, floor: Value
) -> Value:
    """The indices of the boxes that stay, given a table of how much each pair overlaps."""
    boxes = b.range(dims_of(b, scores, 1)[0])

    def take_best(found: Value, kept: Value, alive: Value) -> list[Value]:
        # The kernel refuses an empty vector, even in a loop that never runs.
        candidates = pad_axis(b, b.select(alive, scores, -math.inf), 0, 0, 1, -math.inf)
        best = b.add(ops.ArgMax(candidates, b.constant(0)))
        distinct = ~(b.gather(overlaps, best, 1) > threshold) & b.not_equal(boxes, best)
        return [found + 1, b.select(b.equal(boxes, found), best, kept), alive & distinct]

    start = [b.constant(0), boxes, scores > floor]
    found, kept, _ = b.while_loop(lambda n, _, alive: (n < limit) & b.any(alive), take_best, start)
    return kept[:found]
