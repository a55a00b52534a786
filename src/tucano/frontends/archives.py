"""Unpacks a ZIP or tar archive into a folder, within the limits, and finds the model in it."""

from __future__ import annotations

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, NamedTuple

from tucano.errors import InvalidModelError, UnsupportedError, UsageError, listing
from tucano.frontends.limits import ALWAYS_UNPACKED_BYTES, MOST_MEMBERS, MOST_UNPACKED_RATIO
from tucano.frontends.other_files import MODEL_FILES, ZIP_MARK

_EXTRACT = "Extract it, and name the model inside."
_OF_A_FOLDER = *MODEL_FILES[0], "model.weights.h5"
_DAMAGES = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError


class _Member(NamedTuple):
    name: str
    size: int
    is_plain: bool
    open: Callable[[], IO[bytes] | None]


def unpack_model(archive: Path, folder: Path) -> Path:
    """Returns the path of the model. `folder` does not exist yet."""
    with open(archive, "rb") as file:
        noun = "ZIP archive" if file.read(len(ZIP_MARK)) == ZIP_MARK else "tar archive"
    try:
        members = _zip_members if noun == "ZIP archive" else _tar_members
        _unpack(members(archive), folder, archive.stat().st_size)
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise UnsupportedError(
            f"this {noun} cannot be unpacked ({error!s:.120})", _EXTRACT
        ) from error
    except (OSError, *_DAMAGES) as error:
        if isinstance(error, OSError) and error.errno:
            remedy = f"{_EXTRACT} Or set TMPDIR to a folder with room for it."
            raise UsageError(f"this {noun} cannot be unpacked: {error.strerror}", remedy) from error
        cause = f"this {noun} is truncated or damaged ({error!s:.120})"
        raise InvalidModelError(cause, "Save or download it again.") from error
    for patterns in MODEL_FILES:
        found = sorted(file for pattern in patterns for file in folder.rglob(pattern))
        models = {file.parent if file.name in _OF_A_FOLDER else file for file in found}
        if len(models) > 1:
            names = listing(sorted(model.relative_to(folder).as_posix() for model in models))
            raise UsageError(f"this {noun} holds several models: {names}", _EXTRACT)
        if models:
            return models.pop()
    raise InvalidModelError(
        f"this {noun} holds no file that is named like a source model", _EXTRACT
    )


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
        archive.fileobj.read(1 << 20)


def _require_few(number: int) -> None:
    if number >= MOST_MEMBERS:
        raise UnsupportedError(f"the archive has more than {MOST_MEMBERS:,} members", _EXTRACT)


def _unpack(members: Iterator[_Member], folder: Path, packed: int) -> None:
    """Neither library reads more of a member than the size that it declares."""
    room = limit = max(packed * MOST_UNPACKED_RATIO, ALWAYS_UNPACKED_BYTES)
    folder.mkdir()
    for number, member in enumerate(members):
        _require_few(number)
        if (room := room - max(member.size, 0)) < 0:
            cause = f"the archive would unpack to more than {limit:,} bytes, the limit for its size"
            raise UnsupportedError(cause, _EXTRACT)
        name = _inner_path(member)
        # What macOS adds has the same names as the files that it describes.
        if "__MACOSX" in name.parts or name.name.startswith("._"):
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = member.open()
        assert data is not None
        with data, open(folder / name, "wb") as file:
            shutil.copyfileobj(data, file)


def _inner_path(member: _Member) -> PurePosixPath:
    name = PureWindowsPath(member.name)  # which knows both separators, and drives
    if name.anchor or ".." in name.parts or any(PureWindowsPath(x).drive for x in name.parts):
        cause = f"the member {member.name!r} leads outside the archive"
        raise InvalidModelError(cause, "Pack the model's folder alone, from the folder above it.")
    if not member.is_plain:
        raise UnsupportedError(f"the member {member.name!r} is a link or a device", _EXTRACT)
    return PurePosixPath(*name.parts)
