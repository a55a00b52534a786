"""Trains the small digit classifier in this folder: `python examples/digits/train.py`.

The data is scikit-learn's copy of the UCI "Optical Recognition of Handwritten Digits" set, by
E. Alpaydin and C. Kaynak (CC BY 4.0): 1,797 images of 8 by 8 pixels.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
from sklearn.datasets import load_digits

HELD_OUT = 500


def digits():
    """Training and held-out pairs of images in [0, 1] and labels."""
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    images, labels = (data.images[order, ..., None] / 16).astype(np.float32), data.target[order]
    return (images[HELD_OUT:], labels[HELD_OUT:]), (images[:HELD_OUT], labels[:HELD_OUT])


def trained(layers, epochs):
    """`layers` makes the layers between the image and the class scores."""
    keras.utils.set_random_seed(0)
    (images, labels), _ = digits()
    scores = keras.layers.Dense(10, activation="softmax", name="scores")
    model = keras.Sequential([keras.Input((8, 8, 1), name="image"), *layers(), scores])
    model.compile(keras.optimizers.Adam(5e-3), "sparse_categorical_crossentropy")
    model.fit(images, labels, epochs=epochs, verbose=0)
    return model


def convolutions():
    return [
        keras.layers.Conv2D(16, 3, padding="same", use_bias=False),
        keras.layers.BatchNormalization(momentum=0.9),
        keras.layers.ReLU(),
        keras.layers.MaxPool2D(),
        keras.layers.Conv2D(32, 3, activation="relu"),
        keras.layers.Flatten(),
        keras.layers.Dropout(0.2),
    ]


def save(model, path, batch=None):
    import tensorflow as tf

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serving_default",
        lambda image: {"scores": model(image, training=False)},
        [tf.TensorSpec((batch, 8, 8, 1), tf.float32, "image")],
    )
    shutil.rmtree(path, ignore_errors=True)
    archive.write_out(str(path), verbose=False)


if __name__ == "__main__":
    folder = Path(__file__).parent
    classifier = trained(convolutions, epochs=20)
    classifier = keras.Model(classifier.inputs[0], classifier.outputs[0])  # without the optimizer
    save(classifier, folder / "saved_model")
    (training, _), (held_out, truth) = digits()
    np.savez_compressed(folder / "samples.npz", image=training[:100])
    np.savez_compressed(folder / "one.npz", image=held_out[:1])
    accuracy = (classifier.predict(held_out, verbose=0).argmax(1) == truth).mean()
    print(f"held-out accuracy: {accuracy:.1%}")
