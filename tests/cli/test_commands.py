import gzip
import json
import pickle
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest

import tucano
from tests.support.command import DIGITS, refusal, succeeds, tucano_command

MODEL = DIGITS / "saved_model"
GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
node { name: "%s" op: "%s" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
versions { producer: 100 }
"""


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    path = tmp_path_factory.mktemp("digits") / "digits.tflite"
    succeeds("convert", MODEL, "-o", path)
    return path


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tucano", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "convert" in done.stdout
    assert "numpy" not in done.stderr
    assert succeeds("--version") == f"tucano {tucano.__version__}\n"


def test_convert_prints_a_few_lines(tmp_path):
    lines = succeeds("convert", MODEL, "-o", tmp_path / "a.tflite").splitlines()
    assert lines[:2] == ["input      image: float32[-1,8,8,1]", "output     scores: float32[-1,10]"]
    assert [line.split()[0] for line in lines[2:]] == ["operators", "bytes", "runtime"]


@pytest.mark.parametrize(
    ("cut", "batch"),
    [
        ("image=2,8,8,1", 2),
        ("image:0=2x8x8x1", 2),
        ("image=[2, 8, 8, 1]", 2),
        ("image=(None, 8, 8, 1)", -1),
        ("image=?x8x8x1", -1),
        ("image=-1,8,8,1", -1),
    ],
)
def test_shapes_as_people_type_them(cut, batch):
    info = json.loads(succeeds("inspect", MODEL, "--json", "--input", cut))
    assert info["signatures"][0]["inputs"][0]["shape"] == [batch, 8, 8, 1]


def test_paths_as_people_have_them(tmp_path, converted):
    folder = shutil.copytree(MODEL, tmp_path / "mon modèle (1)")
    for file in folder.rglob("*"):
        file.chmod(0o555)
    succeeds("convert", folder / "saved_model.pb", "-o", tmp_path / "new" / "É É.TFLITE")
    assert (tmp_path / "new" / "É É.TFLITE").read_bytes() == converted.read_bytes()
    shutil.copy(converted, tmp_path / "wrong.pb")
    assert json.loads(succeeds("inspect", tmp_path / "wrong.pb", "--json"))["format"] == "tflite"


def test_run_and_verify(tmp_path, converted):
    succeeds("run", converted, "--data", DIGITS / "one.npz", "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["scores"].max() > 0.9
    succeeds("convert", converted, "-o", tmp_path / "half.tflite", "--quantize", "float16")
    assert "same " in succeeds("verify", converted, tmp_path / "half.tflite")
    code, out, _ = tucano_command("verify", converted, tmp_path / "half.tflite", "--tolerance=1e-9")
    assert (code, "DIFFERENT" in out) == (1, True)


def test_inspect_lists_what_would_not_convert_and_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a b.pbtxt").write_text(GRAPH % ("y", "Mystery"))
    assert "refused    Mystery x1, at 'y'" in succeeds("inspect", "a b.pbtxt")
    (tmp_path / "a b.pbtxt").write_text(GRAPH % ("y", "Tanh"))
    command = json.loads(succeeds("inspect", "a b.pbtxt", "--json"))["command"]
    assert command.endswith("--input x=-1,2 --output y")
    assert "y: float32[-1,2]" in succeeds(*shlex.split(command)[1:])


def test_names_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "m.pbtxt").write_text(GRAPH % ("y\\033[2J", "Tanh"))
    assert "y\\x1b[2J" in succeeds("inspect", tmp_path / "m.pbtxt")
    (tmp_path / "m.pbtxt").write_text(GRAPH % ("y", "Bad\\033[2J"))
    assert "\033" not in refusal("convert", tmp_path / "m.pbtxt", "-o", tmp_path / "m.tflite")


def _zip(name):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, "")

    return write


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1", "ONNX"),
        (_zip("archive/data.pkl"), "PyTorch"),
        (_zip("notes.txt"), "Extract it"),
        (_zip("image.npy"), ".npz"),
        (tarfile.TarInfo("saved_model").tobuf(), "tar archive"),
        (b'{"format": "graph-model"}', "JSON"),
        (b'node { name: "x" junk: "%s" }' % (b"long" * 99), 'no field named "junk"'),
        (pickle.dumps([1]), "pickle"),
        (gzip.compress(b"x")[:-9], "truncated"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04 cut short", "truncated"),
        (b"\x89HDF\r\n\x1a\n cut short", "damaged"),
        (b"\x20\0\0\0TFL3 cut short", "damaged"),
        ((MODEL / "saved_model.pb").read_bytes()[:3000], "cut short"),
        ((MODEL / "variables" / "variables.index").read_bytes(), "checkpoint"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_model_is_named_and_the_output_stays(tmp_path, content, words):
    source, target = tmp_path / "download.bin", tmp_path / "old.tflite"
    target.write_bytes(b"old")
    if content is not None:
        content(source) if callable(content) else source.write_bytes(content)
    message = refusal("convert", source, "-o", target)
    assert "download.bin" in message
    assert words in message
    assert target.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--signature serve", "'serving_default'"),
        ("--output scroes", "'scores'"),
        ("--tag train", "serve"),
        ("--input image=1,8,eight", "not a shape"),
        ("--input image=1,8,8", "Give 4 sizes"),
        ("--calibration data.npz", "--quantize"),
        ("--quantize dynamic --io-type int8", "--io-type float32"),
        ("--target-runtime newest", "2.3"),
        ("--data one.npz", "Add --verify"),
        ("--tolerance 0.1", "Add --verify"),
        ("--verify --tolerance=-1", "such as 0.001"),
        ("--quantise int8", "unrecognized"),
    ],
)
def test_wrong_flags_say_what_would_be_right(tmp_path, flags, words):
    assert words in refusal("convert", MODEL, "-o", tmp_path / "a.tflite", *flags.split())


def test_an_internal_error_names_its_stage_and_node(tmp_path, monkeypatch):
    monkeypatch.setattr("tucano.ops.Softmax.infer", lambda op: op.absent)
    words = "convert", MODEL, "-o", tmp_path / "a.tflite"
    code, _, err = tucano_command(*words)
    assert code == 1
    assert all(part in err for part in ("internal error", "'read'", "Softmax", "--debug"))
    with pytest.raises(AttributeError):
        tucano_command(*words, "--debug")


def test_a_tflite_keeps_the_channels_of_its_convolutions(tmp_path, converted):
    words = "convert", converted, "-o", tmp_path / "a.tflite", "--input", "image=1,8,8,2"
    assert "takes 1 channels, not 2" in refusal(*words)


def test_a_failed_checksum_names_a_keras_variable(tmp_path):
    shard = next(shutil.copytree(MODEL, tmp_path / "model").glob("variables/*.data-*"))
    data = bytearray(shard.read_bytes())
    data[2000] ^= 1
    shard.write_bytes(data)
    assert "conv2d_1/kernel" in refusal("convert", tmp_path / "model", "-o", tmp_path / "a.tflite")
