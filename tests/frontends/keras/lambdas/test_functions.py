"""What a Lambda may call, held to Keras. Each function is written as its expression in `x`."""

import inspect
import marshal
import math
import operator

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tucano
from tests.support import assert_close, lite_ops, random_array
from tests.support.keras import both, build, check, predict, saved
from tests.support.lite import run_tflite
from tucano.frontends.keras.lambdas.libraries import backend, keras_3, tensorflow

X = random_array((2, 4, 4, 3), low=0.1, high=0.9)


def _lambda(K, expression, **names):
    scope = {"tf": tf, "np": np, "math": math, "keras": K, "ops": keras.ops, "SCALE": 2}
    scope["K"] = tf.keras.backend if K is keras else tf_keras.backend
    return K.layers.Lambda(eval(f"lambda x: {expression}", scope | names))


def _check(K, expressions, folder, x=X):
    """Saves one model without calling it on symbols, and holds each output to Python's own."""
    layers = [_lambda(K, expression) for expression in expressions]
    expected = [np.asarray(layer.function(tf.constant(x))) for layer in layers]
    for layer, y in zip(layers, expected, strict=True):
        layer.compute_output_spec = lambda _, y=y, **__: keras.KerasTensor([None] * y.ndim, y.dtype)
    model = build(K, lambda x: [layer(x) for layer in layers], (None, *x.shape[1:]), dtype=x.dtype)
    actual = run_tflite(tucano.convert(saved(model, folder, ".h5"), lambda_tf=2).data, [x])
    for expression, ours, theirs in zip(expressions, actual, expected, strict=True):
        try:
            assert_close([ours], [theirs], 2e-5)
        except AssertionError as error:
            raise AssertionError(expression) from error


def _lines(text):
    return [part.strip() for line in text.splitlines() for part in line.split(";") if part.strip()]


COMMON = """
    x / 127.5 - 1; 1 - x; 2 ** x; x[:, :, 1]; x - [0.1, 0.2, 0.3]
    x * np.array([1, 2, 3]) / math.sqrt(2); x[:, : x.shape[1] // 2] * (x.shape[2] / 3)
    x / int(x.shape[-1]) + len(x.shape) + abs(-x); tf.reshape(x, (tf.shape(x)[0], -1))
    sum([x, x, x]) * np.pi; tf.cast(x * 9, "int32") / 2; K.mean(x, axis=1); K.l2_normalize(x, -1)
    K.concatenate([x, x], 1); K.clip(x, 0.3, 0.6)
    K.cast(K.greater(x, 0.5), K.floatx()) + K.epsilon(); K.expand_dims(x); K.sqrt(x - 0.5)
    tf.image.resize(x, (6, 3)); tf.nn.softmax(x, 1); tf.split(x, 2, 1)[1]
    keras.activations.hard_sigmoid(x); tf.compat.v1.image.resize(x, [5, 7], align_corners=True)
"""
RARER = """
    tf.nn.leaky_relu(x - 0.5, 0.1); tf.nn.depth_to_space(tf.tile(x, [1, 1, 1, 4]), 2)
    tf.matmul(x, x, False, True); tf.einsum("bhwc,bhwd->bcd", x, x); tf.norm(x, 1, -1, True)
    tf.gather(x, [2, 0], axis=3); tf.where(x > 0.5, x, 0)
    tf.pad(x, [[0, 0], [1, 2], [0, 0], [0, 0]], "REFLECT"); tf.one_hot(tf.argmax(x, -1), 3)
    tf.math.top_k(x, 2).indices; tf.nn.moments(x, [1, 2])[1]; tf.nn.lrn(x, 1, 2.0, 0.5, 0.75)
    tf.nn.max_pool2d(x, 2, 2, "VALID"); tf.clip_by_value(x, 0.2, 0.4)
    tf.image.per_image_standardization(x); tf.image.rgb_to_grayscale(x); tf.image.flip_left_right(x)
    tf.image.resize(x, (2, 8), tf.image.ResizeMethod.NEAREST_NEIGHBOR); tf.reverse(x, [1])
    tf.compat.v1.image.resize_bilinear(x, (7, 3)); tf.compat.v1.image.resize_images(x, (7, 3), 1)
    x + tf.constant(2.0, shape=[3]) + tf.sqrt(2.0) + tf.zeros((4, 1)); tf.cumsum(x, 1, True, True)
    tf.slice(x, [0, 1, 0, 0], [-1, 2, -1, 1]); tf.roll(x, 1, 2); tf.sort(x, 1, "DESCENDING")
    tf.transpose(x, (0, 3, 1, 2)); tf.tensordot(x, np.ones((3, 2), np.float32), 1); tf.add_n([x, x])
    x * tf.cast(tf.range(1, 7, 2), x.dtype); tf.squeeze(x[:, :1], 1); ~tf.cast(x * 9, tf.int32) & 5
    tf.linalg.band_part(x, 0, -1); tf.nn.conv2d(x, np.ones((2, 2, 3, 1), "float32"), 1, "SAME")
    K.batch_dot(x[:, 0], x[:, 1], axes=[2, 2]); K.batch_dot(x[:, 0, 0], x[:, 1, 1], 1)
    K.batch_flatten(x); K.dot(x, K.constant(np.arange(6).reshape(3, 2)))
    K.permute_dimensions(x, (0, 2, 1, 3)); K.repeat_elements(x, 2, 1)
    K.resize_images(x, 2, 1, "channels_last"); K.reverse(x, 2); K.switch(x[..., 0] > 0.5, x, -x)
    K.pow(x, 2); K.squeeze(x[:, :1], 1); K.any(x - x, 1); K.flatten(x)
    K.reshape(x, (-1,) + K.int_shape(x)[2:]); K.relu(x - 0.5, alpha=0.1, max_value=0.2)
    K.softmax(x, 1); K.one_hot(K.cast(x * 3, "int32"), 3); K.tile(x, [1, 2, 1, 1])
    K.stack([x, x], 1); K.elu(x - 1, 0.5); x * K.arange(3, dtype="float32"); K.cumsum(x, 1)
    K.var(x, 1, True)
    x * np.linspace(0, 1, 3) + np.mean([[1, 2, 3], [3, 4, 6]], axis=0) + np.float32(2) * max(1, 2)
    keras.applications.vgg16.preprocess_input(x * 255)
    keras.applications.densenet.preprocess_input(x)
    tf.keras.applications.mobilenet_v2.preprocess_input(x); keras.activations.gelu(x)
    keras.applications.imagenet_utils.preprocess_input(x, mode="torch"); tf.add(*[x, x])
    tf.image.convert_image_dtype(tf.cast(x * 255, tf.dtypes.uint8), tf.float32)
    tf.image.central_crop(x, 0.4); tf.image.crop_to_bounding_box(x, 1, 0, 2, 3)
    tf.image.grayscale_to_rgb(x[..., :1]); tf.image.rgb_to_yuv(x); tf.image.rot90(x[:, :3])
    tf.image.rot90(x, 2); tf.image.rot90(x[0, :3], -1); tf.math.count_nonzero(x > 0.5, 1)
    tf.scalar_mul(2.0, tf.linalg.matrix_transpose(x)); x + tf.eye(4, 3)
    tf.nn.embedding_lookup(x[0, 0], tf.argmax(x, -1)); K.temporal_padding(x[:, 0], (2, 0))
    K.spatial_2d_padding(x); K.spatial_2d_padding(x, ((1, 0), (0, 2)), "channels_first")
    K.pool2d(x, (2, 2)); K.pool2d(x, (3, 3), (2, 2), "same", pool_mode="avg")
"""
OF_KERAS_2 = """
    K.argmax(x); K.in_train_phase(-x, x); K.hard_sigmoid(x); K.repeat(x[:, 0, 0], 2)
    K.concatenate([x, x])
"""
OF_KERAS_3 = """
    ops.gelu(x); ops.mean(x, 1, True); ops.concatenate([x, x]); ops.where(x > 0.5, x, 0)
    ops.argmax(x); ops.pad(x, [[0, 0], [1, 0], [0, 0], [0, 1]]); ops.take(x, [-1, 0], 3)
    ops.cast(x * 9, "int32"); keras.ops.reshape(x, (ops.shape(x)[0], -1)); ops.clip(x, 0.2, 0.5)
    ops.split(x, [1], 2)[1]; ops.image.resize(x, (3, 5)); ops.image.rgb_to_grayscale(x)
    ops.max_pool(x, 2); ops.top_k(x, 2)[0]; ops.normalize(x); ops.einsum("bhwc->bc", x)
    x + ops.arange(3, dtype="float32") + ops.sqrt(2.0); ops.swapaxes(x, 1, 3); ops.repeat(x, 2, 1)
    ops.one_hot(ops.argmin(x, -1), 3); ops.norm(x, axis=1); ops.stack([x, x], 1); ops.tril(x)
    ops.round(x * 10); ops.leaky_relu(-x); ops.matmul(x, ops.ones((3, 1))); ops.count_nonzero(x)
    ops.cumsum(x); ops.slice(x, [0, 1, 0, 0], [1, 2, 2, 2]); ops.flip(x, 1); x * (x.shape[0] / 3)
    np.sqrt(x); np.mean(x, axis=1)
"""


@both
def test_common_expressions(K, tmp_path):
    _check(K, _lines(COMMON), tmp_path)


@pytest.mark.thorough
@both
def test_rarer_expressions(K, tmp_path):
    _check(K, _lines(RARER) + _lines(OF_KERAS_3 if K is keras else OF_KERAS_2), tmp_path)


@pytest.mark.thorough
def test_every_function_of_one_or_two_tensors(tmp_path):
    tables = {"tf.math.": tensorflow.SIGNATURES["math."], "tf.nn.": tensorflow.SIGNATURES["nn."]}
    tables |= {"tf.keras.backend.": backend.SIGNATURES, "ops.": keras_3.SIGNATURES}
    expressions = []
    for module, name, parameters in ((m, *x) for m, table in tables.items() for x in table.items()):
        x = (
            "x > 0.5"
            if name.startswith(("logical", "reduce_a"))
            else "x + 1"
            if "cosh" in name
            else "x"
        )
        if parameters in (["x", "y"], ["x1", "x2"]) and name not in ("matmul", "dot"):
            expressions.append(f"{module}{name}({x}, ({x})[:, ::-1])")
        elif parameters in (["x"], ["features"]):
            expressions.append(f"{module}{name}({x})")
        elif parameters[1:] == ["axis", "keepdims"]:
            expressions.append(f"{module}{name}({x}, 1, True)")
    _check(keras, expressions, tmp_path)


def test_the_parameters_are_in_the_libraries_order():
    tables = [(keras.ops, "", keras_3.SIGNATURES), (tf_keras.backend, "", backend.SIGNATURES)]
    tables += [(tf, module, table) for module, table in tensorflow.SIGNATURES.items()]
    for root, module, table in tables:
        for name, parameters in table.items():
            try:
                function = operator.attrgetter(module + name)(root)
            except AttributeError:
                function = operator.attrgetter(module + name)(tf.compat.v1)
            real = list(inspect.signature(function).parameters)
            assert real[: len(parameters)] == parameters, module + name


def test_a_named_function_is_that_function():
    functions = [
        keras.activations.gelu,
        keras.ops.gelu,
        tf.nn.softmax,
        tf.square,
        tf.keras.backend.abs,
    ]
    functions += [keras.applications.resnet50.preprocess_input]
    layers = [keras.layers.Lambda(function) for function in functions]
    layers.append(keras.layers.Lambda(keras.ops.mean, arguments={"axis": (1, 2)}))
    check(keras, lambda x: [layer(x) for layer in layers], (None, 2, 2, 3))


def test_keras_2_saves_the_code_of_its_own_functions(tmp_path):
    L = tf_keras.layers
    preprocess = L.Lambda(tf_keras.applications.xception.preprocess_input)
    check(tf_keras, lambda x: L.Lambda(tf.nn.relu)(preprocess(x * 200)), (None, 3))
    with pytest.raises(tucano.UnsupportedError, match="did not save which function"):
        tucano.convert(saved(build(tf_keras, L.Lambda(tf.nn.softmax), (None, 3)), tmp_path, ".h5"))


@both
def test_defaults_closures_arguments_and_several_tensors(K, monkeypatch):
    monkeypatch.setattr(marshal, "loads", None)
    mean, shape = np.float32([1, 2, 3]), (3, 1)
    mix = K.layers.Lambda(
        lambda xs, scale, power=2: [xs[0] ** power + xs[1] * scale, xs[1] - mean / 2],
        arguments={"scale": 0.17},
    )
    shaped = K.layers.Lambda(lambda x: tf.reshape(x, (-1, *shape)))
    check(K, lambda x, y: [shaped(z) for z in mix([x, y])], (None, 3), (None, 3))


@pytest.mark.thorough
@both
def test_masks(K):
    L = K.layers
    layers = [
        L.Lambda(lambda x: x),
        L.Lambda(lambda x: x[:, :]),
        L.Lambda(lambda x: x + 1, mask=lambda x, mask: mask),
        L.Lambda(lambda x, mask: x + tf.cast(mask, "float32")[..., None], output_shape=(3, 2)),
    ]

    def pooled(ids):
        x = L.Embedding(4, 2, mask_zero=True)(ids)
        return [L.GlobalAveragePooling1D()(layer(x)) for layer in layers]

    check(K, pooled, (None, 3), dtype="int32", arrays=[np.int32([[1, 2, 0], [3, 0, 0]])])


def test_a_variational_autoencoders_sampling(tmp_path):
    sample = "x[:, 0] + K.exp(x[:, 1] / 2) * K.random_normal(K.shape(x[:, 0]), stddev=0.5)"
    layers = [_lambda(tf_keras, text) for text in (sample, "K.dropout(x[:, 0], 0.25)")]
    model = build(tf_keras, lambda x: [layer(x) for layer in layers], (None, 2))
    data = tucano.convert(saved(model, tmp_path, ".h5")).data
    x = np.tile(np.float32([3, 1]), (20000, 1))
    for ours, theirs in zip(run_tflite(data, [x]), predict(model, [x]), strict=True):
        np.testing.assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], 0.05)
    assert lite_ops(data)["RANDOM_STANDARD_NORMAL"] == 1


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("x * SCALE", "the global 'SCALE'"),
        ("x[:, :K]", "the global 'K'"),
        ("tf.image.transpose(x)", "tf.image.transpose"),
        ("np.load('x.npy') * x", "numpy.load"),
        ("K.concatenate([x, x])", "keras.backend or keras.ops"),
        ("x.__class__", "the attribute '__class__'"),
        ("x * 9 ** x.shape[1] ** 99", "do not fit|64 bits"),
        ("x + np.zeros((99999, 99999))", "more than"),
        ("x + [[[1] * 9999] * 9999] * 9999", "too large"),
        ("keras.random.normal((3,), seed=1) + x", "the same random numbers"),
        ("tf.gather(x, [0], None, 1)", "arguments that tucano cannot read"),
    ],
)
def test_what_is_refused(expression, reason, tmp_path):
    layer = _lambda(keras, expression)
    layer.compute_output_spec = lambda x, **_: keras.KerasTensor(x.shape)
    path = saved(build(keras, layer, (None, 3)), tmp_path, ".h5")
    with pytest.raises(tucano.UnsupportedError, match=f"(?s)({reason}).*Composite"):
        tucano.convert(path)
