"""One page that holds its data, styles and scripts, and so works offline."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from tucano.ir import Model
from tucano.targets.target import Target

if TYPE_CHECKING:
    from tucano.passes.quantize import QuantizationReport

_PARTS = Path(__file__).with_name("page")


def write_report(
    model: Model,
    target: Target | None,
    path: Path,
    *,
    title: str,
    quantization: QuantizationReport | None = None,
) -> None:
    """Write the page. `target` is what runs the model, if anything does.

    `quantization` adds the table of each layer's loss.
    """
    from tucano.backends.report.facts import gather_facts

    # The model's names reach the page only as JSON, in which no "<" can end the script element.
    facts = json.dumps(gather_facts(model, target, title, quantization), separators=(",", ":"))

    def part(match: re.Match[str]) -> str:
        if match[1] == "facts":
            return facts.replace("<", "\\u003c")
        return (_PARTS / match[1]).read_text(encoding="utf-8")

    template = (_PARTS / "report.html").read_text(encoding="utf-8")
    path.write_text(re.sub(r"\{\{(.+?)\}\}", part, template), encoding="utf-8")


def is_report(text: str) -> bool:
    """Whether a file that starts with this text is a page of ours."""
    return text.startswith("<!DOCTYPE html>") and "<title>tucano</title>" in text
