import numpy as np
import tensorflow as tf

from tests.support.arrays import random_array
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


def test_batched_function():
    def served(x, y):
        return tf.nondifferentiable_batch_function(1, 8, 10)(lambda rows: rows * 2 - y)(x)

    check(served, random_array((3, 4)), random_array((4,)), open_axes={0: [0]})


def test_devices_and_formats():
    def function(axes):
        return [
            raw.DeviceIndex(device_names=["GPU", "CPU"]),
            raw.DeviceIndex(device_names=["GPU", "TPU"]),
            raw.DataFormatDimMap(x=axes),
            raw.DataFormatVecPermute(x=axes, src_format="NCHW", dst_format="NHWC"),
        ]

    check(function, np.int32([-4, 3, 1, -2]))
