"""Runs the float model on the samples, and later the quantized variants beside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.errors import VerificationError
from tucano.files import progress
from tucano.ir import Array, Model, Op, Value
from tucano.passes.quantize.observer import Observer, Reading, Watch
from tucano.passes.quantize.probes import Writer, write_probed
from tucano.passes.quantize.samples import SampleFile
from tucano.passes.quantize.statistics import Statistics
from tucano.runtime import Remote, litert


class Variant(NamedTuple):
    """A quantized model, and what stands in it for each value of the float model."""

    model: Model
    copies: Mapping[Value, Value]
    gains: Mapping[Value, Array]


class Calibration:
    def __init__(
        self,
        model: Model,
        values: Sequence[Value],
        samples: SampleFile,
        folder: Path,
        write: Writer,
    ) -> None:
        self.samples = samples
        self._values, self._folder, self._write = values, folder, write
        self._numbers = {value: number for number, value in enumerate(values)}
        probed = write_probed(model, values, folder / "float.tflite", write)
        self._remote = Remote(litert.NAME, Observer, probed, list(map(_watch, values)), samples)
        self.statistics: dict[Value, Statistics] = {}
        self.cell_peaks: dict[Op, float] = {}

    def run(self) -> None:
        for index in progress(range(len(self.samples)), "calibrating"):
            try:
                self._remote.call("observe", index)
            except VerificationError as error:
                error.cause = f"calibration sample {self.samples[index].name}: {error.cause}"
                error.remedy = "Check that the sample suits the model."
                raise
        for value, statistics, peaks in zip(
            self._values, *self._remote.call("results"), strict=True
        ):
            if statistics.count:
                self.statistics[value] = statistics
                self.cell_peaks.update(zip(_cells_fed(value), peaks, strict=True))

    def signal_to_noise(
        self, variants: Sequence[Variant], values: Sequence[Value], count: int
    ) -> list[dict[Value, float]]:
        """In dB, at these values of the entry graphs, over `count` of the samples."""
        requests = []
        for i, (model, copies, gains) in enumerate(variants):
            shown = {copies[v]: v for v in values if v in self._numbers and copies[v].graph}
            readings = {
                n: Reading(self._numbers[v], copy.type.quantization, gains.get(v, 1.0))
                for n, (copy, v) in enumerate(shown.items())
            }
            requests.append(
                (
                    write_probed(model, list(shown), self._folder / f"{i}.tflite", self._write),
                    readings,
                )
            )
        try:
            ratios = self._remote.call("signal_to_noise", requests, self.samples.spread(count))
        except VerificationError as error:
            error.cause = f"once it is quantized, {error.cause}"
            error.remedy = "Use --keep-float for what computes sizes or indices, or another scheme."
            raise
        return [{self._values[n]: ratio for n, ratio in each.items()} for each in ratios]

    def close(self) -> None:
        self._remote.close()


def _cells_fed(value: Value) -> list[ops.SequenceLstm]:
    cells = [op for op in value.users if isinstance(op, ops.SequenceLstm) and op.x is value]
    return [op for op in cells if all(v.constant or v in op.states for v in op.operands[1:])]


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
    feeds_softmax = channels == last and any(isinstance(op, ops.Softmax) for op in value.users)
    return Watch(value.label, channels, feeds_softmax, cells)
