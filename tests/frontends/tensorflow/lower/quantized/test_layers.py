import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tensorflow.python.ops import gen_array_ops, gen_image_ops, gen_math_ops, gen_nn_ops

from tests.support import random_array
from tests.support.decompositions import seeds
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


ranges = st.sampled_from([(-4, 4), (-3, 5), (0, 6), (-9, 0), (-0.1, 100)])
# Of a range that is at most twice the largest magnitude.
ONE_STEP = 2.01 / 255


def quantize(x, span):
    return raw.QuantizeV2(
        input=x, min_range=span[0], max_range=span[1], T=tf.quint8, mode="MIN_FIRST"
    )


def real(codes, low, high):
    return raw.Dequantize(input=codes, min_range=low, max_range=high, mode="MIN_FIRST")


def stored(shape, seed):
    return tf.constant(random_array(shape, "uint8", seed, 0, 256), tf.quint8), -0.7, 1.1


@pytest.mark.thorough
@given(seeds, ranges, ranges)
def test_exact_layers(seed, first, second):
    def layers(x, y, first, second):
        (x, *xs), (y, *ys), nn = quantize(x, first), quantize(y, second), tf.compat.v1.nn
        w, *ws = stored((3, 2, 2, 4), seed)
        rows = raw.QuantizedReshape(tensor=x, shape=[-1, 2], input_min=xs[0], input_max=xs[1])[0]
        results = [
            nn.quantized_conv2d(x, w, *xs, *ws, [1, 2, 2, 1], "SAME"),
            nn.quantized_conv2d(x, w, *xs, *ws, [1, 1, 1, 1], "VALID"),
            gen_math_ops.quantized_mat_mul(rows, stored((2, 3), seed)[0], *xs, *ws),
            gen_math_ops.quantized_mat_mul(rows, y, *xs, *ys, transpose_b=True),
            gen_math_ops.quantized_mul(rows, y, *xs, *ys),
            gen_nn_ops.quantized_relu(x, *xs),
            gen_nn_ops.quantized_relu6(x, *xs),
            nn.quantized_max_pool(x, *xs, [1, 2, 3, 1], [1, 1, 2, 1], "SAME"),
            nn.quantized_avg_pool(x, *xs, [1, 3, 3, 1], [1, 2, 1, 1], "SAME"),
            gen_image_ops.quantized_resize_bilinear(x, [7, 4], *xs),
            gen_image_ops.quantized_resize_bilinear(x, [3, 9], *xs, half_pixel_centers=True),
            gen_array_ops.quantized_concat(1, [rows, y], *zip(xs, ys, strict=True)),
        ]
        return [real(*result) for result in results]

    x, y = random_array((1, 5, 6, 2), seed=seed), random_array((30, 2), seed=seed)
    check(layers, x, y, np.float32(first), np.float32(second))


@given(seeds, ranges)
def test_layers_within_a_step(seed, span):
    def layers(x, span):
        x, *xs = quantize(x, span)
        (w, *ws), (bias, *bs) = stored((3, 3, 2, 4), seed), stored((2,), seed)
        sums = tf.compat.v1.nn.quantized_conv2d(x, w, *xs, *ws, [1] * 4, "SAME")
        used = gen_math_ops.requantization_range(*sums)
        moments = [*stored((2,), 1), bias, 0.5, 2.0, *stored((2,), 2), *stored((2,), 3)]
        results = [
            gen_math_ops.requantize(*sums, *used, tf.quint8),
            gen_math_ops.requantize(*sums, -1.0, 2.0, tf.quint8),
            gen_math_ops.quantize_down_and_shrink_range(*sums, tf.quint8),
            gen_math_ops.quantized_add(x, x, *xs, *bs),
            gen_nn_ops.quantized_bias_add(x, bias, *xs, *bs, tf.qint32),
            gen_array_ops.quantized_instance_norm(x, *xs),
            gen_array_ops.quantized_instance_norm(x, *xs, True, -1.0, 1.5),
            gen_nn_ops.quantized_batch_norm_with_global_normalization(
                x, *xs, *moments, tf.qint32, 1e-3, True
            ),
        ]
        return [used, *(real(*result) for result in results)]

    check(layers, random_array((1, 5, 6, 2), seed=seed), np.float32(span), tolerance=ONE_STEP)


def test_weights_stay_in_eight_bits():
    def dense(x):
        (x, *xs), (w, *ws) = quantize(x, (-4, 4)), stored((200, 100), 0)
        return real(*gen_math_ops.quantized_mat_mul(x, w, *xs, *ws))

    assert len(check(dense, random_array((2, 200)))) < 25_000


def test_zero_between_two_codes():
    def products(x):
        (x, *xs), codes = quantize(x, (-3, 5)), stored((4,), 0)[0]
        limits = random_array((20,), low=0.1, high=9)
        return [real(*gen_math_ops.quantized_mul(x, codes, *xs, -a, a)) for a in limits]

    check(products, random_array((4,)))
