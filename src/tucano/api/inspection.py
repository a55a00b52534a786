"""`tucano.inspect`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tucano import pipeline
from tucano.api.collector import collector_paused
from tucano.api.outputs import optional_path, require_inputs_spared, write_page
from tucano.api.sources import import_options, model_file, read_source
from tucano.api.summary import ModelInfo, summarize_source
from tucano.errors import context
from tucano.frontends.source import Source
from tucano.targets.litert import LiteRT
from tucano.targets.placement import place_everywhere


def inspect(
    source: object,
    *,
    html: str | os.PathLike[str] | None = None,
    inputs: Mapping[str, Sequence[int | None] | None] | Sequence[str] | None = None,
    outputs: Sequence[str] = (),
    constants: Mapping[str, Any] | None = None,
    signatures: Sequence[str] = (),
    tags: Sequence[str] | None = None,
    composites: Sequence[Any] = (),
    channels_last: bool | Sequence[str] = False,
    weights: str | os.PathLike[str] | None = None,
    lora_scale: float | None = None,
) -> ModelInfo:
    """Describe a model, and write a page about it to `html` if that is given."""
    options = import_options(
        inputs,
        outputs,
        constants,
        signatures,
        tags,
        composites,
        None,
        channels_last,
        weights,
        lora_scale,
    )
    with collector_paused(), model_file(source) as path, context(file=path):
        return _inspect(read_source(path, options), optional_path(html))


def interface(path: Path, **reading: Any) -> ModelInfo:
    """The part of `inspect` that needs no trial conversion."""
    with collector_paused():
        return summarize_source(read_source(path, import_options(**reading)))


def _inspect(source: Source, page: Path | None) -> ModelInfo:
    if page is not None:
        require_inputs_spared([page], source)
    info = replace(summarize_source(source), metadata=source.metadata())
    target = source.written_for
    if target is None:
        # This changes the model, so that the page shows what would be written.
        refused = pipeline.try_stages(source.model, pipeline.Settings(LiteRT()))
        info = replace(info, unsupported=refused, command=_command(source, info))
        target = None if refused else LiteRT()
    if target is not None:
        info = replace(info, placements=place_everywhere(source.model, target))
    if page is not None:
        with pipeline.in_stage("report"):
            write_page(source.model, target, page, source.path.name)
    return info


def _command(source: Source, info: ModelInfo) -> str:
    """A command line to convert the model with."""
    stem = source.path.stem.removesuffix(".tar") or "model"
    words = ["tucano", "convert", str(source.path), "-o", f"{stem}.tflite"]
    options, signature = source.options, info.signatures[0]
    guessed = source.has_guessed_interface
    for tensor in signature.inputs:
        if guessed or tensor.shape is None or tensor.name in options.inputs:
            sizes = "SHAPE" if tensor.shape is None else ",".join(map(str, tensor.shape))
            words += ["--input", f"{tensor.name}={sizes}"]
    repeated = {
        "--output": [tensor.name for tensor in signature.outputs] if guessed else options.outputs,
        "--const": [f"{name}={value}" for name, value in options.constants.items()],
        "--signature": options.signatures,
        "--tag": options.tags or (),
        "--weights": [str(options.weights)] if options.weights else (),
        "--lora-scale": () if options.lora_scale is None else [str(options.lora_scale)],
    }
    for flag, values in repeated.items():
        for value in values:
            words += [flag, value]
    for name in options.channels_last:
        words += ["--channels-last", name] if name else ["--channels-last"]
    return shlex.join(words)
