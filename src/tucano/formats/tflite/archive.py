"""The ZIP archive at the end of a .tflite, which holds files such as labels."""

from __future__ import annotations

import mmap
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from tucano.errors import UnsupportedError
from tucano.formats.tflite.unpacker import damaged

_ARCHIVE_ENTRY = b"PK\x03\x04"
_ARCHIVE_END = b"PK\x05\x06"
_SHORTEST_ARCHIVE_END = 22
_LONGEST_ARCHIVE_END = _SHORTEST_ARCHIVE_END + 0xFFFF
_LONGEST_SEARCH = 8 << 20
_LARGEST_ARCHIVE = 1 << 30


def append_archive(file: BinaryIO, files: Mapping[str, bytes]) -> None:
    """Add the files to the end of a .tflite that has just been written."""
    import zipfile

    # Stored, since the task libraries use the files in place.
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # the default depends on the platform
            archive.writestr(entry, data)


def read_archive(path: Path, data: mmap.mmap, metadata: bytes | None) -> dict[str, bytes]:
    """The appended files by name. `data` maps the file, and `metadata` is its TFLITE_METADATA."""
    if _has_archive(data[-_LONGEST_ARCHIVE_END:], metadata):
        return _unzipped(path)
    if metadata is not None:
        _refuse_cut_archive(data, metadata)
    return {}


def _has_archive(tail: bytes, metadata: bytes | None) -> bool:
    """Weights may hold the mark by chance, but hardly followed by the length of all the rest."""
    if (start := tail.rfind(_ARCHIVE_END)) < 0:
        return False
    end = start + _SHORTEST_ARCHIVE_END
    comment = int.from_bytes(tail[end - 2 : end], "little")
    return end + comment == len(tail) or metadata is not None


def _refuse_cut_archive(data: mmap.mmap, metadata: bytes) -> None:
    """An archive's directory is at its end, so a truncated one looks like none at all."""
    start = data.rfind(_ARCHIVE_ENTRY, max(len(data) - _LONGEST_SEARCH, 0))
    header = data[start : start + 30] if start >= 0 else b""
    name = data[start + 30 : start + 30 + int.from_bytes(header[26:28], "little")]
    if name and name in metadata:
        raise damaged("the archive at its end is truncated")


def _unzipped(path: Path) -> dict[str, bytes]:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) <= _LARGEST_ARCHIVE:
                return {name: archive.read(name) for name in archive.namelist()}
    except Exception as error:  # each decompressor has errors of its own
        raise damaged(f"the appended archive cannot be read ({error})") from error
    raise UnsupportedError("the files appended to it hold more than 1 GB")
