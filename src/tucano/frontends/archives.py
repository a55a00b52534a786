"""Unpacks an archive or a compressed file, within the limits, and finds the model in it."""

from __future__ import annotations

import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import ModuleType
from typing import IO, NamedTuple

from tucano.errors import InvalidModelError, UnsupportedError, UsageError, listing
from tucano.frontends.limits import ALWAYS_UNPACKED_BYTES, MOST_MEMBERS, MOST_UNPACKED_RATIO
from tucano.frontends.other_files import EXTRACT
from tucano.frontends.sniffing import (
    COMPRESSION_MARKS,
    KERAS_WEIGHTS,
    MODEL_FILES,
    WEIGHT_SUFFIXES,
    ZIP_MARK,
    head_of,
)

_OF_A_FOLDER = *MODEL_FILES[0], KERAS_WEIGHTS
_KERAS_MODEL = re.compile(rb'class_name\\?":\s*\\?"(Sequential|Model|Functional)\\?"')
_PIECE_BYTES = 1 << 20
_DAMAGES = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError


class _Member(NamedTuple):
    name: str
    size: int
    is_plain: bool
    open: Callable[[], IO[bytes] | None]


def unpack_model(archive: Path, folder: Path) -> Path:
    """Returns the path of the model. `folder` does not exist yet."""
    head, noun = head_of(archive), "compressed file"
    try:
        if head.startswith(ZIP_MARK):
            noun, members = "ZIP archive", _zip_members(archive)
        elif (codec := _codec(head)) is None or tarfile.is_tarfile(archive):
            noun, members = "tar archive", _tar_members(archive)
        else:
            members = iter([_Member(archive.stem, 0, True, partial(codec.open, archive))])
        _unpack(members, folder, archive.stat().st_size)
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise UnsupportedError(
            f"this {noun} cannot be unpacked ({error!s:.120})", EXTRACT
        ) from error
    except (OSError, *_DAMAGES) as error:
        if isinstance(error, OSError) and error.errno:
            remedy = f"{EXTRACT} Or set TMPDIR to a folder with room for it."
            raise UsageError(f"this {noun} cannot be unpacked: {error.strerror}", remedy) from error
        cause = f"this {noun} is truncated or damaged ({error!s:.120})"
        raise InvalidModelError(cause, "Save or download it again.") from error
    return next(folder.iterdir()) if noun == "compressed file" else _only_model(folder, noun)


def _codec(head: bytes) -> ModuleType | None:
    names = (name for mark, name in COMPRESSION_MARKS.items() if head.startswith(mark))
    return next(map(import_module, names), None)


def _only_model(folder: Path, noun: str) -> Path:
    files = [PureWindowsPath(file.relative_to(folder)) for file in folder.rglob("*")]
    for patterns in MODEL_FILES:
        found = (folder / x.as_posix() for x in files if any(map(x.match, patterns)))
        models = {x.parent if x.name in _OF_A_FOLDER else x for x in found if _may_be_model(x)}
        if len(models) > 1:
            names = listing(sorted(model.relative_to(folder).as_posix() for model in models))
            raise UsageError(f"this {noun} holds several models: {names}", EXTRACT)
        if models:
            return models.pop()
    raise InvalidModelError(f"this {noun} holds no file that is named like a source model", EXTRACT)


def _may_be_model(file: Path) -> bool:
    """Most JSON is something else, and layers are no model without their weights beside them."""
    if not file.is_file() or ".ipynb_checkpoints" in file.parts:
        return False
    if file.suffix.lower() != ".json":
        return True
    if file.name == "config.json" and file.with_name(KERAS_WEIGHTS).is_file():
        return False  # which stands for the folder
    text = file.read_bytes()
    if b'"modelTopology"' in text:
        return True
    has_weights = any(x.name.lower().endswith(WEIGHT_SUFFIXES) for x in file.parent.iterdir())
    return bool(_KERAS_MODEL.search(text)) and (has_weights or file.name == "model.json")


def _zip_members(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            if not info.filename.endswith(("/", "\\")):
                is_plain = not stat.S_ISLNK(info.external_attr >> 16)
                yield _Member(info.filename, info.file_size, is_plain, partial(archive.open, info))


def _tar_members(path: Path) -> Iterator[_Member]:
    with tarfile.open(path) as archive:
        for number, info in enumerate(archive):
            _require_few(number)
            if not info.isdir():
                yield _Member(
                    info.name, info.size, info.isreg(), partial(archive.extractfile, info)
                )
        # Only at its end does a compressed stream check its sum, and tar has none for the data.
        assert archive.fileobj is not None
        archive.fileobj.read(_PIECE_BYTES)


def _require_few(number: int) -> None:
    if number >= MOST_MEMBERS:
        raise UnsupportedError(f"the archive has more than {MOST_MEMBERS:,} members", EXTRACT)


def _unpack(members: Iterator[_Member], folder: Path, packed: int) -> None:
    """A file that is compressed alone declares no size, so the bytes are counted too."""
    room = limit = max(packed * MOST_UNPACKED_RATIO, ALWAYS_UNPACKED_BYTES)
    folder.mkdir()
    for number, member in enumerate(members):
        _require_few(number)
        if member.size > room:
            raise _too_large(limit)
        name = _inner_path(member)
        # What macOS adds has the same names as the files that it describes.
        if "__MACOSX" in name.parts or name.name.startswith("._"):
            room -= max(member.size, 0)
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = member.open()
        assert data is not None
        with data, open(folder / name, "wb") as file:
            while piece := data.read(_PIECE_BYTES):
                if (room := room - len(piece)) < 0:
                    raise _too_large(limit)
                file.write(piece)


def _too_large(limit: int) -> UnsupportedError:
    cause = f"the archive would unpack to more than {limit:,} bytes, the limit for its size"
    return UnsupportedError(cause, EXTRACT)


def _inner_path(member: _Member) -> PurePosixPath:
    name = PureWindowsPath(member.name)  # which knows both separators, and drives
    if name.anchor or ".." in name.parts or any(PureWindowsPath(x).drive for x in name.parts):
        cause = f"the member {member.name!r} leads outside the archive"
        raise InvalidModelError(cause, "Pack the model's folder alone, from the folder above it.")
    if not member.is_plain:
        raise UnsupportedError(f"the member {member.name!r} is a link or a device", EXTRACT)
    return PurePosixPath(*name.parts)
