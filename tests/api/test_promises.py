"""What has been released keeps working: these lists may only grow."""

import dataclasses
import inspect

import pytest

import tucano
from tucano.api.comparison.differences import Difference
from tucano.api.summary import SignatureInfo, TensorInfo
from tucano.cli.parser import make_parser
from tucano.compat import lite, v1
from tucano.passes.quantize.quality import LayerQuality, QuantizationReport

READING = "inputs outputs constants signatures tags composites"
READING_FLAGS = "--input --output --const --signature --tag --composites --debug"


def test_the_public_names():
    names = """
        Composite Conversion InvalidModelError ModelInfo OpHint TucanoError UnsupportedError
        UsageError Verification VerificationError __version__ convert convert_op_hints_to_stubs
        find_all_hinted_output_nodes inspect run verify
    """
    assert sorted(tucano.__all__) == names.split()
    for module in tucano, lite, v1.lite:
        assert all(getattr(module, name) for name in module.__all__)
    shared = "Interpreter OpHint OpsSet Optimize RepresentativeDataset TFLiteConverter TargetSpec"
    assert set(lite.__all__) == {*shared.split(), "experimental"}
    assert set(v1.lite.__all__) == {*lite.__all__, "TocoConverter", "constants", "toco_convert"}


@pytest.mark.parametrize(
    ("function", "positional", "keywords"),
    [
        (
            "convert",
            "source target",
            f"""{READING} to feedback keep optimize target_runtime allow_custom_ops allow_flex_ops
            quantize calibration io_type integer_only keep_float per_channel input_stats
            default_range fake_quant description labels input_mean input_std verify data tolerance
            report dump_ir fuse_recurrent""",
        ),
        ("inspect", "source", f"{READING} html"),
        ("run", "source data", READING),
        ("verify", "reference candidate", f"{READING} data tolerance"),
    ],
)
def test_the_arguments(function, positional, keywords):
    spec = inspect.getfullargspec(getattr(tucano, function))
    assert spec.args == positional.split()
    assert set(spec.kwonlyargs) == set(spec.kwonlydefaults) == set(keywords.split())


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (tucano.Conversion, "source result warnings notices data quantization verification"),
        (
            tucano.ModelInfo,
            "format bytes signatures operators runtime runtime_needed_by metadata unsupported"
            " command needs",
        ),
        (SignatureInfo, "key inputs outputs"),
        (TensorInfo, "name dtype shape scale zero_point"),
        (tucano.Verification, "reference candidate differences first_difference skipped"),
        (Difference, "name error allowed mismatch remark"),
        (QuantizationReport, "samples method signal_to_noise layers"),
        (LayerQuality, "node op signal_to_noise loss"),
    ],
)
def test_the_results(kind, fields):
    assert {field.name for field in dataclasses.fields(kind)} == set(fields.split())


def test_the_commands_and_their_flags():
    expected = {
        "convert": f"""{READING_FLAGS} -o --to --verify --data --tolerance --report --no-optimize
            --dump-ir --target-runtime --keep --feedback --allow-custom-ops --allow-flex-ops
            --quantize --calibration --io-type --integer-only --keep-float --per-tensor
            --input-stats --default-range --no-fake-quant --description --labels --input-mean
            --input-std --fuse-recurrent""",
        "inspect": f"{READING_FLAGS} --json --html",
        "run": f"{READING_FLAGS} --data -o",
        "verify": f"{READING_FLAGS} --data --tolerance",
        "composites": "--mlir --debug",
        "tflite_convert": "--debug",
        "toco": "--debug",
    }
    commands = make_parser()._subparsers._group_actions[0].choices
    assert {name: set(parser._option_string_actions) for name, parser in commands.items()} == {
        name: {"-h", "--help", *flags.split()} for name, flags in expected.items()
    }
