"""Composites within the subset that TFR can express, with calls of each and what they compute."""

import numpy as np

from tests.composite.support import UNARY
from tests.support.arrays import random_array
from tucano import Composite, raw_ops

FLOATS = {"derived_attrs": ["T: {float}"], "outputs": ["y: T"]}
WEIGHTS = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
HALF = 0.5


@Composite(
    "ScaledSum",
    inputs=["xs: N * T"],
    attrs=["gain: float = 1.0", 'act: {"", "TANH", "RELU"} = ""'],
    derived_attrs=["N: int", "T: {float}"],
    outputs=["y: T"],
)
def scaled_sum(xs, gain, act):
    """A loop over a list, and an early return."""
    total = xs[0]
    for i in range(1, len(xs)):
        total = raw_ops.AddV2(x=total, y=xs[i])
    if gain == 0.1:
        total = raw_ops.Neg(x=total)
    total = raw_ops.Mul(x=total, y=gain)
    if not act:
        return total
    if act != "TANH":
        return raw_ops.Relu(features=total)
    return raw_ops.Tanh(x=total)


@Composite(op_name="Polynomial", attrs=["degree: int >= 0", "step: int = -1"], **UNARY)
def polynomial(x, degree, step):
    """Counting downwards, with numbers that are carried along and take the dtype of a tensor."""
    y, coefficient = raw_ops.ZerosLike(x=x), 1
    for power in range(degree, -1, -1):
        coefficient += power * step
        y = raw_ops.AddV2(x=raw_ops.Mul(x=y, y=x), y=coefficient)
    return y


@Composite(name="Signed", attrs=["a: int", "b: int", "flip: bool = false"], **UNARY)
def signed(x, a, b, flip):
    """Signed and chained comparisons, and Python's rounding of quotients."""
    amount = 0
    if -3 < a <= b:
        amount = a // 2 + a % b
    elif a in (-7, 9):
        amount = a / b * HALF
    return raw_ops.Sub(x=x, y=-amount if flip else float(amount))


@Composite(
    "Halves",
    inputs=["x: T"],
    attrs=["axis: int = -1"],
    derived_attrs=["T: realnumbertype", "M: int"],
    outputs=["difference: T", "size: int64", "parts: M * T"],
)
def halves(x, axis):
    """Shapes, lists and several results."""
    shape = x.shape.as_list()
    left, right = raw_ops.Split(axis=axis, value=x, num_split=2)
    return raw_ops.Sub(x=left, y=right), shape[axis] * len(shape), [right, left]


@Composite("Pooled", inputs=["x: T"], attrs=["size: int", "wide: bool"], **FLOATS)
def pooled(x, size, wide):
    """A list as an attribute and as a tensor, and other Composites by both of their names."""
    window = [1, size, size, 1]
    if wide:
        window = [1, 1, window[2] + 1, 1]
    y = raw_ops.MaxPool(input=x, ksize=window, strides=[1, 1, 1, 1], padding="VALID")
    y = raw_ops.Pad(input=y, paddings=[[0, 0], [size, 0], [0, 1], [0, 0]])
    y = raw_ops.MatMul(a=raw_ops.Reshape(tensor=y, shape=[-1, x.shape[-1]]), b=WEIGHTS)
    y = raw_ops.ScaledSum(xs=[y, y], act="TANH", gain=0.01)
    return scaled_sum([y, raw_ops.TopKV2(input=y, k=2).values], 2)


@Composite(
    "Convert",
    inputs=["x: T"],
    attrs=["to: type = DT_INT32", "order: list(int) = [1, 0]"],
    derived_attrs=["T: type"],
    outputs=["y: to"],
)
def convert(x, to, order):
    """Types as attributes, and tensors stacked where one is wanted."""
    if x.dtype == to:
        return raw_ops.Fill(dims=x.shape, value=raw_ops.Cast(x=7, DstT=to))
    if to == raw_ops.int32:
        x = raw_ops.Sum(input=[x, x, x], axis=0)
    return raw_ops.Cast(x=raw_ops.Transpose(x=x, perm=order), DstT=to)


@Composite("AddN")
def last_minus_others(inputs, N):
    y = inputs[-1]
    for i in range(0, N - 1, 2):
        y = raw_ops.Sub(x=y, y=inputs[i])
    return y


def _pooled(x):
    y = np.maximum(x[:, :, 1:], x[:, :, :-1])
    y = np.tanh(0.02 * (np.pad(y, [(0, 0), (1, 0), (0, 1), (0, 0)]).reshape(-1, 3) @ WEIGHTS))
    return 2 * (y + np.sort(y)[:, ::-1])


A, B, C = (random_array((2, 4), seed=seed) for seed in range(3))
WHOLE, IMAGE = random_array((2, 4), "int32"), random_array((1, 3, 4, 3))
# The Composite, its tensors, its attributes and its results.
CALLS = [
    (scaled_sum, [A], {}, [A]),
    (scaled_sum, [A, B, C], {"gain": 0.5, "act": "TANH"}, [np.tanh((A + B + C) / 2)]),
    (scaled_sum, [A, B], {"gain": 0.1, "act": "RELU"}, [np.maximum((A + B) / -10, 0)]),
    (polynomial, [A], {"degree": 0}, [np.ones_like(A)]),
    (polynomial, [A], {"degree": 2}, [-A * A - 2 * A - 2]),
    (polynomial, [WHOLE], {"degree": 1, "step": 3}, [4 * WHOLE + 4]),
    (signed, [A], {"a": -1, "b": 5}, [A - 3]),
    (signed, [A], {"a": 6, "b": 5}, [A]),
    (signed, [A], {"a": -7, "b": 2, "flip": True}, [A - 1.75]),
    (halves, [A], {}, [A[:, :2] - A[:, 2:], np.int64(8), A[:, 2:], A[:, :2]]),
    (halves, [WHOLE], {"axis": 0}, [WHOLE[:1] - WHOLE[1:], np.int64(4), WHOLE[1:], WHOLE[:1]]),
    (pooled, [IMAGE], {"size": 1, "wide": True}, [_pooled(IMAGE)]),
    (convert, [A], {}, [(A + A + A).T.astype(np.int32)]),
    (convert, [WHOLE], {}, [np.full_like(WHOLE, 7)]),
    (convert, [WHOLE], {"to": raw_ops.float32, "order": [0, 1]}, [WHOLE.astype(np.float32)]),
    (last_minus_others, [A, B, C, A * B], {}, [A * B - A - C]),
]
CALL_IDS = [f"{call[0].op_name}-{number}" for number, call in enumerate(CALLS)]
