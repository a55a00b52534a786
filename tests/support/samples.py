"""A small use of nearly every builtin, on operands of any type, with unusual options."""

import numpy as np

from tests.support.arrays import random_array
from tests.support.models import build_model
from tucano import ops
from tucano.ir import BUILTIN_OPS, DType, Quantization, TensorType
from tucano.ir.traits import FixedOutput
from tucano.ops import Activation, Padding
from tucano.targets.kernels import runs

TYPES = {
    "f32": TensorType(DType.FLOAT32, ()),
    "i8": TensorType(DType.INT8, ()),
    "u8": TensorType(DType.UINT8, ()),
    "i16": TensorType(DType.INT16, ()),
    "i32": TensorType(DType.INT32, ()),
    "i64": TensorType(DType.INT64, ()),
    "bool": TensorType(DType.BOOL, ()),
    "q8": TensorType(DType.INT8, (), Quantization(1 / 16, -3)),
    "qu8": TensorType(DType.UINT8, (), Quantization(1 / 16, 125)),
    "q16": TensorType(DType.INT16, (), Quantization(1 / 4096)),
}
_POSITIVE = ("SQRT", "RSQRT", "LOG", "DIV", "FLOOR_DIV", "FLOOR_MOD", "POW", "RIGHT_SHIFT")


def stored(b, real, like):
    """A constant of these real values, in the type of another value."""
    quantization = like.type.quantization
    data = quantization.quantize(np.asarray(real), like.dtype) if quantization else real
    return b.constant(np.asarray(data).astype(like.dtype.numpy), quantization=quantization)


def weighted(b, cls, x, shape, per_channel=True, dtype=None, **fields):
    """An affine op whose weights and bias are quantized to suit `x`, or hybrid for a `dtype`."""
    axis = cls.layout.output_axis
    real, offsets = random_array(shape, low=-0.3, high=0.3), random_array([shape[axis]]) / 4
    weights, bias = b.constant(real), b.constant(offsets)
    if x.type.quantization or dtype:
        dtype = dtype or (DType.UINT8 if x.dtype is DType.UINT8 else DType.INT8)
        if dtype is DType.UINT8:
            quantization = Quantization(0.3 / 100, 110)
        else:
            spread = np.linspace(1, 2, shape[axis]) if per_channel else 1
            quantization = Quantization(0.3 / dtype.limits[1] * spread, 0, axis)
        weights = b.constant(quantization.quantize(real, dtype), dtype, quantization=quantization)
    if x.type.quantization:
        wide = DType.INT64 if x.dtype is DType.INT16 else DType.INT32
        quantization = Quantization(x.type.quantization.scale * quantization.scale)
        bias = b.constant(quantization.quantize(offsets, wide), quantization=quantization)
    return b.add(cls(x=x, weights=weights, bias=bias, **fields))


def lstm(b, x, persistent=False, **fields):
    """A float LSTM of three units, with the 20 operands of the oldest files."""
    shapes = [(3, x.shape[2])] * 4 + [(3, 3)] * 4 + [None] * 3 + [(3,)] * 4 + [None] * 2
    weights = [s and b.constant(random_array(s, seed=i) / 8) for i, s in enumerate(shapes)]
    state = x.type.with_shape((x.shape[0], 3))
    states = [b.add(ops.StateTensor(state, persistent)) for _ in "hc"]
    return b.add(ops.SequenceLstm(x, [*weights, *states], **fields))


def _sample(cls, *shapes, constants=(), **fields):
    """The op on inputs of these shapes, then on int32 constants."""

    def build(b, *xs):
        op = cls.create([*xs, *map(b.constant, constants)], fields)
        types = op.result_types()
        if xs[0].type.quantization and isinstance(fixed := cls.quantization, FixedOutput):
            zero = fixed.zero_point + 128 * (xs[0].dtype is DType.UINT8)
            quantization = (
                (fixed.int16_scale, 0) if xs[0].dtype is DType.INT16 else (fixed.scale, zero)
            )
            types = [types[0].with_dtype(xs[0].dtype, Quantization(*quantization))]
        return b.add_all(op, types)

    return build, shapes


def _weighted(cls, shape, weights, **fields):
    return (lambda b, x: weighted(b, cls, x, weights, **fields)), [shape]


_M, _IMAGE = (2, 3), (1, 4, 6, 4)
_POOL = {"filter_height": 2, "filter_width": 3, "stride_h": 2, "padding": Padding.SAME}
_MASK = np.array([[True, False, True], [False, False, True]])
_PADS = [[[1, 0], [1, 1]]]

SAMPLES = {
    **{
        name: _sample(cls, _M)
        for name, cls in BUILTIN_OPS.items()
        if issubclass(cls, ops.unary.Unary) and not cls.attribute_names
        and not issubclass(cls, ops.signal.FromComplex)
    },
    **{
        name: _sample(cls, _M, _M if name == "ATAN2" else (3,))
        for name, cls in BUILTIN_OPS.items()
        if issubclass(cls, ops.binary.Binary)
    },
    **{
        name: _sample(cls, (2, 3, 2), constants=[[1]], keep_dims=name != "SUM")
        for name, cls in BUILTIN_OPS.items()
        if issubclass(cls, ops.reduce.Reduction)
    },
    **{
        name: _sample(cls, (4, 3), constants=[[2, -1, 0, 2], 4])
        for name, cls in BUILTIN_OPS.items()
        if issubclass(cls, ops.indexing.UnsortedSegment)
    },
    **{
        f"{name} of rank 5": _sample(cls, (2, 1, 2, 1, 2), (2, 1, 2, 1))
        for name, cls in BUILTIN_OPS.items()
        if issubclass(cls, ops.binary.Binary) and name != "ATAN2"
    },
    "SELECT_V2 of rank 5": (
        lambda b, x, y: b.select(b.constant(_MASK), x, y), [(2, 1, 2, 1, 3), (2, 1, 1, 1)]
    ),
    "SOFTMAX of rank 5": _sample(ops.Softmax, (2, 1, 2, 1, 3)),
    "L2_NORMALIZATION of rank 5": _sample(ops.L2Normalization, (2, 1, 2, 1, 3)),
    "MEAN on three axes": _sample(ops.Mean, (2, 3, 2, 2), constants=[[0, -1, 2]]),
    "BATCH_TO_SPACE_ND of rank 3": _sample(ops.BatchToSpace, (4, 2, 1), constants=[[2], [[1, 0]]]),
    "ADD": _sample(ops.Add, _M, (3,), pot_scale_int16=False),
    "ADD of rank 5": _sample(ops.Add, (2, 1, 2, 1, 2), (2, 1, 2, 1), pot_scale_int16=False),
    "PRELU of rank 5": _sample(ops.Prelu, (2, 2, 2, 2, 2), (2, 1, 2, 1)),
    "SUB": _sample(ops.Sub, _M, (3,), activation=Activation.RELU, pot_scale_int16=False),
    "ADD_N": _sample(ops.AddN, _M, _M, _M),
    "ARG_MAX": _sample(ops.ArgMax, _M, constants=[1]),
    "ARG_MIN": _sample(ops.ArgMin, _M, constants=[0]),
    "AVERAGE_POOL_2D": _sample(ops.AveragePool2D, _IMAGE, **_POOL),
    "BATCH_MATMUL": _sample(ops.BatchMatMul, (2, 3, 2), (1, 4, 3), adj_x=True, adj_y=True),
    "BATCH_TO_SPACE_ND": _sample(ops.BatchToSpace, (4, 2, 2, 1), constants=[[2, 2], *_PADS]),
    "BROADCAST_TO": _sample(ops.BroadcastTo, (2, 1), constants=[[3, 2, 4]]),
    "BUCKETIZE": _sample(ops.Bucketize, _M, boundaries=(-1.0, 0.5, 2.0)),
    "CAST": _sample(ops.Cast, _M, out_data_type=DType.FLOAT32),
    "CAST to bool": _sample(ops.Cast, _M, out_data_type=DType.BOOL),
    "CAST to int32": _sample(ops.Cast, _M, out_data_type=DType.INT32),
    "CONCATENATION": _sample(ops.Concatenation, _M, (2, 1), axis=1),
    "CONCATENATION of many": _sample(ops.Concatenation, *[_M] * 12, axis=1),
    "CONV_2D": _weighted(ops.Conv2D, _IMAGE, (3, 2, 2, 4), stride_w=2, padding=Padding.SAME),
    "CONV_2D dilated": _weighted(ops.Conv2D, _IMAGE, (3, 2, 2, 4), dilation_h_factor=2),
    "CONV_2D grouped": _weighted(ops.Conv2D, _IMAGE, (6, 2, 2, 2), activation=Activation.RELU),
    "CONV_3D": _weighted(
        ops.Conv3D, (2, 5, 3, 4, 2), (3, 2, 2, 2, 3), stride_d=2, padding=Padding.SAME
    ),
    "CUMSUM": _sample(ops.Cumsum, (2, 5), constants=[1], exclusive=True, reverse=True),
    "DEPTHWISE_CONV_2D": _weighted(ops.DepthwiseConv2D, _IMAGE, (1, 2, 2, 8), dilation_w_factor=2),
    "DEPTH_TO_SPACE": _sample(ops.DepthToSpace, _IMAGE, block_size=2),
    "DYNAMIC_UPDATE_SLICE": _sample(ops.DynamicUpdateSlice, (4, 5), _M, constants=[[1, 9]]),
    "EXPAND_DIMS": _sample(ops.ExpandDims, _M, constants=[1]),
    "FAKE_QUANT": _sample(ops.FakeQuant, _M, min=-2.0, max=3.0, num_bits=6),
    "FILL": (lambda b, x: b.add(ops.Fill(b.constant([2, 3]), x)), [()]),
    "FULLY_CONNECTED": _weighted(ops.FullyConnected, (2, 4), (3, 4), per_channel=False),
    "FULLY_CONNECTED per channel": _weighted(
        ops.FullyConnected, (2, 2, 4), (3, 4), keep_num_dims=True, activation=Activation.RELU6
    ),
    "GATHER": _sample(ops.Gather, _M, constants=[[2, 0]], axis=1),
    "GATHER batched": _sample(
        ops.Gather, (2, 2, 3, 2), constants=[[[2, 0], [1, 1]]], axis=2, batch_dims=1
    ),
    "GATHER_ND": _sample(ops.GatherNd, _M, constants=[[[1, 2], [0, 1]]]),
    "GELU": _sample(ops.Gelu, _M),
    "GELU approximate": _sample(ops.Gelu, _M, approximate=True),
    "L2_NORMALIZATION": _sample(ops.L2Normalization, _M),
    "L2_POOL_2D": _sample(ops.L2Pool2D, _IMAGE, **_POOL),
    "LEAKY_RELU": _sample(ops.LeakyRelu, _M, alpha=0.25),
    "LOCAL_RESPONSE_NORMALIZATION": _sample(
        ops.LocalResponseNormalization, _IMAGE, radius=1, bias=2.0, alpha=0.5, beta=0.75
    ),
    "LOG_SOFTMAX": _sample(ops.LogSoftmax, _M),
    "MATRIX_DIAG": _sample(ops.MatrixDiag, _M),
    "MAX_POOL_2D": _sample(ops.MaxPool2D, _IMAGE, **_POOL),
    "MIRROR_PAD": _sample(ops.MirrorPad, _M, constants=_PADS, mode=ops.MirrorMode.SYMMETRIC),
    "ONE_HOT": (
        lambda b, on, off: b.add(ops.OneHot(b.constant([2, -1, 0]), b.constant(4), on, off, 0)),
        [(), ()],
    ),
    "PACK": _sample(ops.Pack, _M, _M, axis=1),
    "PAD": _sample(ops.Pad, _M, constants=_PADS),
    "PADV2": (lambda b, x: b.pad(x, _PADS[0], stored(b, 1.0, x)), [_M]),
    "RESHAPE": _sample(ops.Reshape, _M, constants=[[3, -1]]),
    "RESIZE_BILINEAR": _sample(
        ops.ResizeBilinear, _IMAGE, constants=[[5, 7]], half_pixel_centers=True
    ),
    "RESIZE_NEAREST_NEIGHBOR": _sample(
        ops.ResizeNearestNeighbor, _IMAGE, constants=[[6, 9]], align_corners=True
    ),
    "REVERSE_V2": _sample(ops.Reverse, _M, constants=[[1]]),
    "REVERSE_V2 on two axes": _sample(ops.Reverse, (2, 3, 2), constants=[[0, 1]]),
    "SCATTER_ND": (
        lambda b, x: b.add(ops.ScatterNd(b.constant([[3], [1]]), x, b.constant([4, 3]))),
        [_M],
    ),
    "SELECT": (lambda b, x, y: b.add(ops.Select(b.constant(_MASK[:, 0]), x, y)), [_M, _M]),
    "SELECT_V2": (lambda b, x, y: b.select(b.constant(_MASK), x, y), [_M, (3,)]),
    "SHAPE": (lambda b, x: b.add(ops.ShapeOf(x), folding=False), [_M]),
    "SLICE": _sample(ops.Slice, _M, constants=[[0, 1], [-1, 2]]),
    "SOFTMAX": _sample(ops.Softmax, _M, beta=0.5),
    "SPACE_TO_BATCH_ND": _sample(ops.SpaceToBatch, (1, 3, 2, 1), constants=[[2, 2], *_PADS]),
    "SPACE_TO_DEPTH": _sample(ops.SpaceToDepth, _IMAGE, block_size=2),
    "SPLIT": (lambda b, x: b.split(x, 3, 1), [_M]),
    "SPLIT_V": (lambda b, x: b.split(x, [1, 2], 1), [_M]),
    "SQUEEZE": _sample(ops.Squeeze, (1, 3, 1), squeeze_dims=(2,)),
    "STRIDED_SLICE": _sample(
        ops.StridedSlice, (2, 5), constants=[[1, 0], [2, 0], [1, -2]], begin_mask=2, end_mask=2,
        shrink_axis_mask=1,
    ),
    "STRIDED_SLICE with new axes": _sample(
        ops.StridedSlice, (2, 2, 5), constants=[[0, 0, 1], [0, 0, 4], [1, 1, 2]], ellipsis_mask=1,
        new_axis_mask=2,
    ),
    "TILE": _sample(ops.Tile, _M, constants=[[2, 3]]),
    "TOPK_V2": (lambda b, x: b.add_all(ops.TopK(x, b.constant(2)))[0], [_M]),
    "TRANSPOSE": _sample(ops.Transpose, (2, 3, 4), constants=[[2, 0, 1]]),
    "TRANSPOSE_CONV": (
        lambda b, x: weighted(
            b, ops.TransposeConv, x, (3, 2, 2, 4), output_shape=b.constant([1, 8, 7, 3]),
            stride_h=2, activation=Activation.RELU,
        ),
        [_IMAGE],
    ),
    "UNPACK": (lambda b, x: b.unstack(x, 1), [_M]),
    "WHERE": _sample(ops.Where, _M),
}  # fmt: skip


def sample_model(name, kind):
    """A sample's model and seeded inputs for it."""
    build, shapes = SAMPLES[name]
    type = TYPES[kind]
    low = 1 if name.split()[0] in _POSITIVE else -3
    inputs = []
    for seed, shape in enumerate(shapes):
        real = random_array(shape, "f4" if type.quantization else type.dtype.numpy, seed, low, 3)
        inputs.append(type.quantization.quantize(real, type.dtype) if type.quantization else real)
    return build_model(build, *map(type.with_shape, shapes)), inputs


def runnable_samples():
    """Each (name, kind) that today's kernels run."""
    return [
        (name, kind)
        for name in SAMPLES
        for kind, type in TYPES.items()
        if runs(BUILTIN_OPS[name.split()[0]], type)
    ]
