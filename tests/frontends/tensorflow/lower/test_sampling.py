import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import openness, seeds
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


sizes = st.tuples(st.integers(1, 8), st.integers(1, 8))
dtypes = st.sampled_from(["float32", "uint8"])


@pytest.mark.thorough
@given(seeds, sizes, sizes, st.integers(0, 6), dtypes, openness)
@example(0, (4, 4), (2, 2), 0, "float32", (0,))
def test_crop_and_resize(seed, size, crop, count, dtype, open_axes):
    images = random_array((2, *size, 3), dtype, seed, 0, 255)
    boxes = random_array((count, 4), seed=seed, low=-0.3, high=1.3)
    boxes[:3] = [[0, 0, 1, 1], [1, 0.5, 0, 0.5], [-1e6, 0.25, 1e6, 1]][:count] or 0
    which = random_array((count,), "int32", seed, 0, 2)

    def crops(images, boxes, which, computed):
        return [
            tf.image.crop_and_resize(images, boxes, which, size, method, -7)
            for method in ("bilinear", "nearest")
            for size in (crop, computed)
        ]

    check(crops, images, boxes, which, np.int32(crop), open_axes=open_axes)


@pytest.mark.thorough
@given(seeds, sizes, sizes, st.sampled_from([1, 3]), dtypes, openness)
def test_projective_transform(seed, size, result, count, dtype, open_axes):
    images = random_array((3, *size, 2), dtype, seed, 0, 255)
    transforms = random_array((count, 8), seed=seed) * np.float32([1, 1, 4, 1, 1, 4, 0.02, 0.02])
    # Exact halves, and a column at the horizon.
    transforms[1:] = [[1, 0, 0.5, 0, -1, 2.5, 0, 0], [1, 0, 0, 0, 1, 0, -0.5, 0]][: count - 1] or 0

    def warps(images, transforms):
        given = {"images": images, "transforms": transforms, "output_shape": result}
        return [raw.ImageProjectiveTransformV2(**given, interpolation="BILINEAR")] + [
            raw.ImageProjectiveTransformV3(**given, fill_value=9, interpolation=how, fill_mode=mode)
            for how in ("NEAREST", "BILINEAR")
            for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
        ]

    check(warps, images, transforms, open_axes=open_axes)


@pytest.mark.parametrize(("size", "crop"), [(38, 14), (96, 24)])
def test_boxes_that_end_on_the_edge(size, crop):
    """The last bit of a position decides between a pixel and the extrapolation value."""
    boxes = np.concatenate([random_array((50, 2), low=0, high=1), np.ones((50, 2), "f4")], 1)
    image = random_array((1, size, size, 1))
    check(lambda *xs: tf.image.crop_and_resize(*xs, [0] * 50, [crop, crop]), image, boxes)
