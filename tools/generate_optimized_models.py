"""Writes the small models of tensorflow-model-optimization that the tests read, with their results.

That library pins an absl-py which TensorFlow's other companions refuse, so it is no dependency:

    pip install --no-deps --target build/tfmot tensorflow-model-optimization dm-tree attrs wrapt
    PYTHONPATH=build/tfmot python tools/generate_optimized_models.py
"""

import os
import tempfile
import zipfile
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow_model_optimization as tfmot
import tf_keras as keras
from tensorflow_model_optimization.python.core.clustering.keras.experimental.cluster import (
    cluster_weights,
)
from tf_keras import layers

ARCHIVE = Path(__file__).parents[1] / "tests/frontends/keras/optimized/models.zip"
QUANTIZATION, SPARSITY, CLUSTERING = (
    tfmot.quantization.keras,
    tfmot.sparsity.keras,
    tfmot.clustering.keras,
)
rng = np.random.default_rng(0)


def model_of(shape, *chain):
    x = given = keras.Input(shape, name="x")
    for step in chain:
        x = step(x)
    model = keras.Model(given, x)
    for weight in model.weights:  # some gammas are negative
        low = 0.5 if "variance" in weight.name else -0.5
        weight.assign(rng.uniform(low, low + 1.25, weight.shape))
    return model


def normalized(layer, activation=None):
    return lambda x: (activation or layers.ReLU(6))(layers.BatchNormalization()(layer(x)))


def network():
    return model_of(
        (6, 6, 2),
        normalized(layers.Conv2D(4, 3, use_bias=False)),
        normalized(layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2)),
        lambda x: layers.Add()([x, layers.BatchNormalization()(layers.Conv2D(8, 1)(x))]),
        layers.Conv2DTranspose(3, 2, activation="relu"),
        layers.GlobalAveragePooling2D(),
        normalized(layers.Dense(5), layers.Activation("relu")),
        layers.Dense(3, activation="softmax"),
    )


def samples(model, count=4):
    return rng.uniform(-1, 1, (count, *model.input_shape[1:])).astype(np.float32)


def trained(model):
    """A step of the optimizer leaves the weights off their masks and their clusters."""
    model.compile(keras.optimizers.SGD(0.05), "mse")
    for layer in model.submodules:
        if hasattr(layer, "pruning_step"):
            layer.pruning_step.assign(1)
    x = samples(model, 32)
    model.train_on_batch(x, rng.uniform(0, 1, (len(x), *model.output_shape[1:])))
    for weight in model.weights:
        if weight.name.endswith(("activation_min:0", "output_min:0")):
            weight.assign(rng.uniform(-4, -3))
        if weight.name.endswith(("activation_max:0", "output_max:0")):
            weight.assign(rng.uniform(4, 6))
    return model


def four_bits():
    scheme = QUANTIZATION.experimental.default_n_bit.DefaultNBitQuantizeScheme(num_bits_weight=4)
    return QUANTIZATION.quantize_apply(QUANTIZATION.quantize_annotate_model(network()), scheme)


def partly_quantized():
    marked = QUANTIZATION.quantize_annotate_layer
    model = model_of(
        (5,),
        marked(layers.Dense(4, activation="tanh", trainable=False)),
        layers.Dense(4),
        marked(layers.Dense(3)),
    )
    return QUANTIZATION.quantize_apply(model)


def small():
    inner = keras.Sequential([layers.Dense(6, input_shape=(8,)), layers.BatchNormalization()])
    return model_of(
        (4, 4, 2), layers.Conv2D(3, 2), layers.SeparableConv2D(2, 2), layers.Flatten(), inner
    )


def sequences():
    return model_of(
        (3, 4),
        layers.LSTM(4, return_sequences=True),
        layers.RNN([layers.GRUCell(3), layers.GRUCell(3)]),
    )


def pruned(model):
    schedule = SPARSITY.ConstantSparsity(0.5, begin_step=0, frequency=1)
    return SPARSITY.prune_low_magnitude(model, schedule)


def clustered(model, **options):
    start = CLUSTERING.CentroidInitialization.LINEAR
    return cluster_weights(model, number_of_clusters=4, cluster_centroids_init=start, **options)


def sparse():
    model = small()
    for weight in (w for w in model.weights if "kernel" in w.name):
        weight.assign(weight * (abs(weight.numpy()) > 0.25))
    return model


def cluster_preserving():
    plain = model_of((4, 4, 2), layers.Conv2D(3, 2), layers.Flatten(), layers.Dense(3))
    stripped = CLUSTERING.strip_clustering(clustered(plain))
    scheme = tfmot.experimental.combine.Default8BitClusterPreserveQuantizeScheme(False)
    return QUANTIZATION.quantize_apply(QUANTIZATION.quantize_annotate_model(stripped), scheme)


# Each with the containers in which the library can save it.
MODELS = {
    "quantized": (lambda: QUANTIZATION.quantize_model(network()), ".h5 .keras"),
    "four_bits": (four_bits, ".h5 .keras"),
    "partly_quantized": (partly_quantized, ".h5 .keras"),
    "cluster_preserving": (cluster_preserving, ".h5 .keras"),
    "pruned": (lambda: pruned(small()), ".h5 .keras"),
    "pruned_sequences": (lambda: pruned(sequences()), ".keras"),
    "clustered": (lambda: clustered(small()), ".h5 .keras"),
    "clustered_sequences": (lambda: clustered(sequences()), ".h5 .keras"),
    "clustered_channels": (lambda: clustered(small(), cluster_per_channel=True), ".h5 .keras"),
    "clustered_sparse": (lambda: clustered(sparse(), preserve_sparsity=True), ".h5 .keras"),
}


def main():
    keras.utils.set_random_seed(0)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, (build, suffixes) in MODELS.items():
            model = trained(build())
            for suffix in suffixes.split():
                model.save(str(folder / f"{name}{suffix}"))
            x = samples(model)
            np.savez(folder / f"{name}.npz", x=x, y=model(x, training=False))
        with zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_LZMA) as archive:
            for path in sorted(folder.iterdir()):
                archive.write(path, path.name)


if __name__ == "__main__":
    main()
