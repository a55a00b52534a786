"""Finds and opens the file that `save_weights` wrote, and joins it to a model's layers."""

from __future__ import annotations

import os
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from tucano.errors import InvalidModelError, TucanoError, UsageError, context, listing
from tucano.files import require_inside
from tucano.formats.json_text import is_json_object, parse_json
from tucano.formats.wire import refuse_lfs_pointer
from tucano.frontends.keras.apart.stores import Scattered
from tucano.frontends.keras.containers import Saved, is_hdf5, open_container
from tucano.frontends.keras.hdf5 import SAVE_AGAIN, Hdf5, reading
from tucano.frontends.sniffing import HDF5_MARK, WEIGHT_SUFFIXES, ZIP_MARK, head_of

_SHARDS = "_[0-9][0-9][0-9][0-9][0-9].weights.h5"


def find_weights(path: Path) -> Path:
    """The only file of weights in the folder of a model's JSON."""
    files = sorted(x for x in path.parent.iterdir() if x.name.lower().endswith(WEIGHT_SUFFIXES))
    indexes = [x.name.removesuffix(".weights.json") for x in files if x.suffix == ".json"]
    files = [x for x in files if x != path and x.is_file() and not x.name.startswith("._")]
    files = [x for x in files if not any(x.match(f"{stem}{_SHARDS}") for stem in indexes)]
    for file in files:
        require_inside(file, path)
    if len(files) > 1:
        files = [file for file in files if not _holds_other_arrays(file)]
    if len(files) == 1:
        return files[0]
    cause = "this file has the layers alone, and no file of weights is beside it"
    if files:
        cause = f"several files of weights are beside it: {listing(x.name for x in files)}"
    raise UsageError(cause, "Name the file of its weights with --weights.")


def _holds_other_arrays(file: Path) -> bool:
    """As a data set does. A damaged file may be the one that is meant."""
    if not is_hdf5(file):
        return False
    with ExitStack() as stack:
        try:
            with reading():
                open_container(file, stack)
        except TucanoError as error:
            return error.__cause__ is None
    return False


def open_weights(path: Path, stack: ExitStack) -> Saved:
    """Only its weights, release and backend count."""
    if path.match(f"*{_SHARDS}"):  # one shard stands for all
        index = path.with_name(f"{path.name.rpartition('_')[0]}.weights.json")
        path = index if index.is_file() else path
    with context(file=path):
        if path.suffix == ".index" or os.path.isfile(f"{path}.index"):
            from tucano.frontends.keras.apart.checkpoints import open_checkpoint

            return open_checkpoint(path.with_suffix("") if path.suffix == ".index" else path)
        refuse_lfs_pointer(head := head_of(path))
        if is_json_object(head):
            return _shards(path, stack)
        if not head.startswith((HDF5_MARK, ZIP_MARK)):
            remedy = "Give an .h5, a .keras, a .weights.json or a checkpoint's .index."
            raise InvalidModelError("this is no file of Keras weights", remedy)
        with reading():
            return open_container(path, stack)._replace(files=[path])


def _shards(index: Path, stack: ExitStack) -> Saved:
    """A layer's arrays may be in several shards, each of which has the whole path to its own."""
    with reading():
        listed = dict(parse_json(index.read_bytes())["weight_map"]).values()
        names = {name for item in listed for name in ([item] if isinstance(item, str) else item)}
        files = sorted(index.parent / name for name in names)
    arrays = []
    for file in files:
        require_inside(file, index)
        if not file.is_file():
            raise InvalidModelError(f"the shard {file.name!r} is missing", SAVE_AGAIN)
        with context(file=file), reading():
            shard = stack.enter_context(closing(Hdf5(file, (file, 0))))
        arrays += [(path, partial(shard.tensor, path)) for path in shard.datasets]
    return Saved(None, "", "", Scattered(arrays), "tree", files=[index, *files])


def joined(layers: Saved, weights: Saved) -> Saved:
    """The backend that counts is the one that the weights were made for."""
    return layers._replace(
        backend=weights.backend or layers.backend,
        weights=weights.weights,
        layout=weights.layout,
        group=weights.group,
        vocabularies=weights.vocabularies or layers.vocabularies,
        files=weights.files,
    )
