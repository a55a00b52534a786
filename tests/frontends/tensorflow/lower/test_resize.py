import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import openness, seeds
from tests.support.lowering import check_operands, open_axes, raw, shapes
from tests.support.tensorflow import check_against_tensorflow as check

sizes = st.tuples(st.integers(1, 24), st.integers(1, 24))
KERNELS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic"]


@given(seeds, sizes, sizes, st.sampled_from(["float32", "uint8"]), openness)
@example(0, (12, 8), (4, 16), "float32", ())
def test_bicubic_and_area(seed, before, after, dtype, open_axes):
    def resizes(x, computed):
        size = computed if open_axes else after
        return [
            raw.ResizeBicubic(images=x, size=size),
            raw.ResizeBicubic(images=x, size=size, align_corners=True),
            raw.ResizeBicubic(images=x, size=size, half_pixel_centers=True),
            raw.ResizeArea(images=x, size=size),
            raw.ResizeArea(images=x, size=size, align_corners=min(before) > 1),
        ]

    x = random_array((2, *before, 3), dtype, seed, 0, 255)
    check(resizes, x, np.int32(after), open_axes=open_axes)


@pytest.mark.thorough
@pytest.mark.parametrize("kernels", [KERNELS[:4], [*KERNELS[4:], "mitchellcubic"]])
@given(seed=seeds, before=sizes, after=sizes, antialias=st.booleans(), open_axes=openness)
def test_scale_and_translate(kernels, seed, before, after, antialias, open_axes):
    scale = np.float32(after) / np.float32(before)
    shift = random_array((2,), seed=seed) * (seed % 2)

    def resizes(x, *computed):
        operands = dict(zip(("scale", "translation"), computed or (scale, shift), strict=True))
        return [
            raw.ScaleAndTranslate(
                images=x, size=after, **operands, kernel_type=kernel, antialias=antialias
            )
            for kernel in kernels
        ]

    x = random_array((1, *before, 2), seed=seed)
    check(resizes, x, *((scale, shift) if open_axes else ()), open_axes=open_axes)


@given(shapes(2, 2, most=9), shapes(2, 2, most=12), open_axes, st.sampled_from(["f4", "u1", "i4"]))
def test_resizes(before, after, axes, dtype):
    def resize(x, size):
        return [
            op(images=x, size=size, align_corners=corners, half_pixel_centers=centres)
            for op in (raw.ResizeBilinear, raw.ResizeNearestNeighbor)
            for corners, centres in ((False, False), (True, False), (False, True))
        ]

    x = random_array([2, *before, 3], dtype, high=200)
    check_operands(resize, x, operands=[after], open_axes=axes)
