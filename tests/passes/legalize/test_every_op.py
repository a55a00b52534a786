"""Every op class, in the types and ranks that its kernel lacks."""

import pytest

from tests.support import assert_close, evaluate, random_array, to_tflite
from tests.support.kernels import SEEDS, check_legalized, fewer_seeds, tolerance_of
from tests.support.lite import interpreter, invoke
from tests.support.op_samples import SAMPLES, draw, usual_dtype
from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType
from tucano.rewrite.operands import SUMS
from tucano.targets.kernels import kernel_for

FLOATS = [DType.FLOAT16, DType.FLOAT64]
INTEGERS = [dtype for dtype in DType if dtype.is_integer and dtype.bits >= 8]
_ARITHMETIC = (
    ops.Mover, *SUMS, ops.Mul, ops.Div, ops.Pow, ops.Square, ops.SquaredDifference, ops.Sign,
    ops.Equal, ops.NotEqual, ops.ReduceProd, ops.Mean, ops.Where, ops.ShapeOf, ops.Cast,
    ops.BatchMatMul, ops.FullyConnected, ops.Conv2D, ops.DepthwiseConv2D,
)  # fmt: skip
_ORDERED = (
    ops.Abs, ops.Clamp, ops.Prelu, ops.Extremum, ops.Comparison, ops.FloorDiv, ops.FloorMod,
    ops.ReduceMax, ops.ReduceMin, ops.ArgReduction, ops.TopK, ops.Unique, ops.UnsortedSegment,
    ops.MaxPool2D, ops.Round, ops.Floor, ops.Ceil, ops.BitwiseXor, ops.RightShift,
)  # fmt: skip
_ANALYTIC = ops.Exp, ops.Log, ops.Sqrt, ops.Rsqrt, ops.Sin, ops.Cos, ops.Tanh, ops.Logistic


def each(kinds=object):
    chosen = [kind for kind in SAMPLES if issubclass(kind, kinds)]
    return pytest.mark.parametrize("kind", chosen, ids=lambda kind: kind.__name__)


def _check(kind, dtypes, **options):
    """Each dtype has other seeds, and other operands that are constant or open."""
    for number, dtype in enumerate(dtypes):
        for seed in (number + offset for offset in fewer_seeds(6)):
            varied = {"computed": seed % 3 == 2, "open_sizes": seed % 4 == 1}
            d = draw(kind, dtype, seed, **varied | options)
            try:
                check_legalized(d.model, d.arrays, tolerance_of(dtype))
            except BaseException as error:
                error.add_note(f"{dtype}, seed {seed}")
                raise


def _lacking(kind, dtypes):
    return [
        dtype for dtype in dtypes if not kernel_for(kind) or dtype not in kernel_for(kind).plain
    ]


@each()
def test_floats(kind):
    if kernel_for(kind) and DType.FLOAT32 not in kernel_for(kind).plain:
        with pytest.raises(UnsupportedError, match="no kernel runs it on float32"):
            d = draw(kind, DType.FLOAT32, rank=1)
            check_legalized(d.model, d.arrays, expected=[])
    else:
        # What an empty segment holds is the one float64 that float32 cannot come near.
        extremes = kind in (ops.UnsortedSegmentMax, ops.UnsortedSegmentMin)
        _check(kind, FLOATS[:1] if extremes else FLOATS)


@each((*_ARITHMETIC, *_ORDERED))
def test_integers_over_their_whole_range(kind):
    _check(kind, _lacking(kind, INTEGERS), extreme=True)


@each((ops.Mover, ops.Extremum, ops.ReduceMax, ops.ReduceMin, ops.TopK, ops.Unique, ops.ZerosLike))
def test_bools(kind):
    _check(kind, [DType.BOOL])


@each((*_ARITHMETIC, *_ANALYTIC, ops.FromComplex))
def test_complex_numbers(kind):
    _check(kind, [DType.COMPLEX64, DType.COMPLEX128])


@each((
    ops.Transpose, ops.BroadcastTo, ops.Unpack, ops.Split, ops.SplitV, ops.Reverse, ops.MirrorPad,
    ops.ReverseSequence, ops.Gather, ops.BlockShuffle, ops.BatchToSpace, ops.Unique, ops.ZerosLike,
))  # fmt: skip
def test_strings(kind):
    _check(kind, [DType.STRING] * 3)


_SHAPED = (
    ops.Mover, ops.Binary, ops.Reduction, ops.ArgReduction, ops.Cumsum, ops.TopK, ops.Normalization,
    ops.FullyConnected, ops.BatchMatMul, ops.ScatterNd, ops.SegmentSum, ops.UnsortedSegment,
)  # fmt: skip


@each(_SHAPED)
@pytest.mark.parametrize("rank", [0, 5, 7, 9])
def test_ranks(kind, rank):
    # Above the kernel's rank, the axes have to be known.
    known = {"computed": False} if rank == 9 and kind in (ops.Transpose, ops.Reverse) else {}
    _check(kind, [usual_dtype(kind)] * (1 if rank < 7 else 3), rank=rank, **known)


@each((*_SHAPED, ops.TransposedConvolution, ops.Resize, ops.Rfft2D, ops.Suppression))
def test_wide_indices(kind):
    for computed in False, True:
        _check(kind, [usual_dtype(kind)], indices=DType.INT64, computed=computed)


@each((*_SHAPED, ops.Convolution, ops.Pool, ops.Resize))
def test_empty_tensors(kind):
    _check(kind, [usual_dtype(kind)] * 2, empty=True, open_sizes=False)


@each((ops.Affine, ops.BatchMatMul, ops.Prelu))
@pytest.mark.parametrize("xnnpack", [False, True])
def test_weights_that_change_between_calls(kind, xnnpack):
    for seed in SEEDS:
        d = draw(kind, DType.FLOAT32, seed, computed=True)
        lite = interpreter(to_tflite(check_legalized(d.model, d.arrays)), xnnpack)
        others = [random_array(a.shape) if a.dtype.kind == "f" else a for a in d.arrays]
        for arrays in d.arrays, others:
            assert_close(invoke(lite, arrays), evaluate(d.model, arrays))
