"""Runs quantized candidates beside the float model. It lives in the interpreter's process."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tucano.ir import Array, DType, Quantization
from tucano.passes.quantize.instrumentation import Instrumented
from tucano.passes.quantize.observer import Reference, Session
from tucano.passes.quantize.samples import Sample, SampleFile
from tucano.passes.quantize.search.noise import Contest, Outcome, Yardstick, decibels, powers


class Reading(NamedTuple):
    """How a value of a quantized model gives the real values of the float model's."""

    original: int
    dtype: DType
    quantization: Quantization | None
    gains: Array | float = 1.0
    # Its users treat all that is lower alike, so it saturates there on purpose.
    floor: float = -np.inf

    def real(self, array: Array) -> Array:
        array = self.quantization.dequantize(array) if self.quantization else array
        if np.isscalar(self.gains):
            return array
        # What is inside a subgraph comes flat.
        rows = array.reshape(-1, np.size(self.gains)) / self.gains
        return np.asarray(rows, np.float32).reshape(array.shape)

    def rounded(self, real: Array) -> Array:
        """What storing these real values in the tensor makes of them."""
        if self.quantization is None:
            return real
        return self.real(self.quantization.quantize(real * self.gains, self.dtype))


class Shown(NamedTuple):
    """A candidate's file, and how to read each value that it gives."""

    instrumented: Instrumented
    readings: Mapping[int, Reading]

    def session(self) -> Session:
        return Session(self.instrumented)

    def run(self, session: Session, sample: Sample) -> dict[int, Array]:
        """Real values, by their numbers in the float model."""
        found = session.run(sample).items()
        return {self.readings[n].original: self.readings[n].real(array) for n, array in found}


def side_by_side(
    reference: Session, shown: Shown, samples: SampleFile, indices: Sequence[int]
) -> Iterator[tuple[int, dict[int, Array], dict[int, Array]]]:
    """For each sample: all the float model's values, and the candidate's."""
    session = shown.session()
    for index in indices:
        yield index, reference.run(samples[index]), shown.run(session, samples[index])


class Scores(NamedTuple):
    """An output of class scores: its number, and that of the tensor before its softmax."""

    number: int
    decisive: int
    classes: int
    are_logits: bool

    def contest(self, wanted: Mapping[int, Array]) -> Contest:
        return Contest(wanted[self.decisive], self.classes, are_logits=self.are_logits)


class Tally(NamedTuple):
    """What a candidate gave for one sample, by the float model's numbers."""

    # Of the signal and of the noise.
    powers: dict[int, tuple[float, float]]
    outcomes: dict[int, Outcome]


class Bench:
    """What the float model gives for a sample is computed once, and kept in `folder`."""

    def __init__(
        self,
        reference: Reference,
        samples: SampleFile,
        folder: Path,
        numbers: Sequence[int],
        scores: Sequence[Scores],
        yardstick: Yardstick,
        has_state: bool,
    ) -> None:
        self.samples, self.scores, self._yardstick = samples, scores, yardstick
        self._folder, self._numbers = folder, numbers
        self._reference, self._has_state = reference, has_state
        self._preparing: Session = reference
        self._contests: dict[int, dict[Scores, Contest]] = {}
        self._running: tuple[Shown, Session] | None = None

    def _fresh_reference(self) -> Session:
        """The float model, in its first state."""
        return self._reference.renewed() if self._has_state else self._reference

    def prepare(self, index: int, is_first: bool) -> None:
        """Run the float model on a sample. A model with state gets them in their order."""
        if is_first:
            self._preparing = self._fresh_reference()
        seen = None if self._has_state else self._reference.kept.pop(index, None)
        found = seen or self._preparing.run(self.samples[index], borrow=True)
        found = self._yardstick.comparable(found)
        wanted = {n: np.array(found[n]) for n in self._numbers if n in found}
        present = [s for s in self.scores if s.decisive in wanted and wanted[s.decisive].size]
        self._contests[index] = {scores: scores.contest(wanted) for scores in present}
        (self._folder / f"{index}.wanted").write_bytes(pickle.dumps(wanted))

    def start(self, shown: Shown) -> None:
        """Get ready to `tally` or give the `outputs` of samples that are prepared."""
        path = shown.instrumented.path
        if self._has_state or not self._running or self._running[0].instrumented.path != path:
            self._running = None  # its memory goes first
            self._running = shown, shown.session()

    def outputs(self, index: int) -> tuple[dict[int, Array], dict[int, Array]]:
        """The float model's and the candidate's."""
        assert self._running is not None
        shown, session = self._running
        wanted = pickle.loads((self._folder / f"{index}.wanted").read_bytes())
        return wanted, self._yardstick.comparable(shown.run(session, self.samples[index]))

    def tally(self, index: int) -> Tally:
        wanted, got = self.outputs(index)
        outcomes = {
            scores.number: contest.outcome(got[scores.number], (wanted | got)[scores.decisive])
            for scores, contest in self._contests[index].items()
            if scores.number in got
        }
        found = {n: self._yardstick.powers(n, wanted[n], array) for n, array in got.items()}
        return Tally(found, outcomes)

    def trace(self, shown: Shown, indices: Sequence[int]) -> dict[int, float]:
        """The ratio in dB at each value that the candidate shows."""
        floors = {reading.original: reading.floor for reading in shown.readings.values()}
        totals: dict[int, Array] = {}
        for _, *both in side_by_side(self._fresh_reference(), shown, self.samples, indices):
            wanted, got = map(self._yardstick.comparable, both)
            for number, array in got.items():
                pair = [wanted[number], array]
                if floors[number] > -np.inf:
                    pair = [np.maximum(x, np.float32(floors[number])) for x in pair]
                totals[number] = totals.get(number, 0) + np.array(powers(*pair))
        return {number: decibels(*total) for number, total in totals.items()}
