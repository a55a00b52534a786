import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tucano
from tests.support import lite_ops, random_array, run_tflite
from tests.support.lite import interpreter
from tests.support.lowering import check, check_operands, raw
from tests.support.tensorflow import trace

ranges = st.sampled_from([(-6, 6), (-1, 1), (0, 6), (0.5, 3), (-3, -0.25), (-0.1, 63.65), (0, 0)])
X = np.concatenate([random_array([40, 3], low=-7, high=7), np.zeros([1, 3], np.float32)])


@given(ranges, st.sampled_from([2, 4, 8, 16]), st.booleans())
def test_fake_quant(bounds, bits, narrow):
    attributes = {"num_bits": bits, "narrow_range": narrow}

    def function(x, low, high):
        factors = np.float32([1, 0.5, 2])
        results = [tf.quantization.fake_quant_with_min_max_vars(x, low, high, **attributes)]
        if any(bounds):
            results += [
                tf.quantization.fake_quant_with_min_max_args(x, *bounds, **attributes),
                tf.quantization.fake_quant_with_min_max_vars_per_channel(
                    x, low * factors, high * factors, **attributes
                ),
            ]
        return results

    tolerance = 1e-5 if bits < 16 else 1e-4
    check_operands(function, X, operands=np.float32(bounds), tolerance=tolerance)


@given(ranges, st.sampled_from([2, 5, 8]), st.booleans(), st.booleans(), st.booleans(), st.data())
def test_quantize_and_dequantize(bounds, bits, signed, narrow, given_range, data):
    axis = data.draw(st.sampled_from([-1, 1]))
    shared = {"signed_input": signed, "range_given": given_range}
    attributes = {"narrow_range": narrow, "axis": axis, **shared}

    def function(x, low, high):
        operands = {"input": x, "input_min": low, "input_max": high, "num_bits": bits}
        results = [raw.QuantizeAndDequantizeV3(**operands, **attributes)]
        if axis < 0 or not given_range:  # the others' kernel takes only a scalar range
            results += [
                raw.QuantizeAndDequantizeV2(**operands, **attributes),
                raw.QuantizeAndDequantizeV4(**operands, **attributes, round_mode="HALF_UP"),
            ]
        return results

    factors = np.float32(1 if axis < 0 else [1, 0.5, 2])
    check_operands(function, X, operands=[bound * factors for bound in np.float32(bounds)])


def test_halves_round_as_the_mode_says():
    def function(x):
        return [
            tf.quantization.quantize_and_dequantize_v2(
                x, -128, 127, range_given=True, round_mode=mode
            )
            for mode in ("HALF_UP", "HALF_TO_EVEN")
        ] + [tf.quantization.fake_quant_with_min_max_args(x, -128, 127)]

    check(function, np.arange(-130, 130, dtype=np.float32) + 0.5, tolerance=0)


def test_the_quantizer_takes_over_the_trained_scales():
    weights, rounded = random_array([2, 2, 3, 4]) / 8, tf.quantization.quantize_and_dequantize_v2

    def function(x):
        filters = rounded(weights, [0] * 4, [0] * 4, narrow_range=True, axis=3)
        y = tf.nn.conv2d(rounded(x, -4, 4, range_given=True), filters, 1, "VALID")
        return rounded(y, -8, 8, range_given=True)

    x = random_array([1, 4, 4, 3])
    graph_def, _, expected = trace(function, x)
    result = tucano.convert(
        graph_def.SerializeToString(), quantize="int8", io_type="int8", integer_only=True
    )
    data = result.data
    assert lite_ops(data) == {"CONV_2D": 1}
    scales = [
        d["quantization_parameters"]["scales"] for d in interpreter(data).get_tensor_details()
    ]
    for trained in ([4 / 127], np.abs(weights).max((0, 1, 2)) / 127, [8 / 127]):
        assert any(len(s) == len(trained) and np.allclose(s, trained, 1e-6, 0) for s in scales)
    (steps,) = run_tflite(data, [np.rint(x * 127 / 4).astype(np.int8)])
    assert np.abs(steps - np.rint(expected[0] * 127 / 8)).max() <= 1
