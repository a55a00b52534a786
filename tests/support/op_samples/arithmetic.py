"""Samples of element-wise ops and reductions."""

import numpy as np

from tests.support.op_samples.registry import INDEX_TYPES, fused_activation, sample
from tucano import ops
from tucano.ir import DType

# Element-wise ops.

sample(ops.Unary, ops.Rank)(lambda d, kind: kind(d.x()))
sample(ops.Sqrt, ops.Rsqrt, ops.Log)(lambda d, kind: kind(d.x(low=1)))
sample(ops.LeakyRelu)(lambda d, kind: kind(d.x(), d.pick([0.2, 1.5])))
sample(ops.Gelu)(lambda d, kind: kind(d.x(), d.flag()))
sample(ops.Cast)(
    lambda d, kind: kind(d.x(low=0), DType.INT32 if d.dtype is DType.FLOAT32 else DType.FLOAT32)
)
sample(ops.Bucketize)(lambda d, kind: kind(d.x(), (-2.0, 0.0, 0.5, 3.0)))


@sample(ops.Binary)
def _(d, kind):
    shape = d.shape()
    x, y = d.array(d.pick([shape, d.partner(shape)])), d.array(d.partner(shape))
    if kind in (ops.Atan2, ops.Prelu) and not d.computed:
        x, y = d.array(shape), d.array(shape if kind is ops.Atan2 else d.partner(shape))
    if kind in (ops.Div, ops.FloorDiv, ops.FloorMod) and d.dtype.is_integer:
        # The least integer has no negative.
        y = (
            d.array(y.shape, 1)
            if d.quantization
            else np.where((y == 0) | (y == -1), y.dtype.type(3), y)
        )
    if kind is ops.Pow:
        x, y = d.array(x.shape, -4 if d.dtype.is_integer else 1), d.array(y.shape, 0)
    if kind is ops.RightShift and d.dtype.is_integer:
        y = np.asarray(d.rng.integers(0, d.dtype.bits, y.shape), y.dtype)
    fused = {"activation": fused_activation(d)} if issubclass(kind, ops.Arithmetic) else {}
    if d.quantization and kind in (ops.Add, ops.Sub):
        fused["pot_scale_int16"] = False
    return kind(d.feed(x), d.feed(y) if d.flag() else d.constant(y), **fused)


@sample(ops.AddN)
def _(d, kind):
    shape = d.shape()
    return kind([d.x(shape) for _ in range(d.int(2 - d.computed, 4))])


@sample(ops.SelectV2)
def _(d, kind):
    shape = d.shape()
    return kind(d.condition(d.partner(shape)), d.x(d.partner(shape)), d.x(d.partner(shape)))


@sample(ops.Select)
def _(d, kind):
    shape = d.shape()
    return kind(d.condition(d.pick([shape, shape[:1], []])), d.x(shape), d.x(shape))


@sample(ops.FakeQuant)
def _(d, kind):
    return kind(d.x(), -d.pick([0, 1.3, 6]), d.pick([0.7, 3.0]), d.pick([4, 8]))


# Reductions.


@sample(ops.Reduction)
def _(d, kind):
    shape = d.shape(1 if d.quantization else 0)
    axes = [d.axis(len(shape)) for _ in range(d.int(1 if d.quantization else 0, len(shape)))]
    extent = 1 if kind is ops.ReduceProd and not d.dtype.is_integer else 4
    return kind(d.x(shape, -extent, extent), d.index(axes), d.flag())


@sample(ops.ArgReduction)
def _(d, kind):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    shape[axis] = d.int(1, 5)
    return kind(d.x(shape), d.index(axis), d.pick(INDEX_TYPES))


@sample(ops.Cumsum)
def _(d, kind):
    shape = d.shape(1)
    return kind(d.x(shape), d.index(d.axis(len(shape))), d.flag(), d.flag())


@sample(ops.TopK)
def _(d, kind):
    shape = d.shape(1)
    return kind(d.x(shape), d.index(d.int(min(shape[-1], 1 - d.empty), shape[-1])))


sample(ops.LogSoftmax, ops.L2Normalization)(lambda d, kind: kind(d.x(d.shape(1))))
sample(ops.Softmax)(lambda d, kind: kind(d.x(d.shape(1)), d.pick([1.0, 0.5])))


@sample(ops.LocalResponseNormalization)
def _(d, kind):
    return kind(d.x([d.size(), 2, 2, d.int(1, 6)]), d.int(0, 3), 1.5, 0.3, d.pick([0.5, 0.75]))
