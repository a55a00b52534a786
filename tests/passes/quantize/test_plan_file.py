import tomllib

import numpy as np
import pytest

import tucano
from tests.support.command import DIGITS, refusal, succeeds
from tests.support.lite import lite_ops, to_tflite
from tests.support.marks import mostly_thorough
from tests.support.models import build_model
from tucano import ops
from tucano.passes.quantize import plan_file
from tucano.passes.quantize.search.widening import Search

RNG = np.random.default_rng(0)
SAMPLES = RNG.normal(size=(40, 64)).astype(np.float32)
# As the first release with plans wrote it. Never change it: add another for a new version.
VERSION_1 = """\
version = 1
release = "0.0.1"
default = "int8"
method = "least-error ranges, corrected biases"
refitted = true

[kinds]
"TANH" = "float"

[names]
"head" = "int8 per-tensor"
"body.0" = "weight-only"

[ops]
"FULLY_CONNECTED body.1" = "float16"
"MUL gone #2" = "dynamic"
"""


def network(b, x):
    """One channel of the first layer is so large that 8 bits leave nothing of the others."""
    first, second, third = (RNG.normal(size=(64, 64)).astype(np.float32) / 8 for _ in range(3))
    first[0] *= 2000
    second[:, 0] = 0
    for name, weights in ("body.0", first), ("body.1", second), ("head", third):
        b.origins = (name,)
        x = b.add(ops.FullyConnected(x, b.constant(weights)))
        x.name = name
        x = b.tanh(x) if name == "body.0" else x
    return x * 2 - b.abs(x)


SOURCE = to_tflite(build_model(network, SAMPLES[:1]))


def convert(**options):
    return tucano.convert(SOURCE, calibration=SAMPLES, **options)


@pytest.mark.parametrize(
    "options",
    mostly_thorough(
        {"quantize": "int8", "min_snr": 38},
        {"quantize": "int8", "min_snr": 33, "integer_only": True},
        {"quantize": "int4", "min_snr": 30, "keep_float": ["TANH", "head"]},
    ),
    ids=lambda options: options["quantize"],
)
def test_a_saved_plan_gives_the_same_file_without_a_search(options, tmp_path, monkeypatch):
    path = tmp_path / "plan.toml"
    searched = convert(save_plan=path, **options)
    assert searched.plan["ops"]
    assert tomllib.loads(path.read_text()) == searched.plan
    monkeypatch.delattr(Search, "run")
    rest = {"integer_only": options.get("integer_only", False)}
    for plan in path, searched.plan:
        followed = convert(plan=plan, **rest)
        assert followed.data == searched.data
        assert followed.plan == searched.plan


def test_a_plan_of_version_1_still_opens(tmp_path):
    (path := tmp_path / "plan.toml").write_text(VERSION_1)
    conversion = convert(plan=path, min_snr=None)
    assert "makes no op 'MUL gone #2'" in conversion.warnings[0]
    assert conversion.quantization.method == "least-error ranges, corrected biases"
    assert conversion.plan["ops"] == {"FULLY_CONNECTED body.1": "float16"}
    assert conversion.plan["names"] == {"head": "int8 per-tensor", "body.0": "weight-only"}
    precisions = {layer.node: layer.precision for layer in conversion.quantization.layers}
    assert (precisions["body.1"], precisions["head"]) == ("float16", "int8")


def test_a_plan_for_weights_needs_no_samples():
    plan = {"version": 1, "default": "dynamic", "names": {"body": {"0": "float16"}}}
    plan["ops"] = {"FULLY_CONNECTED head": "float"}
    data = tucano.convert(SOURCE, plan=plan).data
    assert lite_ops(data)["DEQUANTIZE"] == 1
    assert 0 < len(data) - 64 * 64 * (2 + 1 + 4) < 3000


def test_an_edited_plan_is_still_held_to_the_goal():
    with pytest.raises(tucano.TucanoError, match="38"):
        convert(plan={"version": 1, "default": "int8"}, min_snr=38)


def test_any_name_survives_the_file():
    entries = {"version": 1, "default": "int8", "kinds": {}, "ops": {}}
    entries["names"] = {'a"b\\c\n\x7f\x1b é😀.d': "float"}
    assert tomllib.loads(plan_file.plan_text(entries)) == entries


START = 'version = 1\ndefault = "int8"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no version"),
        ("version = 2", "has version 2, and this release reads up to 1"),
        ("version = 1", "has no default"),
        ('version = 1\ndefault = "float"', "default cannot be float"),
        (START + "[name]", "unknown key, 'name'"),
        (START + "names = 3", "'names' is no table"),
        (START + '[names]\na/b = "float"', r"not valid TOML.*line 4"),
        (START + '[names]\nhead = "int7"', r"'head' under \[names\] is 'int7'"),
        (START + '[names]\nhaed = "float"', "no op 'haed'.*\n.*'head'"),
        (START + '[kinds]\nTAN_H = "float"', "no such kind of op\n.*'TANH'"),
        (START + '[ops]\n"TANH head" = "float"', "the model has no such op"),
        ('version = 1\ndefault = "dynamic"\n[ops]\n"FULLY_CONNECTED head" = "int8"', r"\[names\]"),
    ],
)
def test_an_error_names_its_entry(text, cause, tmp_path):
    (path := tmp_path / "plan.toml").write_text(text)
    with pytest.raises(tucano.UsageError, match=cause):
        convert(plan=path)


def test_the_command_saves_a_plan_and_takes_it_back(tmp_path):
    plan, first, second = (tmp_path / name for name in ("plan.toml", "a.tflite", "b.tflite"))
    start = "convert", DIGITS / "saved_model", "-o"
    succeeds(*start, first, "--quantize=dynamic", "--per-tensor-dense", "--save-plan", plan)
    plan.write_bytes(b"\xef\xbb\xbf" + plan.read_bytes().replace(b"\n", b"\r\n"))  # as Notepad does
    succeeds(*start, second, "--plan", plan)
    assert first.read_bytes() == second.read_bytes()
    assert "and not int8" in refusal(*start, second, "--plan", plan, "--quantize=int8")
    assert "an input" in refusal(*start, second, "--plan", plan, "--save-plan", plan)
    assert "result is written" in refusal(*start, second, "--plan", plan, "--save-plan", second)
    assert "without a scheme" in refusal(*start, second, "--save-plan", plan)
    assert "cannot be read" in refusal(*start, second, "--plan", tmp_path / "absent.toml")
