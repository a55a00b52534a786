import bz2
import gc
import gzip
import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile

import pytest

import tucano
from tests.support.command import DIGITS, ROOT
from tucano.frontends import archives

MODEL = DIGITS / "saved_model"
FILES = {x.relative_to(MODEL).as_posix(): x.read_bytes() for x in MODEL.rglob("*") if x.is_file()}


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    if any(scratch.iterdir()):
        gc.collect()
    assert not list(scratch.iterdir())


@pytest.fixture(scope="module")
def expected():
    return tucano.convert(MODEL).data


def zipped(folder, files):
    with zipfile.ZipFile(path := folder / "m.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def tarred(folder, files):
    with tarfile.open(path := folder / "m.tar.gz", "w:gz") as archive:
        for name, data in files.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def under(prefix):
    return {prefix + name: data for name, data in FILES.items()}


either = pytest.mark.parametrize("pack", [zipped, tarred])


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_each_form_gives_the_same_bytes(form, expected, tmp_path):
    conversion = tucano.convert(shutil.make_archive(tmp_path / "m", form, MODEL))
    assert (conversion.data, conversion.source.format) == (expected, "saved_model")


def test_folders_and_what_lies_around_the_model(expected, tmp_path):
    files = {name.replace("/", "\\"): data for name, data in under("export/1/").items()}
    files |= {"__MACOSX/export/saved_model.pb": b"", "frozen.pb": b"", "config.txt": b""}
    path = zipped(tmp_path, files)
    assert tucano.convert(path).data == expected
    assert str(path) in tucano.inspect(path).command
    with pytest.raises(tucano.UsageError, match="not replaced"):
        tucano.convert(path, path, to="tflite")


def test_a_model_of_another_format(tmp_path):
    model = ROOT / "tests/frontends/json_models/data/fused"
    files = {f"web/{file.name}": file.read_bytes() for file in model.iterdir()}
    assert tucano.convert(tarred(tmp_path, files)).data == tucano.convert(model).data


@pytest.mark.parametrize("name", ["1.tflite", "model.onnx"])
def test_one_file_beside_what_hubs_add(name, expected, tmp_path):
    data = expected if name == "1.tflite" else (DIGITS / "digits.onnx").read_bytes()
    files = {name: data, "config.json": b"{}", "model.json": b'{"labels": []}', f"._{name}": b""}
    conversion = tucano.convert(zipped(tmp_path, files))
    assert conversion.data == tucano.convert(data).data
    assert f"the model in the archive is {name!r}" in conversion.notices


@pytest.mark.parametrize("codec", [gzip, bz2, lzma])
def test_a_file_that_is_compressed_alone(codec, expected, tmp_path, monkeypatch):
    (path := tmp_path / "m.tflite.z").write_bytes(codec.compress(expected))
    assert tucano.convert(path).data == tucano.convert(expected).data
    monkeypatch.setattr(archives, "ALWAYS_UNPACKED_BYTES", 0)
    path.write_bytes(codec.compress(b"?" * (1 << 20)))
    with pytest.raises(tucano.UnsupportedError, match="would unpack to more than"):
        tucano.convert(path)


def test_json_is_known_by_its_content(tmp_path):
    model = ROOT / "tests/frontends/json_models/data/chain"
    text = (model / "model.json").read_bytes()
    files = {"my-model.json": text, ".ipynb_checkpoints/my-model-checkpoint.json": text}
    files |= {"weights.bin": (model / "weights.bin").read_bytes(), "a.tflite": b""}
    files |= {"tokenizer.json": b'{"class_name": "Tokenizer", "config": {}}'}
    assert tucano.convert(zipped(tmp_path, files)).data == tucano.convert(model).data


def test_weights_may_name_a_member(tmp_path):
    model = ROOT / "tests/frontends/json_models/data/chain"
    files = {"web/model.json": (model / "model.json").read_bytes()}
    path = zipped(tmp_path, files | {"web/best.bin": (model / "weights.bin").read_bytes()})
    for name in "best.bin", "web/best.bin":
        assert tucano.convert(path, weights=name).data == tucano.convert(model).data


@either
@pytest.mark.parametrize(
    ("files", "words"),
    [
        (under("a/") | under("b/"), "several models: 'a', 'b'"),
        (FILES | {"../outside": b""}, "leads outside"),
        (FILES | {"/outside": b""}, "leads outside"),
        (FILES | {"C:\\outside": b""}, "leads outside"),
        ({"a/saved_model.pb": FILES["saved_model.pb"]}, r"m\.[\w.]+/a/variables/variables\.index"),
        ({"notes.txt": b""}, "named like a source model"),
    ],
)
def test_what_is_refused(pack, files, words, tmp_path):
    with pytest.raises(tucano.TucanoError, match=words) as caught:
        tucano.convert(pack(tmp_path, files))
    assert "scratch" not in str(caught.value)


@either
def test_limits(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_UNPACKED_BYTES", 0)
    with pytest.raises(tucano.UnsupportedError, match="would unpack to more than"):
        tucano.convert(pack(tmp_path, {"saved_model.pb": bytes(1 << 20)}))
    monkeypatch.setattr(archives, "MOST_MEMBERS", 2)
    with pytest.raises(tucano.UnsupportedError, match="more than 2 members"):
        tucano.convert(pack(tmp_path, FILES))


@either
@pytest.mark.parametrize("share", [0.01, 0.5, 0.999])
def test_one_that_is_cut_short(pack, share, tmp_path):
    data = (path := pack(tmp_path, FILES)).read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(tucano.InvalidModelError, match=r"truncated|gzip"):
        tucano.convert(path)


def test_links_are_not_made(tmp_path):
    with tarfile.open(path := tmp_path / "m.tar", "w") as archive:
        link = tarfile.TarInfo("saved_model.pb")
        link.type, link.linkname = tarfile.SYMTYPE, str(MODEL / "saved_model.pb")
        archive.addfile(link)
    with pytest.raises(tucano.UnsupportedError, match="is a link"):
        tucano.convert(path)
