"""Where a command writes, so that it destroys no input, no other output, and no unnamed file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from tucano.backends.backend import BESIDE_IT
from tucano.backends.registry import find_backend
from tucano.errors import UsageError
from tucano.files import require_generated, staged
from tucano.frontends.source import Source

PathLike: TypeAlias = str | os.PathLike[str]

_DUMP_NAME = re.compile(r"\d+-[a-z]+\.(txt|dot)")


def optional_path(path: PathLike | None) -> Path | None:
    """An argument that names a file, or is left out."""
    return None if path is None else Path(path)


class Outputs:
    """All that a conversion writes: the result and its format, a report, a plan and dumps."""

    def __init__(
        self,
        destination: PathLike | None,
        format: str | None,
        report: PathLike | None,
        dump: PathLike | None,
        plan: PathLike | None,
    ) -> None:
        self.destination = optional_path(destination)
        self.backend = find_backend(self.destination, format)
        self.report = optional_path(report)
        self.dump = optional_path(dump)
        self.plan = optional_path(plan)

    @contextmanager
    def staged_result(self) -> Iterator[Path]:
        """The path to write the result to. It reaches the destination only if nothing raises."""
        destination, backend = self.destination, self.backend
        if destination is None:
            if not backend.is_one_file:
                raise UsageError(f"a {backend.format} is several files", "Name a target path.")
            from tempfile import TemporaryDirectory

            with TemporaryDirectory() as folder:
                yield Path(folder, "result")
            return
        if str(destination) == "-":
            raise UsageError("a model cannot be written to standard output", "Name a file.")
        backend.require_replaceable(destination)
        with staged(destination) as path:
            yield path
            backend.carry_over(destination, path)

    def require_apart(self, source: Source, inputs: Iterable[object]) -> None:
        """Refuse outputs that are at the place of an input, or of each other.

        Only the result may replace the model, and only where its back end says so.
        """
        destination, dump = self.destination, self.dump
        results = [destination, *self.backend.companions(destination)] if destination else []
        reports = [path for path in (self.report, self.plan) if path]
        if len({_place(path) for path in reports}) < len(reports):
            raise UsageError("the report is written to this path", BESIDE_IT, file=self.plan)
        _require_distinct(results, reports, dump)
        files = [*results, *reports]
        if destination:
            self.backend.require_nothing_lost(source, destination)
            if self.backend.rewrites(source, destination):
                files.remove(destination)
        if dump and os.path.isdir(dump):
            files += [file for file in dump.iterdir() if _DUMP_NAME.fullmatch(file.name)]
        require_inputs_spared(files, source, inputs)


def write_plan(entries: Mapping[str, Any], destination: Path) -> None:
    """Write the file of `--save-plan`, whole or not at all."""
    from tucano.passes.quantize.plan_file import plan_text

    with staged(destination) as path:
        path.write_text(plan_text(entries), "utf-8")


def summary_page(folder: PathLike) -> Path:
    """The report's path in a folder, where its name is not the user's choice."""
    from tucano.backends.report.html import is_report

    require_generated(page := Path(folder, "report.html"), is_report)
    return page


def require_inputs_spared(
    outputs: Iterable[Path], source: Source, inputs: Iterable[object] = ()
) -> None:
    """Refuse an output that would replace a file of the source, or of any of the other `inputs`.

    Those are a command's arguments, of which some may be paths.
    """
    existing = {_identity(path): path for path in outputs if os.path.isfile(path)}
    if not existing:
        return
    for role, file in _input_files(source, inputs):
        if os.path.isfile(file) and (output := existing.get(_identity(file))):
            raise UsageError(f"this is {role}, so it is not replaced", BESIDE_IT, file=output)


def _identity(file: Path) -> tuple[int, int]:
    """The same through every link to a file, and every spelling of its path."""
    status = file.stat()
    return status.st_dev, status.st_ino


def _place(path: Path) -> Path:
    """Comparable where nothing exists yet. Case is ignored, as many file systems ignore it."""
    return Path(os.path.realpath(path).casefold())


def _require_distinct(results: Sequence[Path], reports: Sequence[Path], dump: Path | None) -> None:
    for path in [*reports, dump] if dump else reports:
        if any(_place(path).is_relative_to(_place(result)) for result in results):
            raise UsageError("the result is written to this path", BESIDE_IT, file=path)
    if dump is None:
        return
    for path in *results, *reports:
        place, folder = _place(path), _place(dump)
        is_stage = place.parent == folder and _DUMP_NAME.fullmatch(place.name)
        if is_stage or folder.is_relative_to(place):
            raise UsageError("the IR is dumped to this path", BESIDE_IT, file=path)


def _input_files(source: Source, inputs: Iterable[object]) -> Iterator[tuple[str, Path]]:
    """Each file that a command may read, and what it is to the user."""
    yield "the model", source.path
    yield from (("a part of the model", file) for file in source.parts())
    composites = [composite.file for composite in source.options.composites]
    lists = [given if isinstance(given, list | tuple) else [given] for given in inputs]
    for given in chain(*lists, source.options.composite_files, composites):
        if isinstance(given, str | os.PathLike):
            path = Path(given)
            files = path.glob("*.[nN][pP][yzYZ]") if os.path.isdir(path) else [path]
            yield from (("an input of the command", file) for file in files)
