"""One page that holds its data, styles and scripts, and so works offline."""

from __future__ import annotations

import json
import re
from pathlib import Path

from tucano.backends.report.advice import GpuTrial
from tucano.backends.report.facts import gather_facts
from tucano.backends.report.subject import Subject
from tucano.ir import Model

_PARTS = Path(__file__).with_name("page")


def write_report(model: Model, subject: Subject, path: Path, try_on_gpu: GpuTrial) -> None:
    """Write the page of `--report` and `--html`."""
    # JSON has no infinity, which is the ratio of a layer without noise.
    text = json.dumps(gather_facts(model, subject, try_on_gpu))
    plain = json.loads(text, parse_constant={"Infinity": 1e308, "-Infinity": -1e308}.get)
    # The model's names reach the page only as JSON, in which no "<" can end the script element.
    facts = json.dumps(plain, separators=(",", ":"))

    def part(match: re.Match[str]) -> str:
        if match[1] == "facts":
            return facts.replace("<", "\\u003c")
        return (_PARTS / match[1]).read_text(encoding="utf-8")

    template = (_PARTS / "report.html").read_text(encoding="utf-8")
    path.write_text(re.sub(r"\{\{(.+?)\}\}", part, template), encoding="utf-8")


def is_report(text: str) -> bool:
    """Whether a file that starts with this text is a page of ours."""
    return text.startswith("<!DOCTYPE html>") and "<title>tucano</title>" in text
