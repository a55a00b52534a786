import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import lite_ops
from tests.support.command import ROOT, succeeds
from tucano.cli.parser import make_parser

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Their commands start TensorFlow several times.
SLOW_PAGES = {"composite.md", "converting.md", "export.md", "ophint.md", "training.md"}


def pages_with_examples():
    for page in PAGES:
        if EXAMPLE.search(page.read_text("utf-8")):
            marks = [pytest.mark.thorough] if page.name in SLOW_PAGES else []
            yield pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples_run(page, tmp_path, monkeypatch):
    """A Python example that starts with a comment naming a file is also saved under that name."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    for number, (language, code) in enumerate(EXAMPLE.findall(page.read_text("utf-8"))):
        if language == "console":
            for line in re.findall(r"^\$ tucano (.*)", code.replace("\\\n", " "), re.MULTILINE):
                assert succeeds(*shlex.split(line, comments=True))
        else:
            named = re.match(r"# (\w+\.py)\n", code)
            file = tmp_path / (named[1] if named else f"example{number}.py")
            file.write_text(code, "utf-8")
            names = runpy.run_path(str(file), names)


@pytest.mark.thorough
def test_the_example_of_keras_on_jax_runs(tmp_path, monkeypatch):
    """In a process of its own, since Keras picks its backend when it is imported."""
    guide = (ROOT / "docs" / "jax.md").read_text("utf-8")
    code, line = re.search(
        r"(# Run with KERAS.*?)```.*?```sh\ntucano (.*?)\n", guide, re.S
    ).groups()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    subprocess.run([sys.executable, "-c", code], check=True)
    succeeds(*shlex.split(line))
    assert lite_ops((tmp_path / "model.tflite").read_bytes()) == {"FULLY_CONNECTED": 1}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [title.lower().replace(" ", "-").replace("'", "") for title in titles]


def test_the_page_of_supported_ops_is_current():
    generator = runpy.run_path(str(ROOT / "tools" / "generate_supported_ops.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["page"]()


def test_the_reference_has_every_flag():
    commands = make_parser()._subparsers._group_actions[0].choices.values()
    flags = {flag for parser in commands for flag in parser._option_string_actions}
    documented = re.findall(r"-[-\w]+", (ROOT / "docs" / "reference.md").read_text("utf-8"))
    assert flags - set(documented) == {"-h", "--help"}
