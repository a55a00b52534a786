"""A random use of each op class, in any dtype and rank."""

import numpy as np

from tests.support.draws import Draw
from tucano import ops
from tucano.ir import BUILTIN_OPS, CUSTOM_OPS, DType, TensorType
from tucano.ops import Activation, Padding

SAMPLES = {}
_CLAMPS = [Activation.NONE, Activation.RELU, Activation.RELU_N1_TO_1, Activation.RELU6]
_INDEX_TYPES = [DType.INT32, DType.INT64]
_CONCRETE = [*BUILTIN_OPS.values(), *CUSTOM_OPS.values()]
_CONCRETE += [ops.Erf, ops.Erfc, ops.Softplus, ops.Complex]


def draw(kind, dtype, seed=0, **options):
    """A `Draw` with its `model`, `op` and `arrays`."""
    d = Draw(dtype, seed, **options)
    d.build(SAMPLES[kind], kind)
    return d


def usual_dtype(kind):
    usual = DType.FLOAT32, DType.INT32, DType.BOOL, DType.COMPLEX64
    return next(dtype for dtype in usual if not kind.kernel or dtype in kind.kernel.plain)


def sample(*kinds):
    """Register a function for these classes and their subclasses. Later ones win."""

    def register(function):
        SAMPLES.update({kind: function for kind in _CONCRETE if issubclass(kind, kinds)})

    return register


def _activation(d):
    if d.dtype is DType.UINT32 or d.dtype.is_complex:
        return Activation.NONE
    return d.pick(_CLAMPS)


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
        y = d.array(y.shape, 1) if d.grid else np.where((y == 0) | (y == -1), 3, y)
    if kind is ops.Pow:
        x, y = d.array(x.shape, -4 if d.dtype.is_integer else 1), d.array(y.shape, 0)
    if kind is ops.RightShift and d.dtype.is_integer:
        y = np.asarray(d.rng.integers(0, d.dtype.bits, y.shape), y.dtype)
    fused = {"activation": _activation(d)} if issubclass(kind, ops.Arithmetic) else {}
    if d.grid and kind in (ops.Add, ops.Sub):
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
    shape = d.shape(1 if d.grid else 0)
    axes = [d.axis(len(shape)) for _ in range(d.int(1 if d.grid else 0, len(shape)))]
    extent = 1 if kind is ops.ReduceProd and not d.dtype.is_integer else 4
    return kind(d.x(shape, -extent, extent), d.index(axes), d.flag())


@sample(ops.ArgReduction)
def _(d, kind):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    shape[axis] = d.int(1, 5)
    return kind(d.x(shape), d.index(axis), d.pick(_INDEX_TYPES))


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


# Shapes.

sample(ops.ShapeOf)(lambda d, kind: kind(d.x(), d.pick(_INDEX_TYPES)))
sample(ops.Fill)(lambda d, kind: kind(d.index(d.shape()), d.x([])))
sample(ops.Bitcast)(lambda d, kind: kind(d.x(), DType.UINT8))


@sample(ops.Reshape)
def _(d, kind):
    shape = d.shape()
    sizes = shape[::-1]
    if sizes and 0 not in sizes and d.flag():
        sizes[d.axis(len(sizes))] = -1
    return kind(d.x(shape), d.index(sizes))


@sample(ops.Squeeze)
def _(d, kind):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    shape[axis] = 1
    return kind(d.x(shape), (axis,) if d.open_sizes or d.flag() else ())


@sample(ops.ExpandDims)
def _(d, kind):
    shape = d.shape()
    return kind(d.x(shape), d.index(d.axis(len(shape) + 1)))


@sample(ops.Transpose)
def _(d, kind):
    shape = d.shape()
    return kind(d.x(shape), d.index(d.rng.permutation(len(shape))))


@sample(ops.BroadcastTo)
def _(d, kind):
    shape = d.shape()
    return kind(d.x(d.partner(shape)), d.index(shape))


@sample(ops.BroadcastArgs)
def _(d, kind):
    shape = d.shape(1)
    arrays = (np.array(sizes).astype(d.dtype.numpy) for sizes in (shape, d.partner(shape)))
    return kind(*(d.feed(array, fixed=1) for array in arrays))


@sample(ops.Range)
def _(d, kind):
    bounds = d.pick([(1, 9, 2), (0, 5, 1), (3, 3, 1) if d.empty else (2, 3, 4)])
    return kind(*(d.feed(np.array(bound).astype(d.dtype.numpy)) for bound in bounds))


# Joining and cutting.


@sample(ops.Concatenation)
def _(d, kind):
    shape, xs = d.shape(1), []
    axis = d.axis(len(shape))
    for _ in range(d.int(2, 6)):
        shape[axis] = d.size()
        xs.append(d.x(shape))
    return kind(xs, axis)


@sample(ops.Pack)
def _(d, kind):
    shape = d.shape()
    return kind([d.x(shape) for _ in range(d.int(1, 3))], d.axis(len(shape) + 1))


@sample(ops.Unpack, ops.Split, ops.SplitV)
def _(d, kind):
    shape, count = d.shape(1), d.int(1, 3)
    axis, sizes = d.axis(len(shape)), [d.size() for _ in range(count)]
    shape[axis] = {ops.Unpack: count, ops.Split: count * sizes[0], ops.SplitV: sum(sizes)}[kind]
    if kind is ops.Unpack:
        return kind(d.x(shape), count, axis)
    if kind is ops.Split:
        return kind(d.index(axis), d.x(shape), count)
    sizes[0] = d.pick([sizes[0], -1])
    return kind(d.x(shape), d.index(sizes), d.index(axis), count)


@sample(ops.Tile)
def _(d, kind):
    shape = d.shape()
    return kind(d.x(shape), d.index([d.size(2) for _ in shape]))


@sample(ops.Reverse)
def _(d, kind):
    shape = d.shape(1)
    axes = d.rng.permutation(len(shape))[: d.int(0, len(shape))] - d.pick([0, len(shape)])
    return kind(d.x(shape), d.index(axes))


@sample(ops.ReverseSequence)
def _(d, kind):
    shape = d.shape(2)
    time, batch = d.rng.permutation(len(shape))[:2].tolist()
    lengths = [d.int(0, shape[time]) for _ in range(shape[batch])]
    return kind(d.x(shape), d.index(lengths), time, batch)


@sample(ops.Padder)
def _(d, kind):
    shape, mode = d.shape(), d.pick(list(ops.MirrorMode))
    mode = ops.MirrorMode.SYMMETRIC if 0 in shape else mode
    most = [max(size - 1 + mode, 0) if kind is ops.MirrorPad else 2 for size in shape]
    most = [min(amount, d.pick([0, 2 if len(shape) < 6 else 1])) for amount in most]
    amounts = np.reshape([[d.int(0, amount), d.int(0, amount)] for amount in most], (-1, 2))
    x, paddings = d.x(shape), d.index(amounts)
    if kind is ops.Pad:
        return kind(x, paddings)
    return kind(x, paddings, d.x([]) if kind is ops.PadV2 else mode)


@sample(ops.Slice)
def _(d, kind):
    shape = d.shape()
    begin = [d.pick([0, d.int(0, max(size - 1 + d.empty, 0))]) for size in shape]
    sizes = [d.pick([-1, d.int(1 - d.empty, most)]) for most in np.subtract(shape, begin)]
    return kind(d.x(shape), d.index(begin), d.index(sizes))


@sample(ops.StridedSlice)
def _(d, kind):
    shape, rows = d.shape(1), []
    skipped = d.pick([None, None, d.int(0, len(shape) - 1)])
    for axis, size in enumerate(shape[: d.int(1, len(shape)) if skipped is None else None]):
        if d.int(0, 5) == 0:
            rows.append((0, 0, 1, {"new_axis_mask"}))
        if axis == skipped:
            rows.append((0, 0, 1, {"ellipsis_mask"}))
        elif size and d.int(0, 3) == 0:
            index = d.int(-size, size - 1)
            rows.append((index, index + 1, 1, {"shrink_axis_mask"}))
        else:
            masks = {name for name in ("begin_mask", "end_mask") if d.int(0, 2)}
            rows.append((d.int(-6, 6), d.int(-6, 6), d.pick([1, 1, 1, 2, -1, -2]), masks))
    masks = {
        name: sum((name in row[3]) << i for i, row in enumerate(rows))
        for name in kind.attribute_names[:5]
    }
    return kind(d.x(shape), *(d.index([row[i] for row in rows]) for i in range(3)), **masks)


@sample(ops.DynamicUpdateSlice)
def _(d, kind):
    shape = d.shape(1)
    update = [d.pick([size, d.int(min(size, 1), size)]) for size in shape]
    return kind(d.x(shape), d.x(update), d.index([d.int(-1, size) for size in shape]))


# Indexing.


@sample(ops.Gather)
def _(d, kind):
    shape = d.shape(1)
    axis = d.int(0, len(shape) - 1)
    batch, shape[axis] = d.int(0, axis), d.int(1, 4)
    indices = d.rng.integers(0, shape[axis], shape[:batch] + [d.size(), 2][: d.int(0, 2)])
    return kind(d.x(shape), d.index(indices), axis - d.pick([0, len(shape)]), batch)


@sample(ops.GatherNd, ops.ScatterNd)
def _(d, kind):
    shape, outer = d.shape(1), [d.size(), 2][: d.int(kind is ops.ScatterNd, 2)]
    depth = d.int(1, len(shape))
    shape[:depth] = [size or 1 for size in shape[:depth]]
    indices = d.index(d.rng.integers(0, shape[:depth], [*outer, depth]))
    if kind is ops.GatherNd:
        return kind(d.x(shape), indices)
    return kind(indices, d.x(outer + shape[depth:]), d.index(shape))


@sample(ops.EmbeddingLookup)
def _(d, kind):
    ids, shape = d.rng.integers(0, 5, [d.size()]), [5, *d.shape(2)[1:]]
    if d.grid:
        return kind(d.feed(ids.astype(np.int32), is_data=False), d.weights(*shape))
    return kind(d.index(ids), d.x(shape))


@sample(ops.SparseToDense)
def _(d, kind):
    shape = [size or 1 for size in d.shape(1)]
    indices = np.argwhere(d.rng.random(shape) < 0.6)
    indices = indices[:0] if d.empty else indices if len(indices) else [[0] * len(shape)]
    values = d.x(d.pick([[], [len(indices)]]))
    return kind(d.index(indices), d.index(shape), values, d.x([]))


@sample(ops.OneHot)
def _(d, kind):
    shape = d.shape()
    indices = d.index(d.rng.integers(-1, 5, shape))
    return kind(indices, d.index(d.size()), d.x([]), d.x([]), d.int(-1, len(shape)))


sample(ops.Where)(lambda d, kind: kind(d.x(d.shape(1), 0, 1)))
sample(ops.MatrixDiag)(lambda d, kind: kind(d.x(d.shape(1))))
sample(ops.Unique)(lambda d, kind: kind(d.x([d.size(9)]), d.pick(_INDEX_TYPES)))


@sample(ops.MatrixSetDiag)
def _(d, kind):
    shape = d.shape(2)
    return kind(d.x(shape), d.x([*shape[:-2], min(shape[-2:])]))


@sample(ops.SegmentSum)
def _(d, kind):
    shape = d.shape(1)
    return kind(d.x(shape), d.index(np.sort(d.rng.integers(0, 3, shape[:1]))))


@sample(ops.UnsortedSegment)
def _(d, kind):
    shape, count = d.shape(1), d.size()
    ids = d.rng.integers(-1, count, shape[: d.int(1, len(shape))])
    extent = 1 if kind is ops.UnsortedSegmentProd and not d.dtype.is_integer else 4
    return kind(d.x(shape, -extent, extent), d.index(ids), d.index(count))


# Weights and windows.


@sample(ops.FullyConnected)
def _(d, kind):
    shape, units = [*d.shape(1)[:-1], d.int(1, 4)], d.int(1, 4)
    x, weights = d.x(shape, fixed=1), d.weights(units, shape[-1])
    return kind(x, weights, d.bias(units), _activation(d), d.flag())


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
    options = {"padding": d.pick(list(Padding)), "activation": _activation(d)}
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
    small = kind(shape, weights, **options).window().output_sizes(image)
    return kind(shape, weights, d.x([batch, *small, sizes["I"]], fixed=1), bias, **options)


def _image(d, block=1, depth=1, fixed=0):
    sizes = block * d.int(3, 6), block * d.int(3, 6)
    return d.x([d.size(2), *sizes, depth * d.int(1, 3)], fixed=fixed)


@sample(ops.Pool)
def _(d, kind):
    window = d.int(1, 3), d.int(1, 3), d.pick(list(Padding)), d.int(1, 3), d.int(1, 3)
    return kind(_image(d, fixed=3 * d.dtype.is_integer), *window, _activation(d))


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
    scores = d.grid.quantize(scores, d.dtype) if d.grid else scores.astype(d.dtype.numpy)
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

    options["activation"] = d.pick([Activation.TANH, *_CLAMPS])
    if kind is not ops.BidirectionalSequenceRnn:
        return kind.create([x, *cell(3)], options)
    return kind.create([x, *cell(3), *cell(2)], options | {"merge_outputs": d.flag()})


@sample(ops.Svdf)
def _(d, kind):
    x, batch, depth, _ = _sequence(d, single=True)
    units, rank, memory = d.int(1, 3), d.int(1, 2), d.int(1, 4)
    weights = d.weights(units * rank, depth), d.weights(units * rank, memory), d.bias(units)
    return kind(x, *weights, _state(d, batch, units * rank * memory), rank, d.pick(_CLAMPS))
