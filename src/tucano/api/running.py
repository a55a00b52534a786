"""`tucano.run`."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from tucano.api.outputs import require_inputs_spared
from tucano.api.sources import import_options, model_file, open_runner, read_source
from tucano.errors import UsageError, context
from tucano.files import staged
from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source
from tucano.ir import Array, Signature
from tucano.runtime.arrays import as_mapping, by_input, fit


def run(
    source: object,
    data: Any,
    *,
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
) -> dict[str, Array]:
    """Run a model's first signature, or the one named, and return its outputs by name.

    `data` is an .npz file, a mapping by input name, or a list in the order of the inputs.
    """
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
    return _run(source, data, options, None)


def run_to_file(source: object, data: Any, destination: Path, **reading: Any) -> dict[str, Array]:
    """`run`, which also saves the outputs as an .npz file."""
    return _run(source, data, import_options(**reading), destination)


def _run(
    given: object, data: Any, options: ImportOptions, destination: Path | None
) -> dict[str, Array]:
    if len(options.signatures) > 1:
        raise UsageError("a run has one signature", "Give --signature once.")
    with model_file(given) as path:
        source = read_source(path, options)
        if destination is not None:
            require_inputs_spared([destination], source, [data])
        results = _call_first_signature(source, data)
    if destination is not None:
        _save_arrays(results, destination)
    return results


def _call_first_signature(source: Source, data: Any) -> dict[str, Array]:
    signature = source.model.signatures[0]
    arrays = _input_arrays(data, signature)
    with context(file=source.path), closing(open_runner(source)) as runner:
        return dict(zip(signature.output_keys, runner.run(signature, arrays), strict=True))


def _input_arrays(data: Any, signature: Signature) -> list[Array]:
    values, keys = signature.graph.inputs, signature.input_keys
    with context(file=data if isinstance(data, str | os.PathLike) else None):
        given = by_input(as_mapping(data), keys, [value.name for value in values])
        return [fit(x, v.type, key) for x, v, key in zip(given, values, keys, strict=True)]


def _save_arrays(arrays: Mapping[str, Array], destination: Path) -> None:
    """As `numpy.savez` does, but under any names: that function keeps some for itself."""
    with staged(destination) as path, zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype("S") if array.dtype == object else array)
