import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.lowering import check, check_operands, open_axes, raw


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
