"""Measures candidates against the float model, on samples that the fitting did not use."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tucano import ops
from tucano.errors import UsageError, VerificationError
from tucano.files import progress
from tucano.ir import Array, Model, Op, Value
from tucano.ops.work import elements
from tucano.passes.quantize import gates
from tucano.passes.quantize.calibration import Calibration
from tucano.passes.quantize.candidates import Candidate
from tucano.passes.quantize.goal import Goal
from tucano.passes.quantize.operands import entry_graphs
from tucano.passes.quantize.search.bench import Bench, Reading, Scores, Shown, Tally
from tucano.passes.quantize.search.costs import seconds_on_host
from tucano.passes.quantize.search.faint_parts import emphasis, faint_parts, layout_ops
from tucano.passes.quantize.search.judged import Judged, judged_tensors, output_names, values_of
from tucano.passes.quantize.search.noise import Yardstick, agreement_of, decibels
from tucano.passes.quantize.search.verdict import Verdict

# A candidate is run on as many samples as take about this long in float, but on no fewer.
_SECONDS, _FEWEST_SAMPLES = 1.0, 16
# Likewise the fitted samples that confirm a verdict, up to so many samples in all.
_SECONDS_TO_CONFIRM, _ENOUGH_SAMPLES = 2.0, 100
# The margin for unseen samples: standard errors of the noise's power, within these factors.
_STANDARD_ERRORS = 2.0
_LEAST_MARGIN, _MOST_MARGIN = 1.1, 2.0
_TRACED_SAMPLES = 4
_STEADY_SAMPLES = 8


def compared_values(model: Model, goal: Goal) -> list[Value]:
    """All that a `Judge` needs the float model to give."""
    values = _measured(judged_tensors(model))
    return values + [value for _, value in output_names(model) if goal.metric]


def _measured(judged: Sequence[Judged]) -> list[Value]:
    """With the logits under probabilities, since confident ones hide errors."""
    values = values_of(judged)
    squashes = [x.producer for x in values if isinstance(x.producer, ops.Softmax | ops.Logistic)]
    return list(dict.fromkeys(values + [op.x for op in squashes if op.x.producer]))


def _is_squashed(value: Value) -> bool:
    return all(isinstance(user, ops.Logistic) for user in value.users)


class _Run(NamedTuple):
    candidate: Candidate
    shown: Shown


class Judge:
    """`calibration` has to show the `compared_values`."""

    def __init__(self, model: Model, goal: Goal, calibration: Calibration) -> None:
        self._model, self._goal, self.calibration = model, goal, calibration
        self.judged = judged_tensors(model)
        self.seconds = seconds_on_host(model)
        count = max(int(_SECONDS / self.seconds), _FEWEST_SAMPLES)
        self.indices = calibration.samples.some_of(calibration.judging, count)
        numbers = calibration.numbers
        scores = [
            Scores(numbers[value], numbers[decisive], value.type.shape[-1], are_logits)  # type: ignore[arg-type, index]
            for _, value, _, decisive, are_logits in self.judged
            if decisive
        ]
        compared = [numbers[value] for value in compared_values(model, goal)]
        self.scores = list(dict.fromkeys(scores))
        parts = {x: faint_parts(name, x, calibration.statistics) for name, x in output_names(model)}
        self.faint_parts = {output: own for output, own in parts.items() if own}
        self.yardstick = self._yardstick()
        arguments = calibration.folder, compared, self.scores, self.yardstick
        calibration.call("attach", Bench, *arguments, calibration.has_state)
        fitted = sorted(set(calibration.fitting) - set(self.indices))
        count = min(int(_SECONDS_TO_CONFIRM / self.seconds), _ENOUGH_SAMPLES - len(self.indices))
        self.confirming = calibration.samples.some_of(fitted, max(count, 0))
        self._prepared: set[int] = set()
        self._tallied: WeakKeyDictionary[Model, dict[int, Tally]] = WeakKeyDictionary()
        # The candidate whose judged tensors are in the latest file.
        self._last: _Run | None = None

    def _yardstick(self) -> Yardstick:
        numbers, judged = self.calibration.numbers, {each.value for each in self.judged}
        bodies = [
            set(x.body_subgraph.walk()) for x in self._model.ops() if isinstance(x, ops.While)
        ]
        looped = {g for body in bodies if any(x.graph in body for x in judged) for g in body}
        factors = {x: emphasis(x, own) for x, own in self.faint_parts.items() if x in judged}
        logits = [x for x in _measured(self.judged) if x not in judged and _is_squashed(x)]
        return Yardstick(
            {number: elements(x) for x, number in numbers.items() if x.graph in looped},
            {numbers[x]: own for x, own in factors.items() if own is not None},
            {numbers[x]: gates.SIGMOID_REACH[8] for x in logits},
        )

    def unmeasured_joins(self) -> list[Op]:
        """The ops that put faint parts into an output, where no figure would show their loss."""
        numbers, emphases = self.calibration.numbers, self.yardstick.emphases
        hidden = [output for output in self.faint_parts if numbers[output] not in emphases]
        return [op for output in hidden for op in layout_ops(output)]

    def measure(self, candidate: Candidate) -> Verdict:
        """On the samples that were held out."""
        return next(self.measure_each([candidate]))

    def measure_each(self, candidates: Iterable[Candidate]) -> Iterator[Verdict]:
        """Likewise. The next one is built and written while one runs."""
        waiting = (_Run(candidate, self._shown(candidate)) for candidate in candidates)
        current = next(waiting, None)
        while current is not None:
            results = self._tallying(current.shown, self.indices)
            following = next(waiting, None)
            tallies = self._tallied[current.candidate.model] = _collected(self.indices, results)
            yield self._verdict(current.candidate, tallies)
            current = following

    def confirmed(self, verdict: Verdict) -> Verdict:
        """With the user's metric, and lowered where the fitted samples show worse.

        They cannot speak for a model, but they can against it, and a few held out may be lucky.
        """
        if self.confirming:
            verdict = verdict.beside(self._with_fitted_samples(verdict.candidate))
        return verdict._replace(metric=self._metric(verdict.candidate))

    def steady_ratios(self, verdict: Verdict) -> Mapping[Value, float]:
        """For comparing two plans. On a few samples, chance would outweigh their difference."""
        if len(self.indices) >= _STEADY_SAMPLES or not self.confirming:
            return verdict.ratios
        return self._with_fitted_samples(verdict.candidate).ratios

    def _with_fitted_samples(self, candidate: Candidate) -> Verdict:
        tallies = self._tallied[candidate.model]
        if not tallies.keys() >= set(self.confirming):
            results = self._tallying(self._shown(candidate), self.confirming)
            tallies |= _collected(self.confirming, results)
        return self._verdict(candidate, tallies)

    def _start(self, shown: Shown, indices: Sequence[int]) -> None:
        new = () if self._prepared.issuperset(indices) else indices
        done = self.calibration.calls("ask", [(Bench, "prepare", i, i == new[0]) for i in new])
        for index in new:
            with self.calibration.naming(index):
                next(done)
        self._prepared.update(indices)
        self.ask("start", shown)

    def _shown(self, candidate: Candidate) -> Shown:
        if self._last is None or self._last.candidate is not candidate:
            self._last = _Run(candidate, self.show(candidate, _measured(self.judged)))
        return self._last.shown

    def _tallying(self, shown: Shown, indices: Sequence[int]) -> Iterator[Tally]:
        self._start(shown, indices)
        return self.calibration.calls("ask", [(Bench, "tally", index) for index in indices])

    def _verdict(self, candidate: Candidate, tallies: Mapping[int, Tally]) -> Verdict:
        values, ratios, noises, safe_ratios = self.calibration.values, {}, {}, {}
        for number in dict.fromkeys(n for tally in tallies.values() for n in tally.powers):
            pairs = {i: x.powers[number] for i, x in tallies.items() if number in x.powers}
            value, (signal, noise) = values[number], np.sum(list(pairs.values()), 0)
            noises[value] = {index: pair[1] / (noise or 1) for index, pair in pairs.items()}
            ratios[value] = decibels(signal, noise)
            safe_ratios[value] = decibels(signal, noise * _margin(list(noises[value].values())))
        agreements = {}
        for number, _, _, are_logits in self.scores:
            outcomes = [x.outcomes[number] for x in tallies.values() if number in x.outcomes]
            if agreement := agreement_of(outcomes, are_logits=are_logits):
                agreements[values[number]] = agreement
        return Verdict(candidate, self.judged, ratios, noises, safe_ratios, agreements)

    def _metric(self, candidate: Candidate) -> float | None:
        if self._goal.metric is None:
            return None
        shown = self.show(candidate, [value for _, value in output_names(self._model)])
        scores: list[float] = []
        for indices in self.indices, self.confirming:
            self._start(shown, indices)
            scores += [self._score(index, *self.ask("outputs", index)) for index in indices]
        return float(np.min([np.mean(scores[: len(self.indices)]), np.mean(scores)]))

    def _score(self, index: int, *results: Mapping[int, Array]) -> float:
        metric, sample = self._goal.metric, self.calibration.samples[index]
        assert metric is not None
        _, graph, input_keys, output_keys = self._model.signatures[sample.signature]
        numbers = [self.calibration.numbers[value] for value in graph.outputs]
        named = [
            {k: each[n] for k, n in zip(output_keys, numbers, strict=True)} for each in results
        ]
        extra = {"inputs": dict(zip(input_keys, sample.inputs, strict=True))}
        try:
            return float(metric(*named, **extra if _takes_inputs(metric) else {}))
        except Exception as error:
            cause = f"`metric` failed on calibration sample {sample.name}: {error!r}"
            remedy = "It gets two dicts of arrays by output, and has to return one number."
            raise UsageError(cause, remedy) from error

    def trace(self, candidate: Candidate, *, nested: bool = False) -> dict[Value, float]:
        """The ratio in dB at each inner tensor. Showing `nested` ones makes a model slow."""
        entries, values = entry_graphs(self._model), self.calibration.values
        inner = [value for value in self.calibration.statistics if value.producer]
        inner = [value for value in inner if nested or value.graph in entries]
        indices = self.calibration.samples.some_of(self.indices, _TRACED_SAMPLES)
        ratios = self.ask("trace", self.show(candidate, inner), indices)
        return {values[number]: ratio for number, ratio in ratios.items()}

    def show(self, candidate: Candidate, values: Sequence[Value]) -> Shown:
        """Write a file that gives the candidate's counterparts of these values."""
        # An output may be converted once more than the copy of its tensor.
        ends = zip(output_names(self._model), output_names(candidate.model), strict=True)
        copies = {**candidate.copies, **{value: end for (_, value), (_, end) in ends}}
        present = [v for v in dict.fromkeys(values) if v in copies and _exists(copies[v])]
        readings, entries = {}, entry_graphs(self._model)
        for position, value in enumerate(present):
            dtype, _, quantization = copies[value].type
            gains = candidate.method.gains.get(value, 1.0)
            floor = gates.closing_point(value, dtype.bits) if quantization else -np.inf
            # The float model gives the integers of a tensor that it has quantized itself, and
            # what is inside a subgraph comes in real values.
            if value.type.quantization or value.graph not in entries:
                quantization = None
            number = self.calibration.numbers[value]
            readings[position] = Reading(number, dtype, quantization, gains, floor)
        shown, self._last = [copies[value] for value in present], None
        return Shown(self.calibration.write(candidate.model, shown, "candidate"), readings)

    def ask(self, method: str, *arguments: object) -> Any:
        """Call the bench, about a candidate."""
        with _blaming_quantization():
            return self.calibration.call("ask", Bench, method, *arguments)


@contextmanager
def _blaming_quantization() -> Iterator[None]:
    try:
        yield
    except VerificationError as error:
        error.cause = f"once it is quantized, {error.cause}"
        error.remedy = "Use --keep-float for what computes sizes or indices, or another scheme."
        raise


def _collected(indices: Sequence[int], tallies: Iterator[Tally]) -> dict[int, Tally]:
    with _blaming_quantization():
        return {index: next(tallies) for index in progress(indices, "measuring")}


def _margin(shares: Sequence[float]) -> float:
    """How much more noise other samples may have, by how unevenly these share theirs."""
    if len(shares) < 2:
        return _MOST_MARGIN
    error = np.std(shares, ddof=1) * np.sqrt(len(shares))
    return float(np.clip(1 + _STANDARD_ERRORS * error, _LEAST_MARGIN, _MOST_MARGIN))


def _exists(value: Value) -> bool:
    return value.graph is not None or value.constant is not None


def _takes_inputs(metric: Any) -> bool:
    try:
        return "inputs" in inspect.signature(metric).parameters
    except (TypeError, ValueError):  # a builtin may have no signature
        return False
