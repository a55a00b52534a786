import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import lite_ops, random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check

pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))
sizes = st.tuples(st.integers(7, 10), st.integers(7, 10))
paddings = st.sampled_from(["SAME", "VALID"])
dtypes = st.sampled_from(["float32", "int32", "uint8"])


@given(seeds, sizes, pairs, pairs, pairs, paddings, dtypes, openness)
def test_windows(seed, size, window, strides, rates, padding, dtype, open_axes):
    x = with_ties((2, *size, 2), dtype, seed, 0 if dtype == "uint8" else -9, 3)
    element = with_ties((*window, 2), dtype, seed, 0 if dtype == "uint8" else -3)
    window, strides, rates = ([1, *pair, 1] for pair in (window, strides, rates))

    def slide(x):
        return [
            tf.image.extract_patches(x, window, strides, rates, padding),
            tf.extract_volume_patches(x[None], [1, 2, *window[1:]], [1, *strides], padding),
            tf.nn.dilation2d(x, element, strides, padding, "NHWC", rates),
            tf.nn.max_pool_with_argmax(x, window, strides, padding),
            tf.nn.max_pool_with_argmax(x, window, strides, padding, include_batch_in_index=True),
        ]

    check(slide, x, open_axes=open_axes)


def test_tiles_need_no_gather():
    tile = [1, 4, 4, 1]
    x = random_array((1, 8, 12, 3))
    data = check(lambda x: tf.image.extract_patches(x, tile, tile, [1] * 4, "VALID"), x)
    assert set(lite_ops(data)) == {"RESHAPE", "TRANSPOSE"}


def test_a_tall_element_takes_a_loop():
    def dilate(x, element):
        return tf.nn.dilation2d(x, element, [1] * 4, "SAME", "NHWC", [1] * 4)

    data = check(dilate, random_array((1, 9, 4, 1)) * 1e37, random_array((31, 3, 1)))
    assert lite_ops(data)["WHILE"] == 1


def test_a_window_that_fits_nowhere_gives_no_patches():
    def patches(x):
        return tf.image.extract_patches(x, [1, 3, 3, 1], [1] * 4, [1] * 4, "VALID")

    check(patches, random_array((1, 2, 5, 1)))


@given(seeds, sizes, pairs, st.booleans(), openness)
def test_unpooling(seed, size, window, whole_batch, open_axes):
    def round_trip(x):
        how = {"ksize": [1, *window, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
        how["include_batch_in_index"] = whole_batch
        pooled, index = tf.raw_ops.MaxPoolWithArgmax(input=x, **how)
        return tf.raw_ops.MaxPoolGradWithArgmax(input=x, grad=pooled, argmax=index, **how)

    check(round_trip, with_ties((2, *size, 2), seed=seed), open_axes=open_axes)
