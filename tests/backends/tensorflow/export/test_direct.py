import numpy as np
import pytest

from tests.support import assert_close, build_model, evaluate, random_array
from tests.support.export import check_export, export_graph_def, run_graph_def
from tucano import ops
from tucano.ir import BUILTIN_OPS, DType
from tucano.ops.enums import Activation, MirrorMode, Padding
from tucano.targets.kernels import runs

X, Y = random_array((2, 3, 4)), random_array((3, 1), seed=1)
POSITIVE = random_array((2, 3, 4), low=0.1)
INTS = random_array((2, 3, 4), "int32", low=-20, high=20)


def test_unary_ops():
    anywhere = """ABS NEG SIGN SQUARE EXP SIN COS FLOOR CEIL ROUND ZEROS_LIKE RELU RELU6
        RELU_N1_TO_1 RELU_0_TO_1 ELU LOGISTIC TANH HARD_SWISH GELU SOFTMAX LOG_SOFTMAX
        L2_NORMALIZATION RANK SHAPE"""

    def build(b, x, positive):
        return [
            *(b.add(BUILTIN_OPS[name](x)) for name in anywhere.split()),
            *(b.add(BUILTIN_OPS[name](positive)) for name in ("SQRT", "RSQRT", "LOG")),
            b.add(ops.Gelu(x, approximate=True)),
            b.add(ops.LeakyRelu(x, 0.1)),
            b.add(ops.LeakyRelu(x, 2.5)),
            b.add(ops.Softmax(x, 0.3)),
            b.add(ops.L2Normalization(x * 0)),
            b.add(ops.LocalResponseNormalization(b.expand_dims(x, 0), 1, 0.5, 0.2, 0.75)),
            b.add(ops.FakeQuant(x, -1.3, 2.0, 5)),
            b.add(ops.Bucketize(x, (-1.0, 0.0, 2.5))),
            b.add(ops.Bitcast(x, DType.UINT8)),
            *(b.cast(x, dtype) for dtype in (DType.INT32, DType.BOOL, DType.INT64)),
            ~(x > 0),
        ]

    check_export(build, X, POSITIVE, open_axes=[0])


def test_binary_ops():
    both = """ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD SQUARED_DIFFERENCE MAXIMUM MINIMUM EQUAL NOT_EQUAL
        LESS LESS_EQUAL GREATER GREATER_EQUAL"""

    def build(b, x, y, ints):
        divisors = b.constant([3, -4, 5, -1])
        return [
            *(
                b.binary(BUILTIN_OPS[name], *pair)
                for name in both.split()
                for pair in ((x, y), (ints, divisors))
            ),
            *(b.add(BUILTIN_OPS["SUB"](x, y, activation=fused)) for fused in Activation),
            b.add(ops.Add(ints, divisors, Activation.RELU6)),
            b.pow(b.abs(x), y),
            b.atan2(x, x - 1),
            b.binary(ops.Prelu, x, y),
            b.binary(ops.BitwiseXor, ints, divisors),
            b.binary(ops.RightShift, ints, 2),
            (x > 0) & (y > 0),
            (x > 0) | (y > 0),
            b.add(ops.AddN([x, x, -x])),
            b.select(x > 0, x, y),
            b.add(ops.Select(x[:, 0, 0] > 0, x, -x)),
            b.add(ops.Select(x[0, 0, :1] > 0, x[0, 0, 0], x[0, 0, 1])),
        ]

    check_export(build, X, Y, INTS)


def test_broadcast_over_more_axes_than_tensorflow_has():
    x, y = random_array((2, 1, 2, 1, 2, 1, 2)), random_array((3, 1, 3, 1, 3, 1))
    check_export(lambda b, x, y: [x + y, b.select(x > 0, x, y)], x, y)


def test_reductions():
    def build(b, x, ints, axes):
        reducers = b.sum, b.prod, b.mean, b.max, b.min
        return [
            *(reduce(x, [0, -1], True) for reduce in reducers),
            *(reduce(ints, [1, -2]) for reduce in reducers),
            b.sum(x, axes),
            b.any(x > 3, 1),
            b.all(x > -3, 1),
            b.add(ops.ArgMax(x, b.constant([1]))),
            b.add(ops.ArgMin(x, b.constant(-1), DType.INT64)),
            b.add(ops.Cumsum(x, b.constant(1), exclusive=True, reverse=True)),
            *b.add_all(ops.TopK(ints, b.constant([3]))),
        ]

    check_export(build, X, INTS, np.array([2, -1], "int32"))


def test_shapes_joins_and_slices():
    def build(b, x, n):
        c, pads = b.constant, b.constant([[0, 1], [1, 2], [2, 0]])
        ones = c([1, 1, 1])
        return [
            b.add(ops.Squeeze(x[:, :1], (1,))),
            b.add(ops.ExpandDims(x, c([1]))),
            b.add(ops.Transpose(x, c([-1, 0, 1]))),
            b.reshape(x, [n, -1]),
            b.broadcast_to(x, [n, 2, 3, 4]),
            b.add(ops.BroadcastArgs(b.vector([n, 1]), c([4, 1, 3]))),
            b.fill([n, 2], x[0, 0, 0]),
            b.range(n * 4, 1, n),
            b.concat([x, -x], -2),
            b.add(ops.Concatenation([x])),
            b.stack([x, -x], 2),
            *b.unstack(x, 1),
            *b.add_all(ops.Split(c([2]), x, 2)),
            *b.split(x, [1, -1], 2),
            b.tile(x, [1, 2, n]),
            b.reverse(x, 1, 2),
            b.add(ops.ReverseSequence(x, c([2, 3]), 1)),
            b.add(ops.Pad(x, pads)),
            b.add(ops.PadV2(x, pads, c([1.5]))),
            *(b.add(ops.MirrorPad(x, pads, mode)) for mode in MirrorMode),
            b.slice(x, [0, 1, n], [-1, 2, 1]),
            x[::-1, n, 1::2],
            b.add(ops.StridedSlice(x, ones, c([2, 2, 3]), ones, begin_mask=2, shrink_axis_mask=2)),
            b.add(ops.StridedSlice(x, ones, c([1, 2, 2]), ones, offset=True)),
            b.add(ops.StridedSlice(x, ones, c([2, 2, 3]), ones, ellipsis_mask=1, new_axis_mask=2)),
            b.add(ops.DynamicUpdateSlice(x, -x[:1, :2, :3], b.vector([n, -n, 1]))),
        ]

    check_export(build, X, np.int32(2))


def test_indexing():
    def build(b, x, ids):
        c, rows = b.constant, b.reshape(x, [4, 6])
        segments = "SUM", "PROD", "MAX", "MIN"
        column = b.expand_dims(ids, 1)
        return [
            b.gather(x, ids, -1),
            b.gather(x, b.reshape(ids, [2, 2]), 1, 1),
            b.add(ops.GatherNd(rows, column)),
            b.add(ops.EmbeddingLookup(ids, rows)),
            b.add(ops.ScatterNd(column, rows, c([5, 6]))),
            b.add(ops.SparseToDense(c([3, 0, 2, 5]), c([7]), x[0, 0], c([0.5]))),
            b.add(ops.OneHot(ids, c([2]), c(2.0), c(-1.0), 0)),
            b.add(ops.Where(x > 0)),
            *b.add_all(ops.Unique(ids)),
            b.add(ops.SegmentSum(rows, c([0, 0, 1, 2]))),
            *(b.add(BUILTIN_OPS[f"UNSORTED_SEGMENT_{s}"](rows, ids, c([3]))) for s in segments),
            b.add(ops.MatrixDiag(rows)),
            b.add(ops.MatrixSetDiag(x, -x[:, :, 0])),
        ]

    check_export(build, X, np.array([2, 0, 2, 1], "int32"))


@pytest.mark.parametrize("open_axes", [(), (0, 1, 2)])
def test_pools_resizes_and_blocks(open_axes):
    def build(b, x):
        size, block, margins = b.constant([9, 3]), b.constant([2, 2]), b.constant([[1, 1], [0, 2]])
        pools = ops.MaxPool2D, ops.AveragePool2D, ops.L2Pool2D
        flags = (False, False), (True, False), (False, True)
        batched = b.add(ops.SpaceToBatch(x, block, margins))
        return [
            *(
                b.add(p(x, 3, 2, pad, 2, 1, Activation.RELU_N1_TO_1))
                for p in pools
                for pad in Padding
            ),
            *(b.add(pool(x, 2, 3, Padding.SAME, 1, 2)) for pool in pools),
            *(b.add(ops.ResizeBilinear(x, size, *pair)) for pair in flags),
            *(b.add(ops.ResizeNearestNeighbor(x, size, *pair)) for pair in (*flags, (True, True))),
            *(b.add(op(x, k)) for op in (ops.DepthToSpace, ops.SpaceToDepth) for k in (1, 2)),
            batched,
            b.add(ops.BatchToSpace(batched, block, margins)),
        ]

    check_export(build, random_array((2, 4, 6, 4)), open_axes=open_axes)


def test_signal_ops():
    def build(b, x, audio):
        spectrum = b.add(ops.Rfft2D(x, b.constant([2, 8])))
        spectrogram = b.add(ops.AudioSpectrogram(audio, 200, 100, magnitude_squared=True))
        return [
            spectrum,
            *(b.add(BUILTIN_OPS[name](spectrum)) for name in ("REAL", "IMAG", "COMPLEX_ABS")),
            spectrogram,
            b.add(ops.Mfcc(spectrogram, b.constant([16000]), filterbank_channel_count=20)),
        ]

    check_export(build, X, random_array((500, 2), low=-1, high=1))


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "float64", "complex64"]
)
def test_every_plain_type_that_a_kernel_runs(dtype):
    def build(b, x, y):
        c, pads = b.constant, b.constant([[0, 1], [1, 0], [0, 0]])
        families = (ops.Unary, [x]), (ops.Binary, [x, y]), (ops.Reduction, [x, c([1])])
        candidates = [
            *(
                cls.create(operands, {})
                for family, operands in families
                for cls in BUILTIN_OPS.values()
                if issubclass(cls, family) and cls is not ops.Cast
            ),
            ops.Cast(x, DType.FLOAT32),
            ops.ArgMax(x, c(1)),
            ops.Cumsum(x, c(1)),
            ops.Where(x),
            ops.TopK(x, c(2)),
            ops.Pad(x, pads),
            ops.MirrorPad(x, pads),
            ops.Tile(x, c([1, 2, 1])),
            ops.Concatenation([x, y]),
            ops.Pack([x, y]),
            ops.Unpack(x, 2),
            ops.Split(c(0), x, 2),
            ops.Gather(x, c([1], DType.INT16)),
            ops.GatherNd(x, c([[1]])),
            ops.Reverse(x, c([1])),
            ops.Transpose(x, c([1, 0, 2])),
            ops.Slice(x, c([0, 1, 0]), c([1, 1, 2])),
            ops.ScatterNd(c([[1], [0]]), x, c([3, 3, 4])),
            ops.MatrixDiag(x),
            ops.ReverseSequence(x, c([2, 3]), 1),
            ops.DynamicUpdateSlice(x, y, c([0, 0, 0])),
            ops.BroadcastTo(x, c([2, 2, 3, 4])),
            ops.SelectV2(c([True, False] * 2), x, y),
            ops.ResizeNearestNeighbor(b.reshape(x, [1, 2, 3, 4]), c([3, 2])),
            ops.DepthToSpace(b.reshape(x, [1, 2, 3, 4]), 2),
            ops.SpaceToBatch(x, c([3]), c([[0, 0]])),
        ]
        return [result for op in candidates if runs(type(op), x.type) for result in b.add_all(op)]

    check_export(build, random_array((2, 3, 4), dtype), random_array((2, 3, 4), dtype, 1, low=1))


def test_ops_that_have_no_builtin():
    def build(b, x):
        return [
            *(b.add(op(x)) for op in (ops.Erf, ops.Erfc, ops.Softplus)),
            b.add(ops.Complex(x, -x)),
            b.add(ops.FakeQuant(x, (-1.0, -2.0, 0.0), (1.0, 0.5, 3.0), 4, True, axis=1)),
            b.add(ops.FakeQuant(x, 0.0, 0.0)),
            b.cast(x, DType.FLOAT64) / 3,
        ]

    expected = evaluate(model := build_model(build, X), [X])
    assert_close(next(run_graph_def(export_graph_def(model), [[X]], len(expected))), expected)


def test_random_ops_keep_their_distributions():
    def build(b, logits):
        shape = b.constant([4000])
        draws = b.add(ops.Multinomial(logits, b.constant(4000), 1, 2))
        return [b.add(op(shape, 1, 2)) for op in (ops.RandomUniform, ops.RandomStandardNormal)] + [
            draws
        ]

    logits = np.log(np.array([[0.25, 0.75]], "float32"))
    first, second = run_graph_def(export_graph_def(build_model(build, logits)), [[logits]] * 2, 3)
    np.testing.assert_allclose([a.mean() for a in first], [0.5, 0, 0.75], atol=0.05)
    np.testing.assert_allclose(first[1].std(), 1, atol=0.05)
    assert not np.array_equal(first[0], second[0])
