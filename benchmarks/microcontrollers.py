"""Arena and flash beside TensorFlow's converter on MLPerf Tiny's architectures; planning time.

python -m benchmarks.microcontrollers
"""

import contextlib
import io
import re
import time

import numpy as np

import tucano
from benchmarks.harness import print_header, print_row
from tests.support import build_model
from tests.support.arena import branching_network, conv, least_arena
from tests.support.samples import TYPES
from tucano.api.collector import collector_paused
from tucano.passes.memory.checker import check_plan
from tucano.passes.memory.planner import plan_arena


def architectures():
    """With seeded weights. The last is no part of MLPerf Tiny, and shows what patches can do."""
    import keras
    from keras import layers

    def normalized(layer, x):
        return layers.ReLU()(layers.BatchNormalization()(layer(x)))

    def classify(x, y, classes):
        y = layers.Flatten()(layers.AveragePooling2D(y.shape[1:3])(y))
        return keras.Model(x, layers.Dense(classes, activation="softmax")(y))

    def separable(y, channels, stride=1):
        y = normalized(layers.DepthwiseConv2D(3, stride, "same"), y)
        return normalized(layers.Conv2D(channels, 1), y)

    keras.utils.set_random_seed(0)
    y = normalized(layers.Conv2D(64, (10, 4), 2, "same"), x := keras.Input((49, 10, 1), 1))
    for _ in range(4):
        y = separable(y, 64)
    yield "keyword spotting (DS-CNN)", classify(x, y, 12)

    y = normalized(layers.Conv2D(8, 3, 2, "same"), x := keras.Input((96, 96, 3), 1))
    blocks = [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2), *[(128, 1)] * 5]
    for channels, stride in [*blocks, (256, 2), (256, 1)]:
        y = separable(y, channels, stride)
    yield "visual wake words (MobileNetV1 0.25)", classify(x, y, 2)

    y = normalized(layers.Conv2D(16, 3, 1, "same"), x := keras.Input((32, 32, 3), 1))
    for channels, stride in (16, 1), (32, 2), (64, 2):
        z = normalized(layers.Conv2D(channels, 3, stride, "same"), y)
        z = layers.BatchNormalization()(layers.Conv2D(channels, 3, 1, "same")(z))
        y = layers.ReLU()(z + (y if stride == 1 else layers.Conv2D(channels, 1, stride)(y)))
    yield "image classification (ResNet-8)", classify(x, y, 10)

    y = x = keras.Input((640,), 1)
    for units in [128] * 4 + [8] + [128] * 4:
        y = normalized(layers.Dense(units), y)
    yield "anomaly detection (autoencoder)", keras.Model(x, layers.Dense(640)(y))

    x = keras.Input((144, 144, 3), 1)
    mobile = keras.applications.MobileNetV2(
        x.shape[1:], 0.35, weights=None, input_tensor=x, classes=8
    )
    yield "MobileNetV2 0.35 at 144 pixels", mobile


def samples_for(model):
    """Seeded inputs, from which the batch norms get real statistics too."""
    samples = np.random.default_rng(0).uniform(-1, 1, (8, *model.input_shape[1:])).astype("f4")
    for layer in model.layers:
        if hasattr(layer, "momentum"):
            layer.momentum = 0.0
    model(samples[:1], training=True)
    return samples


def by_tensorflow(model, samples):
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    with contextlib.redirect_stdout(io.StringIO()):
        return converter.convert()


def smallest(data):
    """The conversion with the least arena, which a refusal names."""
    try:
        return tucano.convert(data, target_runtime="micro", max_arena=1)
    except tucano.UnsupportedError as refusal:
        least = re.search(r"max_arena=(\d+)", refusal.remedy)[1]
        return tucano.convert(data, target_runtime="micro", max_arena=least)


def compare_memory():
    heads = "arena", "printed", "flash", "with `--strip`", "least `--max-arena`", "its flash"
    print_header("model", *heads, "its added work")
    for name, model in architectures():
        samples = samples_for(model)
        options = {"quantize": "int8", "io_type": "int8", "integer_only": True, "min_snr": None}
        ours = tucano.convert(model, target_runtime="micro", calibration=samples, **options)
        bare = tucano.convert(ours.data, target_runtime="micro", strip=True)
        theirs, patched = by_tensorflow(model, samples), smallest(ours.data)
        work = re.search(r"\(\+(.*?%)\)", " ".join(patched.notices))
        inputs = [np.zeros(model.input_shape, np.int8)]
        print_row(
            name,
            f"{least_arena(ours.data, inputs):,} / {least_arena(theirs, inputs):,}",
            f"{ours.arena:,}",
            f"{len(ours.data):,} / {len(theirs):,}",
            f"{len(bare.data):,}",
            f"{patched.arena:,}",
            f"{len(patched.data):,}",
            work[1] if work else "",
        )


def large_graphs():
    """Of about a thousand operators each."""
    image, widths = TYPES["q8"].with_shape((1, 32, 32, 4)), np.random.default_rng(0)

    def layers(b, x, count):
        for channels in widths.integers(2, 64, count).tolist():
            x = conv(b, x, channels)
        return x

    def inception(b, x):
        for _ in range(91):
            x = b.concat([layers(b, x, depth) for depth in (1, 2, 3, 4)], 3)
        return x

    def fan(b, x):
        firsts = [layers(b, x, 1) for _ in range(500)]
        return [conv(b, y, 1) for y in firsts]

    yield "a chain", build_model(lambda b, x: layers(b, x, 1000), image)
    yield "blocks of four branches", build_model(inception, image)
    yield "500 branches at once", build_model(fan, image)
    yield "random branches and joins", branching_network(0, steps=1080)


def time_planning():
    print_header("graph", "operators", "CPU seconds to order, plan and check")
    for name, model in large_graphs():
        start = time.process_time()
        with collector_paused():  # as in a conversion
            plan_arena(model)
            if offsets := model.memory_plan.offsets:
                check_plan(model, offsets)
        print_row(name, len(list(model.main)), f"{time.process_time() - start:.2f}")


if __name__ == "__main__":
    time_planning()
    compare_memory()
