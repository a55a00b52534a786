"""A command never destroys a file that it was not told to replace."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.command import DIGITS, refusal, succeeds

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
    done = subprocess.run(
        [sys.executable, "-B", "-m", "tucano", "convert", MODEL, "-o", target],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, f"{target}: cannot be written" in done.stderr) == (1, True)
    assert contents(folder) == before
