"""What users see: recurrent layers as loops, old files repaired, and what a file needs."""

import numpy as np
import pytest

import tucano
from tests.support.arrays import assert_close, random_array
from tests.support.compiled import check_compiled, needs_gpu
from tests.support.lite import lite_ops, run_tflite, to_tflite
from tests.support.models import build_model, evaluate
from tests.support.op_samples import draw
from tests.support.rules import weights
from tucano import ops
from tucano.cli import main
from tucano.ir import DType

FUSED = {"UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"}
FRAMES = random_array((2, 5, 8))


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """A Keras file with a fixed batch, and its result for FRAMES."""
    import keras

    keras.utils.set_random_seed(0)
    layers = keras.layers.LSTM(6, return_sequences=True), keras.layers.SimpleRNN(3)
    model = keras.Sequential([keras.Input(batch_shape=FRAMES.shape), *layers])
    model.save(path := tmp_path_factory.mktemp("tagger") / "tagger.keras")
    return path, [np.asarray(model(FRAMES))]


@pytest.mark.parametrize("gpu", [False, pytest.param(True, marks=needs_gpu)])
@pytest.mark.parametrize("fused_before", [False, True])
def test_a_recurrent_layer_is_a_loop_that_compiled_model_runs(tagger, fused_before, gpu):
    path, expected = tagger
    source = tucano.convert(path, fuse_recurrent=True).data if fused_before else path
    conversion = tucano.convert(source)
    assert lite_ops(conversion.data)["WHILE"] == 2
    assert conversion.result.needs == {}
    check_compiled(conversion.data, [[FRAMES]] * 2, [expected] * 2, gpu=gpu)


@pytest.mark.parametrize("was_a_loop", [False, True])
@pytest.mark.parametrize("options", [{"fuse_recurrent": True}, {"target_runtime": "2.13"}])
def test_it_is_fused_on_demand(tagger, options, was_a_loop):
    path, expected = tagger
    conversion = tucano.convert(tucano.convert(path).data if was_a_loop else path, **options)
    assert conversion.result.needs == {"the Interpreter API": sorted(FUSED)}
    assert_close(run_tflite(conversion.data, [FRAMES]), expected)


def test_the_summary_says_what_a_file_needs(tagger, tmp_path, capsys):
    target = str(tmp_path / "fused.tflite")
    line = f"needs      the Interpreter API, for {', '.join(sorted(FUSED))}\n"
    assert main(["convert", str(tagger[0]), "-o", target, "--fuse-recurrent"]) == 0
    assert line in capsys.readouterr().out
    assert main(["inspect", target]) == 0
    assert line in capsys.readouterr().out


def test_it_names_the_ops_that_need_flex():
    import tensorflow as tf

    function = tf.function(tf.strings.lower, input_signature=[tf.TensorSpec([2], tf.string)])
    conversion = tucano.convert(function, allow_flex_ops=True)
    assert conversion.result.needs == {"the Flex delegate": ["StringLower"]}
    assert tucano.inspect(conversion.data).needs == conversion.result.needs


def test_it_names_the_ops_that_need_a_custom_kernel():
    model = build_model(lambda b, x: b.add(ops.CustomOp([x], (x.type,), "Denoise")), FRAMES)
    assert tucano.convert(to_tflite(model)).result.needs == {"a custom kernel": ["Denoise"]}


@pytest.mark.parametrize("kind", [ops.SequenceLstm, ops.SequenceRnn])
@pytest.mark.parametrize("persistent", [False, True])
def test_only_a_layer_without_lasting_state_becomes_a_loop_again(kind, persistent):
    unfused = 0
    for seed in range(12):
        d = draw(kind, DType.FLOAT32, seed)
        for state in d.op.states:
            state.producer.persistent = persistent
        expected = run_tflite(source := to_tflite(d.model), d.arrays)
        data = tucano.convert(source).data
        assert_close(run_tflite(data, d.arrays), expected)
        unfused += FUSED.isdisjoint(lite_ops(data))
    assert bool(unfused) != persistent


@needs_gpu
@pytest.mark.parametrize("scheme", [None, "float16", "dynamic", "int8"])
def test_a_file_with_faulty_forms_is_repaired_in_each_scheme(scheme):
    def network(b, x):
        filters = b.constant(weights(48, 1, 1, 32) / 4)
        y = b.add(ops.Conv2D(x, filters, stride_h=2, stride_w=2))
        y = b.reshape(y, [4, 2, 24]) + b.constant(weights(4, 1, 24))
        return b.add(ops.FullyConnected(b.tanh(y), b.constant(weights(10, 192))))

    x = random_array((1, 4, 4, 32), low=-1, high=1)
    model = build_model(network, x)
    expected = evaluate(model, [x])
    calibration = {"calibration": [[x]], "io_type": "float32"} if scheme == "int8" else {}
    data = tucano.convert(to_tflite(model), quantize=scheme, **calibration).data
    for file in data, tucano.convert(data).data:
        run = check_compiled(file, [[x]], [expected], gpu=True, tolerance=0.05 if scheme else 1e-4)
        assert run.left_to_cpu == 0
