"""Arithmetic on tensors between layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import ops

import tucano
from tests.support import random_array
from tests.support.keras import build, check, saved
from tucano.frontends.keras.functions import keras_ops, tensorflow

MATRIX = random_array((4, 3))
UNIT = random_array((2, 3, 4), low=0.1, high=0.9)


def in_keras_3(function, *shapes, **options):
    check(keras, function, *shapes or [(None, 3, 4)], suffixes=[".keras"], **options)


def in_keras_2(function, *shapes, **options):
    check(tf_keras, function, *shapes or [(None, 3, 4)], **options)


def test_operators():
    def model(x, y):
        results = [x + y, 2 - x, x * np.float32([1, 2, 3, 4]), x / 3, 1 / (abs(y) + 1), -x, x**2]
        return [*results, x // 0.7, x % 0.7, (x > y) & (x <= 1), ~(x < 0) | (y >= 0), x @ MATRIX]

    in_keras_3(model, (None, 3, 4), (None, 1, 4))
    in_keras_2(model, (None, 3, 4), (None, 1, 4))


def test_indexing():
    def model(x):
        return [x[:, 0], x[:, -1, ::2], x[:, None, 1:], x[:, ::-1, -2:], x[0], x[:, :-1, 3]]

    in_keras_3(lambda x: [*model(x), x[..., 1], x[..., None]])
    in_keras_2(model)
    in_keras_2(lambda x: [x[..., 1], x[tf.shape(x)[0] - 1 :]], suffixes=[".h5"])


def test_keras_functions_of_each_element():
    unary = """abs negative square sign sqrt rsqrt exp expm1 exp2 log log1p log2 log10 sin cos
    tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh erf erfinv floor
    ceil round isnan isinf isfinite reciprocal logical_not copy stop_gradient
    relu relu6 sigmoid softplus softsign silu log_sigmoid leaky_relu
    hard_sigmoid hard_silu elu selu gelu celu glu tanh_shrink hard_tanh
    hard_shrink soft_shrink sparse_plus sparse_sigmoid squareplus softmax
    log_softmax sparsemax zeros_like ones_like"""
    binary = """add subtract multiply divide true_divide divide_no_nan power maximum minimum mod
    floor_divide arctan2 equal not_equal greater greater_equal less less_equal
    logical_and logical_or logical_xor"""

    def model(x, y):
        results = [getattr(ops, name)(x) for name in unary.split()]
        results += [getattr(ops, name)(x, y) for name in binary.split()]
        results += [keras.activations.relu(x, 0.1, 0.8, 0.3)]
        return [*results, ops.clip(x, 0.2, 0.5), ops.round(x * 30, 1), ops.threshold(x, 0.5, -1.0)]

    in_keras_3(model, (None, 3, 4), (None, 3, 4), arrays=[UNIT, UNIT[::-1].copy()])


def test_keras_promotes_types():
    def model(x):
        n = ops.cast(x * 3, "int32")
        results = [n + 1, n * 0.5, n / 2, n + x, ops.sum(n > 0), ops.mean(n), ops.sqrt(abs(n))]
        return [*results, ops.where(n, x, 0), ops.concatenate([n, x], 1), ops.cumsum(n > 0, 1)]

    in_keras_3(model)


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (1, True), (-1, False)])
def test_keras_reductions(axis, keepdims):
    names = "sum prod mean max min amax var std any all logsumexp argmax argmin"

    def model(x):
        results = [getattr(ops, name)(x, axis=axis, keepdims=keepdims) for name in names.split()]
        scans = ops.cumsum, ops.cumprod, ops.count_nonzero, ops.flip
        return [
            *results,
            *(f(x, axis=axis) for f in scans),
            ops.roll(x, 2, axis),
            ops.repeat(x, 2, axis),
        ]

    in_keras_3(model, (2, 3, 4))


def test_keras_array_functions():
    def model(x):
        places = ops.argsort(x, 1)
        return [
            *(ops.reshape(x, (-1, 6)), ops.ravel(x), ops.transpose(x), ops.transpose(x, (0, 2, 1))),
            *(
                ops.swapaxes(x, 1, -1),
                ops.moveaxis(x, 0, -1),
                ops.squeeze(ops.expand_dims(x, 2), 2),
            ),
            *(
                ops.stack([x, x], 1),
                *ops.unstack(x, axis=1),
                *ops.split(x, 2, -1),
                *ops.split(x, [1], 1),
            ),
            *(
                ops.tile(x, (2, 1)),
                ops.repeat(x, [1, 0, 2], 1),
                ops.broadcast_to(x[:, :1], (2, 3, 4)),
                ops.norm(x, axis=1),
                ops.norm(x, 1, -1),
            ),
            *(
                ops.pad(x, ((0, 0), (1, 2), (0, 1)), mode)
                for mode in ("constant", "reflect", "symmetric")
            ),
            *(
                ops.pad(x, 1, constant_values=2.0),
                ops.take(x, np.array([0, -1]), 2),
                ops.tril(x),
                ops.triu(x, 1),
            ),
            *(
                places,
                ops.sort(x),
                *ops.top_k(x, 2),
                ops.take_along_axis(x, places, 1),
                ops.one_hot(places, 3),
            ),
            *(
                ops.diff(x, 2),
                ops.full_like(x, 3),
                ops.slice(x, (0, 1, 1), (1, 2, 2)),
                *ops.moments(x, [1]),
            ),
            *(
                ops.matmul(x, MATRIX[:, 0]),
                ops.dot(x, MATRIX),
                ops.tensordot(x, MATRIX, ([1, 2], [1, 0])),
            ),
            *(
                ops.einsum("abc,cd,abe->ade", x, MATRIX, x),
                ops.normalize(x),
                ops.normalize(x, 1, 1),
            ),
            *(
                ops.rms_normalization(x),
                ops.image.resize(ops.expand_dims(x, -1), (5, 2), "bicubic"),
            ),
        ]

    in_keras_3(model, (2, 3, 4))


@pytest.mark.thorough
def test_tensorflow_functions_of_each_element():
    unary = """abs negative square sign sqrt rsqrt exp expm1 log log1p sin cos tan sinh cosh
    tanh asin acos atan asinh atanh erf erfc floor ceil round rint is_nan
    is_finite reciprocal sigmoid softplus log_sigmoid lgamma l2_normalize cumsum
    cumprod argmax argmin"""
    networks = "relu relu6 elu selu gelu silu leaky_relu softsign softmax log_softmax"
    binary = """add subtract multiply divide truediv divide_no_nan multiply_no_nan pow maximum
    minimum floormod floordiv atan2 equal not_equal greater less_equal
    squared_difference xlogy"""

    def model(x, y):
        results = [getattr(tf.math, name)(x) for name in unary.split()]
        results += [getattr(tf.nn, name)(x) for name in networks.split()]
        results += [getattr(tf.math, name)(x, y) for name in binary.split()]
        results += [tf.nn.leaky_relu(-x, 0.4), tf.nn.gelu(x, True), tf.nn.softmax(x, 1)]
        return [*results, tf.clip_by_value(x, 0.2, 0.5), tf.stop_gradient(x), tf.add_n([x, y, x])]

    in_keras_2(model, (None, 3, 4), (None, 3, 4), arrays=[UNIT, UNIT[::-1].copy()])


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), ([0, 1], True), (-1, False)])
def test_tensorflow_reductions(axis, keepdims):
    names = ["sum", "prod", "mean", "max", "min", "variance", "std", "logsumexp"]

    def model(x):
        results = [getattr(tf.math, f"reduce_{name}")(x, axis, keepdims) for name in names]
        truths = [f(x > 0, axis, keepdims) for f in (tf.reduce_any, tf.reduce_all)]
        return [*results, *truths, tf.norm(x, axis=axis and -1, keepdims=keepdims)]

    in_keras_2(model)


def test_tensorflow_array_functions():
    def model(x):
        batch, ids, image = tf.shape(x)[0], tf.argsort(x), tf.expand_dims(x, 1)
        return [
            *(
                tf.reshape(x, [batch, -1]),
                tf.transpose(x, [0, 2, 1]),
                tf.squeeze(image, 1),
                tf.size(x),
            ),
            *(
                tf.concat([x, x], 1),
                tf.stack([x, x], -1),
                *tf.unstack(x, axis=1),
                *tf.split(x, [1, -1], 2),
            ),
            *(tf.tile(x, [1, 2, 1]), tf.repeat(x, 2, 1), tf.reverse(x, [1]), tf.roll(x, 1, 2)),
            *(tf.pad(x, [[0, 0], [1, 2], [0, 1]], mode) for mode in ("CONSTANT", "REFLECT")),
            *(tf.gather(x, [2, 0], axis=1), tf.gather(x, ids, batch_dims=2), tf.one_hot(ids, 4)),
            *(tf.where(x > 0, x, 0.5), tf.cast(x, tf.int32), tf.slice(x, [0, 1, 0], [-1, 2, 2])),
            *(tf.zeros_like(x), tf.ones([batch, 2]), tf.fill([batch], 2.5), tf.range(batch)),
            *(tf.matmul(x, x, transpose_b=True), tf.tensordot(x, MATRIX, 1), *tf.math.top_k(x, 2)),
            *(
                tf.sort(x, direction="DESCENDING"),
                *tf.nn.moments(x, [1]),
            ),
            *(
                tf.nn.depth_to_space(image, 2),
                tf.image.resize(image, [2, 5]),
                tf.broadcast_to(x[:1], [3, 3, 4]),
            ),
            *(
                tf.nn.bias_add(x, [1.0, 2, 3, 4]),
                tf.linalg.band_part(x, 1, 0),
            ),
        ]

    in_keras_2(model)


def test_the_nodes_of_tensorflow_before_2_4():
    from tf_keras.src.engine.base_layer import TensorFlowOpLayer

    def model(x):
        with tf.Graph().as_default():
            given = tf.compat.v1.placeholder(tf.float32, x.shape)
            joined, scaled = tf.concat([given, given], 1), tf.multiply(3.0, given)
        x = TensorFlowOpLayer(scaled.op.node_def.SerializeToString(), "scaled", {0: np.float32(3)})(
            [x]
        )
        return TensorFlowOpLayer(
            joined.op.node_def.SerializeToString(), "joined", {2: np.int32(1)}
        )([x, x])

    in_keras_2(model, suffixes=[".h5"])


def test_the_tables_name_real_functions():
    from keras.src import activations
    from keras.src import ops as inner

    modules = [inner.numpy, inner.nn, inner.math, inner.core, inner.linalg, inner.image]
    known = {name for module in (*modules, activations.activations) for name in vars(module)}
    assert set(keras_ops._OPS) - known <= {"Linear", "Exponential", "Swish", "HardSwish"}
    modules = [
        tf,
        tf.math,
        tf.nn,
        tf.linalg,
        tf.image,
        tf.bitwise,
        tf.quantization,
        tf_keras.backend,
        tf.__operators__,
        tf.compat.v1,
    ]
    known = {name for module in modules for name in dir(module)}
    assert {*tensorflow._FUNCTIONS, *tensorflow._PLAIN, *tensorflow._RENAMED} <= known


def test_a_function_without_a_definition_is_named(tmp_path):
    model = build(tf_keras, tf.image.rgb_to_yuv, (1, 4, 4, 3))
    with pytest.raises(tucano.UnsupportedError, match=r"(?s)rgb_to_yuv.*SavedModel"):
        tucano.convert(saved(model, tmp_path))
    with pytest.raises(tucano.UnsupportedError, match=r"keras\.ops Median"):
        tucano.convert(saved(build(keras, ops.median, (1, 4)), tmp_path))


def test_windows():
    kernel = random_array((2, 2, 3, 2))

    def keras_model(x):
        results = [ops.max_pool(x, 2), ops.average_pool(x, 3, 1, "same"), ops.hstack([x, x])]
        results += [ops.conv(x, kernel, 2, "same"), ops.depthwise_conv(x, kernel, dilation_rate=2)]
        results += [ops.image.extract_patches(x, 2), ops.image.rgb_to_grayscale(x)]
        return [*results, ops.layer_normalization(x, kernel[0, 0, :, 0], kernel[0, 0, :, 1])]

    def tf_model(x):
        results = [tf.nn.max_pool2d(x, 2, [1, 2, 1, 1], "SAME"), tf.nn.avg_pool(x, 3, 1, "SAME")]
        results += [
            tf.nn.conv2d(x, kernel, 2, "SAME"),
            tf.nn.conv1d(x[:, 0], kernel[0], 2, "VALID"),
        ]
        results += [tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "VALID", dilations=[2, 2])]
        results += [tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 1, 1], [1] * 4, "SAME")]
        results += [tf.image.flip_left_right(x), tf.image.flip_up_down(x)]
        return [*results, tf.image.rgb_to_grayscale(x), tf.sequence_mask(tf.argmax(x, -1), 3)]

    in_keras_3(keras_model, (None, 4, 6, 3))
    in_keras_2(tf_model, (None, 4, 6, 3), suffixes=[".h5"])


def test_frames_and_spectra():
    def model(x):
        results = [tf.signal.frame(x, 8, 3), tf.signal.frame(x, 7, 4, pad_end=True, pad_value=2)]
        return [
            *results,
            abs(tf.signal.stft(x, 12, 5)),
            abs(tf.signal.stft(x, 7, 4, 16, pad_end=True)),
        ]

    in_keras_2(model, (None, 30), suffixes=[".h5"])
