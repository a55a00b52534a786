"""A command never destroys a file that it was not told to replace."""

import os
import shutil
import subprocess
from functools import partial

import pytest

from tests.support.command import DIGITS, refusal, succeeds, tucano_process

MODEL = DIGITS / "saved_model"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(MODEL, "model")
    (shutil.copytree(MODEL, tmp_path / "project") / "train.py").write_text("mine")
    (tmp_path / "backup").mkdir()
    (tmp_path / "backup" / "saved_model.pb.zip").write_text("mine")
    succeeds("convert", MODEL, "-o", "a.tflite")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("convert a.tflite -o project", "would also delete 'train.py'"),
        ("convert a.tflite -o backup", "not a SavedModel"),
        ("convert a.tflite -o model/saved_model.pb", "Name its folder"),
        ("convert a.tflite -o model --report model/page.html", "beside it"),
        ("convert a.tflite -o model --dump-ir model/ir", "beside it"),
        ("convert a.tflite -o b.tflite --report a.tflite", "beside it"),
        ("inspect a.tflite --html a.tflite", "beside it"),
        ("convert a.tflite -o -", "standard output"),
        ("convert a.tflite -o a.tflite/b.tflite", "cannot be written"),
        (f"convert a.tflite -o {'long' * 99}.tflite", "cannot be written"),
        (f"convert {'long' * 99} -o b.tflite", "cannot be read"),
    ],
    ids=lambda text: text[:40],
)
def test_nothing_is_lost(folder, command, words):
    before = contents(folder)
    assert words in refusal(*command.split())
    assert contents(folder) == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_pipe_is_neither_read_nor_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.tflite")
    assert "pipe is not replaced" in refusal("convert", MODEL, "-o", pipe)
    assert "from a pipe" in refusal("inspect", pipe)
    assert pipe.is_fifo()


def test_a_source_that_cannot_be_read_is_not_blamed_on_the_output(tmp_path, monkeypatch):
    monkeypatch.setattr("tucano.ir.Tensor.chunks", lambda _: (tmp_path / "gone").read_bytes())
    assert "gone: cannot be used" in refusal("convert", MODEL, "-o", tmp_path / "a.tflite")


@pytest.mark.parametrize("target", ["a.tflite", "model"])
def test_a_write_that_really_runs_out_of_room(folder, target):
    resource = pytest.importorskip("resource")
    before = contents(folder)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (9000, 9000))
    done = tucano_process("convert", MODEL, "-o", target, preexec_fn=limit)
    assert (done.returncode, f"{target}: cannot be written" in done.stderr) == (1, True)
    assert contents(folder) == before


@pytest.mark.skipif(os.name != "posix", reason="a child's files are not closed this way")
def test_a_conversion_needs_no_standard_output(tmp_path):
    done = tucano_process(
        "convert", MODEL, "-o", tmp_path / "a.tflite", preexec_fn=lambda: os.close(1)
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "a.tflite").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is full")
def test_a_full_standard_output_is_not_called_a_bug():
    with open("/dev/full", "w") as full:
        done = tucano_process("inspect", MODEL, stdout=full)
    assert done.returncode
    assert "No space left" in done.stderr
    assert "bug" not in done.stderr


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (source := tmp_path / "a.pbtxt").write_text(
        'node { name: "é" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
        'node { name: "y" op: "Relu" input: "é" attr { key: "T" value { type: DT_FLOAT } } }',
        encoding="utf-8",
    )
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = tucano_process("inspect", source, stdout=subprocess.PIPE, env=ascii_only)
    assert (done.returncode, "\\xe9" in done.stdout) == (0, True)
