"""Each op's inferred types, its values and its declared kernel, against the interpreter."""

import numpy as np
import pytest

from tests.support import assert_close, evaluate
from tests.support.kernels import fewer_seeds, run_kernels, tolerance_of
from tests.support.op_samples import SAMPLES, draw, usual_dtype
from tests.support.stages import as_stored
from tucano import ops
from tucano.ir import BUILTIN_OPS, CUSTOM_OPS, DType
from tucano.passes.legalize import legalize
from tucano.targets.kernels import kernel_for
from tucano.targets.litert import LiteRT

KINDS = [kind for kind in SAMPLES if kernel_for(kind)]
# int16 kernels interpolate in tables of 512 entries, which is worst where EXP saturates. The
# bilinear one keeps 10 bits of each of two coordinates.
_INT16_STEPS = {ops.Exp: 64, ops.ResizeBilinear: 256}
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)


def _is_plain(op):
    """Whether the kernel is meant to take the op as it is. The others are `legalize`'s."""
    match op:
        case ops.Transpose() | ops.Padder():
            return op.x.rank > 0
        case ops.Gather():
            return op.x.dtype is not DType.STRING or op.x.rank == 1
        case ops.Reverse():
            return op.axes.shape == (1,)
        case ops.SegmentSum():
            return len(set(op.ids.ints)) == op.ids.ints[-1] + 1
        case ops.BatchShuffle():
            return op.x.rank - 2 == op.block_shape.shape[0] <= 2
        case ops.BidirectionalSequenceLstm():
            return op.time_major or not op.merge_outputs
    return not isinstance(op, ops.StridedSlice) or 0 not in op.output.shape


def _draws(kind, dtype, count, **options):
    draws = (draw(kind, dtype, seed, **options) for seed in range(40 * count))
    plain = (d for d in draws if _is_plain(d.op))
    return [next(plain) for _ in range(count)]


def _check(d):
    expected = evaluate(d.model, d.arrays)
    for outputs in run_kernels(d.model, d.arrays):
        assert_close(outputs, expected, tolerance_of(d.dtype))


@each_kind
def test_values_and_types(kind):
    for open_sizes in False, True:
        for d in _draws(kind, usual_dtype(kind), len(fewer_seeds(2)), open_sizes=open_sizes):
            _check(d)


@each_kind
def test_declared_types_run(kind):
    for dtype in kernel_for(kind).plain:
        for d in _draws(kind, dtype, len(fewer_seeds(6)), extreme=kind is not ops.Pow):
            _check(d)


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if kernel_for(kind).max_rank], ids=lambda kind: kind.__name__
)
def test_declared_rank_runs(kind):
    for d in _draws(kind, usual_dtype(kind), len(fewer_seeds(3)), rank=kernel_for(kind).max_rank):
        _check(d)


@pytest.mark.parametrize(
    "kind",
    # Integer cells need scales for their inner tensors, which only the quantizer has.
    [kind for kind in KINDS if kernel_for(kind).quantized and not issubclass(kind, ops.Cell)],
    ids=lambda kind: kind.__name__,
)
def test_declared_quantized_types_run(kind):
    for dtype in kernel_for(kind).quantized:
        for d in _draws(kind, dtype, len(fewer_seeds(3)), quantized=True):
            expected = evaluate(d.model, d.arrays)
            steps = 1 if dtype.bits == 8 else _INT16_STEPS.get(kind, 16)
            for outputs in run_kernels(d.model, d.arrays):
                for value, got, want in zip(d.op.outputs, outputs, expected, strict=True):
                    if value.type.quantization is None:
                        assert_close([got], [want])
                    else:
                        assert got.shape == want.shape
                        assert np.abs(got.astype(int) - want).max(initial=0) <= steps, dtype


@each_kind
def test_what_runs_in_a_tflite_stays(kind):
    for dtype in kernel_for(kind).plain:
        (d,) = _draws(kind, dtype, 1)
        # The last steps work round the GPU and CompiledModel, and have tests of their own.
        assert not legalize(as_stored(d.model), LiteRT()), dtype


def test_every_op_with_a_kernel_has_a_sample():
    kinds = {kind for kind in (*BUILTIN_OPS.values(), *CUSTOM_OPS.values()) if kernel_for(kind)}
    assert kinds - set(SAMPLES) == {ops.Multinomial}
