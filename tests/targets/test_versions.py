"""A version that is too low still runs, so only TensorFlow's converter can show one."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support import random_array, to_tflite
from tests.support.files import read_bytes, unpacked
from tests.support.stages import prepare_tflite
from tests.support.tensorflow import import_graph_def, trace
from tucano.formats.tflite.schema import BUILTINS

IMAGE = random_array((1, 6, 6, 16))


def weights(*shape):
    return random_array(shape) / 8


def versions(data):
    codes = unpacked(data).operatorCodes
    return {BUILTINS[max(c.builtinCode, c.deprecatedBuiltinCode)]: c.version for c in codes}


def converter(graph_def, options):
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        ends = (
            [graph.get_tensor_by_name(f"{name}:0") for name in side]
            for side in (options.inputs, options.outputs)
        )
        return tf.compat.v1.lite.TFLiteConverter.from_session(session, *ends)


def layers(x):
    y = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 16, 16), 1, "SAME"))
    y = tf.nn.depthwise_conv2d(y, weights(3, 3, 16, 8), [1] * 4, "SAME")
    y = tf.nn.max_pool2d(tf.nn.avg_pool2d(y, 2, 1, "SAME"), 2, 2, "SAME")
    z = tf.reshape(y, [9, 128]) @ weights(128, 16) + weights(16)
    return [
        tf.nn.softmax(z), tf.nn.log_softmax(z), tf.sigmoid(z) * tf.tanh(z), z - tf.abs(z),
        tf.nn.leaky_relu(z), tf.maximum(z, tf.exp(z)), tf.math.rsqrt(z * z + 1), tf.argmax(z, 1),
        tf.reduce_mean(x, [1]), tf.reduce_sum(x, [2]), tf.reduce_max(x, [3]), tf.transpose(z),
        tf.pad(x, [[0, 0], [1, 1], [0, 0], [0, 0]]), tf.concat([x, x], 1), x[:, 1::2],
        tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x, 2), tf.gather(z, [2, 0]),
        tf.compat.v1.image.resize_bilinear(x, [7, 9]), tf.nn.gelu(z), tf.stack([z, -z]),
        *tf.split(z, 2, 1), tf.matmul(x, x, transpose_b=True), tf.tile(z, [2, 1]),
        tf.nn.conv2d_transpose(x, weights(2, 2, 3, 16), [1, 12, 12, 3], 2),
    ]  # fmt: skip


def options_and_ranks(x, deep):
    return [
        tf.nn.conv2d(x, weights(1, 1, 4, 8), 1, "SAME"),
        tf.nn.depthwise_conv2d(x, weights(2, 2, 16, 1), [1] * 4, "VALID", dilations=[2, 2]),
        tf.nn.relu(tf.nn.conv2d_transpose(x, weights(2, 2, 3, 16), [1, 12, 12, 3], 2) + weights(3)),
        tf.image.resize(x, [7, 9]), tf.image.resize(x, [7, 9], "nearest"), tf.math.floordiv(x, 3),
        tf.gather(x, tf.argmax(x[:, :, :2], 2)[..., 0], axis=2, batch_dims=2),
        tf.transpose(deep, [4, 2, 0, 3, 1]),
        tf.broadcast_to(x, tf.add(tf.cast(x[0, 0, 0, :4] * 0, "int32"), [2, 6, 6, 16])),
    ]  # fmt: skip


def types(i32, i64, i16, flags):
    return [
        tf.abs(i32), tf.sign(i32), *tf.split(i32, 2), i64 + i64[::-1], i64 * i64, i64 - 3,
        tf.transpose(flags), tf.gather(flags, [1, 0]), flags[::2], tf.reverse(flags, [1]),
        tf.gather_nd(flags, [[0, 1]]), tf.concat([i16, i16], 0), tf.where(i32), tf.range(i64[0, 0]),
        tf.stack([i16, i16]), tf.fill(tf.abs(i32[0]), flags[0, 0]),
        tf.cast(tf.cast(i32, "int8"), "float32"), tf.pad(flags, [[1, 0], [0, 1]]),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (layers, [IMAGE]),
        (options_and_ranks, [IMAGE, random_array((2, 3, 2, 3, 2))]),
        (types, [random_array((4, 3), t, low=1) for t in ("i4", "i8", "i2", "?")]),
    ],
)
def test_versions_agree_for_the_same_graph(function, inputs, tmp_path):
    graph_def, options, _ = trace(function, *inputs)
    data = converter(graph_def, options).convert()
    theirs = versions(data)
    assert versions(to_tflite(read_bytes(data, tmp_path))) == theirs

    model = import_graph_def(graph_def, options)
    prepare_tflite(model)
    ours = versions(to_tflite(model))
    assert len(shared := set(ours) & set(theirs)) >= 8
    # Ours may be lower only where our graph has no use for the feature, as just shown.
    assert {name: ours[name] for name in shared if ours[name] > theirs[name]} == {}


@pytest.mark.parametrize("scheme", ["float16", "dynamic", "int8"])
def test_versions_agree_for_quantized_models(scheme, tmp_path):
    graph_def, options, _ = trace(layers, IMAGE)
    quantizing = converter(graph_def, options)
    quantizing.optimizations = [tf.lite.Optimize.DEFAULT]
    if scheme == "float16":
        quantizing.target_spec.supported_types = [tf.float16]
    if scheme == "int8":
        quantizing.representative_dataset = lambda: [[IMAGE], [np.negative(IMAGE)]]
    data = quantizing.convert()
    assert max(versions(data).values()) > 2
    assert versions(to_tflite(read_bytes(data, tmp_path))) == versions(data)
