"""MediaPipe's custom operators as its models store them, each with inputs."""

import struct
from array import array

import numpy as np
from flatbuffers import flexbuffers

from tests.support.arrays import random_array
from tests.support.models import build_model
from tucano import ops
from tucano.frontends.tflite.mediapipe import read_mediapipe_ops
from tucano.ir import DType, TensorType

SAME, VALID = 1, 2


def stored(b, code, operands, shapes, options=b"", version=1):
    types = tuple(TensorType(DType.FLOAT32, tuple(shape)) for shape in shapes)
    options = bytes(flexbuffers.Dumps(options)) if isinstance(options, dict) else options
    return b.add_all(ops.CustomOp(operands, types, code, options, version))


def transposed(b, x, size, window=(2, 2), strides=(2, 2), padding=SAME):
    weights = b.constant(random_array((3, *window, x.shape[3]), seed=1, low=-1, high=1))
    operands = [x, weights, b.constant(random_array((3,), seed=2))]
    options = struct.pack("<3i", padding, *strides[::-1])
    return stored(b, "Convolution2DTransposeBias", operands, [(1, *size, 3)], options)[0]


def _pool_options(window, strides, padding, activation=0):
    return struct.pack("<10i", padding, *strides[::-1], *window[::-1], activation, 0, 0, 0, 0)


def pooled(b, x, window=(2, 2), strides=None, padding=SAME, activation=0):
    strides = strides or window
    reach = [1, 1] if padding == SAME else window
    sizes = [(n - k) // s + 1 for n, k, s in zip(x.shape[1:3], reach, strides, strict=True)]
    options = _pool_options(window, strides, padding, activation)
    return stored(b, "MaxPoolingWithArgmax2D", [x], [(1, *sizes, x.shape[3])] * 2, options)


def unpooled(b, x, indices, window=(2, 2), strides=None):
    shape = 1, x.shape[1] * window[0], x.shape[2] * window[1], x.shape[3]
    options = _pool_options(window, strides or window, VALID)
    return stored(b, "MaxUnpooling2D", [x, indices], [shape], options)[0]


def segmenter(b, x):
    """An encoder and a decoder, joined by the places of the maxima."""
    greatest, places = pooled(b, x)
    return transposed(b, unpooled(b, b.tanh(greatest), places), [2 * n for n in x.shape[1:3]])


def attention(b, x):
    """Crops the image around some landmarks, and brings others back from the crop."""
    landmarks = b.reshape(x[:, :2, :3] * 0.5 + 4, [1, 6, 3])
    size = {"output_height": 3, "output_width": 4}
    options = size | {"left_rotation_idx": 1, "right_rotation_idx": 4}
    options["subset_idxs"] = array("i", [0, 2, 3, 5])  # the kernel reads only a typed vector
    options |= {"scale_x": 1.5, "scale_y": 2.5, "target_rotation_radians": 0.25}
    (matrix,) = stored(b, "Landmarks2TransformMatrix", [landmarks], [(1, 4, 4)], options, 2)
    (crop,) = stored(b, "TransformTensorBilinear", [x, matrix], [(1, 3, 4, 3)], size, 2)
    parts = [
        stored(b, "TransformLandmarks", [points, matrix], [points.shape], version=2)[0]
        for points in (landmarks, landmarks[..., :2])
    ]
    return [matrix, crop, *parts]


def resampled(b, x):
    return stored(b, "Resampler", [x, x[..., :2] * 1.5 + 3], [x.shape])


# All take one image, so that a task library can run them.
IMAGE = random_array((1, 8, 6, 3))
STORED_FORMS = {
    "segmenter": segmenter,
    "transposed, overlapping": lambda b, x: transposed(b, x, (16, 18), (4, 3), (2, 3)),
    "transposed, valid": lambda b, x: transposed(b, x, (17, 7), (3, 2), (2, 1), VALID),
    "transposed, short": lambda b, x: transposed(b, x[:, :7], (13, 12), (3, 3)),
    "pool, padded": lambda b, x: pooled(b, x, (3, 4), (2, 1), activation=1),
    "pool, valid": lambda b, x: pooled(b, b.floor(x), (3, 2), (2, 3), VALID),
    "unpool": lambda b, x: unpooled(b, x, b.abs(x) * np.float32(1.4), (2, 3)),
    "attention": attention,
    "resampler": resampled,
}


def classified(name):
    """A model in which the operators have their classes."""
    model = build_model(STORED_FORMS[name], IMAGE)
    read_mediapipe_ops(model, spared=())
    return model
