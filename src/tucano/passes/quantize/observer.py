"""Runs instrumented models and condenses what they give. It lives in the interpreter's process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tucano.errors import UsageError
from tucano.ir import Array, Quantization, constant
from tucano.ops import LstmCell, SequenceLstm
from tucano.passes.quantize.instrumentation import Instrumented
from tucano.passes.quantize.samples import Sample, SampleFile
from tucano.passes.quantize.statistics import Statistics
from tucano.runtime.arrays import fit
from tucano.runtime.litert import LiteSession

_MOST_DB = 140.0


class Watch(NamedTuple):
    """How to look at one value."""

    label: str
    channels: int
    feeds_softmax: bool = False
    # For each fused LSTM that it feeds: the attributes, the arrays, and whether the state persists.
    cells: Sequence[tuple[dict[str, Any], LstmCell[Any], bool]] = ()
    # Elsewhere a NaN is no fault, since a selection may drop it.
    is_output: bool = False


class Reading(NamedTuple):
    """How a value of a quantized model gives the real values of the float model's."""

    original: int
    quantization: Quantization | None
    gains: Array | float = 1.0


class Session:
    """An interpreter that gives the values of an instrumented model by their numbers."""

    def __init__(self, instrumented: Instrumented) -> None:
        self._instrumented = instrumented
        self._lite = LiteSession(instrumented.path, xnnpack=instrumented.suits_xnnpack)

    def run(self, sample: Sample, borrow: bool = False) -> dict[int, Array]:
        numbers, logged = self._instrumented.outputs[sample.signature], self._instrumented.logged
        key = str(sample.signature) if sample.signature else None
        types = self._instrumented.input_types[sample.signature]
        feeds = {str(i): fit(x, types[i], str(i)) for i, x in enumerate(sample.inputs)}
        arrays = self._lite.run(key, feeds, list(map(str, numbers)), borrow)
        return {n: x[1:] if n in logged else x for n, x in zip(numbers, arrays, strict=True)}


class Observer:
    def __init__(
        self, instrumented: Instrumented, watches: Sequence[Watch], samples: SampleFile
    ) -> None:
        self._instrumented, self._watches, self._samples = instrumented, watches, samples
        self._session = Session(instrumented)
        self._statistics = [Statistics(watch.channels, len(samples)) for watch in watches]
        self._cell_peaks = [[0.0] * len(watch.cells) for watch in watches]
        self._rng = np.random.default_rng(0)

    def observe(self, index: int) -> None:
        sample, first_nan = self._samples[index], None
        for number, array in self._session.run(sample, borrow=True).items():
            watch, statistics = self._watches[number], self._statistics[number]
            statistics.add(array.reshape(-1, watch.channels), self._rng)
            if watch.feeds_softmax:
                statistics.add_peaks(array)
            if statistics.has_nan and np.isnan(array).any():
                first_nan = first_nan or watch.label
                if watch.is_output:
                    cause = f"calibration sample {sample.name} gives NaN"
                    raise UsageError(cause, "Leave the sample out.", node=first_nan)
            for i, cell in enumerate(watch.cells):
                self._cell_peaks[number][i] = max(
                    self._cell_peaks[number][i], _cell_peak(array, *cell)
                )

    def arrays(self, numbers: Sequence[int], index: int) -> list[Array]:
        """Empty for a value of another signature than the sample's."""
        found = self._session.run(self._samples[index], borrow=True)
        return [np.array(found.get(number, ()), np.float32) for number in numbers]

    def results(self) -> tuple[list[Statistics], list[list[float]]]:
        return self._statistics, self._cell_peaks

    def signal_to_noise(
        self,
        candidates: Sequence[tuple[Instrumented, Mapping[int, Reading]]],
        indices: Sequence[int],
    ) -> list[dict[int, float]]:
        """For each quantized candidate, the ratio in dB at each original value that it has."""
        reference = Session(self._instrumented)
        sessions = [Session(instrumented) for instrumented, _ in candidates]
        powers: list[dict[int, Array]] = [{} for _ in candidates]
        for sample in map(self._samples.__getitem__, indices):
            wanted = reference.run(sample)
            for session, (_, readings), power in zip(sessions, candidates, powers, strict=True):
                for number, array in session.run(sample).items():
                    original, quantization, gains = readings[number]
                    got = (quantization.dequantize(array) if quantization else array) / gains
                    want = wanted[original]
                    if want.shape != got.shape:
                        got = np.zeros_like(want)
                    if not (finite := np.isfinite(want)).all():  # a mask, or the log of zero
                        want, got = want[finite], got[finite]
                    noise = want - got
                    both = np.array([np.vdot(want, want), np.vdot(noise, noise)], np.float64)
                    power[original] = power.get(original, 0) + both
        return [{n: _decibels(*both) for n, both in power.items()} for power in powers]


def _decibels(signal: float, noise: float) -> float:
    """Bounded, so that an exact result and a ruined one can be compared and plotted."""
    if noise == 0:
        return _MOST_DB
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(10 * np.log10(signal / noise), nan=-_MOST_DB)
    return float(np.clip(ratio, -_MOST_DB, _MOST_DB))


def _cell_peak(x: Array, attributes: dict[str, Any], cell: LstmCell[Any], persists: bool) -> float:
    """The interpreter shows only the last cell state, so the steps are taken again here."""
    op, peak = SequenceLstm.create([constant(x)], attributes), 0.0
    if not persists:
        cell.h[...] = cell.c[...] = 0
    time_axis = 0 if op.time_major else 1
    for step in np.split(x, x.shape[time_axis], time_axis):
        op.evaluate(step, *cell.flat())
        peak = max(peak, float(np.abs(cell.c).max()))
    return peak
