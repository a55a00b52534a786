"""Runs quantized candidates beside the float model. It lives in the interpreter's process."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tucano.ir import Array, DType, Quantization
from tucano.passes.quantize.instrumentation import Instrumented
from tucano.passes.quantize.observer import Session
from tucano.passes.quantize.samples import Sample, SampleFile
from tucano.passes.quantize.search.noise import (
    Agreement,
    Contest,
    clear_lead,
    decibels,
    excess_noise,
    powers,
)

# The search leaves a margin over the agreement that is asked, for the samples that it never saw.
_SAFE_SHARE = 0.975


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
        return array if np.isscalar(self.gains) else np.asarray(array / self.gains, np.float32)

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
    """What a candidate gave, by the float model's numbers."""

    # For each sample in which the value arose: the powers of its signal and of its noise.
    powers: dict[int, dict[int, tuple[float, float]]]
    agreements: dict[int, Agreement]


class Bench:
    """What the float model gives for a sample is computed once, and kept in `folder`."""

    def __init__(
        self,
        reference: Session,
        samples: SampleFile,
        folder: Path,
        numbers: Sequence[int],
        scores: Sequence[Scores],
        has_state: bool,
    ) -> None:
        self.samples, self.scores = samples, scores
        self._folder, self._numbers = folder, numbers
        self._reference, self._has_state = reference, has_state
        self._contests: dict[int, dict[Scores, Contest]] = {}
        self._running: tuple[Shown, Session] | None = None

    def _fresh_reference(self) -> Session:
        """The float model, in its first state."""
        return self._reference.renewed() if self._has_state else self._reference

    def prepare(self, indices: Sequence[int], keeps: bool) -> None:
        """Run the float model. Unless it `keeps` the results, only their contests are noted."""
        session = self._fresh_reference()
        for index in indices:
            found = session.run(self.samples[index], borrow=True)
            wanted = {n: np.array(found[n]) for n in self._numbers if n in found}
            del found
            present = [s for s in self.scores if s.decisive in wanted and wanted[s.decisive].size]
            self._contests[index] = {scores: scores.contest(wanted) for scores in present}
            if keeps:
                (self._folder / f"{index}.wanted").write_bytes(pickle.dumps(wanted))

    def _wanted(self, index: int) -> dict[int, Array]:
        wanted: dict[int, Array] = pickle.loads((self._folder / f"{index}.wanted").read_bytes())
        return wanted

    def measure(self, shown: Shown, indices: Sequence[int]) -> Tally:
        """On samples that were prepared and kept."""
        session, tally = shown.session(), Tally({}, {})
        outcomes: dict[Scores, list[tuple[Array, Array, Array]]] = {}
        for index in indices:
            wanted, got = self._wanted(index), shown.run(session, self.samples[index])
            for number, array in got.items():
                tally.powers.setdefault(number, {})[index] = powers(wanted[number], array)
            for scores, contest in self._contests[index].items():
                if scores.number in got:
                    kept = contest.keeps_winner(got[scores.number])
                    gained = contest.catching_up(got.get(scores.decisive, wanted[scores.decisive]))
                    outcomes.setdefault(scores, []).append((contest.gaps[:, 0], kept, gained))
        for scores, rows in outcomes.items():
            if agreement := self._agreement(scores, *map(np.concatenate, zip(*rows, strict=True))):
                tally.agreements[scores.number] = agreement
        return tally

    def _agreement(
        self, scores: Scores, leads: Array, kept: Array, gained: Array
    ) -> Agreement | None:
        known = [each[scores] for each in self._contests.values() if scores in each]
        least = clear_lead(known, are_logits=scores.are_logits)
        if not (is_clear := leads > least).any():
            return None
        gaps = np.concatenate([contest.gaps for contest in known])
        excess = excess_noise(gaps[gaps[:, 0] > least], gained, _SAFE_SHARE)
        return Agreement(int(kept[is_clear].sum()), int(is_clear.sum()), excess)

    def start(self, shown: Shown) -> None:
        """Load a candidate for `outputs`."""
        self._running = shown, shown.session()

    def outputs(self, index: int) -> tuple[dict[int, Array], dict[int, Array]]:
        """The float model's and the candidate's."""
        assert self._running is not None
        shown, session = self._running
        return self._wanted(index), shown.run(session, self.samples[index])

    def trace(self, shown: Shown, indices: Sequence[int]) -> dict[int, float]:
        """The ratio in dB at each value that the candidate shows."""
        floors = {reading.original: reading.floor for reading in shown.readings.values()}
        totals: dict[int, Array] = {}
        for _, wanted, got in side_by_side(self._fresh_reference(), shown, self.samples, indices):
            for number, array in got.items():
                pair = [wanted[number], array]
                if floors[number] > -np.inf:
                    pair = [np.maximum(x, np.float32(floors[number])) for x in pair]
                totals[number] = totals.get(number, 0) + np.array(powers(*pair))
        return {number: decibels(*both) for number, both in totals.items()}
