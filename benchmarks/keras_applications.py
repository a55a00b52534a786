"""One model of each keras.applications family, with seeded weights, beside TensorFlow's converter.

python -m benchmarks.keras_applications INCUMBENT WORK [NAME...]
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tf_keras

from benchmarks import harness
from benchmarks.harness import TUCANO, print_header, print_row
from tests.support import run_tflite

# The last three exist only in Keras 2, and are saved as .h5.
MODELS = {
    "ConvNeXtTiny": keras,
    "DenseNet121": keras,
    "EfficientNetB0": keras,
    "EfficientNetV2B0": keras,
    "InceptionResNetV2": keras,
    "InceptionV3": keras,
    "MobileNet": keras,
    "MobileNetV2": keras,
    "MobileNetV3Small": keras,
    "NASNetMobile": keras,
    "ResNet50": keras,
    "ResNet50V2": keras,
    "VGG16": keras,
    "Xception": keras,
    "RegNetX002": tf_keras,
    "RegNetY002": tf_keras,
    "ResNetRS50": tf_keras,
}


def seeded(name):
    """With the statistics of real activations in its batch norms, so that no signal dies."""
    K = MODELS[name]
    K.utils.set_random_seed(0)
    model = getattr(K.applications, name)(weights=None, classifier_activation=None)
    rng = np.random.default_rng(0)
    for layer in model._flatten_layers():
        if isinstance(layer, K.layers.BatchNormalization):
            layer.momentum = 0.0
        for weight in layer.trainable_weights if not hasattr(layer, "layers") else ():
            if len(weight.shape) == 1:
                weight.assign(weight + rng.normal(0, 0.1, weight.shape).astype("float32"))
    model(images(model), training=True)
    return model


def images(model):
    shape = [size or 224 for size in model.input_shape[1:]]
    return np.random.default_rng(1).uniform(0, 255, (4, *shape)).astype("float32")


def main(script, work, *names):
    print_header("model", "error", "operators", "TensorFlow's", "seconds", "TensorFlow's")
    Path(work).mkdir(exist_ok=True)
    holds = True
    for name in names or MODELS:
        model, suffix = seeded(name), ".keras" if MODELS[name] is keras else ".h5"
        source, ours, theirs = (Path(work, name + s) for s in (suffix, ".tflite", "-tf.tflite"))
        model.save(str(source))
        x = images(model)[:1]
        expected = model(x, training=False).numpy()
        cost = harness.convert(TUCANO, source, ours, repeats=3)
        their_cost = harness.convert(harness.incumbent(script), source, theirs)
        results = [run_tflite(ours.read_bytes(), [x], xnnpack)[0] for xnnpack in (False, True)]
        error = np.abs(results - expected).max() / np.abs(expected).max()
        count, limit = harness.operators(ours), their_cost and harness.operators(theirs)
        seconds = [f"{c.seconds:.2f}" if c else "fails" for c in (cost, their_cost)]
        print_row(name, f"{error:.0e}", count, limit or "fails", *seconds)
        holds &= error < 1e-4 and count <= (limit or count)
        for path in (source, ours, theirs):
            path.unlink(missing_ok=True)
    return not holds


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
