"""What the docs have shown keeps working. Nothing here may go, and anything may be added."""

import importlib
import inspect
import re
from operator import attrgetter

import pytest

import tucano
from tests.support import random_array
from tests.support.command import DIGITS, ROOT, tucano_command

REQUIRED = inspect.Parameter.empty
READING = {
    "inputs": None, "outputs": (), "constants": None, "signatures": (), "tags": None,
    "composites": (),
}  # fmt: skip
COMPARING = {"data": None, "tolerance": None}
CONVERTING = {
    "to": None, "verify": False, "report": None, "optimize": True, "dump_ir": None,
    "target_runtime": None, "fuse_recurrent": False, "keep": None, "feedback": None,
    "allow_custom_ops": False, "allow_flex_ops": False, "quantize": None, "calibration": None,
    "io_type": None, "integer_only": False, "keep_float": (), "per_channel": True,
    "input_stats": None, "default_range": None, "fake_quant": True, "description": None,
    "labels": None, "input_mean": None, "input_std": None, "max_arena": None, "strip": False,
    "min_snr": "auto", "metric": None, "min_metric": None, "widen": True,
}  # fmt: skip
# For each function: its positional arguments in order, and its keywords; each with its default.
ARGUMENTS = {
    "convert": ({"source": REQUIRED, "target": None}, READING | COMPARING | CONVERTING),
    "inspect": ({"source": REQUIRED}, READING | {"html": None}),
    "run": ({"source": REQUIRED, "data": REQUIRED}, READING),
    "verify": ({"reference": REQUIRED, "candidate": REQUIRED}, READING | COMPARING),
    "convert_op_hints_to_stubs": ({}, {"session": None, "graph_def": None}),
    "find_all_hinted_output_nodes": ({}, {"session": None, "graph_def": None}),
}

LITE = """
    Interpreter OpHint OpsSet Optimize RepresentativeDataset TFLiteConverter TargetSpec experimental
"""
NAMES = {
    "tucano": """
        Composite Conversion InvalidModelError ModelInfo OpHint TucanoError UnsupportedError
        UsageError Verification VerificationError __version__ convert convert_op_hints_to_stubs
        find_all_hinted_output_nodes inspect run verify
    """,
    "tucano.compat.lite": LITE,
    "tucano.compat.v1.lite": f"{LITE} TocoConverter constants toco_convert",
}

READING_FLAGS = "--input --output --const --signature --tag --composites --debug"
FLAGS = {
    "convert": f"""{READING_FLAGS} -o --to --verify --data --tolerance --report --no-optimize
        --dump-ir --target-runtime --keep --feedback --allow-custom-ops --allow-flex-ops
        --quantize --calibration --io-type --integer-only --keep-float --per-tensor
        --input-stats --default-range --no-fake-quant --description --labels --input-mean
        --input-std --fuse-recurrent --min-snr""",
    "inspect": f"{READING_FLAGS} --json --html",
    "run": f"{READING_FLAGS} --data -o",
    "verify": f"{READING_FLAGS} --data --tolerance",
    "composites": "--mlir --debug",
    "tflite_convert": "--saved_model_dir --output_file",
    "toco": "--input_file --input_format --output_format --output_file",
}
CHOICES = "tflite c_array graphdef saved_model dot float16 dynamic int8 int16x8 uint8"


def broken_promises(function, positional, keywords):
    """The arguments on which a call that follows the docs would now fail, or mean another thing."""
    parameters = inspect.signature(function).parameters
    by_position = [name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    promised = positional | keywords
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    broken = {name for i, name in enumerate(positional) if by_position[i : i + 1] != [name]}
    for name, default in promised.items():
        if name not in defaults or default not in (REQUIRED, defaults[name]):
            broken.add(name)
    for name, parameter in parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name not in promised and parameter.default is REQUIRED and not is_variadic:
            broken.add(name)
    return broken


def lacking(thing, attributes):
    return [name for name in attributes.split() if not hasattr(thing, name)]


def words_of_help(command):
    status, text, _ = tucano_command(command, "--help")
    assert status == 0
    return set(re.findall(r"[-\w]+", text))


@pytest.mark.parametrize("name", NAMES)
def test_the_public_names(name):
    module = importlib.import_module(name)
    assert set(NAMES[name].split()) <= set(module.__all__)
    assert not lacking(module, " ".join(module.__all__))


def test_what_the_public_names_hold():
    assert not lacking(tucano.raw_ops, "AddV2 Minimum Mul Tanh float32")
    assert not lacking(tucano.OpHint, "add_input add_inputs add_output add_outputs")
    lite = importlib.import_module("tucano.compat.lite")
    assert not lacking(lite.experimental, "convert_op_hints_to_stubs")
    constructors = "from_concrete_functions from_keras_model from_saved_model"
    assert not lacking(lite.TFLiteConverter, f"{constructors} convert")
    v1 = importlib.import_module("tucano.compat.v1")
    constructors = "from_frozen_graph from_keras_model_file from_saved_model from_session"
    assert not lacking(v1.lite.TFLiteConverter, f"{constructors} convert")


@pytest.mark.parametrize("name", ARGUMENTS)
def test_the_arguments(name):
    assert not broken_promises(getattr(tucano, name), *ARGUMENTS[name])


@pytest.mark.parametrize(
    ("function", "broken"),
    [
        (lambda a, b=None, *, c=1: None, ""),
        (lambda a, b=None, more=0, *, c=1, other=0: None, ""),
        (lambda a, more=0, b=None, *, c=1: None, "b"),
        (lambda a, *, b=None, c=1: None, "b"),
        (lambda a, b=None, *, c=2: None, "c"),
        (lambda a, b=None: None, "c"),
        (lambda a, b=None, *, c=1, other: None, "other"),
    ],
)
def test_arguments_may_only_grow(function, broken):
    assert broken_promises(function, {"a": REQUIRED, "b": None}, {"c": 1}) == set(broken.split())


def test_the_results():
    samples = random_array((4, 8, 8, 1), low=0, high=1)
    conversion = tucano.convert(DIGITS / "saved_model", quantize="int8", calibration=samples)
    verification = tucano.verify(conversion.data, conversion.data)
    info, quantization = conversion.result, conversion.quantization
    assert isinstance(conversion, tucano.Conversion) and isinstance(info, tucano.ModelInfo)
    assert isinstance(verification, tucano.Verification)
    assert not lacking(conversion, "source result warnings notices data quantization verification")
    assert not lacking(info, "format bytes signatures operators metadata unsupported command")
    assert not lacking(info, "runtime runtime_needed_by needs")
    assert not lacking(info.signatures[0], "key inputs outputs")
    assert not lacking(info.signatures[0].inputs[0], "name dtype shape scale zero_point")
    assert not lacking(verification, "passed reference candidate differences first_difference")
    assert not lacking(verification, "skipped")
    assert not lacking(verification.differences[0], "name passed verdict error allowed")
    assert not lacking(verification.differences[0], "mismatch remark")
    assert not lacking(quantization, "samples method signal_to_noise layers")
    assert not lacking(quantization.layers[0], "node op signal_to_noise loss")


@pytest.mark.parametrize(
    "name", ["InvalidModelError", "UnsupportedError", "UsageError", "VerificationError"]
)
def test_the_errors(name):
    error = getattr(tucano, name)("cause")
    assert isinstance(error, tucano.TucanoError)
    assert not lacking(error, "cause remedy file node")


@pytest.mark.parametrize("command", FLAGS)
def test_the_commands_and_their_flags(command):
    assert set(FLAGS[command].split()) <= words_of_help(command)


def test_the_formats_and_schemes():
    assert set(CHOICES.split()) <= words_of_help("convert")


def migration_table(column):
    """The names in one column of the table of TensorFlow's flags and attributes."""
    lines = (ROOT / "docs" / "migration.md").read_text("utf-8").splitlines()
    rows = [line.split("|") for line in lines if line.startswith(("| **works", "| **accepted"))]
    return [name for row in rows for name in re.findall(r"`(.+?)`", row[column])]


def test_the_flags_of_tensorflows_commands():
    flags = migration_table(2)
    assert "--graph_def_file" in flags
    unknown = [flag for flag in flags if "there is no flag" in tucano_command("toco", flag)[2]]
    assert not unknown


def test_the_attributes_of_tensorflows_converters():
    lite = importlib.import_module("tucano.compat.v1.lite")
    converter = lite.TFLiteConverter.from_saved_model(DIGITS / "saved_model")
    attributes = migration_table(3)
    assert "optimizations" in attributes
    attrgetter(*attributes)(converter)  # raises if one is gone
