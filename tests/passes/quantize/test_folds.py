"""No rewrite of a float model may cost it accuracy when it is quantized afterwards."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tucano
from tests.support import lite_ops, run_tflite
from tests.support.networks import bias, dense, tflite_of, weights
from tucano import ops
from tucano.ir import DType
from tucano.ops import Padding

N = 64
ROWS, IMAGE = (48, N), (1, 7, 7, N)
# A fold may cost 4 dB by the error model, which is an estimate.
MOST_LOSS = 6
# Float16 gives 74 dB, and no fold may take it under this. More is of use to no scheme.
ENOUGH = 60

LAYERS = {
    "dense": (ROWS, lambda b, x: dense(b, x, N)),
    "product": (ROWS, lambda b, x: b.add(ops.BatchMatMul(x, weights(b, N, N)))),
    "conv": (
        IMAGE,
        lambda b, x: b.add(ops.Conv2D(x, weights(b, N, 2, 2, N), bias(b, N), Padding.VALID)),
    ),
    "depthwise": (
        IMAGE,
        lambda b, x: b.add(
            ops.DepthwiseConv2D(x, weights(b, 1, 4, 4, N) * 8, bias(b, N), Padding.VALID)
        ),
    ),
    "transposed": (
        IMAGE,
        lambda b, x: b.add(
            ops.TransposeConv(
                b.vector([1, 14, 14, N]), weights(b, N, 2, 2, N), x, None, Padding.SAME, 2, 2
            )
        ),
    ),
}
WEIGHTS_ONLY = [
    {"quantize": "float16"},
    {"quantize": "dynamic"},
    {"quantize": "dynamic", "per_channel": False},
]
INTEGER = [
    {"quantize": "int8"},
    {"quantize": "int8", "per_channel": False, "integer_only": True},
    {"quantize": "int16x8"},
    {"quantize": "int16x8", "per_channel": False},
    {"quantize": "uint8", "io_type": "float32"},
]


def name_of(options):
    return options["quantize"] + ("" if options.get("per_channel", True) else "-per-tensor")


def normal(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def scale_and_shift(size=1.0, spread=1.0, offset=0.0, seed=0):
    rng = np.random.default_rng(seed)
    scale = size * rng.permutation(np.geomspace(1, 1 / spread, N))
    return np.float32(scale), np.float32(offset * rng.uniform(-1, 1, N))


steps = st.builds(
    scale_and_shift,
    st.sampled_from([1, 1 / 255, 1e-4, 1e-7, 300, 1e6]),
    st.sampled_from([1, 1.3, 2, 3, 6, 50, 1e4]),
    st.sampled_from([0, 0.5, 1.5, 4, 20, 200]),
    st.integers(0, 9),
)
mild_steps = st.builds(
    scale_and_shift,
    st.sampled_from([1, 0.1, 30]),
    st.sampled_from([1, 1.5, 2]),
    st.sampled_from([0, 1, 2]),
)
layers = st.sampled_from(list(LAYERS))


def signal_to_noise(source, data, x):
    """Each channel counts against its own spread, so that no large one hides the others."""
    wanted, got = (np.float64(run_tflite(m, [x], xnnpack=True)[0]) for m in (source, data))
    wanted, got = (y.reshape(-1, y.shape[-1]) for y in (wanted, got))
    varies = wanted.var(0) > 0
    noise = np.square(got - wanted).mean(0)[varies] / wanted.var(0)[varies]
    return -10 * np.log10(noise.mean() + 1e-12)


def quantized(source, x, options, **more):
    calibration = None if options["quantize"] in ("float16", "dynamic") else [x]
    return tucano.convert(source, calibration=calibration, **options, **more).data


def check_harmless(function, x, schemes):
    x = np.float32(x)
    source = tflite_of(function, x)
    optimized = tucano.convert(source).data
    for options in schemes:
        after, before = (
            signal_to_noise(source, quantized(model, x, options, optimize=optimize), x)
            for model, optimize in ((optimized, True), (source, False))
        )
        assert after > min(before - MOST_LOSS, ENOUGH), (options, after, before)


def applied(x, chain):
    for scale, shift in chain:
        x = x * scale + shift if shift.any() else x * scale
    return x


def undone(z, chain):
    for scale, shift in reversed(chain):
        z = (z - shift) / scale
    return z


def check_before_layer(kind, chain, schemes):
    shape, layer = LAYERS[kind]
    check_harmless(lambda b, x: layer(b, applied(x, chain)), undone(normal(shape), chain), schemes)


def check_after_layer(kind, chain, schemes):
    shape, layer = LAYERS[kind]
    # A shift far beyond the signal would leave nothing of it in float32 either.
    chain = [(scale, shift * scale) for scale, shift in chain]
    check_harmless(lambda b, x: applied(layer(b, x), chain), normal(shape), schemes)


@settings(max_examples=25)
@given(layers, steps)
def test_arithmetic_before_a_layer(kind, step):
    check_before_layer(kind, [step], WEIGHTS_ONLY)


@settings(max_examples=25)
@given(layers, steps)
@example("dense", scale_and_shift(1 / 255, offset=200))
def test_arithmetic_after_a_layer(kind, step):
    check_after_layer(kind, [step], WEIGHTS_ONLY)


@settings(max_examples=25)
@given(st.lists(mild_steps, min_size=2, max_size=5))
@example([scale_and_shift(spread=2)] * 5)
def test_small_folds_do_not_add_up(chain):
    check_before_layer("dense", chain, WEIGHTS_ONLY)


@pytest.mark.parametrize("length", [3, 4, 5])
@pytest.mark.parametrize("offsets", [(2, 2, 2, 2, 2), (0, 1, 0, 0, 0), (0, 0, 2, 0, 1)])
def test_a_shift_that_later_factors_amplify_is_not_regrouped(length, offsets):
    chain = [scale_and_shift(30, 1.5, offset, seed) for seed, offset in enumerate(offsets[:length])]
    x = np.float32(undone(normal(ROWS), chain))
    source = tflite_of(lambda b, x: dense(b, applied(x, chain), N), x)
    assert signal_to_noise(source, tucano.convert(source).data, x) > 90


@pytest.mark.parametrize("options", INTEGER, ids=name_of)
@settings(max_examples=2)
@given(check=st.sampled_from([check_before_layer, check_after_layer]), kind=layers, step=steps)
@example(check=check_after_layer, kind="dense", step=scale_and_shift(spread=50))
def test_arithmetic_around_an_integer_layer(options, check, kind, step):
    check(kind, [step], [options])


@pytest.mark.parametrize("size", [1e-3, 1])
def test_a_mean_stays_large_for_small_weights(size):
    """Once the factor is folded, nothing would show that 0.5 is fifty deviations."""

    def model(b, x):
        z = (x - 0.5) * 100
        large, other = weights(b, N, N), weights(b, N, N, seed=1) * size
        return b.concat([b.add(ops.FullyConnected(z, w)) for w in (large, other)], 1)

    check_harmless(model, normal(ROWS) / 100 + 0.5, WEIGHTS_ONLY)


@given(st.floats(-8, 8))
def test_the_scale_of_attention_scores(exponent):
    def model(b, x):
        return b.matmul(dense(b, x, N), x, adj_y=True) * 10**exponent

    check_harmless(model, normal(ROWS), WEIGHTS_ONLY)


@settings(max_examples=10)
@given(steps)
def test_the_gamma_and_beta_of_a_layer_norm(step):
    gamma, beta = step[0], step[0] * step[1]

    def model(b, x):
        mean = b.mean(x, [1], keep_dims=True)
        scale = b.rsqrt(b.mean(b.square(x - mean), [1], keep_dims=True) + 1e-6) * gamma
        return b.add(ops.FullyConnected(x * scale + (beta - mean * scale), weights(b, N, N)))

    check_harmless(model, normal(ROWS), WEIGHTS_ONLY)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("options", INTEGER[2:], ids=name_of)
def test_a_mask_in_a_bias_leaves_the_other_channels_alone(options, layers):
    def model(b, x):
        y = dense(b, x, N) if layers == 1 else dense(b, x, N) + dense(b, x, N, seed=5)
        return b.add(ops.Logistic(y + np.float32([0] * (N - 4) + [-1e9] * 4)))

    x = np.float32(normal(ROWS))
    source = tflite_of(model, x)
    assert signal_to_noise(source, quantized(source, x, options), x) > 28


@pytest.mark.parametrize(
    "step", [scale_and_shift(spread=1e4), scale_and_shift(offset=200), scale_and_shift(1e-8)]
)
def test_raw_features_are_normalized_before_they_are_rounded(step):
    def model(b, x):
        return dense(b, applied(b.reshape(x, ROWS), [step]), N)

    x = np.float32(undone(normal(ROWS), [step])).reshape(1, -1)
    source = tflite_of(model, x)
    assert signal_to_noise(source, quantized(source, x, {"quantize": "int8"}), x) > 33
    assert signal_to_noise(source, quantized(source, x, {"quantize": "float16"}), x) > 68


@pytest.mark.parametrize(
    "pool",
    [
        lambda b, y, kept: b.max(b.select(kept, y, -1e9), [1]),
        lambda b, y, kept: b.min(b.select(kept, y, 3e38), [1]),
        lambda b, y, kept: b.max(y + b.select(kept, b.constant(0.0), -1e9), [1]),
    ],
)
def test_a_mask_does_not_ruin_a_pooled_extreme(pool):
    def model(b, x):
        return pool(
            b, b.reshape(dense(b, x, 4 * N), [-1, 4, N]), b.constant(np.tri(4, 1, -2, bool))
        )

    x = np.float32(normal(ROWS))
    source = tflite_of(model, x)
    assert signal_to_noise(source, quantized(source, x, {"quantize": "int8"}), x) > 28


def test_an_empty_segment_does_not_ruin_what_a_relu_keeps():
    def model(b, x):
        ids = b.cast(x[:, 0] > 0, DType.INT32)
        largest = b.add(ops.UnsortedSegmentMax(dense(b, x, N), ids, b.constant(3)))
        return dense(b, b.relu(largest), N)

    x = np.float32(normal(ROWS))
    source = tflite_of(model, x)
    data, (wanted,) = quantized(source, x, {"quantize": "int8"}), run_tflite(source, [x])
    for xnnpack in False, True:
        assert (
            np.abs(run_tflite(data, [x], xnnpack)[0] - wanted).max() < 0.02 * np.abs(wanted).max()
        )


def test_pixels_are_rescaled_on_integers():
    def model(b, x):
        return b.add(ops.Conv2D(x / 127.5 - 1, weights(b, 4, 3, 3, N), bias(b, 4), Padding.SAME))

    x = np.float32(np.random.default_rng(0).uniform(0, 255, IMAGE))
    result = tucano.convert(tflite_of(model, x), quantize="int8", calibration=[x])
    assert not [notice for notice in result.notices if "in float" in notice]


@pytest.mark.parametrize("options", WEIGHTS_ONLY, ids=name_of)
def test_weights_that_came_tiny_keep_their_digits(options):
    x = np.float32(normal(ROWS))
    source = tflite_of(lambda b, x: b.add(ops.FullyConnected(x, weights(b, N, N) * 1e-8)), x)
    assert signal_to_noise(source, quantized(source, x, options), x) > 40


def test_even_weights_take_one_scale_with_no_further_op():
    x = np.float32(normal(ROWS))
    source = tflite_of(lambda b, x: dense(b, x, N), x)
    assert lite_ops(quantized(source, x, WEIGHTS_ONLY[2])) == {"FULLY_CONNECTED": 1}


@pytest.mark.parametrize(("release", "count"), [("2.3", 1), ("2.7", 3)])
def test_scales_come_out_of_int16_weights_where_the_release_can_add(release, count):
    x, scale = np.float32(normal(ROWS)), scale_and_shift(spread=50)[0]
    source = tflite_of(lambda b, x: dense(b, x, N) * scale, x)
    options = {"quantize": "int16x8", "integer_only": True, "io_type": "int16"}
    assert lite_ops(quantized(source, x, options, target_runtime=release)).total() == count


@pytest.mark.parametrize("offset", [0.9, 300])
def test_a_normalization_over_two_axes_keeps_its_digits_in_float16(offset):
    mean = np.float32(offset * np.random.default_rng(1).uniform(-1, 1, ROWS))
    scale = np.float32(np.geomspace(1e-7, 1e3, mean.size).reshape(ROWS))
    x = np.float32(normal(ROWS) / scale + mean)
    source = tflite_of(lambda b, x: dense(b, (x - mean) * scale, N), x)
    assert signal_to_noise(source, quantized(source, x, {"quantize": "float16"}), x) > 68


def test_the_report_says_why_a_normalization_stays(tmp_path):
    step = scale_and_shift(spread=100)
    source = tflite_of(lambda b, x: dense(b, applied(x, [step]), N), np.float32(normal(ROWS)))
    tucano.convert(source, report=tmp_path / "report.html")
    assert "would cost accuracy if it is quantized" in (tmp_path / "report.html").read_text()
