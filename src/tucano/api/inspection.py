"""`tucano.inspect`."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tucano import pipeline
from tucano.api.collector import collector_paused
from tucano.api.outputs import optional_path, require_inputs_spared
from tucano.api.sources import import_options, model_file, read_source
from tucano.api.summary import ModelInfo, summarize_source
from tucano.errors import TucanoError, context
from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source
from tucano.passes.legalize.refusal import Unsupported, sufficient_encodings
from tucano.targets.litert import LiteRT
from tucano.targets.placement import place_everywhere

_MOST_SIGNATURES_TRIED = 8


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
    lambda_tf: int | None = None,
) -> ModelInfo:
    """Describe a model, and write a page about it to `html` if that is given."""
    options = import_options(
        inputs,
        outputs,
        constants,
        signatures,
        tags,
        composites,
        channels_last,
        weights,
        lora_scale,
        lambda_tf,
    )
    with collector_paused(), model_file(source) as path, context(file=path):
        info = _inspect(read_source(path, options), options, optional_path(html))
    return info if isinstance(source, str | os.PathLike) else replace(info, command=None)


def interface(path: Path, **reading: Any) -> ModelInfo:
    """The part of `inspect` that needs no trial conversion."""
    with collector_paused():
        return summarize_source(read_source(path, import_options(**reading)))


def _inspect(source: Source, options: ImportOptions, page: Path | None) -> ModelInfo:
    if page is not None:
        require_inputs_spared([page], source)
    info = replace(summarize_source(source), metadata=source.metadata())
    target = source.written_for
    if target is None:
        # This changes the model, so that the page shows what would be written.
        refused = pipeline.try_stages(source.model, pipeline.Settings(LiteRT()))
        flags = _flags_that_convert(source, options, refused) if refused else []
        command = None if flags is None else _command(source, options, info, flags)
        info = replace(info, unsupported=list(map(str, refused)), command=command)
        target = None if refused else LiteRT()
    if target is not None:
        info = replace(info, placements=place_everywhere(source.model, target))
    if page is not None:
        from tucano.api.page import write_page
        from tucano.backends.report.subject import File, Subject

        file = File(source.path.name, info.format, info.bytes)
        write_page(source.model, Subject(file, target, unsupported=info.unsupported), page)
    return info


def _flags_that_convert(
    source: Source, options: ImportOptions, refused: list[Unsupported]
) -> list[str] | None:
    """Those that get round these ops, if any do. A file of builtins alone is the first choice."""
    keys = [str(signature.key) for signature in source.model.signatures]
    if 1 < len(keys) <= _MOST_SIGNATURES_TRIED and not options.signatures:
        sound = [k for k in keys if _converts(source.path, options._replace(signatures=[k]))]
        if sound:
            return [word for key in sound for word in ("--signature", key)]
    for encodings in sufficient_encodings(refused):
        target = LiteRT(custom_ops="custom" in encodings, flex_ops="flex" in encodings)
        if _converts(source.path, options, target):
            return [f"--allow-{encoding}-ops" for encoding in encodings]
    return None


def _converts(path: Path, options: ImportOptions, target: LiteRT | None = None) -> bool:
    target = target or LiteRT()
    try:
        model = read_source(path, options._replace(target=target)).model
        return not pipeline.try_stages(model, pipeline.Settings(target))
    except TucanoError:
        return False


def _command(source: Source, options: ImportOptions, info: ModelInfo, flags: list[str]) -> str:
    """A command line that converts the model as it was inspected."""
    path, signature = source.path, info.signatures[0]
    name = Path(os.path.abspath(path)).stem.removesuffix(".tar").lstrip("-") or "model"
    destination = f"{name}.tflite" if path.suffix != ".tflite" else f"{name}-converted.tflite"
    words = ["tucano", "convert", f"./{path}" if str(path).startswith("-") else str(path)]
    words += ["-o", destination]
    guessed = source.has_guessed_interface and len(info.signatures) == 1
    shapes = {x.name: x.shape for x in signature.inputs} if guessed else options.inputs
    repeated = {
        "--input": [
            key if shape is None else f"{key}={','.join(map(str, shape))}"
            for key, shape in shapes.items()
        ],
        "--output": [tensor.name for tensor in signature.outputs] if guessed else options.outputs,
        "--const": [f"{key}={_literal(value)}" for key, value in options.constants.items()],
        "--signature": options.signatures,
        "--tag": options.tags or (),
        "--weights": [str(options.weights)] if options.weights else (),
        "--composites": list(map(str, options.composite_files)),
        "--lora-scale": () if options.lora_scale is None else [str(options.lora_scale)],
        "--lambda-tf": [str(options.lambda_tf)] if options.lambda_tf else (),
    }
    for flag, values in repeated.items():
        for value in values:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    for name in options.channels_last:
        words += ["--channels-last", name] if name else ["--channels-last"]
    return shlex.join(words + flags)


def _literal(value: object) -> str:
    """As `--const` takes it."""
    if isinstance(value, str | bytes):
        return os.fsdecode(value)
    return json.dumps(np.asarray(value).tolist(), default=str)
