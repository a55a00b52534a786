"""Keras 3 and tf-keras as the oracles for Keras files."""

import logging
import tempfile
import warnings
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tucano
from tests.support.arrays import assert_close, random_array
from tests.support.lite import interpreter, invoke

both = pytest.mark.parametrize("K", [keras, tf_keras], ids=["keras3", "keras2"])
SUFFIXES = (".keras", ".h5")
for _name in ("absl", "tensorflow"):
    logging.getLogger(_name).setLevel(logging.ERROR)


def seed_weights(model, seed=0):
    """Every weight gets values of its own, so that none can stand in for another unnoticed."""
    rng = np.random.default_rng(seed)
    for weight in (w for w in model.weights if hasattr(w, "numpy")):  # not a vocabulary
        old = weight.numpy()
        if old.dtype.kind == "f":
            low, high = (0.5, 1.5) if "variance" in weight.name else (-0.7, 0.7)
            weight.assign(rng.uniform(low, high, old.shape).astype(old.dtype))


def saved(model, folder, suffix=".keras"):
    path = Path(folder, f"model{suffix}")
    with warnings.catch_warnings(action="ignore"):
        model.save(str(path))
    return path


def predict(model, arrays):
    structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))
    tensors = [tf.constant(array) for array in arrays]
    given = tensors[0] if len(tensors) == 1 else tf.nest.pack_sequence_as(structure, tensors)
    with warnings.catch_warnings(action="ignore"):
        return [np.asarray(y) for y in tf.nest.flatten(model(given, training=False))]


def samples(model, seed=0):
    """With a batch of 2, and 5 for any other open size."""
    shapes = [
        [size or (5 if axis else 2) for axis, size in enumerate(x.shape)] for x in model.inputs
    ]
    pairs = enumerate(zip(shapes, model.inputs, strict=True))
    return [random_array(s, tf.as_dtype(x.dtype).name, seed + i, -2, 2) for i, (s, x) in pairs]


def check_model(model, arrays=None, *, suffixes=SUFFIXES, oracle=None, tolerance=2e-5, **options):
    """Both containers give Keras's outputs on two calls. Returns the last .tflite."""
    seed_weights(model)
    arrays = samples(model) if arrays is None else arrays
    with tempfile.TemporaryDirectory() as folder:
        files = [tucano.convert(saved(model, folder, s), **options).data for s in suffixes]
    expected = [(oracle or predict)(model, arrays) for _ in range(2)]
    for data, xnnpack in zip([*files, files[0]], [*[False] * len(files), True], strict=True):
        lite = interpreter(data, xnnpack)
        for outputs in expected:
            assert_close(invoke(lite, arrays), outputs, tolerance)
    return files[-1]


def build(K, function, *shapes, dtype="float32"):
    """The shapes include the batch."""
    inputs = [K.Input(shape[1:], batch_size=shape[0], dtype=dtype) for shape in shapes]
    with warnings.catch_warnings(action="ignore"):
        return K.Model(inputs[0] if len(inputs) == 1 else inputs, function(*inputs))


def check(K, function, *shapes, dtype="float32", **options):
    return check_model(build(K, function, *shapes, dtype=dtype), **options)


def check_channels_first(K, make, shape):
    """Against the same layer with its channels last: the CPU kernels have no other order."""
    last = build(K, make(data_format="channels_last"), shape)

    def oracle(model, arrays):
        last.set_weights(model.get_weights())
        spatial = 2 if "LSTM" in type(model.layers[-1]).__name__ else 1
        (y,) = predict(last, [np.moveaxis(arrays[0], spatial, -1)])
        return [np.moveaxis(y, -1, y.ndim - len(shape) + spatial) if y.ndim > 2 else y]

    at = 2 if "LSTM" in type(last.layers[-1]).__name__ else 1
    first = (*shape[:at], shape[-1], *shape[at:-1])
    check(K, make(data_format="channels_first"), first, oracle=oracle)
