"""Opens the two containers, `.h5` and `.keras`, and the folder that is a `.keras` unpacked."""

from __future__ import annotations

import re
import struct
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from tucano.errors import InvalidModelError
from tucano.files import require_inside
from tucano.formats.json_text import parse_json
from tucano.frontends.keras.hdf5 import MOST_COMPRESSED, SAVE_AGAIN, Hdf5, reading
from tucano.frontends.sniffing import HDF5_MARK, KERAS_WEIGHTS
from tucano.ir import Note, Tensor

# Of a model that TensorFlow.js itself has saved.
WEB_BACKEND = "tensor_flow.js"
_VOCABULARY = "vocabulary.txt"
_LOCAL_HEADER = struct.Struct("<26xHH")


# How the arrays are arranged: in a list for each outermost layer, as in an `.h5`, and as Keras 1
# had them there; under their full names, as in TensorFlow.js; in a tree of classes, as in a
# `.keras`; or in a checkpoint's graph of objects.
Layout: TypeAlias = Literal["lists", "keras 1", "names", "tree", "objects"]


class Store(Protocol):
    """Arrays by their paths."""

    @property
    def datasets(self) -> list[str]: ...

    def names(self, group: str, name: str) -> list[str]: ...

    def tensor(self, path: str) -> Tensor: ...


class Saved(NamedTuple):
    # The model's JSON.
    config: Any
    # Of the Keras that wrote it, as in "2.2.4-tf".
    release: str
    backend: str
    weights: Store
    layout: Layout
    # The group that holds the lists.
    group: str = ""
    # The path and the text of each that is among the assets.
    vocabularies: Sequence[tuple[str, str]] = ()
    # The files of the weights, if they are apart from the layers. The first leads to the others.
    files: Sequence[Path] = ()
    # What the layers came from.
    container: Literal["model", "json", "tfjs"] = "model"
    notes: Sequence[Note] = ()

    @property
    def version(self) -> tuple[int, int]:
        """Major and minor."""
        return release_numbers(self.release)[:2]

    @property
    def legacy(self) -> bool:
        """Whether the weights are in a list for each layer, as in an `.h5`."""
        return self.layout in ("lists", "keras 1", "names")

    @property
    def standalone(self) -> bool:
        """Whether its Keras was not yet, or only just, a part of TensorFlow."""
        if self.backend == WEB_BACKEND:  # which was modelled on such a release
            return True
        return self.version < ((2, 2) if self.release.endswith("-tf") else (2, 4))

    @property
    def reverses_stacks(self) -> bool:
        """Whether the states of stacked cells may come in the opposite order."""
        return release_numbers(self.release) < (2, 2, 3) or self.backend == WEB_BACKEND

    @property
    def layer_names(self) -> list[str]:
        """Of the outermost layers of an `.h5`, without the nodes of `keras.ops`."""
        with reading():
            return self.weights.names(self.group, "layer_names")


def open_container(path: Path, stack: ExitStack) -> Saved:
    """Of a file of weights alone, the configuration is None and the release may be empty."""
    if path.is_dir():
        return _folder(path, stack)
    if zipfile.is_zipfile(path) and not is_hdf5(path):
        return _archive(path, stack)
    return _hdf5(stack.enter_context(closing(Hdf5(path, (path, 0)))))


def is_hdf5(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(len(HDF5_MARK)) == HDF5_MARK


def _hdf5(file: Hdf5) -> Saved:
    group = "model_weights" if file.has_group("model_weights") else ""
    release, backend = (
        file.text("", name) or file.text(group, name) or "" for name in ("keras_version", "backend")
    )
    text = file.text("", "model_config")
    config = None if text is None else parse_json(text)
    if config is not None or file.names(group, "layer_names") or file.text("", "nb_layers"):
        # Keras 1 records its release only with the layers, and its backend nowhere.
        is_old = release.startswith("1.") or not (release or backend or _has_new_names(file))
        return Saved(config, release, backend, file, "keras 1" if is_old else "lists", group)
    if not any(map(file.has_group, ("layers", "vars"))):
        raise InvalidModelError("this HDF5 file holds no Keras model", "Use model.save().")
    return Saved(None, release, backend, file, "tree")


def _has_new_names(file: Hdf5) -> bool:
    """Keras 1 joins the name of a weight to that of its layer with an underscore."""
    pattern = r"/((depthwise_)?kernel|embeddings)(:0)?$"
    return any(re.search(pattern, path) for path in file.datasets)


def _folder(path: Path, stack: ExitStack) -> Saved:
    config, metadata, weights = files = [
        path / name for name in ("config.json", "metadata.json", KERAS_WEIGHTS)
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
    for name in ("metadata.json", KERAS_WEIGHTS):
        if name not in archive.namelist():
            raise InvalidModelError(f"the archive has no {name}", SAVE_AGAIN)
    if sum(info.file_size for info in archive.infolist()) > path.stat().st_size * MOST_COMPRESSED:
        raise InvalidModelError(
            "the archive is far smaller than what it claims to hold", SAVE_AGAIN
        )
    try:
        config, metadata = archive.read("config.json"), archive.read("metadata.json")
        assets = {n: archive.read(n) for n in archive.namelist() if n.endswith(_VOCABULARY)}
        if (member := archive.getinfo(KERAS_WEIGHTS)).compress_type == zipfile.ZIP_STORED:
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
    release = str(dict(parse_json(metadata)).get("keras_version"))
    texts = [(name, data.decode().replace("\r\n", "\n")) for name, data in assets.items()]
    return Saved(parse_json(config), release, "", weights, "tree", vocabularies=texts)


def release_numbers(text: str) -> tuple[int, int, int]:
    if not (found := re.match(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", text)):
        raise InvalidModelError("the file does not say which Keras wrote it", SAVE_AGAIN)
    return int(found[1]), int(found[2]), int(found[3] or 0)
