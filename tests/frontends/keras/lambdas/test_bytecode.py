"""The same functions, as Python 3.6 to 3.13 wrote them."""

import base64
import contextlib
import json
import marshal
import random
import shutil
from pathlib import Path

import h5py
import pytest
import tf_keras

import tucano
from tests.support import assert_close, lambda_samples, random_array
from tests.support.keras import build, predict, saved
from tests.support.lite import run_tflite
from tucano.frontends.keras.lambdas import bytecode, program
from tucano.frontends.keras.lambdas.marshalled import readings
from tucano.frontends.keras.lambdas.stored import stored_function

WRITTEN = json.loads(Path(lambda_samples.__file__).with_name("lambda_bytecode.json").read_text())
X = random_array((2, 4, 3), low=-2, high=2)


def _read(data):
    text = base64.b64encode(data).decode()
    return stored_function({"function": [text, None, None]}, "function")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    layers = [tf_keras.layers.Lambda(f, name=f.__name__) for f in lambda_samples.READABLE]
    model = build(tf_keras, lambda x: [layer(x) for layer in layers], (None, 4, 3))
    return saved(model, tmp_path_factory.mktemp("lambdas"), ".h5"), predict(model, [X])


@pytest.mark.parametrize("python", [f"3.{minor}" for minor in range(6, 14)])
def test_each_python_gives_what_keras_computes(python, original, tmp_path):
    path = shutil.copy(original[0], tmp_path)
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        for layer in config["config"]["layers"][1:]:
            layer["config"]["function"][0] = WRITTEN[python][layer["name"]]
        file.attrs["model_config"] = json.dumps(config)
    assert_close(run_tflite(tucano.convert(path).data, [X]), original[1], 2e-5)
    for function in lambda_samples.UNREADABLE:
        with pytest.raises(tucano.UnsupportedError, match="straight-line"):
            _read(base64.b64decode(WRITTEN[python][function.__name__]))


def test_bytes_with_two_meanings_are_refused(monkeypatch):
    classic = bytecode.DIALECTS[0]
    other = classic._replace(opcodes={**classic.opcodes, 27: "*"})
    monkeypatch.setattr(program, "DIALECTS", (classic, other))
    with pytest.raises(tucano.UnsupportedError, match="different things in different Pythons"):
        program.program_of(list(readings(base64.b64decode(WRITTEN["3.8"]["arithmetic"]))))


def test_what_keras_2_on_windows_does_to_the_bytes():
    def on_windows(source):
        code = compile(source, r"C:\work\train.py", "eval").co_consts[0]
        return marshal.dumps(code).replace(b"\\", b"/")

    with pytest.raises(tucano.UnsupportedError, match="Windows"):
        _read(on_windows("lambda x: x * 92"))
    assert _read(on_windows("lambda x: x * 0.11"))
    unpacking = base64.b64decode(WRITTEN["3.7"]["statements"]).replace(b"\\", b"/")
    assert "unpack" in {x.kind for x in _read(unpacking).program.expressions}


def test_code_from_before_base64():
    data = base64.b64decode(WRITTEN["3.6"]["arithmetic"])
    config = {"function": [data.decode("raw_unicode_escape"), None, None]}
    assert stored_function(config, "function") == _read(data)


def test_damaged_bytes_are_refused_or_read():
    chance = random.Random(0)
    for text in (text for dumps in WRITTEN.values() for text in dumps.values()):
        data = base64.b64decode(text)
        assert not list(readings(data[: chance.randrange(len(data) // 2)]))
        for _ in range(8):
            at = chance.randrange(len(data))
            with contextlib.suppress(tucano.UnsupportedError):
                _read(data[:at] + chance.randbytes(1) + data[at + 1 :])
