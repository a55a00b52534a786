"""What Vela does with whole graphs: their bools, their order, their tables and unrolled steps."""

import numpy as np
import pytest

import tucano
from tests.support import lite_ops, random_array, run_tflite
from tests.support.networks import bias, dense, tflite_of, weights
from tests.support.runtimes import real_results_in_micro, run_in_micro
from tests.support.vela import compile_with_vela
from tucano import ops
from tucano.errors import UnsupportedError

ROW = random_array((1, 8), low=0.05, high=1)
MASK = ROW > 0.5
STEPS = 8


def for_npu(source, samples, **options):
    options = {"target_runtime": "ethos-u", "quantize": "int8"} | options
    return tucano.convert(source, calibration=samples, **options)


def placement(data):
    return next(each for each in tucano.inspect(data).placements if each.engine == "Ethos-U")


def assert_placed_as_by_vela(data):
    compiled, claimed = compile_with_vela(data), placement(data)
    assert claimed.operators - claimed.taken == compiled.on_cpu.total()
    assert claimed.parts == lite_ops(compiled.data)["ethos-u"]


def masked(b, x, mask):
    return b.select(mask, b.tanh(x), x) > 0.7


def test_bool_inputs_and_outputs_become_bytes():
    source = tflite_of(masked, ROW, MASK)
    conversion = for_npu(source, [[ROW, MASK]], io_type="float32", verify=True)
    assert "'in1', 'out0' became int8" in conversion.warnings[0]
    assert_placed_as_by_vela(conversion.data)
    (found,) = run_in_micro(conversion.data, [ROW, MASK.astype(np.int8)], 1)
    np.testing.assert_array_equal(found, run_tflite(source, [ROW, MASK])[0].astype(np.int8))


def test_inspect_tells_that_vela_would_stop():
    data = for_npu(tflite_of(masked, ROW, MASK), [[ROW, MASK]], target_runtime="micro").data
    with pytest.raises(RuntimeError, match="could not run on NPU"):
        compile_with_vela(data)
    assert not (claimed := placement(data)).taken
    assert "Vela stops on bools" in claimed.left[0].reason


def test_a_loop_carries_its_bools_as_bytes():
    def loop(b, x):
        def step(total, chosen):
            return [b.select(chosen, total + 2, total + 1), total > 2]

        return b.while_loop(lambda total, _: total[0, :1] < 9, step, [x, x > 0.5])[0]

    data = for_npu(source := tflite_of(loop, ROW), [ROW]).data
    assert_placed_as_by_vela(data)
    np.testing.assert_allclose(
        real_results_in_micro(data, [ROW]), run_tflite(source, [ROW]), atol=0.1
    )


def test_parts_are_counted_in_the_order_that_vela_chooses():
    def branches(b, x):
        return b.sigmoid(b.sin(b.tanh(x))) + b.tanh(b.cos(b.sigmoid(x)))

    data = for_npu(tflite_of(branches, ROW), [ROW]).data
    assert placement(data).parts == 3
    assert_placed_as_by_vela(data)


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
def test_exponentials_and_logarithms_are_tables(scheme):
    source = tflite_of(lambda b, x: b.exp(x) + b.log(x + 1), ROW)
    conversion = for_npu(source, [ROW], quantize=scheme, verify=True)
    assert not compile_with_vela(conversion.data).on_cpu
    assert any("only after Vela" in notice for notice in conversion.notices)


def test_a_table_that_is_too_coarse_stays_in_float():
    powers = np.linspace(-12, 0, 8, dtype=np.float32)[None]
    source = tflite_of(lambda b, x: b.log(b.exp(x)), powers)
    (found,) = real_results_in_micro(for_npu(source, [powers]).data, [powers])
    np.testing.assert_allclose(found, powers, atol=0.1)


def test_a_quantized_gelu_is_kept():
    source = for_npu(
        tflite_of(lambda b, x: b.add(ops.Gelu(x)), ROW), [ROW], target_runtime=None, io_type="int8"
    )
    assert lite_ops(tucano.convert(source.data, target_runtime="ethos-u").data) == {"GELU": 1}


def test_uint8_is_refused_for_it_would_all_stay_in_float():
    with pytest.raises(UnsupportedError, match="no uint8 kernels"):
        for_npu(tflite_of(lambda b, x: b.tanh(x), ROW), [ROW], quantize="uint8")


def test_a_pointwise_convolution_stays_one():
    def conv1d(b, x):
        layer = ops.Conv2D(b.expand_dims(x, 1), weights(b, 4, 1, 1, 8), bias(b, 4))
        return b.reshape(b.add(layer), [1, 6, 4])

    x = random_array((1, 6, 8))
    assert "CONV_2D" in lite_ops(for_npu(tflite_of(conv1d, x), [x]).data)


def recurrent(b, x):
    def step(index, state):
        driven = b.gather(x, index, 1) + dense(b, state, 8, "cell") * 0.1
        return [index + 1, b.tanh(driven) * b.sigmoid(driven)]

    start = [b.constant(np.int32(0)), b.constant(np.zeros((1, 8), np.float32))]
    return b.while_loop(lambda index, _: index < STEPS, step, start)[1]


def test_steps_that_were_only_padding_in_the_samples_get_the_ranges_of_the_others():
    *full, unseen = [random_array((1, STEPS, 8), seed=seed, low=-2, high=2) for seed in range(12)]
    padded = [x * (np.arange(STEPS) < STEPS - 2)[:, None] for x in full]
    source = tflite_of(recurrent, unseen)
    (found,) = real_results_in_micro(for_npu(source, padded, min_snr=None).data, [unseen])
    np.testing.assert_allclose(found, run_tflite(source, [unseen])[0], atol=0.05)
