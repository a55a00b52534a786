"""Sees to it that an output destroys no input, no other output, and no file that was not named."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from tucano.api.formats import SAVED_MODEL_FILES
from tucano.errors import UsageError, listing
from tucano.files import require_generated

if TYPE_CHECKING:
    from tucano.api.sources import Source

# What TensorFlow makes anew whenever it saves a model.
_GENERATED = re.compile(
    r"saved_model\.pb(txt)?|(fingerprint|keras_metadata|tfhub_module)\.pb|(.*/)?\.DS_Store"
    r"|variables/variables\.(index|data-\d+-of-\d+)|debug/saved_model_debug_info\.pb"
)
# A SavedModel's folders for its user's own files.
_ASSET_FOLDERS = "assets", "assets.extra"
_FOLDER_PARTS = (
    *SAVED_MODEL_FILES,
    *("fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb"),
    *("config.json", "metadata.json", "model.weights.h5"),
    *("variables/*", "debug/*", "assets/**/*"),
)
_DUMP_NAME = re.compile(r"\d+-[a-z]+\.(txt|dot)")
_BESIDE = "Choose another path beside it."


def require_replaceable(path: Path, format: str) -> None:
    """Refuse to write over anything but an output of the same kind."""
    if str(path) == "-":
        raise UsageError("a model cannot be written to standard output", "Name a file.")
    remedy = "Choose another path, or remove it yourself."
    if not os.path.isdir(path):
        if format == "saved_model" and os.path.exists(path):
            raise UsageError("this is a file, and a SavedModel is a folder", remedy, file=path)
    elif format != "saved_model":
        raise UsageError("this is a folder, and the output is a file", remedy, file=path)
    elif (names := set(os.listdir(path))) and names.isdisjoint(SAVED_MODEL_FILES):
        cause = "this folder is not a SavedModel, so it is not replaced"
        raise UsageError(cause, remedy, file=path)
    elif others := sorted(_foreign_entries(path)):
        cause = f"replacing this SavedModel would also delete {listing(others)}"
        raise UsageError(cause, "Move that elsewhere, or choose another path.", file=path)
    if format == "c_array" and path.suffix.lower() != ".h":
        from tucano.backends.c_array import is_generated_header

        require_generated(_header(path), is_generated_header)


def _foreign_entries(folder: Path) -> Iterator[str]:
    for entry in folder.iterdir():
        if entry.name in _ASSET_FOLDERS and entry.is_dir():
            continue
        is_part = entry.name in ("variables", "debug") and entry.is_dir()
        for file in entry.iterdir() if is_part else [entry]:
            if not _GENERATED.fullmatch(name := file.relative_to(folder).as_posix()):
                yield name


def _header(c_source: Path) -> Path:
    return Path(os.path.realpath(c_source)).with_suffix(".h")


def carry_assets(old: Path, new: Path) -> None:
    """Give a SavedModel the asset folders of the one that it is about to replace."""
    for name in _ASSET_FOLDERS:
        if (old / name).is_symlink():
            (new / name).symlink_to((old / name).readlink(), target_is_directory=True)
        elif (old / name).is_dir():
            shutil.copytree(old / name, new / name, symlinks=True)


def summary_page(folder: str | os.PathLike[str]) -> Path:
    """The report's path in a folder, where its name is not the user's choice."""
    from tucano.backends.report.html import is_report

    require_generated(page := Path(folder, "report.html"), is_report)
    return page


def require_apart(
    source: Source,
    inputs: Iterable[object] = (),
    *,
    target: Path | None = None,
    format: str | None = None,
    extra: str | os.PathLike[str] | None = None,
    dump: Path | None = None,
) -> None:
    """Refuse outputs that are at the place of an input, or of each other.

    `inputs` are the other arguments that may be paths. `extra` is a page or a file of arrays.
    Only the `target` may replace the model: by the same path, and in the model's own `format`.
    """
    targets = [] if target is None else [target]
    if target is not None and format == "c_array" and target.suffix.lower() != ".h":
        targets.append(_header(target))
    extras = [] if extra is None else [Path(extra)]
    _require_distinct(targets, extras, dump)

    if target is not None and format == "saved_model":
        _require_no_keras_lost(source, target)

    outputs = [*targets, *extras]
    if target is not None and _rewrites_in_place(source, target, format):
        outputs.remove(target)
    if dump is not None and os.path.isdir(dump):
        outputs += [file for file in dump.iterdir() if _DUMP_NAME.fullmatch(file.name)]
    existing = {_identity(path): path for path in outputs if os.path.isfile(path)}
    if not existing:
        return
    for role, file in _input_files(source, inputs):
        if os.path.isfile(file) and (output := existing.get(_identity(file))):
            raise UsageError(f"this is {role}, so it is not replaced", _BESIDE, file=output)


def _rewrites_in_place(source: Source, target: Path, format: str | None) -> bool:
    is_frozen = source.program is None or source.program.kind == "GraphDef"
    return format == source.format and is_frozen and target.absolute() == source.path.absolute()


def _require_no_keras_lost(source: Source, target: Path) -> None:
    folder = source.program.path if source.program else None
    if folder and (target / "keras_metadata.pb").is_file() and target.samefile(folder):
        cause = "this is the model, and Keras could not load what would replace it"
        raise UsageError(cause, _BESIDE, file=target)


def _identity(file: Path) -> tuple[int, int]:
    """The same through every link to a file, and every spelling of its path."""
    status = file.stat()
    return status.st_dev, status.st_ino


def _place(path: Path) -> Path:
    """Comparable where nothing exists yet. Case is ignored, as many file systems ignore it."""
    return Path(os.path.realpath(path).casefold())


def _require_distinct(targets: Sequence[Path], extras: Sequence[Path], dump: Path | None) -> None:
    for path in [*extras, dump] if dump else extras:
        if any(_place(path).is_relative_to(_place(target)) for target in targets):
            raise UsageError("the result is written to this path", _BESIDE, file=path)
    if dump is None:
        return
    for path in *targets, *extras:
        place, folder = _place(path), _place(dump)
        is_stage = place.parent == folder and _DUMP_NAME.fullmatch(place.name)
        if is_stage or folder.is_relative_to(place):
            raise UsageError("the IR is dumped to this path", _BESIDE, file=path)


def _input_files(source: Source, inputs: Iterable[object]) -> Iterator[tuple[str, Path]]:
    """Each file that a command may read, and what it is to the user."""
    yield "the model", source.path
    yield from (("a part of the model", file) for file in _model_parts(source))
    composites = [composite.file for composite in source.options.composites]
    lists = [given if isinstance(given, list | tuple) else [given] for given in inputs]
    for given in chain(*lists, composites):
        if isinstance(given, str | os.PathLike):
            path = Path(given)
            files = path.glob("*.[nN][pP][yzYZ]") if os.path.isdir(path) else [path]
            yield from (("an input of the command", file) for file in files)


def _model_parts(source: Source) -> Iterator[Path]:
    yield from source.model.weight_files
    program = source.program
    folder = source.path if program is None or program.path is None else program.path
    if folder.is_dir():
        for pattern in _FOLDER_PARTS:
            yield from folder.glob(pattern)
        # A SavedModel's own .tflite is often kept there, and written again.
        yield from (f for f in folder.glob("assets.extra/**/*") if f.suffix != ".tflite")
    if program is None:
        return
    yield from program.asset_files
    if (prefix := program.checkpoint) and prefix.parent.is_dir():
        shard = re.compile(rf"checkpoint|{re.escape(prefix.name)}\.(index|meta|data-\d+-of-\d+)")
        yield from (file for file in prefix.parent.iterdir() if shard.fullmatch(file.name))
