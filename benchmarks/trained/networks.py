"""Four published networks in TensorFlow's ops, over their safetensors weights."""

import itertools

import numpy as np
import tensorflow as tf


class Scope:
    """The weights under one prefix, and the layers that PyTorch makes of them."""

    def __init__(self, weights, prefix=""):
        self._weights, self._prefix = weights, prefix

    def __truediv__(self, name):
        return Scope(self._weights, f"{self._prefix}{name}.")

    def __getitem__(self, name):
        return self._weights[self._prefix + name]

    def __contains__(self, name):
        return any(key.startswith(f"{self._prefix}{name}") for key in self._weights)

    def numbered(self):
        indices = itertools.takewhile(lambda index: f"{index}." in self, itertools.count())
        return [self / index for index in indices]

    def dense(self, x, is_transposed=True):
        return x @ (self["weight"].T if is_transposed else self["weight"]) + self["bias"]

    def convolve(self, x, stride=1):
        kernel, strides = self["weight"], [1, stride, stride, 1]
        reach = [kernel.shape[-1] // 2] * 2
        padding = "SAME" if stride == 1 else [[0, 0], reach, reach, [0, 0]]
        if kernel.shape[1] == 1:
            x = tf.nn.depthwise_conv2d(x, np.moveaxis(kernel, (0, 1), (2, 3)), strides, padding)
        else:
            x = tf.nn.conv2d(x, np.moveaxis(kernel, (0, 1), (3, 2)), strides, padding)
        return x + self["bias"] if "bias" in self else x

    def batch_norm(self, x):
        gain = self["weight"] / np.sqrt(self["running_var"] + np.float32(1e-5))
        return x * gain + (self["bias"] - self["running_mean"] * gain)

    def layer_norm(self, x, epsilon):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, self["bias"], self["weight"], epsilon)

    def normalized(self, convolution, norm, x, stride=1):
        return (self / norm).batch_norm((self / convolution).convolve(x, stride))


def resnet18(net, image):
    x = tf.nn.relu(net.normalized("conv1", "bn1", image, 2))
    x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
    for block in (block for stage in "1234" for block in (net / f"layer{stage}").numbered()):
        shortcut, stride = x, 1
        if "downsample" in block:
            shortcut, stride = (block / "downsample").normalized(0, 1, x, 2), 2
        x = tf.nn.relu(block.normalized("conv1", "bn1", x, stride))
        x = tf.nn.relu(block.normalized("conv2", "bn2", x) + shortcut)
    return {"logits": (net / "fc").dense(tf.reduce_mean(x, [1, 2]))}


def _hard_sigmoid(x):
    return tf.nn.relu6(x + 3) * (1 / 6)


def _hard_swish(x):
    return x * tf.nn.relu6(x + 3) * (1 / 6)


def _gated(block, x):
    if "se." not in block:
        return x
    squeezed = (block / "se.conv_reduce").convolve(tf.reduce_mean(x, [1, 2], keepdims=True))
    return x * _hard_sigmoid((block / "se.conv_expand").convolve(tf.nn.relu(squeezed)))


def mobilenet_v3(net, image):
    (first,), *middle, (last,) = (stage.numbered() for stage in (net / "blocks").numbered())
    x = _hard_swish(net.normalized("conv_stem", "bn1", image, 2))
    x = _gated(first, tf.nn.relu(first.normalized("conv_dw", "bn1", x, 2)))
    x = first.normalized("conv_pw", "bn2", x)
    activations = tf.nn.relu, _hard_swish, _hard_swish, _hard_swish
    for (opening, *others), stride, act in zip(middle, (2, 2, 1, 2), activations, strict=True):
        x = _inverted(opening, x, act, stride)
        for block in others:
            x += _inverted(block, x, act, 1)
    x = tf.reduce_mean(_hard_swish(last.normalized("conv", "bn1", x)), [1, 2], keepdims=True)
    x = _hard_swish((net / "conv_head").convolve(x))
    return {"logits": (net / "classifier").dense(tf.squeeze(x, [1, 2]))}


def _inverted(block, x, act, stride):
    x = act(block.normalized("conv_pw", "bn1", x))
    x = act(block.normalized("conv_dw", "bn2", x, stride))
    return block.normalized("conv_pwl", "bn3", _gated(block, x))


def _attend(query, key, value, is_visible, heads=12):
    _, length, width = query.shape
    q, k, v = (
        tf.transpose(tf.reshape(x, [1, length, heads, -1]), [0, 2, 1, 3])
        for x in (query, key, value)
    )
    scores = tf.matmul(q, k, transpose_b=True) * (width // heads) ** -0.5
    shares = tf.nn.softmax(scores + (1 - is_visible) * -1e4)
    return tf.reshape(tf.transpose(shares @ v, [0, 2, 1, 3]), [1, length, width])


def minilm(net, ids, mask):
    tables, present = net / "embeddings", tf.cast(mask, tf.float32)
    x = tf.gather(tables["word_embeddings.weight"], ids)
    x += tables["position_embeddings.weight"][: ids.shape[1]]
    x = (tables / "LayerNorm").layer_norm(x + tables["token_type_embeddings.weight"][0], 1e-12)

    def closed(output, y, residue):
        return (output / "LayerNorm").layer_norm((output / "dense").dense(y) + residue, 1e-12)

    for block in (net / "encoder.layer").numbered():
        parts = [(block / "attention.self" / name).dense(x) for name in ("query", "key", "value")]
        x = closed(block / "attention.output", _attend(*parts, present[:, None, None]), x)
        x = closed(block / "output", tf.nn.gelu((block / "intermediate.dense").dense(x)), x)
    return {"embedding": tf.math.l2_normalize(tf.reduce_sum(x * present[..., None], 1), -1)}


def distilgpt2(net, ids):
    net, length = net / "transformer", ids.shape[1]
    table, past = tf.constant(net["wte.weight"]), np.tri(length, dtype=np.float32)
    x = tf.gather(table, ids) + net["wpe.weight"][:length]
    for block in (net / "h").numbered():
        y = (block / "attn.c_attn").dense((block / "ln_1").layer_norm(x, 1e-5), False)
        x += (block / "attn.c_proj").dense(_attend(*tf.split(y, 3, -1), past), False)
        y = (block / "mlp.c_fc").dense((block / "ln_2").layer_norm(x, 1e-5), False)
        x += (block / "mlp.c_proj").dense(tf.nn.gelu(y, approximate=True), False)
    return {"logits": tf.matmul((net / "ln_f").layer_norm(x, 1e-5), table, transpose_b=True)}
