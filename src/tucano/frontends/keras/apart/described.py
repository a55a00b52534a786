"""Opens a model whose layers are in a JSON file: from `to_json`, or from TensorFlow.js."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tucano.formats.json_text import parse_json
from tucano.frontends.keras.apart.stores import Scattered
from tucano.frontends.keras.apart.weight_files import find_weights, joined, open_weights
from tucano.frontends.keras.architecture import entries_in, trusting_the_configuration
from tucano.frontends.keras.containers import WEB_BACKEND, Saved
from tucano.ir import Note, Tensor

_NEWEST_KERAS_2, _NEWEST_KERAS_3 = "2.15", "3.16"
_LAST_WITHOUT_RELEASE = "1.0.3"


def open_described(path: Path, weights: Path | None, stack: ExitStack) -> Saved:
    """`weights` is the file that the user names for them."""
    model = parse_json(path.read_bytes())
    with trusting_the_configuration():
        topology = model.get("modelTopology") or model
        topology = parse_json(topology) if isinstance(topology, str) else topology
        config = topology.get("model_config", topology)
        release = str(topology.get("keras_version") or config.get("keras_version") or "")
        backend = str(topology.get("backend") or "")
    notes = []
    if groups := model.get("weightsManifest"):
        stored = _manifest(groups, path, weights)
    else:
        stored = open_weights(weights or find_weights(path), stack)
        if weights is None:
            notes.append(Note("notice", f"the weights are those of {stored.files[0].name!r}"))
    with trusting_the_configuration():
        if release.startswith("tfjs"):
            from tucano.frontends.keras.apart.javascript import as_keras_2

            release, backend = _NEWEST_KERAS_2, WEB_BACKEND
            as_keras_2(config)
        elif not (release := release or _release_beside(path)):
            release = _likely_release(config)
            if stored.release[:2] == release[:2]:  # weights may come from another generation
                release = stored.release
            else:
                notes += _doubts(config, release)
    layers = Saved(config, release, backend, stored.weights, stored.layout, notes=notes)
    return joined(layers, stored)._replace(container="tfjs" if groups else "json")


def _manifest(groups: Any, path: Path, shard: Path | None) -> Saved:
    """The converter keeps the paths that the arrays had in an `.h5` or a `.keras`."""
    from tucano.formats.tfjs.manifest import Manifest

    def given(tensor: Tensor) -> Tensor:
        return tensor

    manifest = Manifest(groups, path, shard)
    store = Scattered([(name, partial(given, tensor)) for name, tensor in manifest.weights])
    is_tree = any(re.search(r"(^|/)vars/\d+$", name) for name in store.datasets)
    return Saved(None, "", "", store, "tree" if is_tree else "names", files=manifest.files)


def _release_beside(path: Path) -> str:
    """The config.json of a `.keras` leaves it to another file."""
    metadata = path.with_name("metadata.json")
    if path.name != "config.json" or not metadata.is_file():
        return ""
    return str(parse_json(metadata.read_bytes()).get("keras_version") or "")


def _likely_release(config: Mapping[str, Any]) -> str:
    """The newest that writes such a configuration. Keras 3 and the first of Keras 1 name none."""
    entries = list(entries_in(config))
    options = [entry["config"] for entry in entries if isinstance(entry.get("config"), dict)]
    if any("init" in each for each in options):
        return _LAST_WITHOUT_RELEASE
    if not any("batch_shape" in each for each in options):
        return _NEWEST_KERAS_2
    if not any(entry["class_name"].endswith("DTypePolicy") for entry in entries):
        return "3.3"
    if any("mode" in each and "source_name" in each for each in options):
        return "3.15"  # 3.16 packs quantized weights in another way, which must not be guessed
    dense = [entry["config"] for entry in entries if entry["class_name"] in ("Dense", "Embedding")]
    return _NEWEST_KERAS_3 if all("quantization_config" in each for each in dense) else "3.12"


def _doubts(config: Mapping[str, Any], release: str) -> list[Note]:
    """Releases differ mostly in how far a mask goes."""
    for entry in entries_in(config):
        options = entry["config"] if isinstance(entry.get("config"), dict) else {}
        if release.startswith("3") and (
            entry["class_name"] == "Masking" or options.get("mask_zero")
        ):
            message = f"no file names the release of Keras, so masks go as far as in {release}"
            return [Note("warning", f"{message}; a .keras file would settle it")]
    return []
