"""The IR after a stage, as text and as a drawing."""

from __future__ import annotations

from pathlib import Path

from tucano.backends.report.dot import format_dot
from tucano.files import require_generated, staged
from tucano.ir import Model
from tucano.ir.printer import format_model


def write_dump(model: Model, folder: Path, name: str) -> None:
    """Write `name`.txt and `name`.dot. Only an earlier dump is replaced."""
    listing, drawing = folder / f"{name}.txt", folder / f"{name}.dot"
    require_generated(listing, lambda text: text.startswith("@0 "))
    require_generated(drawing, lambda text: text.startswith("digraph model {\n  compound=true;"))
    with staged(listing) as path:
        path.write_text(format_model(model), encoding="utf-8")
        path.with_suffix(".dot").write_text(format_dot(model), encoding="utf-8")
