"""Reads a model of any format into the IR."""

from __future__ import annotations

import operator
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tucano.api.formats import source_format
from tucano.errors import TucanoError, UsageError, context
from tucano.frontends.options import ImportOptions
from tucano.ir import Model
from tucano.ops import StateTensor
from tucano.pipeline import in_stage

if TYPE_CHECKING:
    from tucano.composite import Composite
    from tucano.formats.tensorflow.program import Program


class Source(NamedTuple):
    path: Path
    # "tflite", "keras", "graphdef" or "saved_model"
    format: str
    options: ImportOptions
    model: Model
    # What the file itself holds: nodes, layers or operators.
    operators: Mapping[str, int]
    program: Program | None = None


def import_options(
    inputs: Mapping[str, Sequence[int | None] | None] | Sequence[str] | None = None,
    outputs: Sequence[str] = (),
    constants: Mapping[str, Any] | None = None,
    signatures: Sequence[str] = (),
    tags: Sequence[str] | None = None,
    composites: Sequence[Composite | str | os.PathLike[str]] = (),
    keep: Mapping[str, str] | Sequence[str] | None = None,
) -> ImportOptions:
    """The public arguments in the form that readers take."""
    cuts = inputs if isinstance(inputs, Mapping) else dict.fromkeys(as_list(inputs or ()))
    kept: Any = keep if isinstance(keep, Mapping) else dict.fromkeys(as_list(keep or ()), "custom")
    if wrong := set(kept.values()) - {"custom", "composite"}:
        raise UsageError(f"an op cannot be kept as {wrong.pop()!r}", "Use custom or composite.")
    return ImportOptions(
        inputs={name: _sizes(name, shape) for name, shape in cuts.items()},
        outputs=as_list(outputs),
        constants=constants or {},
        signatures=as_list(signatures),
        tags=None if tags is None else as_list(tags),
        composites=_load_composites(as_list(composites)) if composites else (),
        keep=kept,
    )


def _sizes(name: str, shape: Sequence[int | None] | None) -> list[int] | None:
    if shape is None:
        return None
    with suppress(TypeError):
        sizes = [-1 if size is None else operator.index(size) for size in shape]
        if min(sizes, default=0) >= -1:
            return sizes
    cause = f"{shape!r} is no shape for {name!r}"
    raise UsageError(cause, "Give a list of integers, with None or -1 for an open size.")


def as_list(items: Any) -> list[Any]:
    """One name or path stands for a list of it."""
    return [items] if isinstance(items, str | os.PathLike) or callable(items) else list(items)


def _load_composites(items: list[Any]) -> list[Composite]:
    from tucano.composite import collect_composites

    return collect_composites(items)


@contextmanager
def model_file(source: object) -> Iterator[Path]:
    """A path to the model. Bytes and live TensorFlow objects are saved for the time being."""
    if isinstance(source, str | os.PathLike):
        yield Path(source)
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        if isinstance(source, bytes | bytearray | memoryview):
            path.write_bytes(source)
        else:
            from tucano.frontends.keras.live import save_live_object

            save_live_object(source, path)
        try:
            yield path
        except TucanoError as error:
            if str(error.file).startswith(folder):  # a name that would mean nothing to the user
                error.file = None
            raise


def read_source(path: Path, options: ImportOptions) -> Source:
    if options.keep:
        options = options._replace(found_regions=set())
    source = _read(path, options)
    if options.keep:
        from tucano.frontends.keeping import require_kept

        with context(file=path):
            require_kept(options)
    return source


def _read(path: Path, options: ImportOptions) -> Source:
    kind = source_format(path)
    with context(file=path), in_stage("read"):
        if kind == "tensorflow":
            from tucano.formats.tensorflow.loading import load
            from tucano.frontends.tensorflow.importer import import_program

            program = load(path, options.tags)
            model = import_program(program, options)
            format = "saved_model" if program.kind == "SavedModel" else "graphdef"
            return Source(path, format, options, model, program.op_counts(), program)
        if kind == "keras":
            from tucano.frontends.keras.model import read_keras

            return Source(path, kind, options, *read_keras(path, options))
        return _read_tflite(path, options)


def _read_tflite(path: Path, options: ImportOptions) -> Source:
    from tucano.frontends.tflite.reader import read_tflite
    from tucano.ops import CustomOp, TfOp
    from tucano.rewrite.cut import cut_model

    model = read_tflite(path)
    operators = operator_counts(model)
    if model.is_compressed:
        from tucano.frontends.tflite.decompression import decode_weights

        decode_weights(model)
    cut_model(model, options.signatures, options.inputs, options.outputs, options.constants)
    if options.keep:
        from tucano.frontends.tflite.composites import keep_stored_composites

        keep_stored_composites(model, options)
    if any(
        isinstance(op, TfOp) or (options.composites and isinstance(op, CustomOp))
        for op in model.ops()
    ):
        from tucano.frontends.tensorflow.importer import lower_tf_ops

        lower_tf_ops(model, options)
    return Source(path, "tflite", options, model, operators)


def operator_counts(model: Model) -> dict[str, int]:
    # In a file, a state is a tensor.
    counts = Counter(op.name for op in model.ops() if not isinstance(op, StateTensor))
    return dict(counts.most_common())
