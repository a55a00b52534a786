"""Writes the files in data/ with the Keras that is installed. Each holds its inputs and outputs.

    KERAS_BACKEND=theano THEANO_FLAGS=cxx=,optimizer=None python3.6 write_files.py data

That needs Keras 1.2.2 or 2.2.4, Theano 1.0 and h5py 2. Keras 1 also runs on TensorFlow 2.3.
"""

import os
import sys

import h5py
import numpy as np

if os.environ["KERAS_BACKEND"] == "tensorflow":
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    sys.modules["tensorflow"] = tf
else:
    import theano.ifelse  # noqa: F401 (Keras 1 counts on it)

import keras
from keras import layers as L
from keras.models import Model, Sequential


def windows():
    x, v = L.Input((2, 7, 8)), L.Input((4, 5, 4, 2))
    th = {"dim_ordering": "th"}
    same = dict(th, border_mode="same")
    pool = L.AveragePooling2D((3, 2), (2, 1), **same)
    outputs = [
        L.BatchNormalization(axis=1)(L.Convolution2D(2, 3, 2, subsample=(2, 1), **same)(x)),
        L.Convolution2D(3, 4, 3, subsample=(2, 2), border_mode="same", dim_ordering="tf")(x),
        L.AtrousConvolution2D(2, 2, 3, atrous_rate=(2, 2), **same)(x),
        L.Deconvolution2D(3, 3, 3, (2, 3, 14, 16), subsample=(2, 2), **same)(x),
        L.MaxPooling2D((2, 5), (2, 2), **same)(pool(x)),
        L.Convolution1D(3, 2, border_mode="same", subsample_length=2)(L.Reshape((14, 8))(x)),
        L.Convolution3D(2, 3, 1, 3, border_mode="same", dim_ordering="tf")(v),
        L.MaxPooling3D((2, 3, 2), border_mode="same", dim_ordering="tf")(v),
    ]
    if keras.backend.backend() == "theano":
        outputs.append(L.Convolution2D(2, 2, 3, border_mode="full", **th)(x))
    else:
        outputs.append(L.SeparableConvolution2D(3, 2, 3, depth_multiplier=2, **same)(x))
    return Model([x, v], outputs)


def sequences():
    ids = L.Input((5,), dtype="int32")
    x = L.Embedding(4, 3, mask_zero=True)(ids)
    inner = Sequential([L.Dense(3, input_dim=4), L.BatchNormalization(), L.Dense(3)])
    inner.layers[0].trainable = False
    paired = L.Bidirectional(L.LSTM(2, return_sequences=True))(x)
    outputs = [
        L.TimeDistributed(L.Dense(2, activation="softmax"))(paired),
        inner(L.GRU(4, go_backwards=True)(x)),
        L.LSTM(2, consume_less="gpu")(L.SimpleRNN(2, return_sequences=True)(x)),
    ]
    return Model(ids, outputs)


def branches():
    th = {"dim_ordering": "th"}
    image = Sequential(
        [
            L.ZeroPadding2D((1, 0, 2, 1), input_shape=(2, 3, 3), **th),
            L.UpSampling2D((1, 2), **th),
            L.AveragePooling2D(**th),
            L.Flatten(),
            L.MaxoutDense(3, 2),
            L.BatchNormalization(mode=1),
        ]
    )
    plain = Sequential([L.Highway(activation="tanh", input_shape=(3,)), L.SReLU(), L.Dropout(0.5)])
    first = Sequential([L.Dense(3, input_dim=6), L.PReLU()])
    second = Sequential([L.Dense(3, input_dim=3), L.ParametricSoftplus()])
    merged = L.Merge([image, plain], mode="concat")
    return Sequential([merged, L.BatchNormalization(mode=2), first, second])


def cosine():
    x, y = L.Input((3,)), L.Input((3,))
    return Model([x, y], [L.merge([x, y], mode=mode) for mode in ("cos", "dot", "ave")])


def later_windows():
    x = L.Input((6, 7, 2))
    outputs = [
        L.Conv2D(2, (3, 2), strides=2, padding="same")(x),
        L.Conv2D(2, (2, 3), data_format="channels_first")(x),
        L.Conv2DTranspose(3, 3, strides=2, padding="same")(x),
        L.Conv2DTranspose(3, (2, 3), strides=(2, 1))(x),
        L.DepthwiseConv2D((3, 2), padding="same", depth_multiplier=2)(x),
        L.SeparableConv2D(2, 3, strides=2, padding="same")(x),
        L.AveragePooling2D(3, 2, padding="same")(x),
        L.Conv1D(2, 3, padding="causal", dilation_rate=2)(L.Reshape((6, 14))(x)),
    ]
    return Model(x, outputs)


def write(build, folder):
    rng, model = np.random.RandomState(0), build()
    for weight in model.weights:
        low, high = (0.5, 1.5) if "running_std" in (weight.name or "") else (-0.9, 0.9)
        shape = keras.backend.get_value(weight).shape
        keras.backend.set_value(weight, rng.uniform(low, high, shape).astype("f"))
    dtypes = [keras.backend.dtype(x) for x in model.inputs]
    shapes = [(2,) + x._keras_shape[1:] for x in model.inputs]  # noqa: RUF005
    inputs = [rng.uniform(-0.9, 3, shape).astype(dtypes[i]) for i, shape in enumerate(shapes)]
    outputs = model.predict(inputs)
    name = "-".join([build.__name__, keras.__version__, keras.backend.backend()])
    path = os.path.join(folder, name + ".h5")
    model.save(path)
    with h5py.File(path, "a") as file:
        for side, arrays in ("in", inputs), ("out", outputs):
            for index, array in enumerate(arrays if isinstance(arrays, list) else [arrays]):
                file["sample/" + side + str(index)] = array


if __name__ == "__main__":
    is_first = keras.__version__.startswith("1")
    for build in [windows, sequences, branches, cosine] if is_first else [later_windows]:
        write(build, sys.argv[1])
