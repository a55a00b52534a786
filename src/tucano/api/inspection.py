"""`tucano.inspect`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tucano.api.collector import collector_paused
from tucano.api.outputs import require_apart
from tucano.api.sources import Source, as_list, import_options, model_file, read_source
from tucano.api.summary import ModelInfo, summarize
from tucano.errors import context
from tucano.files import staged
from tucano.passes.legalize import finalize, legalize, unsupported
from tucano.passes.optimize import optimize
from tucano.pipeline import in_stage
from tucano.targets.litert import LiteRT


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
) -> ModelInfo:
    """Describe a model, and write a page about it to `html` if that is given."""
    options = import_options(inputs, outputs, constants, signatures, tags, composites)
    with collector_paused(), model_file(source) as path, context(file=path):
        read = read_source(path, options)
        require_apart(read, as_list(composites), extra=html)
        info = summarize(read.model, read.format, path, read.operators)
        if read.format == "tflite":
            from tucano.formats.tflite.metadata import describe_metadata

            info = replace(info, metadata=describe_metadata(read.model))
        else:
            info = replace(info, unsupported=_unsupported(read), command=_command(read, info))
        if html is not None:
            from tucano.backends.report import write_report

            with staged(Path(html)) as page, in_stage("report"):
                write_report(read.model, page, title=path.name)
        return info


def interface(path: Path, **reading: Any) -> ModelInfo:
    """The part of `inspect` that needs no trial conversion."""
    with collector_paused():
        read = read_source(path, import_options(**reading))
        return summarize(read.model, read.format, path, read.operators)


def _unsupported(source: Source) -> list[str]:
    target = LiteRT()
    with in_stage("legalize"):
        optimize(source.model, target)
        if not (problems := unsupported(source.model, target)):
            legalize(source.model, target)  # so that the page shows what would be written
            finalize(source.model, target)
        return list(map(str, problems))


def _command(source: Source, info: ModelInfo) -> str:
    words = ["tucano", "convert", str(source.path), "-o", f"{source.path.stem or 'model'}.tflite"]
    options, signature = source.options, info.signatures[0]
    guessed = source.format == "graphdef"
    for tensor in signature.inputs:
        if guessed or tensor.shape is None or tensor.name in options.inputs:
            sizes = "SHAPE" if tensor.shape is None else ",".join(map(str, tensor.shape))
            words += ["--input", f"{tensor.name}={sizes}"]
    repeated = {
        "--output": [tensor.name for tensor in signature.outputs] if guessed else options.outputs,
        "--const": [f"{name}={value}" for name, value in options.constants.items()],
        "--signature": options.signatures,
        "--tag": options.tags or (),
    }
    words += [word for flag, values in repeated.items() for v in values for word in (flag, v)]
    return shlex.join(words)
