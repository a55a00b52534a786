"""Replaces a SavedModel's folder without losing any file of the user's."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from tucano.backends.backend import REMOVE_IT
from tucano.backends.tensorflow import SAVED_MODEL_FILES
from tucano.errors import UsageError, listing

# What TensorFlow makes anew whenever it saves a model.
_GENERATED = re.compile(
    r"saved_model\.pb(txt)?|(fingerprint|keras_metadata|tfhub_module)\.pb|(.*/)?\.DS_Store"
    r"|variables/variables\.(index|data-\d+-of-\d+)|debug/saved_model_debug_info\.pb"
)
# A SavedModel's folders for its user's own files.
_ASSET_FOLDERS = "assets", "assets.extra"


def require_only_model(path: Path) -> None:
    """Refuse a path that holds anything but a SavedModel."""
    if not os.path.isdir(path):
        if os.path.exists(path):
            raise UsageError("this is a file, and a SavedModel is a folder", REMOVE_IT, file=path)
    elif (names := set(os.listdir(path))) and names.isdisjoint(SAVED_MODEL_FILES):
        cause = "this folder is not a SavedModel, so it is not replaced"
        raise UsageError(cause, REMOVE_IT, file=path)
    elif others := sorted(_foreign_entries(path)):
        cause = f"replacing this SavedModel would also delete {listing(others)}"
        raise UsageError(cause, "Move that elsewhere, or choose another path.", file=path)


def _foreign_entries(folder: Path) -> Iterator[str]:
    for entry in folder.iterdir():
        if entry.name in _ASSET_FOLDERS and entry.is_dir():
            continue
        is_part = entry.name in ("variables", "debug") and entry.is_dir()
        for file in entry.iterdir() if is_part else [entry]:
            if not _GENERATED.fullmatch(name := file.relative_to(folder).as_posix()):
                yield name


def carry_assets(old: Path, new: Path) -> None:
    """Give a SavedModel the asset folders of the one that it is about to replace."""
    for name in _ASSET_FOLDERS:
        if (old / name).is_symlink():
            (new / name).symlink_to((old / name).readlink(), target_is_directory=True)
        elif (old / name).is_dir():
            shutil.copytree(old / name, new / name, symlinks=True)
