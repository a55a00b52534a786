import numpy as np
import pytest

from tests.support.rules import (
    case,
    check_case,
    untested,
)
from tucano import ops
from tucano.passes.optimize import upsampling as r

IMAGE = (2, 3, 4, 2)
NEAREST, RESIZE = r.recognize_nearest_upsampling, "RESIZE_NEAREST_NEIGHBOR"


def tiled(b, x, sizes, multiples, height, width):
    return b.reshape(b.tile(b.reshape(x, sizes), multiples), [-1, height, width, 2])


def stacked(b, x):
    wide = b.stack([x, x], 3)
    return b.reshape(b.stack([wide, wide], 2), [2, 6, 8, 2])


def resize(b, x, *sizes, **flags):
    for size in sizes:
        x = b.add(ops.ResizeNearestNeighbor(x, b.vector(size), **flags))
    return x


def shuffle(b, x, split, merged, order=(0, 1, 3, 2, 4, 5)):
    return b.reshape(b.transpose(b.reshape(x, split), order), merged)


CASES = [
    case(
        NEAREST,
        lambda b, x: tiled(b, x, [-1, 3, 1, 4, 1, 2], [1, 1, 2, 1, 41, 1], 6, 164),
        IMAGE,
        gives=RESIZE,
        open_axes=[0],
    ),
    case(
        NEAREST,
        lambda b, x: b.reshape(
            b.reshape(x, [2, 3, 1, 4, 1, 2]) * np.ones((2, 1, 2, 1)), [2, 6, 8, 2]
        ),
        IMAGE,
        gives=RESIZE,
    ),
    case(NEAREST, stacked, IMAGE, gives=RESIZE),
    case(NEAREST, lambda b, x: tiled(b, x, [2, 1, 3, 4, 2], [1, 2, 1, 1, 1], 6, 4), IMAGE),
    case(NEAREST, lambda b, x: tiled(b, x, [2, 3, 4, 2, 1], [1, 1, 1, 1, 2], 3, 8), IMAGE),
    case(NEAREST, lambda b, x, y: b.reshape(b.stack([x, y], 3), [2, 3, 8, 2]), IMAGE, IMAGE),
    case(
        r.merge_upsamplings,
        lambda b, x: resize(b, x, [9, 4], [9, 8], half_pixel_centers=True),
        IMAGE,
        gives=RESIZE,
    ),
    case(r.merge_upsamplings, lambda b, x: resize(b, x, [5, 4], [10, 8]), IMAGE),
    case(
        r.merge_upsamplings, lambda b, x: resize(b, x, [6, 4], [12, 8], align_corners=True), IMAGE
    ),
    case(
        r.recognize_block_shuffle,
        lambda b, x: shuffle(b, x, [2, 3, 4, 2, 2, 3], [2, 6, 8, 3]),
        (2, 3, 4, 12),
        gives="DEPTH_TO_SPACE",
    ),
    case(
        r.recognize_block_shuffle,
        lambda b, x: shuffle(b, x, [2, 3, 2, 4, 2, 3], [2, 3, 4, 12]),
        (2, 6, 8, 3),
        gives="SPACE_TO_DEPTH",
    ),
    case(
        r.recognize_block_shuffle,
        lambda b, x: shuffle(b, x, [2, 3, 4, 2, 2, 3], [2, 8, 6, 3]),
        (2, 3, 4, 12),
    ),
]


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)
