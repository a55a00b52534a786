"""Small float networks with seeded weights, built directly in the IR."""

import numpy as np

from tests.support.arrays import random_array
from tests.support.lite import to_tflite
from tests.support.models import build_model
from tucano import ops
from tucano.ir import DType, TensorType


def weights(b, *shape, seed=0, spread=1.0):
    """`spread` is the ratio of the largest first-axis slice to the smallest."""
    array = random_array(shape, seed=seed, low=-1, high=1) * (3 / np.prod(shape[1:])) ** 0.5
    scales = np.geomspace(1, 1 / spread, shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    return b.constant((array * scales).astype(np.float32), name=f"weights{seed}")


def bias(b, count, seed=0):
    return b.constant(random_array((count,), seed=seed, low=-0.1, high=0.1))


def named(b, name, op):
    b.origins = (name,)
    return b.add(op)


def conv(b, x, channels, name="conv", activation=ops.Activation.RELU, seed=1, spread=1.0):
    kernel = weights(b, channels, 3, 3, x.shape[3], seed=seed, spread=spread)
    op = ops.Conv2D(x, kernel, bias(b, channels, seed), ops.Padding.SAME, activation=activation)
    return named(b, name, op)


def dense(b, x, units, name="dense", seed=2):
    matrix = weights(b, units, x.shape[-1], seed=seed)
    op = ops.FullyConnected(x, matrix, bias(b, units, seed), keep_num_dims=x.rank != 2)
    return named(b, name, op)


def classifier(b, x):
    y = conv(b, conv(b, x, 16, "first"), 16, "second", seed=3)
    y = named(b, "pool", ops.MaxPool2D(y, 2, 2, stride_h=2, stride_w=2))
    return named(b, "scores", ops.Softmax(dense(b, b.reshape(y, [1, -1]), 10)))


def lstm(b, x, units=32):
    h, c = (
        b.add(ops.StateTensor(TensorType(DType.FLOAT32, (x.shape[0], units)), persistent=False))
        for _ in range(2)
    )
    inputs = [weights(b, units, x.shape[2], seed=i) for i in range(4)]
    recurrent = [weights(b, units, units, seed=4 + i) for i in range(4)]
    biases = [bias(b, units, i) for i in range(4)]
    cell = ops.LstmCell(inputs, recurrent, [None] * 3, biases, None, None, h, c, [None] * 4)
    return named(b, "lstm", ops.SequenceLstm(x, cell.flat()))


def tflite_of(function, *inputs):
    return to_tflite(build_model(function, *inputs))


def spoiled(b, x, offset=2000.0, prefix=""):
    """Tiny numbers ride on a large one from 'lift' to 'drop', where 8 bits lose them."""
    x = named(b, f"{prefix}first/tanh", ops.Tanh(dense(b, x, 32, f"{prefix}first")))
    peak = named(b, f"{prefix}peak", ops.Mul(b.max(x, [1], keep_dims=True), b.constant(offset)))
    lifted = named(b, f"{prefix}lift", ops.Add(x, peak))
    return dense(b, named(b, f"{prefix}drop", ops.Sub(lifted, peak)), 32, f"{prefix}last", 7)
