"""Which tensors judge an output, and which outputs are class scores."""

import numpy as np
import pytest

from tests.support import build_model, random_array
from tests.support.networks import conv, dense, named
from tucano import ops
from tucano.ir import DType
from tucano.passes.quantize.search.judged import judged_tensors

ROW = random_array((1, 16))


def judged(function, x=ROW, name=None):
    model = build_model(function, x)
    if name:
        model.signatures[0].output_keys[0] = name
    return judged_tensors(model)


def labels(function):
    return sorted({each.value.label for each in judged(function)})


def winner(b, x):
    return b.add(ops.ArgMax(dense(b, x, 8, "logits"), b.constant(1)))


def best_three(b, x):
    _, indices = b.add_all(ops.TopK(dense(b, x, 16, "scores"), b.constant(3)))
    return b.gather(b.reshape(dense(b, x, 16, "boxes", 5), [16]), indices) * 2


def count(b, x):
    return b.cast(b.sum(b.cast(dense(b, x, 8, "scores") > 0, DType.INT32), [1]), DType.FLOAT32)


def suppressed(b, x):
    boxes = b.reshape(dense(b, x, 16, "boxes"), [4, 4])
    scores = b.reshape(dense(b, x, 4, "scores", 5), [4])
    limits = b.constant(2), b.constant(0.5), b.constant(0.0)
    kept, _ = b.add_all(ops.NonMaxSuppressionV4(boxes, scores, *limits))
    return dense(b, b.gather(boxes, kept), 4, "second stage")


def routed(b, x):
    chosen = b.add(ops.ArgMax(dense(b, x, 8, "router"), b.constant(1)))
    return dense(b, x * b.cast(chosen, DType.FLOAT32), 4, "last")


def piecewise(b, x):
    y = dense(b, x, 8)
    return named(b, "picked", ops.SelectV2(y > 0, y, y * 0.1))


def in_branches(b, x):
    return b.cond(b.max(x) > 0, lambda: [winner(b, x)], lambda: [b.constant([0])])


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (winner, ["logits"]),
        (best_three, ["boxes", "scores"]),
        (count, ["scores"]),
        (suppressed, ["boxes", "scores"]),
        (routed, ["last"]),
        (piecewise, ["picked"]),
    ],
)
def test_ids_counts_and_picks_give_way_to_the_tensors_before_them(function, wanted):
    assert labels(function) == wanted


def test_ids_from_a_branch_are_judged_inside_it():
    assert "logits" in labels(in_branches)


@pytest.mark.parametrize(
    ("function", "name", "are_scores"),
    [
        (lambda b, x: b.add(ops.Softmax(dense(b, x, 4))), None, True),
        (lambda b, x: dense(b, x, 4), None, True),
        (winner, None, True),
        (lambda b, x: b.sigmoid(dense(b, x, 4)), "class_scores", True),
        (lambda b, x: b.sigmoid(dense(b, x, 4)), None, False),
        (lambda b, x: dense(b, x, 4), "embedding", False),
        (lambda b, x: dense(b, x, 1), "logit", False),
    ],
)
def test_class_scores_are_told_from_other_numbers(function, name, are_scores):
    (each,) = judged(function, name=name)
    assert (each.scores is not None) == are_scores


@pytest.mark.parametrize(("channels", "are_scores"), [(3, False), (21, True)])
def test_an_image_is_no_segmentation(channels, are_scores):
    def function(b, x):
        return conv(b, x, channels, activation=ops.Activation.NONE)

    (each,) = judged(function, np.zeros((1, 4, 4, 3), np.float32))
    assert (each.scores is not None) == are_scores
