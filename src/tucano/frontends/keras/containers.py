"""Opens the two containers, `.h5` and `.keras`, and the folder that is a `.keras` unpacked."""

from __future__ import annotations

import json
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.files import require_inside
from tucano.frontends.keras.hdf5 import MOST_COMPRESSED, SAVE_AGAIN, Hdf5, reading

_WEIGHTS = "model.weights.h5"
_VOCABULARY = "vocabulary.txt"
_LOCAL_HEADER = struct.Struct("<26xHH")


class Saved(NamedTuple):
    # The model's JSON.
    config: Any
    # Of the Keras that wrote it: major and minor.
    version: tuple[int, int]
    backend: str
    weights: Hdf5
    # Whether the weights are in a list for each layer, as in an `.h5`.
    legacy: bool
    # Whether a Keras 2 wrote it that was not yet, or only just, a part of TensorFlow.
    standalone: bool = False
    # Whether the states of stacked cells may come in the opposite order, as before 2.2.3.
    reverses_stacks: bool = False
    # The path and the text of each that is among the assets.
    vocabularies: Sequence[tuple[str, str]] = ()

    @property
    def layer_names(self) -> list[str]:
        """Of the outermost layers of an `.h5`, without the nodes of `keras.ops`."""
        with reading():
            return self.weights.names("model_weights", "layer_names")


@contextmanager
def open_saved(path: Path) -> Iterator[Saved]:
    with ExitStack() as stack:
        with reading():
            if path.is_dir():
                saved = _folder(path, stack)
            elif zipfile.is_zipfile(path) and not _is_hdf5(path):
                saved = _archive(path, stack)
            else:
                saved = _legacy(stack.enter_context(closing(Hdf5(path, (path, 0)))))
        if saved.version < (2, 0):
            remedy = "Load it with Keras 2, and save it again."
            raise UnsupportedError("Keras 1 wrote this file", remedy)
        yield saved


def _is_hdf5(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"\x89HDF"


def _legacy(file: Hdf5) -> Saved:
    if (config := file.text("", "model_config")) is None:
        if not any(map(file.has_group, ("layers", "vars"))) and not file.names("", "layer_names"):
            raise InvalidModelError("this HDF5 file holds no Keras model", "Use model.save().")
        remedy = "Build the model, call load_weights on it, and write it whole with model.save()."
        raise InvalidModelError("this is a weights-only file: it has no layers", remedy)
    version, backend = (
        file.text("", name) or file.text("model_weights", name) or ""
        for name in ("keras_version", "backend")
    )
    release = _version(version)
    standalone = release < ((2, 2) if version.endswith("-tf") else (2, 4))
    saved = Saved(_json(config), release, backend, file, legacy=True, standalone=standalone)
    return saved._replace(
        reverses_stacks=release < (2, 2) or version in ("2.2.0", "2.2.1", "2.2.2")
    )


def _folder(path: Path, stack: ExitStack) -> Saved:
    config, metadata, weights = files = [
        path / name for name in ("config.json", "metadata.json", _WEIGHTS)
    ]
    for file in files:
        require_inside(file, config)
        if not file.is_file():
            raise InvalidModelError(f"{file.name} is missing", SAVE_AGAIN)
    store = stack.enter_context(closing(Hdf5(weights, (weights, 0))))
    assets = {
        file.relative_to(path).as_posix(): file.read_bytes()
        for file in path.glob(f"assets/**/{_VOCABULARY}")
        if file.resolve().is_relative_to(path.resolve())
    }
    return _modern(config.read_bytes(), metadata.read_bytes(), store, assets)


def _archive(path: Path, stack: ExitStack) -> Saved:
    archive = stack.enter_context(zipfile.ZipFile(path))
    for name in ("metadata.json", _WEIGHTS):
        if name not in archive.namelist():
            raise InvalidModelError(f"the archive has no {name}", SAVE_AGAIN)
    if sum(info.file_size for info in archive.infolist()) > path.stat().st_size * MOST_COMPRESSED:
        raise InvalidModelError(
            "the archive is far smaller than what it claims to hold", SAVE_AGAIN
        )
    try:
        config, metadata = archive.read("config.json"), archive.read("metadata.json")
        assets = {n: archive.read(n) for n in archive.namelist() if n.endswith(_VOCABULARY)}
        if (member := archive.getinfo(_WEIGHTS)).compress_type == zipfile.ZIP_STORED:
            store = _stored_weights(path, archive, member, stack)
        else:
            store = Hdf5(archive.read(member))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InvalidModelError(f"the archive is damaged ({error})", SAVE_AGAIN) from error
    return _modern(config, metadata, stack.enter_context(closing(store)), assets)


def _stored_weights(
    path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo, stack: ExitStack
) -> Hdf5:
    """They stay where they are in the archive, to be mapped."""
    with archive.open(member) as stream:
        while stream.read(1 << 20):  # for the checksum
            pass
    file = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    file.seek(member.header_offset)
    start = member.header_offset + _LOCAL_HEADER.size
    start += sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
    return Hdf5(_Window(file, start, member.file_size), (path, start))


class _Window:
    """A part of a file. A member that `zipfile` opens reads from its start on each seek back."""

    def __init__(self, file: Any, start: int, size: int) -> None:
        self._file, self._start, self._size = file, start, size
        self.read, self.readinto = file.read, file.readinto

    def seek(self, offset: int, whence: int = 0) -> None:
        self._file.seek(self._start + offset + (0, self.tell(), self._size)[whence])

    def tell(self) -> int:
        return int(self._file.tell()) - self._start


def _modern(config: bytes, metadata: bytes, weights: Hdf5, assets: dict[str, bytes]) -> Saved:
    version = _version(str(dict(_json(metadata)).get("keras_version")))
    texts = [(name, data.decode().replace("\r\n", "\n")) for name, data in assets.items()]
    return Saved(_json(config), version, "", weights, legacy=False, vocabularies=texts)


def _json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"the model's configuration is damaged ({error})"
        raise InvalidModelError(cause, SAVE_AGAIN) from error


def _version(text: str) -> tuple[int, int]:
    if not (found := re.match(r"(\d+)\.(\d+)", text)):
        raise InvalidModelError("the file does not say which Keras wrote it", SAVE_AGAIN)
    return int(found[1]), int(found[2])
