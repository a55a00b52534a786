"""Samples of layers, and of signal and detection ops."""

import numpy as np

from tests.support.op_samples.registry import CLAMPS, fused_activation, sample
from tucano import ops
from tucano.ir import DType, TensorType
from tucano.ops import Activation, Padding

# Weights and windows.


@sample(ops.FullyConnected)
def _(d, kind):
    shape, units = [*d.shape(1)[:-1], d.int(1, 4)], d.int(1, 4)
    x, weights = d.x(shape, fixed=1), d.weights(units, shape[-1])
    return kind(x, weights, d.bias(units), fused_activation(d), d.flag())


@sample(ops.BatchMatMul)
def _(d, kind):
    *batch, rows, inner = d.shape(2)
    adj_x, adj_y = d.flag(), d.flag()
    x = d.x(d.partner(batch) + [rows, inner][:: -1 if adj_x else 1])
    shape = d.partner(batch) + [inner, d.size()][:: -1 if adj_y else 1]
    return kind(x, d.x(shape) if d.flag() else d.constant(d.array(shape)), adj_x, adj_y)


@sample(ops.Convolution)
def _(d, kind):
    order, transposed = kind.layout.tflite, issubclass(kind, ops.TransposedConvolution)
    axes = "dhw" if "D" in order else "hw"
    groups = d.pick([1, 1, 2]) if kind is ops.Conv2D and d.dtype is not DType.UINT8 else 1
    sizes = {axis.upper(): d.int(1, 3) for axis in axes} | {"1": 1, "I": d.int(1, 3)}
    sizes["O"] = d.int(1, 3) * (sizes["I"] if kind is ops.DepthwiseConv2D else groups)
    options = {"padding": d.pick(list(Padding)), "activation": fused_activation(d)}
    options |= {f"stride_{axis}": d.int(1, 2) for axis in axes}
    if kind is not ops.TransposeConv and d.flag():
        options |= {f"dilation_{axis}_factor": d.int(1, 2) for axis in axes}
    weights, bias = d.weights(*(sizes[axis] for axis in order)), d.bias(sizes["O"])
    batch, image = d.size(2), [d.int(5, 7) for _ in axes]
    fixed = len(axes) + 1 if d.dtype.is_integer else 1
    if not transposed:
        x = d.x([batch, *image, sizes["I"] * groups], fixed=fixed)
        return kind(x, weights, bias, **options)
    shape = d.index([batch, *image, sizes["O"]])
    unfed = kind(shape, weights, d.constant(0), **options)  # its window tells the input's size
    small = unfed.window().output_sizes(image)
    return kind(shape, weights, d.x([batch, *small, sizes["I"]], fixed=1), bias, **options)


def _image(d, block=1, depth=1, fixed=0):
    sizes = block * d.int(3, 6), block * d.int(3, 6)
    return d.x([d.size(2), *sizes, depth * d.int(1, 3)], fixed=fixed)


@sample(ops.Pool)
def _(d, kind):
    window = d.int(1, 3), d.int(1, 3), d.pick(list(Padding)), d.int(1, 3), d.int(1, 3)
    return kind(_image(d, fixed=3 * d.dtype.is_integer), *window, fused_activation(d))


@sample(ops.Resize)
def _(d, kind):
    flags = d.pick([(False, False), (True, False), (False, True)])
    return kind(_image(d), d.index([d.int(1, 12), d.int(1, 12)]), *flags)


sample(ops.SpaceToDepth)(lambda d, kind: kind(_image(d, block=2), 2))
sample(ops.DepthToSpace)(lambda d, kind: kind(_image(d, depth=4), 2))


@sample(ops.BatchShuffle)
def _(d, kind):
    shape = d.shape(2)
    count = d.pick([max(len(shape) - 2, 1), d.int(1, len(shape) - 1)])
    count = min(count, 4)
    block, margins = [d.int(1, 2) for _ in range(count)], d.rng.integers(0, 2, (count, 2))
    for axis, (step, margin) in enumerate(zip(block, margins.sum(1).tolist(), strict=True), 1):
        if kind is ops.SpaceToBatch:
            shape[axis] += -(shape[axis] + margin) % step
        else:
            shape[0], shape[axis] = shape[0] * step, shape[axis] + margin
    return kind(d.x(shape), d.index(block), d.index(margins))


# Signals and detection.


@sample(ops.Rfft2D)
def _(d, kind):
    return kind(d.x(d.shape(2)), d.index([d.pick([1, 2, 4]), d.pick([2, 4, 8])]))


@sample(ops.AudioSpectrogram)
def _(d, kind):
    return kind(d.x([d.int(20, 60), d.int(1, 2)]), d.int(2, 20), d.int(1, 9), d.flag())


@sample(ops.Mfcc)
def _(d, kind):
    x, rate = d.x([d.int(1, 2), d.size(), d.pick([129, 257])], low=0), d.index(16000)
    return kind(x, rate, d.pick([4000, 7600]), d.pick([20, 125]), d.int(13, 40), d.int(1, 13))


@sample(ops.Suppression)
def _(d, kind):
    count = d.size(12)
    numbers = [d.pick([0.1, 0.4]), d.pick([-1, 0.3]), d.pick([0, 0.5])][: len(kind.fields) - 3]
    scalars = [d.parameter(np.array(number).astype(d.dtype.numpy)) for number in numbers]
    return kind(d.x([count, 4], 0, 1, fixed=1), d.x([count], 0, 1), d.index(d.size(8)), *scalars)


@sample(ops.DetectionPostProcess)
def _(d, kind):
    count, classes = 12, d.int(1, 3)
    # Distinct scores, since the order of equal ones is not defined.
    scores = np.linspace(-3, 3, count * (classes + d.int(0, 1)))
    scores = d.rng.permutation(scores).reshape(1, count, -1)
    scores = (
        d.quantization.quantize(scores, d.dtype) if d.quantization else scores.astype(d.dtype.numpy)
    )
    x, anchors = d.x([1, count, 4], fixed=3), d.constant(d.array([count, 4], 0.1, 1))
    options = 3, 1, classes, -2.9, 0.5, 10.0, 10.0, 5.0, 5.0, d.int(3, 5), d.flag()
    return kind(x, d.feed(scores, fixed=3), anchors, *options)


# Recurrent ops.


def _state(d, *shape):
    return d.b.add(ops.StateTensor(TensorType(d.dtype, shape)))


def _lstm_cell(d, batch, depth, cells, projected, norms=False):
    coupled, peeps, projects = d.flag(), d.flag(), d.flag()
    units = projected if projects else cells

    def gates(*shape, count=4, present=True):
        return [d.weights(*shape) if present and (i or not coupled) else None for i in range(count)]

    projection = [d.weights(units, cells), d.bias(units)] if projects else [None, None]
    return ops.LstmCell(
        gates(cells, depth), gates(cells, units), gates(cells, count=3, present=peeps),
        gates(cells), *projection, _state(d, batch, units), _state(d, batch, cells),
        gates(cells, present=norms),
    )  # fmt: skip


def _sequence(d, single=False):
    batch, steps, depth, time_major = d.int(1, 3), d.int(1, 4), d.int(1, 4), d.flag()
    shape = [batch] if single else [steps, batch] if time_major else [batch, steps]
    options = {} if single else {"time_major": time_major}
    return d.x([*shape, depth], -1, 1, fixed=3), batch, depth, options


@sample(ops.LstmBase)
def _(d, kind):
    x, batch, depth, options = _sequence(d, kind is ops.Lstm)
    if kind is ops.Lstm and d.int(0, 3) == 0:
        h, c = (d.x([batch, 3], fixed=2) for _ in "hc")
        parameters = [h, d.weights(12, depth + 3), d.weights(12), c]
        return kind(x, parameters, kernel_type=ops.LstmKernel.BASIC)
    options |= {"cell_clip": d.pick([0.0, 0.3]), "proj_clip": d.pick([0.0, 0.2])}
    options["activation"] = d.pick([Activation.TANH, Activation.RELU])
    if kind is not ops.BidirectionalSequenceLstm:
        cell = _lstm_cell(d, batch, depth, d.int(2, 4), d.int(1, 3), norms=d.flag())
        return kind(x, cell.flat(), **options)
    forward, backward = (_lstm_cell(d, batch, depth, 3, 3).flat() for _ in "fb")
    parameters = [*forward[:17], *backward[:17], *forward[17:19], *backward[17:19], *[None] * 9]
    return kind(x, parameters, merge_outputs=d.flag(), **options)


@sample(ops.RnnBase)
def _(d, kind):
    x, batch, depth, options = _sequence(d, kind is ops.Rnn)

    def cell(units):
        weights = d.weights(units, depth), d.weights(units, units), d.weights(units)
        return [*weights, _state(d, batch, units)]

    options["activation"] = d.pick([Activation.TANH, *CLAMPS])
    if kind is not ops.BidirectionalSequenceRnn:
        return kind.create([x, *cell(3)], options)
    return kind.create([x, *cell(3), *cell(2)], options | {"merge_outputs": d.flag()})


@sample(ops.Svdf)
def _(d, kind):
    x, batch, depth, _ = _sequence(d, single=True)
    units, rank, memory = d.int(1, 3), d.int(1, 2), d.int(1, 4)
    weights = d.weights(units * rank, depth), d.weights(units * rank, memory), d.bias(units)
    return kind(x, *weights, _state(d, batch, units * rank * memory), rank, d.pick(CLAMPS))
