"""Measures candidates against the float model, on samples that the fitting did not use."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tucano import ops
from tucano.errors import UsageError, VerificationError
from tucano.ir import Array, Model, Value
from tucano.passes.quantize import gates
from tucano.passes.quantize.calibration import Calibration
from tucano.passes.quantize.candidates import Candidate
from tucano.passes.quantize.goal import Goal
from tucano.passes.quantize.operands import entry_graphs
from tucano.passes.quantize.search.bench import Bench, Reading, Scores, Shown, Tally
from tucano.passes.quantize.search.costs import seconds_on_host
from tucano.passes.quantize.search.judged import Judged, judged_tensors, output_names
from tucano.passes.quantize.search.noise import decibels
from tucano.passes.quantize.search.verdict import Verdict

# A candidate is run on as many samples as take about this long in float, but on no fewer.
_SECONDS, _FEWEST_SAMPLES = 1.0, 16
# Of the fitted samples, so many tell the search how close the float model's contests are.
_CONTESTS = 100
_TRACED_SAMPLES = 4


def compared_values(model: Model, goal: Goal) -> list[Value]:
    """All that a `Judge` needs the float model to give."""
    values = _measured(judged_tensors(model))
    return values + [value for _, value in output_names(model) if goal.metric]


def _measured(judged: Sequence[Judged]) -> list[Value]:
    """With the logits under probabilities, since confident ones hide errors."""
    values = [x for each in judged for x in (each.value, each.scores) if x]
    squashes = [x.producer for x in values if isinstance(x.producer, ops.Softmax | ops.Logistic)]
    return list(dict.fromkeys(values + [op.x for op in squashes if op.x.producer]))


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
        arguments = calibration.folder, compared, self.scores, calibration.has_state
        calibration.call("attach", Bench, *arguments)
        calibration.call("ask", Bench, "prepare", self.indices, True)

    def learn_contests(self) -> None:
        """Run the float model on more samples, so that `Agreement.excess` is steadier."""
        if any(each.scores for each in self.judged):
            calibration = self.calibration
            others = sorted(set(calibration.fitting) - set(self.indices))
            count = min(_CONTESTS, 3 * len(self.indices))
            calibration.call(
                "ask", Bench, "prepare", calibration.samples.some_of(others, count), False
            )

    def measure(self, candidate: Candidate) -> Verdict:
        values = self.calibration.values
        shown = self.show(candidate, _measured(self.judged))
        tally: Tally = self.ask("measure", shown, self.indices)
        ratios, noises = {}, {}
        for number, by_sample in tally.powers.items():
            signal, noise = np.sum(list(by_sample.values()), 0)
            ratios[values[number]] = decibels(signal, noise)
            mean = max(signal / len(by_sample), 1e-30)
            noises[values[number]] = {i: pair[1] / mean for i, pair in by_sample.items()}
        agreements = {values[number]: each for number, each in tally.agreements.items()}
        return Verdict(candidate, self.judged, ratios, noises, agreements)

    def with_metric(self, verdict: Verdict) -> Verdict:
        """The verdict with the mean of the user's metric, if the goal has one."""
        if self._goal.metric is None or verdict.metric is not None:
            return verdict
        outputs = [value for _, value in output_names(self._model)]
        self.ask("start", self.show(verdict.candidate, outputs))
        scores = [self._score(index, *self.ask("outputs", index)) for index in self.indices]
        return verdict._replace(metric=float(np.mean(scores)))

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
        readings = {}
        for position, value in enumerate(present):
            dtype, _, quantization = copies[value].type
            gains = candidate.method.gains.get(value, 1.0)
            floor = gates.closing_point(value, dtype.bits) if quantization else -np.inf
            # The float model gives the integers of a tensor that it has quantized itself.
            quantization = None if value.type.quantization else quantization
            number = self.calibration.numbers[value]
            readings[position] = Reading(number, dtype, quantization, gains, floor)
        shown = [copies[value] for value in present]
        return Shown(self.calibration.write(candidate.model, shown, "candidate"), readings)

    def ask(self, method: str, *arguments: object) -> Any:
        """Call the bench, about a candidate."""
        try:
            return self.calibration.call("ask", Bench, method, *arguments)
        except VerificationError as error:
            error.cause = f"once it is quantized, {error.cause}"
            error.remedy = "Use --keep-float for what computes sizes or indices, or another scheme."
            raise


def _exists(value: Value) -> bool:
    return value.graph is not None or value.constant is not None


def _takes_inputs(metric: Any) -> bool:
    try:
        return "inputs" in inspect.signature(metric).parameters
    except (TypeError, ValueError):  # a builtin may have no signature
        return False
