import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import lite_ops, random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check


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

    check(detect, boxes, scores, np.int32(20), np.float32(0), open_axes=open_axes)


def test_many_classes_take_one_loop():
    boxes, scores = random_array((1, 30, 1, 4), low=0, high=1), random_array((1, 30, 80))
    data = check(lambda *xs: tf.image.combined_non_max_suppression(*xs, 10, 25), boxes, scores)
    assert lite_ops(data)["NON_MAX_SUPPRESSION_V4"] == 1


@given(seeds, st.integers(0, 9), st.integers(0, 12), openness)
def test_suppression_by_overlaps(seed, count, limit, open_axes):
    def suppress(*xs):
        return [tf.image.non_max_suppression_overlaps(*xs, limit, 0.5, floor) for floor in (-2, 9)]

    overlaps = with_ties((count, count), seed=seed, low=0) / 4
    check(suppress, overlaps, with_ties(count, seed=seed), open_axes=open_axes)
