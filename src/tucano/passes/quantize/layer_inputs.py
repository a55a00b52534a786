"""What the dense layers of a float model receive from the samples. It is kept on disk."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import cast

import numpy as np

from tucano import ops
from tucano.errors import VerificationError
from tucano.files import progress
from tucano.ir import Array, Model, Op, Value
from tucano.passes.quantize.instrumentation import Instrumented, Writer, write_instrumented
from tucano.passes.quantize.observer import Session
from tucano.passes.quantize.operands import FEWEST_WEIGHTS, is_float32
from tucano.passes.quantize.samples import SampleFile
from tucano.runtime import Remote, litert

# Of one layer's input: enough for the covariance of a thousand channels.
_MOST_ROWS = 4096
_MOST_ELEMENTS = 1 << 22
_FEWEST_ROWS = 8


def is_plain_dense(op: Op) -> bool:
    """Whether it is a float dense layer of stored weights, whose rows are its input's last axes."""
    if not isinstance(op, ops.FullyConnected) or (weights := op.weights.constant) is None:
        return False
    has_rows = op.x.constant is None and row_shape(op) is not None
    is_float = is_float32(op.x) and is_float32(op.weights)
    has_stored_bias = op.bias is None or op.bias.constant is not None
    return has_rows and is_float and has_stored_bias and weights.size >= FEWEST_WEIGHTS


def row_shape(layer: ops.FullyConnected) -> tuple[int, ...] | None:
    """The last axes of its input, which make a row. They are several behind attention's heads.

    None if a row ends inside an axis, or if the layer flattens what another takes in other rows.
    """
    x, depth = layer.x, layer.weights.dims(2)[1]
    sizes = tuple(takewhile(lambda size: isinstance(size, int), (x.type.shape or ())[::-1]))
    count = next((n for n in range(1, len(sizes) + 1) if math.prod(sizes[:n]) == depth), 0)
    others = (op.weights for op in x.users if isinstance(op, ops.FullyConnected))
    if not count or (count > 1 and any(weights.dims(2)[1] != depth for weights in others)):
        return None
    return cast(tuple[int, ...], sizes[:count][::-1])


def _depth(layer: Op) -> int:
    return cast(int, layer.operand("weights").shape[1])


def dense_readers(x: Value) -> list[ops.FullyConnected]:
    return [op for op in x.users if isinstance(op, ops.FullyConnected) and is_plain_dense(op)]


class LayerInputs:
    """The model is run when the first layer is asked for, on the samples at these `indices`."""

    def __init__(
        self, model: Model, samples: SampleFile, indices: Sequence[int], folder: Path, write: Writer
    ) -> None:
        self._model, self._samples, self._folder, self._write = model, samples, folder, write
        self._indices = indices

    def record(self) -> None:
        """Run the model now, if that has not been done."""
        _ = self._paths

    def rows(self, layer: Op) -> Array | None:
        """Some of the rows that it got. None if they are too few to go by, or not all finite."""
        if (path := self._paths.get(layer)) is None or not path.exists():
            return None
        rows = np.fromfile(path, np.float32).reshape(-1, _depth(layer))
        return rows if len(rows) >= _FEWEST_ROWS and np.isfinite(rows).all() else None

    def follow(self, layer: Op, change: Callable[[Array], Array]) -> None:
        """Apply what a rewrite did to the layer's input, which other layers may share."""
        if (rows := self.rows(layer)) is not None:
            change(rows).astype(np.float32).tofile(self._paths[layer])

    @cached_property
    def _paths(self) -> dict[Op, Path]:
        layers = [op for op in self._model.ops() if is_plain_dense(op)]
        paths = {op.data: self._folder / f"rows{n}" for n, op in enumerate(layers)}
        if not paths:
            return {}
        path = self._folder / "layer_inputs.tflite"
        instrumented = write_instrumented(self._model, list(paths), path, self._write)
        depths = {op.data: _depth(op) for op in layers}
        files = [(file, depths[x]) for x, file in paths.items()]
        arguments = instrumented, self._samples, files, len(self._indices)
        # Calibration meets the same failure, and tells which sample it is.
        with suppress(VerificationError), Remote(litert.NAME, Recorder, *arguments) as remote:
            for index in progress(self._indices, "recording"):
                remote.call("record", index)
        path.unlink()
        return {op: paths[op.data] for op in layers}


class Recorder:
    """Lives in the interpreter's process. `files` has a path and a row's length for each value."""

    def __init__(
        self,
        instrumented: Instrumented,
        samples: SampleFile,
        files: Sequence[tuple[Path, int]],
        count: int,
    ) -> None:
        self._session, self._samples = Session(instrumented), samples
        self._files, self._count = files, count
        self._rng = np.random.default_rng(0)

    def record(self, index: int) -> None:
        for number, array in self._session.run(self._samples[index], borrow=True).items():
            path, depth = self._files[number]
            rows = array.reshape(-1, depth)
            quota = max(min(_MOST_ROWS, _MOST_ELEMENTS // depth) // self._count, 1)
            if len(rows) > quota:
                rows = rows[self._rng.choice(len(rows), quota, replace=False)]
            with open(path, "ab") as file:
                rows.tofile(file)
