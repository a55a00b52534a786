"""Writes the models in data/ that TensorFlow.js's converter makes, each with a sample.

    pip install tensorflowjs && python write_graphs.py data

The outputs are TensorFlow's, from before any weight was quantized.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras
from tensorflowjs import converters

L = tf_keras.layers


def seeded(model):
    rng = np.random.default_rng(0)
    model.set_weights(
        [rng.uniform(0.1, 1, w.shape) - ("var" not in w.name) / 2 for w in model.weights]
    )
    return model


def network():
    layers = [
        L.Conv2D(3, 3, padding="same", input_shape=(4, 4, 2)),
        L.PReLU(shared_axes=[1, 2]),
        L.DepthwiseConv2D(2),
        L.BatchNormalization(),
        L.ReLU(6),
        L.DepthwiseConv2D(1),
        L.Conv2D(2, 1),
        L.LeakyReLU(0.1),
        L.MaxPooling2D(2, 1),
        L.PReLU(),
        L.Reshape((4, 2)),
        L.Bidirectional(L.GRU(2)),
        L.Dense(3, activation="elu"),
    ]
    return seeded(tf_keras.Sequential(layers))


class Looped(tf.Module):
    def __init__(self):
        self.dense = L.Dense(3, activation="relu")
        self.dense.build([None, 3])
        seeded(self.dense)
        keys, values = tf.constant([5, 7], tf.int64), tf.constant([1, 2], tf.int64)
        self.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), 0)

    def __call__(self, x):
        y = x
        while tf.reduce_sum(y) < 20:
            y = self.dense(y) + tf.abs(y) + 1
        return tf.cond(tf.reduce_max(x) > 0, lambda: y * 2, lambda: y - 1)

    def lookup(self, x):
        return tf.cast(self.table.lookup(tf.cast(x, tf.int64) + 5), tf.float32)


def write_sample(folder, x, y):
    (folder / "sample.json").write_text(json.dumps([x.tolist(), [np.asarray(y).tolist()]]))


def write_graph(folder, owner, function, shape, **options):
    x = np.random.default_rng(0).uniform(-1, 3, shape).round(2).astype("f")
    traced = tf.function(function)
    concrete = traced.get_concrete_function(tf.TensorSpec(shape, name="x"))
    y = traced(x)
    with tempfile.TemporaryDirectory() as saved:
        tf.saved_model.save(owner, saved, signatures=concrete)
        converters.convert_tf_saved_model(saved, str(folder), skip_op_check=True, **options)
    write_sample(folder, x, y)


def main(folder):
    model, looped = network(), Looped()
    front = tf_keras.Model(model.input, model.layers[9].output)
    write_graph(folder / "fused", front, lambda x: front(x), (2, 4, 4, 2))
    write_graph(folder / "loop_v2", looped.dense, lambda x: looped(x), (2, 3), control_flow_v2=True)
    write_graph(folder / "loop_v1", looped.dense, lambda x: looped(x), (2, 3))
    write_graph(folder / "table", looped.table, lambda x: looped.lookup(x), (2, 3))
    x = np.random.default_rng(0).uniform(-1, 3, (2, 4, 4, 2)).round(2).astype("f")
    quantized = {"uint16": ["*kernel"], "float16": ["*bias"], "uint8": ["*moving_variance"]}
    options = {"quantization_dtype_map": quantized, "weight_shard_size_bytes": 301}
    converters.save_keras_model(model, str(folder / "quantized"), **options)
    write_sample(folder / "quantized", x, model(x))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
