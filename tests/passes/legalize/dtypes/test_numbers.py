"""Exactness and accuracy at the ends of each type."""

import itertools

import numpy as np
import pytest

from tests.support import build_model, op_counts, random_array
from tests.support.draws import Draw
from tests.support.kernels import check_built, check_legalized
from tests.support.stages import legalize_fully
from tucano import ops
from tucano.decompose.special_functions import APPROXIMATIONS
from tucano.ir import DType, TensorType, constant
from tucano.passes.legalize import legalize
from tucano.targets.litert import LiteRT


@pytest.mark.parametrize("dtype", [DType.INT64, DType.UINT64, DType.UINT32])
def test_division(dtype):
    d = Draw(dtype, extreme=True)
    x, y = d.array([50_000]), d.array([50_000])
    y[(y == 0) | (y == -1)] = 7
    x[::2] = (x // y * y + (np.arange(len(x)) % 3).astype(x.dtype) - 1)[::2]  # near multiples

    def build(b, x, y):
        return [x / y, x // y, x % y, *(x // c for c in (1, 3, 10, 2**31)), x / 6, x / 7]

    check_built(build, x, y)


def test_division_by_negative_constants():
    x = Draw(DType.INT64, extreme=True).array([1000])
    check_built(lambda b, x: [x // -3, x / -3, x // -10, x / -(2**63)], x)


def test_indices_are_divided_in_int32():
    def build(b, x):
        return b.add(ops.ArgMax(x, b.constant(1), DType.INT64)) // 6

    counts = op_counts(check_built(build, random_array((3, 50))))
    assert counts == {"ARG_MAX": 1, "CAST": 2, "FLOOR_DIV": 1}


def test_huge_indices_do_not_wrap_round():
    def build(b, x, bounds, ids):
        one = b.constant([1], DType.INT64)
        sliced = b.add(ops.StridedSlice(x, bounds[:1], bounds[1:], one))
        hot = b.add(ops.OneHot(ids, b.constant(3), b.constant(1), b.constant(0)))
        return sliced, hot, b.add(ops.UnsortedSegmentSum(x, -ids, b.constant(2)))

    bounds, ids = np.int64([-(2**63) + 2, 2**32 + 1]), np.int64([2**32 + 1, 0, 2**32 - 1, 2])
    check_built(build, random_array((4,)), bounds, ids)


def test_every_pair_of_types_casts():
    dtypes = [d for d in DType if d.kind in "biufc" and d.bits >= 8 and "float8" not in str(d)]
    dtypes.remove(DType.BFLOAT16)
    x = np.array([0, 1, 2, 100])
    for source in dtypes:
        check_built(
            lambda b, x: [b.cast(x, d) for d in dtypes if d is not x.dtype], x.astype(source.numpy)
        )


def test_uint64_casts_above_the_sign_bit():
    x = np.uint64([2**63, 2**64 - 2**40, 5, 2**63 + 2**41])

    def build(b, x, real):
        return b.cast(x, DType.FLOAT32), b.cast(x, DType.INT16), b.cast(real, DType.UINT64)

    check_built(build, x, x.astype(np.float32), relative=True, tolerance=1e-7)


@pytest.mark.parametrize("dtype", [DType.FLOAT16, DType.BFLOAT16, DType.FLOAT64])
def test_other_floats_are_computed_in_float32(dtype):
    def build(b, x):
        x = b.cast(x, dtype)
        count, y = b.while_loop(
            lambda i, _: i < 3, lambda i, y: [i + 1, b.tanh(y) + x], [b.constant(0), x]
        )
        (y,) = b.cond(count > 0, lambda: [b.exp(y)], lambda: [y * 2])
        return b.cast(b.sqrt(b.abs(y)), DType.FLOAT32)

    model = check_built(build, random_array((2, 3), low=0, high=1), tolerance=2.0**-6)
    assert "CAST" not in op_counts(model) or dtype is not DType.FLOAT64
    assert all("CAST" not in [op.name for op in graph] for graph in model.graphs()[1:])
    assert [note.kind for note in model.notes].count("notice") == 1


@pytest.mark.parametrize("dtype", [DType.FLOAT16, DType.BFLOAT16])
def test_a_cast_down_and_up_still_rounds(dtype):
    def build(b, x):
        narrow = b.cast(b.exp(x), dtype)
        unused = b.cast(b.exp(narrow), DType.BOOL)
        return unused, *(b.cast(y, DType.FLOAT32) for y in (narrow, b.stack([narrow, narrow])))

    check_built(build, random_array((2, 3), high=1), tolerance=1e-6)


def test_float16_weights_stay():
    def build(b, x):
        weights = b.add(ops.Dequantize(b.constant(random_array((4, 3), "float16"))))
        return b.add(ops.FullyConnected(x, weights))

    assert not legalize_fully(build_model(build, random_array((2, 3))))


def test_quantized_dtypes_are_their_storage():
    def build(b, x, real):
        return b.concat([x, b.cast(real, DType.QUINT8), b.constant([9], DType.QUINT8)])

    model = build_model(build, TensorType(DType.QUINT8, (2,)), np.float32([200]))
    check_legalized(model, [np.uint8([1, 255]), np.float32([200])])


def test_spectrum_stays_two_ops():
    def build(b, x):
        return b.add(ops.ComplexAbs(b.add(ops.Rfft2D(x, b.constant([1, 8])))))

    assert op_counts(check_built(build, random_array((1, 8)))) == {"RFFT2D": 1, "COMPLEX_ABS": 1}


def test_complex_numbers_stay_apart_between_ops():
    def build(b, x, y):
        z = b.add(ops.Complex(x, y))
        return b.add(ops.Imag(b.transpose(z * z + b.cast(x, z.dtype) / z, [1, 0])))

    counts = op_counts(check_built(build, random_array((2, 3)), random_array((3,))))
    assert not {"BITCAST", "REAL", "IMAG", "CAST"} & set(counts)


def test_complex_loop_variables():
    def build(b, z):
        return b.while_loop(lambda i, _: i < 3, lambda i, w: [i + 1, w * w + z], [b.constant(0), z])

    check_built(build, random_array((4,), "complex64", low=-1, high=1), open_axes=[0])


def test_complex_division_does_not_overflow():
    z = np.complex64([1e30 + 2e30j, 1e-30 - 1e-31j, 3 + 0j])
    check_built(lambda b, z, w: [z / w, b.log(z)], z, z * (1 + 2j), relative=True, tolerance=1e-5)


@pytest.mark.parametrize("kind", [ops.Erf, ops.Erfc, ops.Softplus])
def test_special_functions_keep_their_stated_error(kind):
    tails = np.outer([-1, 1], 10.0 ** np.linspace(-29, 38, 2000)).ravel()
    x = np.concatenate([np.linspace(-20, 20, 200_001), np.linspace(-100, 100, 2001), tails])
    x = x.astype(np.float32)
    exact = kind(constant(x)).evaluate(x.astype(np.float64)).astype(np.float32)
    error = float(APPROXIMATIONS[kind.__name__].split()[0])
    check_built(lambda b, x: b.add(kind(x)), x, tolerance=error, relative=True, expected=[exact])


def test_special_functions_at_infinity():
    x = np.float32([np.inf, -np.inf, np.nan])
    check_built(lambda b, x: [b.add(ops.Erf(x)), b.add(ops.Erfc(x))], x)


def test_mish_is_short():
    x = np.linspace(-100, 100, 20001, dtype=np.float32)
    model = check_built(lambda b, x: b.tanh(b.add(ops.Softplus(x))), x, tolerance=4e-7)
    assert op_counts(model).total() == 6


@pytest.mark.parametrize(
    ("narrow", "ranges"),
    itertools.product(
        [False, True],
        [
            {"min": -1.3, "max": 3.0},
            {"min": 0.0, "max": 0.0},
            {"min": (-1.0, 0.5, -3.0), "max": (2.0, 3.0, -1.0), "axis": 1},
        ],
    ),
)
def test_fake_quant(narrow, ranges):
    x = random_array((4, 3, 5))

    def build(b, x):
        weights = b.constant(random_array((2, 3, 1)))
        return [b.add(ops.FakeQuant(y, narrow_range=narrow, **ranges)) for y in (x, weights)]

    early = build_model(build, x)
    assert not legalize(early, LiteRT())
    builtin = not narrow and ranges["max"] == 3.0
    assert op_counts(check_built(build, x))["FAKE_QUANT"] == builtin
