"""Pictures of a model: Graphviz text, and a page for the browser."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from tucano.backends.backend import Backend, WriteOptions
from tucano.frontends.source import operator_counts
from tucano.ir import Model


class DotBackend(Backend):
    """A drawing for Graphviz."""

    format = "dot"
    suffixes = ".dot", ".gv"
    is_runnable = False

    def write(self, model: Model, path: Path, options: WriteOptions) -> Mapping[str, int]:
        from tucano.backends.report.dot import format_dot

        path.write_text(format_dot(model), encoding="utf-8")
        return operator_counts(model)
