"""Functions for Lambda layers, in the syntax of Python 3.6. `x` is [batch, 4, 3].

After a change, run `tools/generate_lambda_bytecode.py`. It compiles this file, and runs none of it.
"""

import numpy as np
import tensorflow as tf
from tf_keras import backend as K


def arithmetic(x):
    return (x / 127.5 - 1) * -x + (+2 + x) ** 2 % 0.7 - x // 0.3 + 4294967296 * 1e-10


def indexing(x):
    return x[:, 1:3, ::-1][..., None, 0] + x[:, -1, None, 1:2, None][:, :, 0:, 0]


def comparisons(x):
    truths = [
        x < 0,
        x <= 1,
        x == 2,
        x != 3,
        x > 0.5,
        x >= -1,
        ~(x > 0) & (x > -1) | (x > 1) ^ (x > 0),
    ]
    return tf.cast(tf.stack(truths, axis=-1), tf.float32)


def calls(x):
    y = K.sqrt(K.sum(K.square(x), axis=(1, 2), keepdims=True)) / np.sqrt(x.shape[-1])
    return tf.reshape(y * x @ np.ones([3, 2]), [-1, *x.get_shape().as_list()[1:2], 2])


def statements(x, shift=0.25):
    import tensorflow.compat.v1 as old
    from tf_keras.backend import tanh

    first, second, third = tf.unstack(x, axis=2)
    first, second = second, first
    first, second, third = third, first, second
    first -= shift
    second *= third
    same = again = tanh(first)
    return old.reshape(same + second * again, (*(-1,), 2, 2))


def starred(x):
    pair = x, x + 1
    return tf.einsum("bij,bkj->bik", *pair) + tf.matmul(tf.add(*pair), x, False, True)


def enclosed(scale, mean):
    def closure(x, offset=(1, 2, 3)):
        return (x - mean) * (1 / scale) + offset

    return closure


def branches(x, training=False):
    return x if training else -x


def loops(x):
    return tf.stack([x[:, i] for i in range(2)])


READABLE = [arithmetic, indexing, comparisons, calls, statements, starred]
READABLE.append(enclosed(np.arange(2.0, 5), 0.5))
UNREADABLE = [branches, loops]
