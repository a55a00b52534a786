"""Runs the float model on the samples, in a process that later runs the quantized ones too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from tucano import ops
from tucano.errors import VerificationError
from tucano.files import progress
from tucano.ir import DType, Model, Op, Value
from tucano.passes.quantize.instrumentation import Instrumented, Writer, write_instrumented
from tucano.passes.quantize.observer import Observer, Watch
from tucano.passes.quantize.operands import (
    has_constant_cell,
    initializer_graphs,
    is_float32,
    stored,
    weights_of,
)
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.samples import SampleFile
from tucano.passes.quantize.state import integer_state
from tucano.passes.quantize.statistics import Statistics
from tucano.runtime import Remote, litert


def observed_values(model: Model, plan: Plan) -> list[Value]:
    """The values whose ranges calibration has to find, and the outputs."""
    values = [v for s in model.signatures for v in (*s.graph.inputs, *s.graph.outputs)]
    values += [value for carried in integer_state(model, plan) for value in carried]
    for op in model.ops():
        if plan[op].is_integer:
            values += [*op.operands, *op.outputs]
        elif plan[op].weights is not DType.FLOAT32 and weights_of(op):
            values += [op.data, op.output]
        elif isinstance(op, ops.Log) and plan.default.is_integer:
            values.append(op.x)
    initializers = initializer_graphs(model)
    return [
        value
        for value in dict.fromkeys(values)
        if is_float32(value)
        and not stored(value)
        and value.graph not in initializers
        and not isinstance(value.producer, ops.StateTensor)
    ]


class Calibration:
    """The interpreter runs in a process of its own, until `close`. Its files go into `folder`.

    It keeps statistics of the `observed` values, and can show the `compared` and the `probed` too.
    """

    def __init__(
        self,
        model: Model,
        observed: Sequence[Value],
        samples: SampleFile,
        folder: Path,
        write: Writer,
        compared: Sequence[Value],
        probed: Sequence[Value],
    ) -> None:
        self.samples, self.folder, self.has_state = samples, folder, has_state(model)
        self.fitting, self.judging = samples.split(in_order=self.has_state)
        self._observed, self._write, self._file_numbers = observed, write, count()
        # The other process knows a value by its position here.
        self.values = list(dict.fromkeys([*observed, *compared, *probed]))
        self.numbers = {value: number for number, value in enumerate(self.values)}
        instrumented, watches = self.write(model, self.values, "float"), map(_watch, observed)
        kept = [self.numbers[value] for value in compared]
        self._remote = Remote(litert.NAME, Observer, instrumented, list(watches), samples, kept)
        self.statistics: dict[Value, Statistics] = {}
        self.cell_peaks: dict[Op, float] = {}

    def observe(self, indices: Sequence[int]) -> None:
        """Add these samples to the `statistics`."""
        done = self.calls("observe", [(index,) for index in indices])
        for index in progress(indices, "calibrating"):
            with self.naming(index):
                next(done)
        for value, statistics, peaks in zip(
            self._observed, *self._remote.call("results"), strict=True
        ):
            if statistics.count:
                self.statistics[value] = statistics
                self.cell_peaks.update(zip(_cells_fed(value), peaks, strict=True))

    @contextmanager
    def naming(self, index: int) -> Iterator[None]:
        """Blame this sample if the float model fails inside."""
        try:
            yield
        except VerificationError as error:
            error.cause = f"calibration sample {self.samples[index].name}: {error.cause}"
            error.remedy = "Check that the sample suits the model."
            raise

    def write(self, model: Model, values: Sequence[Value], name: str) -> Instrumented:
        """A file that gives these values. It takes the place of the last one of that name."""
        for earlier in self.folder.glob(f"{name}-*.tflite"):
            with suppress(OSError):  # Windows keeps a file that is still mapped
                earlier.unlink()
        path = self.folder / f"{name}-{next(self._file_numbers)}.tflite"
        return write_instrumented(model, values, path, self._write)

    def call(self, method: str, *arguments: object) -> Any:
        """Call the `Observer`."""
        return self._remote.call(method, *arguments)

    def calls(self, method: str, rows: Sequence[Sequence[object]]) -> Iterator[Any]:
        """Likewise for each row of arguments, without waiting."""
        return self._remote.calls(method, rows)

    def close(self) -> None:
        self._remote.close()


def has_state(model: Model) -> bool:
    """Whether one call leaves something for the next, so that the order of samples matters."""
    return any(
        isinstance(op, ops.ReadVariable) or (isinstance(op, ops.StateTensor) and op.persistent)
        for op in model.ops()
    )


def _cells_fed(value: Value) -> list[ops.SequenceLstm]:
    cells = [op for op in value.users if isinstance(op, ops.SequenceLstm) and op.x is value]
    return [op for op in cells if has_constant_cell(op)]


def _watch(value: Value) -> Watch:
    last = (value.type.shape or (1,))[-1]
    cells = []
    for op in _cells_fed(value):
        arrays = [
            np.zeros(v.type.static_shape or (), np.float32)
            if v and v in op.states
            else v and np.array(v.array)
            for v in op.parameters
        ]
        cells.append((op.attributes, ops.LstmCell.of(arrays), op.is_persistent))
    channels = last if isinstance(last, int) and last else 1
    feeds_softmax = any(isinstance(op, ops.Softmax | ops.ArgMax) for op in value.users)
    is_output = value.graph is not None and not value.graph.callers and value in value.graph.outputs
    return Watch(value.label, channels, feeds_softmax, cells, is_output)
