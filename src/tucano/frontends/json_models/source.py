"""Tells a graph of TensorFlow.js from a model of layers, and has the right front end read it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.json_text import parse_json
from tucano.frontends.json_models import OLD_MANIFEST
from tucano.frontends.options import ImportOptions
from tucano.frontends.other_files import SOURCES
from tucano.frontends.source import Source


def read_described(path: Path, options: ImportOptions) -> Source:
    model = _old_graph_model(path) if path.suffix == ".pb" else parse_json(path.read_bytes())
    keys = model.keys() if isinstance(model, dict) else ()
    topology = model.get("modelTopology") if keys else None
    if path.suffix == ".pb" or (isinstance(topology, dict) and "node" in topology):
        from tucano.frontends.json_models.graphs import GraphModelSource

        return GraphModelSource(path, options, model)
    if topology or "class_name" in keys or "model_config" in keys:
        from tucano.frontends.keras.source import KerasSource

        return KerasSource(path, options)
    if keys and model.get("name") in ("Sequential", "Graph"):
        remedy = "Build the model in Keras 1 or 2, and give its to_json() with the same weights."
        raise UnsupportedError("Keras 0.x wrote this file", remedy)
    if "weight_map" in keys:
        remedy = "Name the model's own file, and give this one with --weights."
        raise InvalidModelError("this is the index of sharded weights: it has no layers", remedy)
    raise InvalidModelError("this JSON file is no model of Keras or TensorFlow.js", SOURCES)


def _old_graph_model(path: Path) -> dict[str, Any]:
    from tucano.formats.tensorflow.loading import load

    manifest = parse_json(path.with_name(OLD_MANIFEST).read_bytes())
    return {"modelTopology": load(path).library.whole_graph(), "weightsManifest": manifest}
