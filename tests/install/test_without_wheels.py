"""As on an Intel Mac or Windows on Arm, where LiteRT and google-crc32c are not installed."""

import os
import sys
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tucano
from tests.support.command import DIGITS, tucano_process
from tucano.formats.crc32c import crc32c

HIDING = "import sys; sys.modules.update(ai_edge_litert=None, google_crc32c=None)"


@pytest.fixture
def command(tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text(HIDING)
    path = os.pathsep.join([str(site), *sys.path])
    return partial(tucano_process, env=os.environ | {"PYTHONPATH": path})


def test_a_conversion_gives_the_same_file(command, tmp_path):
    done = command("convert", DIGITS / "saved_model", "-o", tmp_path / "digits.tflite")
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "digits.tflite").read_bytes() == tucano.convert(DIGITS / "saved_model").data


@pytest.mark.parametrize(
    "flags", [["--verify"], ["--quantize=int8", f"--calibration={DIGITS / 'samples.npz'}"]]
)
def test_what_needs_an_interpreter_says_so(command, tmp_path, flags):
    done = command("convert", DIGITS / "saved_model", "-o", tmp_path / "digits.tflite", *flags)
    assert done.returncode and "ai-edge-litert is not installed" in done.stderr
    assert ("--calibration needs" in done.stderr) == (len(flags) > 1)
    assert not (tmp_path / "digits.tflite").exists()


@given(st.binary(max_size=99), st.sampled_from([1, 3, 30_001]), st.integers(0, 2**32 - 1))
def test_the_checksum_is_the_same(piece, repeats, before):
    data = (piece + b"?") * repeats
    expected = crc32c(data, before)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "google_crc32c", None)
        assert crc32c(data, before) == expected
        assert crc32c(b"123456789") == 0xE3069283
