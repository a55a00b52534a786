"""`tucano.run`."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tucano.api.outputs import require_apart
from tucano.api.runners import runners
from tucano.api.sources import Source, as_list, import_options, model_file, read_source
from tucano.errors import UsageError, context
from tucano.files import staged
from tucano.frontends.options import ImportOptions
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
) -> dict[str, Array]:
    """Run a model's first signature, or the one named, and return its outputs by name.

    `data` is an .npz file, a mapping by input name, or a list in the order of the inputs.
    """
    options = import_options(inputs, outputs, constants, signatures, tags, composites)
    return _run(source, data, options)


def run_to_file(source: object, data: Any, target: Path, **reading: Any) -> dict[str, Array]:
    """`run`, which also saves the outputs as an .npz file."""
    composites = as_list(reading.get("composites", ()))
    check = partial(require_apart, inputs=[data, *composites], extra=target)
    results = _run(source, data, import_options(**reading), check)
    _save_arrays(results, target)
    return results


def _run(
    source: object,
    data: Any,
    options: ImportOptions,
    check: Callable[[Source], None] | None = None,
) -> dict[str, Array]:
    if len(options.signatures) > 1:
        raise UsageError("a run has one signature", "Give --signature once.")
    with model_file(source) as path:
        read = read_source(path, options)
        if check is not None:
            check(read)
        signature = read.model.signatures[0]
        arrays = input_arrays(data, signature)
        with runners(read) as (runner,), context(file=path):
            return dict(zip(signature.output_keys, runner.run(signature, arrays), strict=True))


def input_arrays(data: Any, signature: Signature) -> list[Array]:
    values, keys = signature.graph.inputs, signature.input_keys
    with context(file=data if isinstance(data, str | os.PathLike) else None):
        given = by_input(as_mapping(data), keys, [value.name for value in values])
        return [fit(x, v.type, key) for x, v, key in zip(given, values, keys, strict=True)]


def _save_arrays(arrays: Mapping[str, Array], target: Path) -> None:
    """As `numpy.savez` does, but under any names: that function keeps some for itself."""
    with staged(target) as path, zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype("S") if array.dtype == object else array)
