"""Reads a model of any format into the IR."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tucano.errors import TucanoError, UsageError, context
from tucano.frontends.options import ImportOptions
from tucano.frontends.registry import read_model
from tucano.frontends.source import Source
from tucano.ir import Model
from tucano.ops import CustomOp, StableHloComposite
from tucano.pipeline import in_stage
from tucano.rewrite.open_inputs import name_open_inputs

if TYPE_CHECKING:
    from tucano.composite import Composite
    from tucano.frontends.options import ExpandComposite
    from tucano.runtime.runners import Runner


def import_options(
    inputs: Mapping[str, Sequence[int | None] | None] | Sequence[str] | None = None,
    outputs: Sequence[str] = (),
    constants: Mapping[str, Any] | None = None,
    signatures: Sequence[str] = (),
    tags: Sequence[str] | None = None,
    composites: Sequence[Composite | str | os.PathLike[str]] = (),
    channels_last: bool | Sequence[str] = False,
    weights: str | os.PathLike[str] | None = None,
    lora_scale: float | None = None,
    lambda_tf: int | None = None,
    *,
    keep: Mapping[str, str] | Sequence[str] | None = None,
) -> ImportOptions:
    """The public arguments in the form that readers take."""
    cuts = inputs if isinstance(inputs, Mapping) else dict.fromkeys(as_list(inputs or ()))
    kept: Any = keep if isinstance(keep, Mapping) else dict.fromkeys(as_list(keep or ()), "custom")
    if wrong := set(kept.values()) - {"custom", "composite"}:
        raise UsageError(f"an op cannot be kept as {wrong.pop()!r}", "Use custom or composite.")
    if lambda_tf not in (None, 1, 2):
        raise UsageError(
            f"there is no TensorFlow {lambda_tf!r}", "Give --lambda-tf 1 or --lambda-tf 2."
        )
    definitions = as_list(composites or ())
    return ImportOptions(
        inputs={name: _sizes(name, shape) for name, shape in cuts.items()},
        outputs=as_list(outputs),
        constants=constants or {},
        signatures=as_list(signatures),
        tags=None if tags is None else as_list(tags),
        weights=None if weights is None else Path(weights),
        lora_scale=lora_scale,
        lambda_tf=lambda_tf,
        composites=_load_composites(definitions) if definitions else (),
        composite_files=[Path(item) for item in definitions if isinstance(item, str | os.PathLike)],
        keep=kept,
        channels_last=[""] if channels_last is True else as_list(channels_last or ()),
        expand_composite=_composite_expander() if definitions else None,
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


def _composite_expander() -> ExpandComposite:
    from tucano.frontends.tensorflow.composites.expander import expand

    return expand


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
    """Read a model with the front end that claims it."""
    if (fit_interface := options.fit_interface) is not None:
        source = read_source(path, options._replace(fit_interface=None))
        with context(file=path):
            if fit_interface(source.model):
                source.options = source.options._replace(fit_interface=fit_interface)
        return source
    if not options.channels_last:
        return _read_as_stored(path, options)
    from tucano.api.channels_last import read_channels_last

    with context(file=path):
        return read_channels_last(partial(_read_as_stored, path), options)


def open_runner(source: Source) -> Runner:
    """What runs a model that `read_source` gave."""
    if source.options.fit_interface is not None:
        from tucano.runtime.retyping import RetypingRunner

        stored = read_source(source.path, source.options._replace(fit_interface=None))
        return RetypingRunner(source.model, open_runner(stored))
    if not source.options.channels_last:
        return source.open_runner()
    from tucano.api.channels_last import open_transposing_runner

    return open_transposing_runner(partial(_read_as_stored, source.path), source)


def _read_as_stored(path: Path, options: ImportOptions) -> Source:
    if options.keep:
        options = options._replace(found_regions=set())
    with context(file=path), in_stage("read"):
        source = read_model(path, options)
        _keep_stored_composites(source.model, options)
        _expand_custom_ops(source.model, options)
        name_open_inputs(source.model)
        if options.keep:
            from tucano.frontends.keeping import require_kept

            require_kept(options)
    return source


def _keep_stored_composites(model: Model, options: ImportOptions) -> None:
    if options.keep and any(isinstance(op, StableHloComposite) for op in model.ops()):
        from tucano.frontends.tflite.composites import keep_stored_composites

        keep_stored_composites(model, options)


def _expand_custom_ops(model: Model, options: ImportOptions) -> None:
    """A Composite may define a custom or Flex op that the model holds."""
    if options.composites and any(isinstance(op, CustomOp) for op in model.ops()):
        from tucano.frontends.tensorflow.importer.flex import lower_tf_ops

        lower_tf_ops(model, options)
