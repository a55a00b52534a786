import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.lowering import check, open_axes, raw, shapes

SPECIAL = np.float32([0, -0.0, 1, -1, 0.5, 2.5, -1.5, 1e-30, 3e38, np.inf, -np.inf, np.nan])


@given(shapes(0), open_axes)
def test_unary(shape, axes):
    functions = [
        *(tf.abs, tf.math.ceil, tf.cos, tf.nn.elu, tf.exp, tf.floor, tf.negative, tf.nn.relu),
        *(tf.nn.relu6, tf.sigmoid, tf.sign, tf.sin, tf.square, tf.tanh, tf.round, tf.math.rint),
        *(tf.nn.selu, tf.nn.softsign, tf.math.softplus, tf.math.erf, tf.math.erfc, tf.nn.l2_loss),
        *(tf.zeros_like, lambda x: raw.OnesLike(x=x), lambda x: tf.nn.leaky_relu(x, 1.5)),
        lambda x: raw.Bucketize(input=x, boundaries=[-1.0, 0.0, 2.5]),
        lambda x: raw.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=2.0),
    ]
    positive = [tf.math.log, tf.sqrt, tf.math.rsqrt, tf.math.reciprocal, lambda x: raw.Inv(x=x)]
    check(
        lambda x, y: [f(x) for f in functions] + [f(y) for f in positive],
        random_array(shape),
        random_array(shape, low=0.1),
        open_axes=axes,
    )


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
@given(shapes(0, 5), st.data(), open_axes)
def test_binary(dtype, shape, data, axes):
    other = [data.draw(st.sampled_from([1, n])) for n in shape[data.draw(st.integers(0, 5)) :]]
    names = "Add AddV2 Sub Mul Div TruncateDiv FloorDiv FloorMod Maximum Minimum SquaredDifference"
    names += " Less LessEqual Greater GreaterEqual Equal NotEqual"
    y = random_array(other, dtype, seed=1)
    check(
        lambda x, y: [getattr(raw, name)(x=x, y=y) for name in names.split()],
        random_array(shape, dtype),
        np.where(y == 0, 3, y).astype(dtype),
        open_axes=axes,
    )


def test_functions_of_two_floats():
    x, y = np.float32([-2, 0, 3, 0.5, -1]), np.float32([3, 2, 0.5, -1, -2])
    check(lambda x, y: [tf.pow(x, y), tf.atan2(x, y), tf.realdiv(x, y)], x, y)


def test_predicates_at_the_extremes():
    check(lambda x: [tf.math.is_nan(x), tf.math.is_inf(x), tf.math.is_finite(x)], SPECIAL)


def test_a_zero_hides_what_the_other_operand_would_give():
    def guarded(zero, x):
        return [
            tf.math.divide_no_nan(x, zero),
            tf.math.multiply_no_nan(x, zero),
            tf.math.xdivy(zero, x),
            tf.math.xlogy(zero, x),
            tf.math.xlog1py(zero, x),
        ]

    check(guarded, np.zeros_like(SPECIAL), SPECIAL)
    check(guarded, random_array([20], low=0.5), random_array([20], seed=1, low=0.1))


def test_selu_is_accurate_near_zero_and_far_from_it():
    x = np.float32([-100, -1e-3, -1e-10, 0, 1e-20, 100, 1e30])
    exact = 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(-np.abs(x)))
    check(tf.nn.selu, x, reference=lambda x: tf.constant(exact, tf.float32), relative=True)


def test_gradients():
    def gradients(y, dy):
        by_result = raw.SigmoidGrad, raw.TanhGrad, raw.SqrtGrad, raw.RsqrtGrad
        return [f(y=y, dy=dy) for f in by_result] + [raw.SeluGrad(gradients=dy, outputs=y)]

    y = random_array([3, 7])
    check(gradients, y, random_array([3, 7], seed=1))
    check(lambda y: raw.SeluGrad(gradients=y + 1, outputs=y), np.float32([0, -1, 1]))


@given(shapes(1, 5), open_axes, st.sampled_from(["float32", "int64", "bool"]))
def test_select(shape, axes, dtype):
    def select(whole, x, y):
        rows = tf.reshape(whole, [shape[0], -1])[:, 0]
        constant_rows = np.arange(shape[0]) % 2 == 0
        return [raw.Select(condition=c, x=x, y=y) for c in (whole, rows, rows[0])] + [
            raw.Select(condition=constant_rows, x=x, y=np.zeros(shape, dtype)),
            tf.where(whole[:1], x, y[..., :1]),
            tf.where(whole),
        ]

    operands = random_array(shape, dtype), random_array(shape, dtype, seed=1)
    check(select, random_array(shape, bool), *operands, open_axes=axes)


def test_sums_of_several():
    def sums(x, y, z):
        lists = [x], [x, y], [x, y, z, x]
        accumulated = raw.AccumulateNV2(inputs=[x, y, z], shape=x.shape)
        return [*(raw.AddN(inputs=xs) for xs in lists), accumulated]

    check(sums, *(random_array([2, 3], seed=seed) for seed in range(3)))


def test_casts():
    types = tf.int32, tf.int64, tf.uint8, tf.int8, tf.int16, tf.bool, tf.complex64, tf.float32
    check(lambda x: [tf.cast(x, dtype) for dtype in types], random_array([9], low=0, high=100))
    check(
        lambda x: [tf.bitcast(x, dtype) for dtype in (tf.int32, tf.uint8, tf.int64, tf.float32)],
        random_array([3, 2]),
    )


def test_complex_numbers():
    def function(x, y):
        z = tf.complex(x, y)
        w = tf.math.conj(z)
        difference = tf.math.squared_difference(z, w * w)
        return [z, w, tf.abs(z), tf.math.real(w), tf.math.imag(w), difference]

    check(function, random_array([2, 3]), random_array([2, 3], seed=1))


def test_truth_and_equality():
    def function(x, text):
        truths = x, x[0], x[1], x[:0], text[0], text[1]
        return [raw.ToBool(input=value) for value in truths] + [
            raw.Equal(x=x, y=x[:2], incompatible_shape_error=False),
            raw.NotEqual(x=x, y=x[:2], incompatible_shape_error=False),
            tf.equal(text, "a"),
        ]

    check(function, np.float32([0, 2, 3]), np.array([b"", b"a"], object))


def test_infinities_that_the_kernels_clamp_are_still_seen():
    def function(x):
        masked = x + np.float32([0, 0, np.finfo("f4").min, 0])
        tested = 1 / x, x / x, tf.math.log(x) * 10, masked
        return [test(y) for y in tested for test in (tf.math.is_inf, tf.math.is_finite)]

    check(function, np.float32([0, 1e-30, 2, 3e37]))


@pytest.mark.parametrize("op", ["Sigmoid", "Tanh", "Sqrt", "Rsqrt", "Reciprocal"])
def test_only_some_gradients_conjugate(op):
    y, dy = (random_array((5,), "complex64", seed) for seed in (0, 1))
    check(lambda y, dy: getattr(raw, f"{op}Grad")(y=y, dy=dy), y, dy)
