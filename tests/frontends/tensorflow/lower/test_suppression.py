import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import lite_ops, random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.lowering import check, check_operands, open_axes, raw
from tests.support.tensorflow import check_against_tensorflow


def candidates(count, seed):
    """Corners on a coarse grid and few distinct scores, so that overlaps and scores tie."""
    boxes = random_array([count, 4], "int32", seed, 0, 4).astype(np.float32)
    return boxes, random_array([count], "int32", seed, -2, 4).astype(np.float32) / 4


@given(
    st.sampled_from([30, 7, 1, 0]),
    st.integers(0, 99),
    st.sampled_from([10, 40, 2, 0]),
    st.sampled_from([0.5, 0.25, 1 / 3, 0, 1]),
    st.sampled_from([-np.inf, 0, 0.25, 5]),
    open_axes,
)
def test_hard(count, seed, limit, iou, floor, axes):
    def suppress(boxes, scores, limit, threshold, floor):
        operands = {"boxes": boxes, "scores": scores, "max_output_size": limit}
        both = {"iou_threshold": threshold, "score_threshold": floor, **operands}
        return [
            raw.NonMaxSuppression(**operands, iou_threshold=iou),
            raw.NonMaxSuppressionV2(**operands, iou_threshold=threshold),
            raw.NonMaxSuppressionV3(**both),
            *raw.NonMaxSuppressionV4(**both, pad_to_max_output_size=True),
            *raw.NonMaxSuppressionV5(
                **both, soft_nms_sigma=0.0, pad_to_max_output_size=seed % 2 > 0
            ),
        ]

    operands = limit, np.float32(iou), np.float32(floor)
    check_operands(suppress, *candidates(count, seed), operands=operands, open_axes=axes)


@pytest.mark.parametrize("padded", [False, True])
@given(st.sampled_from([12, 0]), st.integers(0, 99), st.sampled_from([-np.inf, 0.1]), open_axes)
def test_soft(padded, count, seed, floor, axes):
    def suppress(boxes, scores, sigma):
        return raw.NonMaxSuppressionV5(
            boxes=boxes, scores=scores, max_output_size=11, iou_threshold=0.3,
            score_threshold=floor, soft_nms_sigma=sigma, pad_to_max_output_size=padded,
        )  # fmt: skip

    sigma = np.float32(0.37)
    check_operands(suppress, *candidates(count, seed), operands=[sigma], open_axes=axes)


def test_a_huge_limit_is_not_allocated():
    def suppress(boxes, scores):
        return raw.NonMaxSuppressionV2(
            boxes=boxes, scores=scores, max_output_size=2**31 - 1, iou_threshold=0.5
        )

    check(suppress, *candidates(9, 0), open_axes=[0])


@given(seeds, st.integers(1, 2), st.integers(1, 12), st.integers(1, 4), openness, st.data())
def test_combined_suppression(seed, batch, count, classes, open_axes, data):
    sets = data.draw(st.sampled_from([1, classes]))
    # On a grid, overlaps often equal the threshold, and some boxes are flat or flipped.
    boxes = with_ties((batch, count, sets, 4), seed=seed, low=-1, high=4) / 2
    scores = np.random.default_rng(seed).permutation(batch * count * classes).astype("f4")
    scores = scores.reshape(batch, count, classes) / scores.size

    def detect(boxes, scores, per_class, floor):
        suppress = tf.image.combined_non_max_suppression
        return [
            suppress(boxes, scores, 3, 5, 0.5, 0.25),
            suppress(boxes, scores, 2, 40, 0.0, pad_per_class=True, clip_boxes=False),
            suppress(boxes, scores, per_class, 60, 0.25, floor),
            suppress(boxes, scores, 4, 4, 0.5, 2.0),
        ]

    check_against_tensorflow(
        detect, boxes, scores, np.int32(20), np.float32(0), open_axes=open_axes
    )


def test_many_classes_take_one_loop():
    boxes, scores = random_array((1, 30, 1, 4), low=0, high=1), random_array((1, 30, 80))
    data = check_against_tensorflow(
        lambda *xs: tf.image.combined_non_max_suppression(*xs, 10, 25), boxes, scores
    )
    assert lite_ops(data)["NON_MAX_SUPPRESSION_V4"] == 1


@given(seeds, st.integers(0, 9), st.integers(0, 12), openness)
def test_suppression_by_overlaps(seed, count, limit, open_axes):
    def suppress(*xs):
        return [tf.image.non_max_suppression_overlaps(*xs, limit, 0.5, floor) for floor in (-2, 9)]

    overlaps = with_ties((count, count), seed=seed, low=0) / 4
    check_against_tensorflow(suppress, overlaps, with_ties(count, seed=seed), open_axes=open_axes)
