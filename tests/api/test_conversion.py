import errno
import subprocess
import sys

import numpy as np
import pytest

import tucano
from tests.support import assert_close, lite_ops, networks, random_array, run_tflite
from tests.support.command import DIGITS
from tests.support.lite import interpreter, invoke
from tests.support.networks import classifier, tflite_of
from tucano import ops

IMAGE = random_array((1, 8, 8, 3))


def test_converting_never_imports_tensorflow_and_always_gives_the_same_bytes(tmp_path):
    script = (
        "import sys, tucano; tucano.convert(sys.argv[1], sys.argv[2]);"
        "tucano.convert(sys.argv[2], sys.argv[2] + '.pb');"
        "assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, DIGITS / "saved_model", tmp_path / "a.tflite"], check=True
    )
    assert (tmp_path / "a.tflite").read_bytes() == tucano.convert(DIGITS / "saved_model").data


def test_a_tflite_is_cut_by_name():
    source = tflite_of(classifier, IMAGE)
    head = tucano.convert(source, outputs=["second"])
    tail = tucano.convert(source, inputs=["second"])
    assert lite_ops(head.data) == {"CONV_2D": 2}
    assert [x.name for x in tail.result.signatures[0].inputs] == ["second"]
    assert_close(run_tflite(tail.data, run_tflite(head.data, [IMAGE])), run_tflite(source, [IMAGE]))


def test_a_tflite_takes_another_shape_and_constants():
    source = tflite_of(lambda b, x, y: b.sum(x * y, 1), IMAGE, np.float32(0))
    result = tucano.convert(source, inputs={"in0": [None, 2, 8, 3]}, constants={"in1": "2.5"})
    x = random_array((4, 2, 8, 3))
    assert_close(run_tflite(result.data, [x]), [(x * 2.5).sum(1)])


def test_feedback_keeps_state_between_calls():
    x = random_array((1, 3))
    source = tflite_of(lambda b, x, total: [(x + total) * 2, x + total], x, x)
    lite = interpreter(tucano.convert(source, feedback={"in1": "out1"}).data)
    for call in 1, 2, 3:
        assert_close(invoke(lite, [x]), [x * 2 * call])


def test_a_float_model_takes_encoded_inputs():
    source = tflite_of(classifier, IMAGE)
    result = tucano.convert(source, input_stats={"in0": (128, 64)}, io_type=("uint8", "float32"))
    pixels = random_array(IMAGE.shape, "uint8", low=0, high=256)
    assert_close(
        run_tflite(result.data, [pixels]), run_tflite(source, [(pixels - np.float32(128)) / 64])
    )


def test_writing_over_the_input_is_safe(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(source := tflite_of(classifier, IMAGE))
    tucano.convert(path, path)
    assert_close(run_tflite(path.read_bytes(), [IMAGE]), run_tflite(source, [IMAGE]))
    tucano.convert(path, tmp_path / "folder")
    tucano.convert(tmp_path / "folder", tmp_path / "folder")
    assert_close(
        run_tflite(tucano.convert(tmp_path / "folder").data, [IMAGE]), run_tflite(source, [IMAGE])
    )
    assert sorted(file.name for file in tmp_path.iterdir()) == ["folder", "model.tflite"]


@pytest.mark.parametrize("name", ["model.tflite", "folder"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_write_leaves_the_old_output(tmp_path, monkeypatch, name, failure):
    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    def fail(_):
        raise failure

    tucano.convert(DIGITS / "saved_model", tmp_path / name)
    before, other = contents(), tflite_of(classifier, IMAGE)
    monkeypatch.setattr("tucano.ir.Tensor.chunks", fail)
    with pytest.raises((KeyboardInterrupt, tucano.UsageError)):
        tucano.convert(other, tmp_path / name)
    assert contents() == before


def test_a_kill_during_writing_leaves_the_old_output(tmp_path):
    target = tmp_path / "model.tflite"
    target.write_bytes(b"old")
    script = (
        "import os, sys, tucano, tucano.ir; tucano.ir.Tensor.chunks = lambda _: os._exit(9);"
        "tucano.convert(*sys.argv[1:])"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, DIGITS / "saved_model", target]).returncode
        == 9
    )
    assert target.read_bytes() == b"old"


def test_only_a_saved_model_is_replaced_by_one(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tucano.UsageError, match="not a SavedModel"):
        tucano.convert(DIGITS / "saved_model", tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_optimization_can_be_turned_off_and_watched(tmp_path):
    plain = tucano.convert(DIGITS / "saved_model", optimize=False)
    lean = tucano.convert(DIGITS / "saved_model", dump_ir=tmp_path)
    assert lite_ops(plain.data).total() > lite_ops(lean.data).total()
    assert tucano.verify(plain.data, lean.data).passed
    assert "RELU(" in (tmp_path / "0-read.txt").read_text()
    assert "RELU(" not in (tmp_path / "1-optimize.txt").read_text()


def test_verify_names_the_first_tensor_that_differs():
    def network(seed):
        def function(b, x):
            y = networks.conv(b, networks.conv(b, x, 4, "first"), 4, "second", seed=seed)
            return networks.named(b, "last", ops.Tanh(networks.conv(b, y, 4, "third")))

        return tflite_of(function, IMAGE)

    verification = tucano.verify(network(5), network(6))
    assert not verification.passed
    assert verification.first_difference.startswith("CONV_2D at second: error ")


def test_verify_calls_twice_and_so_finds_leaking_state():
    def model(persistent):
        def function(b, x):
            y = networks.lstm(b, x, 4)
            for state in y.producer.states:
                state.producer.persistent = persistent
            return y

        return tflite_of(function, random_array((1, 3, 2)))

    assert not tucano.verify(model(False), model(True)).passed


def test_a_failed_verification_writes_nothing(tmp_path):
    with pytest.raises(tucano.VerificationError, match="DIFFERENT"):
        tucano.convert(
            tflite_of(classifier, IMAGE), tmp_path / "out.tflite",
            quantize="float16", verify=True, tolerance=1e-9,
        )  # fmt: skip
    assert not list(tmp_path.iterdir())


def test_tensorflow_is_the_reference_where_it_is_installed(monkeypatch):
    source = DIGITS / "saved_model"
    assert tucano.convert(source, verify=True).verification.reference == "TensorFlow"
    monkeypatch.setattr("tucano.frontends.tensorflow.runner.find_spec", lambda _: None)
    reference = tucano.convert(source, verify=True).verification.reference
    assert reference == "the NumPy evaluator (TensorFlow is not installed)"


def test_an_interpreter_that_aborts_is_a_message():
    x = np.ones(3, np.int8)  # the kernel aborts on int8 without a scale
    with pytest.raises(tucano.VerificationError, match="the LiteRT interpreter crashed"):
        tucano.run(tflite_of(lambda b, x, y: x + y, x, x), [x, x])


@pytest.mark.parametrize(
    "arguments",
    [
        {"inputs": {"image": "1,8,8,1"}},
        {"inputs": {"image": [1, 8.5, 8, 1]}},
        {"inputs": {"image": [-2, 8, 8, 1]}},
        {"inputs": {"image": 8}},
        {"target_runtime": 2.10},
    ],
)
def test_arguments_of_the_wrong_form(arguments):
    with pytest.raises(tucano.UsageError, match=r"is no shape|is not a string"):
        tucano.convert(DIGITS / "saved_model", **arguments)
