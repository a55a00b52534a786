"""A command never destroys a file that it was not told to replace."""

import os
import shutil
import subprocess
from functools import partial

import pytest

from tests.support.command import DIGITS, refusal, succeeds, tucano_process

MODEL = DIGITS / "saved_model"
MINE = (
    *("mine.h", "labels.txt", "report.html", "samples/0-read.txt", "model/assets.extra/notes"),
    *("stray/variables/notes", "keras/keras_metadata.pb"),
)
COMPOSITE = """
import tucano

@tucano.Composite("Twice", inputs=["x: float"], outputs=["y: float"])
def twice(x):
    return x + x
"""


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
    shutil.copy(DIGITS / "one.npz", "one.npz")
    os.mkdir("samples")
    shutil.copy("one.npz", "samples/first.npz")
    os.mkdir("model/assets.extra")
    shutil.copytree(MODEL, "stray")
    shutil.copytree(MODEL, "keras")
    for name in MINE:
        (tmp_path / name).write_text("mine")
    (tmp_path / "ops.py").write_text(COMPOSITE)
    os.symlink("a.tflite", "link.tflite")
    os.symlink("model", "alias")
    os.symlink("mine.cc", "link.cc")
    os.link("a.tflite", "hard.html")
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
        ("convert a.tflite -o stray", "would also delete 'variables/notes'"),
        ("convert keras -o keras", "Keras could not load"),
        ("convert a.tflite -o mine.cc", "mine.h: an output would replace"),
        ("convert a.tflite -o link.cc", "mine.h: an output would replace"),
        ("convert a.tflite -o mine --to c_array", "mine.h: an output would replace"),
        ("convert a.tflite -o b.cc --report b.h", "result is written to this path"),
        ("convert a.tflite -o ir/0-read.dot --dump-ir ir", "dumped to this path"),
        ("convert a.tflite -o b.tflite --dump-ir samples", "0-read.txt: an output would replace"),
        ("convert a.tflite -o a.tflite --to dot", "this is the model"),
        ("convert a.tflite -o link.tflite", "this is the model"),
        ("convert a.tflite -o a.tflite --report link.tflite", "beside it"),
        ("convert a.tflite -o b.tflite --report hard.html", "this is the model"),
        ("convert model -o b.tflite --report model/saved_model.pb", "part of the model"),
        ("convert model -o model/saved_model.pb --to graphdef", "part of the model"),
        ("convert model -o b.tflite --report alias/assets.extra/notes", "part of the model"),
        ("inspect model/saved_model.pb --html model/variables/variables.index", "part of the"),
        ("convert model -o b.tflite --labels labels.txt --report labels.txt", "an input"),
        ("convert model -o b.tflite --verify --data one.npz --report one.npz", "an input"),
        (
            "convert model -o samples/first.npz --to tflite --quantize int8 --calibration samples",
            "an input",
        ),
        ("inspect model --composites ops.py --html ops.py", "an input"),
        ("run a.tflite --data one.npz -o samples/../a.tflite", "this is the model"),
        ("run a.tflite --data one.npz -o one.npz", "an input"),
        ("toco --input_file a.tflite --output_file a.tflite --output_format GRAPHVIZ_DOT", "model"),
        (
            "tflite_convert --saved_model_dir model --output_file b --conversion_summary_dir .",
            "report.html: an output would replace",
        ),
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


@pytest.mark.parametrize(
    "command",
    [
        "convert a.tflite -o a.tflite",
        "convert a.tflite -o b.cc --report b.html --dump-ir ir",
        "convert model -o model/assets.extra/a.tflite --report model/page.html",
        "tflite_convert --saved_model_dir model --output_file b --conversion_summary_dir pages",
        "run a.tflite --data one.npz -o out.npz",
    ],
)
def test_a_command_may_replace_its_own_outputs(folder, command):
    succeeds(*command.split())
    first = contents(folder)
    succeeds(*command.split())
    assert contents(folder).keys() == first.keys()


def test_a_header_is_replaced_only_while_it_is_as_it_was_written(folder):
    succeeds("convert", "a.tflite", "-o", "b.cc")
    text = (header := folder / "b.h").read_bytes()
    header.write_bytes(text.replace(b"\n", b"\r\n"))
    succeeds("convert", "a.tflite", "-o", "b.c")
    header.write_bytes(text + b"#define ARENA 2048\n")
    assert "b.h: an output would replace" in refusal("convert", "a.tflite", "-o", "b.cc")


@pytest.mark.parametrize("source", ["model", "a.tflite"])
def test_a_replaced_saved_model_keeps_its_assets(folder, source):
    (folder / "model/assets").mkdir(exist_ok=True)
    (folder / "model/assets/words.txt").write_text("mine")
    succeeds("convert", source, "-o", "model")
    assert (folder / "model/saved_model.pb").read_bytes() != (MODEL / "saved_model.pb").read_bytes()
    for name in "assets/words.txt", "assets.extra/notes":
        assert (folder / "model" / name).read_text() == "mine"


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
