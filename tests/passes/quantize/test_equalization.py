"""Gains for each channel, through every op that can carry them and in every precision."""

import numpy as np
import pytest

import tucano
from tests.passes.quantize.test_schemes import IMAGE, samples
from tests.support import lite_ops, networks, run_tflite
from tests.support.lite import interpreter
from tests.support.networks import named, tflite_of
from tucano import ops

NONE, RELU, RELU6 = ops.Activation.NONE, ops.Activation.RELU, ops.Activation.RELU6
SIZES = np.geomspace(2, 2 / 40, 8, dtype=np.float32)


def uneven(b, x, activation=NONE, seed=1):
    """Eight channels whose sizes are forty times apart."""
    kernel = networks.weights(b, 8, 3, 3, 3, seed=seed).array * SIZES.reshape(-1, 1, 1, 1)
    layer = ops.Conv2D(x, b.constant(kernel), b.constant(0 * SIZES), ops.Padding.SAME)
    return named(b, f"uneven{seed}", layer.replaced(activation=activation))


def evened(b, x, sizes=SIZES):
    kernel = b.constant((1 / sizes).reshape(1, 1, 1, -1))
    return b.add(ops.DepthwiseConv2D(x, kernel, b.constant(0 * sizes)))


def hard_swish(b, x):
    return evened(b, named(b, "gate", ops.HardSwish(uneven(b, x))))


def swish(b, x):
    y = uneven(b, x)
    return evened(b, named(b, "product", ops.Mul(named(b, "gate", ops.Logistic(y)), y)))


def relu6(b, x):
    return evened(b, uneven(b, x * 4, RELU6))


def squeeze_excite(b, x):
    y = b.add(ops.HardSwish(uneven(b, x)))
    scores = networks.dense(b, b.mean(y, [1, 2], keep_dims=True), 8)
    return evened(b, b.sigmoid(scores) * y)


def residual(b, x):
    return evened(b, b.add(ops.Add(uneven(b, x), uneven(b, x, seed=2), RELU)))


def split_and_joined(b, x):
    first, second = b.split(b.add(ops.HardSwish(uneven(b, x))), 2, 3)
    joined = b.concat([second, uneven(b, x, RELU, seed=2), first], 3)
    return evened(b, joined, np.concatenate([SIZES[4:], SIZES, SIZES[:4]]))


def sequence(b, x):
    rows = b.add(ops.HardSwish(b.reshape(uneven(b, x), [1, 64, 8])))
    return evened(b, b.reshape(rows, [1, 8, 8, 8]))


def converted(function, **options):
    source = tflite_of(function, samples()[0])
    options = {"quantize": "int8", "calibration": samples(), "min_snr": None} | options
    return source, tucano.convert(source, **options)


def worst_channel(source, result):
    """In dB, on both kernel sets and on inputs that calibration has not seen."""
    held_out = samples(IMAGE, 4, seed=1000)
    wanted = np.concatenate([run_tflite(source, [x])[0] for x in held_out])
    ratios = []
    for xnnpack in False, True:
        got = np.concatenate([run_tflite(result.data, [x], xnnpack)[0] for x in held_out])
        signal, noise = (np.square(y).sum((0, 1, 2)) for y in (wanted, wanted - got))
        ratios.append(10 * np.log10(signal / noise).min())
    return min(ratios)


@pytest.mark.parametrize(
    "function",
    [
        swish,
        squeeze_excite,
        split_and_joined,
        *(
            pytest.param(each, marks=pytest.mark.thorough)
            for each in (hard_swish, relu6, residual, sequence)
        ),
    ],
)
def test_narrow_channels_keep_their_bits(function):
    source, result = converted(function, calibration=samples(count=64))
    assert "equalized" in result.quantization.method
    assert worst_channel(source, result) > 26


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("function", "name"),
    [(hard_swish, "gate"), (hard_swish, "uneven1"), (hard_swish, "out0"), (swish, "gate")],
)
def test_ops_in_float_carry_the_gains(function, name):
    assert worst_channel(*converted(function, keep_float=[name])) > 26


def test_xnnpack_takes_a_hard_swish_whole():
    lite = interpreter(converted(squeeze_excite)[1].data, xnnpack=True)
    lite.allocate_tensors()
    assert [op["op_name"] for op in lite._get_ops_details()].count("DELEGATE") == 1


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["micro", "ethos-u", "gpu"])
def test_other_targets_keep_the_builtin_unless_the_channels_need_gains(target):
    def even(b, x):
        return networks.conv(b, b.add(ops.HardSwish(networks.conv(b, x, 8, "a", NONE))), 4)

    options = {"target_runtime": target, "io_type": "float32"}
    assert lite_ops(converted(even, **options)[1].data)["HARD_SWISH"] == 1
    assert worst_channel(*converted(hard_swish, **options)) > 26


def test_no_range_is_spent_where_the_gate_is_shut():
    def mostly_shut(b, x):
        return b.add(ops.HardSwish(b.minimum(x, 0.01) * 200 + x))

    assert worst_channel(*converted(mostly_shut, keep_float=["MINIMUM", "MUL", "ADD"])) > 30


def test_no_gain_drives_a_channel_into_its_relu6():
    def joined(b, x):
        both = b.concat([uneven(b, x, RELU6), uneven(b, x * 4, seed=2)], 3)
        return evened(b, both, np.concatenate([SIZES, SIZES * 4]))

    source, result = converted(joined)
    assert "equalized" in result.quantization.method
    assert worst_channel(source, result) > 20


def test_xnnpack_starts_on_a_hard_swish_of_huge_values():
    assert worst_channel(*converted(lambda b, x: b.add(ops.HardSwish(x * 1e6)))) > 30


def test_a_layer_after_a_loop_gets_its_bias_corrected():
    def function(b, x):
        def step(count, y):
            return [count + 1, b.tanh(y)]

        y = b.while_loop(lambda count, _: count < 2, step, [b.constant(0), x])[1]
        return networks.conv(b, y, 4, activation=NONE)

    assert worst_channel(*converted(function)) > 30


def test_a_hybrid_convolution_keeps_the_gains_of_its_input():
    def function(b, x):
        mixing = networks.weights(b, 16, 3, 3, 8, seed=3).array / SIZES
        return b.add(ops.Conv2D(uneven(b, x), b.constant(mixing), None, ops.Padding.SAME))

    plan = {"version": 1, "default": "int8", "names": {"uneven1": "float", "out0": "dynamic"}}
    assert worst_channel(*converted(function, plan=plan)) > worst_channel(*converted(function))
