"""What a Python caller is told names arguments, and what the command prints names flags."""

import inspect
import pickle

import numpy as np
import pytest

import tucano
from tests.support import build_model, to_tflite
from tests.support.command import DIGITS, refusal
from tucano.callers import reworded
from tucano.cli.parser import make_convert_parser
from tucano.compat import lite, v1
from tucano.compat._wording import V1_WORDS

MODEL = DIGITS / "saved_model"
FLAGS = [flag for flag in make_convert_parser()._option_string_actions if flag.startswith("--")]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Cut it with --input and --output.", "Cut it with `inputs` and `outputs`."),
        ("As in --input x=1,8,8,3.", "As in `inputs={'x': [1, 8, 8, 3]}`."),
        ("Fix it with --input x=1,SIZE", "Fix it with `inputs={'x': (1,SIZE)}`"),
        ("Add --output scores.", "Add `outputs=['scores']`."),
        ("Leave --keep out.", "Leave `keep` out."),
        ("--keep-float names it", "`keep_float` names it"),
        ("Use --quantize int8 or --no-optimize.", "Use `quantize='int8'` or `optimize=False`."),
        ("Give --input-mean 0 --input-std 2.5.", "Give `input_mean=[0.0]` `input_std=[2.5]`."),
        ("Use --target-runtime gpu for it", "Use `target_runtime='gpu'` for it"),
        ("float16's --per-tensor's", "float16's `per_channel=False`'s"),
    ],
)
def test_flags_become_arguments(message, expected):
    assert reworded(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "there is no node 'a --input b'",
        "Give the bound to Vela, as --arena-cache-size.",
        "Run tucano convert m.pb -o m.tflite --input x",
        "models/--strip is no file",
    ],
)
def test_names_and_other_commands_stay(message):
    assert reworded(message) == message


@pytest.mark.parametrize("name", ["my input", "a --strip b", "it's", "a'b\" --strip", "--strip"])
def test_a_name_stays_whole_as_a_flags_value(name):
    model = build_model(lambda b, x: x * 2, np.zeros((1, 8), "f4"), open_axes=[1])
    model.signatures[0].input_keys[0] = name
    with pytest.raises(tucano.UsageError) as caught:
        tucano.convert(to_tflite(model), sample_rate=8000)
    assert repr(name) in caught.value.cause
    assert caught.value.remedy == f"Fix it with `inputs={{{name!r}: (1,LENGTH)}}`."


def test_the_name_of_a_samples_file_stays(tmp_path):
    np.save(tmp_path / "a --strip b.npy", np.zeros(3, "f4"))
    with pytest.raises(tucano.UsageError, match=r"a --strip b\.npy"):
        tucano.convert(MODEL, quantize="int8", calibration=tmp_path)


def test_every_flag_becomes_an_argument_that_exists():
    names = {reworded(flag).strip("`").partition("=")[0] for flag in FLAGS}
    assert names <= inspect.signature(tucano.convert).parameters.keys()
    assert {words.split()[0] for words in V1_WORDS} <= set(FLAGS)


def test_each_caller_is_told_in_its_own_words(tmp_path):
    command = "convert", MODEL, "-o", tmp_path / "m.tflite", "--quantize", "int8"
    assert "--calibration" in refusal(*command)
    with pytest.raises(tucano.UsageError, match="`calibration`") as caught:
        tucano.convert(MODEL, quantize="int8")
    assert "--" not in f"{caught.value}{caught.value!r}{caught.value.remedy}"

    converter = v1.lite.TFLiteConverter.from_saved_model(MODEL)
    converter.inference_type, converter.quantized_input_stats = "uint8", {"image": (0, 255)}
    with pytest.raises(tucano.UsageError, match="`representative_dataset`") as caught:
        converter.convert()
    assert "--" not in str(caught.value)


def test_tensorflows_commands_are_told_their_own_flags(tmp_path):
    flags = f"--saved_model_dir={MODEL}", f"--output_file={tmp_path / 'm.tflite'}"
    message = refusal("toco", *flags, "--inference_type=UINT8")
    assert "tucano convert's --calibration" in message
    graphdef = "--output_format=TENSORFLOW_GRAPHDEF", "--post_training_quantize"
    assert "--post_training_quantize out" in refusal("toco", *flags, *graphdef)


def test_a_converter_is_pointed_to_convert_for_what_it_lacks():
    converter = lite.TFLiteConverter.from_saved_model(MODEL)
    with pytest.raises(tucano.UsageError, match=r"tucano\.convert's `target_runtime='micro'`"):
        converter._convert(max_arena=1000)


def test_warnings_are_reworded_too():
    warning, _ = tucano.convert(MODEL, description="digits").warnings
    assert "`input_mean` and `input_std`" in warning


def test_the_functions_can_be_sent_to_other_processes():
    assert pickle.loads(pickle.dumps(tucano.convert)) is tucano.convert
