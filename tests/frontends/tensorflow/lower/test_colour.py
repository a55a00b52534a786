import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


@given(seeds, st.integers(-10, 10), st.sampled_from([1, 255, -1]), st.booleans(), openness)
def test_colours(seed, tenths, scale, ties, open_axes):
    shape = (2, 4, 5, 3)
    x = (
        with_ties(shape, seed=seed, low=0, high=3) / 2
        if ties
        else random_array(shape, low=0, high=1)
    )

    def adjust(unit, x, delta):
        return [
            raw.RGBToHSV(images=x),
            raw.HSVToRGB(images=unit),
            raw.AdjustHue(images=x, delta=delta),
            raw.AdjustSaturation(images=x, scale=delta * 3 + 1),
            raw.AdjustContrastv2(images=x, contrast_factor=delta * 2),
        ]

    check(adjust, x, x * scale, np.float32(tenths / 10), open_axes=open_axes)
