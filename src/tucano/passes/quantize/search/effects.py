"""Ranks the ops of a candidate by their effect on the outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.errors import TucanoError
from tucano.files import progress
from tucano.ir import Array, Model, Op, Value
from tucano.ops.work import elements
from tucano.passes.quantize.operands import entry_graphs, float_operands, float_results, stored
from tucano.passes.quantize.plan import FLOAT, Plan
from tucano.passes.quantize.search.judge import Judge
from tucano.passes.quantize.search.judged import values_of
from tucano.passes.quantize.search.probe import Finding, Findings, ProbeBuilder, ProbeFile, Prober
from tucano.passes.quantize.search.verdict import Criterion, Verdict

# A ranking runs the float model for about this long, on up to so many samples.
_SECONDS, _MOST_SAMPLES = 2.0, 8
_FEWEST_RUNS = 80
# On fewer numbers of an output, a large effect may come out small by chance.
_FEWEST_NUMBERS = 8


class Effect(NamedTuple):
    """An op's share in the noise of each criterion, and how much of that rounds its result.

    The shares add up to more than 1 where several ops would each ruin the result alone.
    """

    shares: Array
    rounding: float


def probed_values(model: Model, plan: Plan) -> list[Value]:
    """The results in the entry graphs that have errors of their own, or bring in a state's."""
    entries = entry_graphs(model)
    return [
        value
        for op in model.ops()
        if op.graph in entries and (isinstance(op, ops.ReadVariable) or _may_err(op, plan))
        for value in float_results(op)
        if not stored(value)
    ]


def _may_err(op: Op, plan: Plan) -> bool:
    if op.graph_names:
        return any(_may_err(inner, plan) for graph in op.subgraphs for inner in graph)
    if plan[op].is_integer:
        return not only_moves(op)
    return plan[op] != FLOAT and any(stored(x) and x.rank for x in float_operands(op))


def only_moves(op: Op) -> bool:
    """Whether its results are just elements of one computed tensor."""
    operands = float_operands(op)
    return isinstance(op, ops.Mover) and len(operands) == 1 and not stored(operands[0])


class Ranking:
    """`sites` are the `probed_values` of the plan before anything was widened."""

    def __init__(self, model: Model, plan: Plan, judge: Judge, sites: Sequence[Value]) -> None:
        self._model, self._plan, self._judge, self._sites = model, plan, judge, sites
        self._is_probed: bool | None = None
        self._indices: list[int] = []

    def forget_samples(self) -> None:
        """Choose them anew for the next ranking, as the noisiest are others by now."""
        self._indices = []

    def effects(self, verdict: Verdict, excesses: Mapping[Criterion, float]) -> dict[Op, Effect]:
        """The shares are in the order of `excesses`."""
        found = self._probed(verdict, excesses)
        if found is None:
            graphs = self._model.graphs()
            growths = self._growths(verdict, [op for graph in graphs for op in graph])
            return {op: Effect(np.full(len(excesses), x), 0.5) for op, x in growths.items()}
        carriers = [op for op in found if op.graph_names]
        traced = self._judge.trace(verdict.candidate, nested=True) if carriers else {}
        for carrier in carriers:
            inner = [op for graph in carrier.subgraphs for each in graph.walk() for op in each]
            shares = found.pop(carrier).shares
            for op, part in self._growths(verdict, inner, traced).items():
                found[op] = Effect(shares * part, 0.5)
        return found

    def _growths(
        self, verdict: Verdict, among: Sequence[Op], ratios: Mapping[Value, float] | None = None
    ) -> dict[Op, float]:
        """Where no probe reaches: each op's share in how much the noise grows from op to op."""
        ratios = ratios or self._judge.trace(verdict.candidate, nested=True)
        growths = {}
        for op in among:
            after = [10 ** (-ratios[x] / 10) for x in op.outputs if x in ratios]
            before = [10 ** (-ratios[x] / 10) for x in op.operands if x in ratios]
            if after and not op.graph_names and _may_err(op, self._plan):
                growths[op] = min(max(max(after) - max(before, default=0), max(after) / 100), 1)
        total = sum(growths.values())
        return {op: growth / total for op, growth in growths.items()}

    def _probed(
        self, verdict: Verdict, excesses: Mapping[Criterion, float]
    ) -> dict[Op, Effect] | None:
        """None for a model that defies the probe, such as one whose shapes depend on its data."""
        try:
            if self._is_probed is None:
                self._is_probed = True
                arguments = self._write_probes(), self._judge.scores, self._judge.yardstick
                self._judge.calibration.call("attach", Prober, *arguments)
            findings = self._findings(verdict, excesses) if self._is_probed else None
        except TucanoError:
            findings = None
        if findings is None:
            self._is_probed = False
            return None
        by_op: dict[Op, list[Finding]] = {}
        for _, each in findings:
            for number, finding in each.items():
                producer = self._judge.calibration.values[number].producer
                assert producer is not None
                by_op.setdefault(producer, []).append(finding)
        sums = {op: np.sum([x.effect for x in own], 0) for op, own in by_op.items()}
        whole = np.sum([noise for noise, _ in findings], 0)
        total = np.clip(sum(sums.values(), np.zeros(len(excesses))), 1e-300, whole)
        return {
            op: Effect(sums[op] / total, float(np.mean([x.rounding for x in own])))
            for op, own in by_op.items()
        }

    def _findings(
        self, verdict: Verdict, excesses: Mapping[Criterion, float]
    ) -> list[Findings] | None:
        judge, calibration = self._judge, self._judge.calibration
        runs = int(_SECONDS / judge.seconds)
        if not self._indices:
            numbers = min(elements(value) for value, _ in excesses)
            count = max(runs // max(len(self._sites), 1), -(-_FEWEST_NUMBERS // max(numbers, 1)))
            count = min(count, _MOST_SAMPLES)
            self._indices = self._samples(verdict.noisiest_samples(excesses), count)
        criteria = [(calibration.numbers[value], among) for value, among in excesses]
        shown = judge.show(verdict.candidate, [*self._sites, *values_of(judge.judged)])
        calibration.call("ask", Prober, "start", shown, self._indices)
        runs, found = max(2 * runs // len(self._indices), _FEWEST_RUNS), []
        for _ in progress(self._indices, "ranking ops"):
            if (findings := calibration.call("ask", Prober, "examine", criteria, runs)) is None:
                return None
            found.append(findings)
        return found

    def _samples(self, noisiest: Sequence[int], count: int) -> list[int]:
        """The noisiest, some usual ones, and one of every signature."""
        samples = self._judge.calibration.samples
        usual = samples.some_of(noisiest[1:], count - 1)
        of_each = {samples.signature_of(index): index for index in reversed(noisiest)}
        return sorted({*usual, *of_each.values()})

    def _write_probes(self) -> dict[int, ProbeFile]:
        calibration, files = self._judge.calibration, {}
        numbers, statistics = calibration.numbers, calibration.statistics
        for position in {calibration.samples.signature_of(i) for i in self._judge.indices}:
            signature = self._model.signatures[position]
            graphs = set(signature.graph.walk())
            sites = [value for value in self._sites if value.graph is signature.graph]
            ends = [value for value in values_of(self._judge.judged) if value.graph in graphs]
            tame = {x for x in sites if x in statistics and np.isfinite(statistics[x].peaks).all()}
            builder = ProbeBuilder(signature, sites, set(sites) - tame)
            probe = builder.build()
            shown = [builder.results[x] for x in sites] + [builder.copies[x] for x in ends]
            files[position] = ProbeFile(
                calibration.write(probe, shown, f"probe{position}"),
                [numbers[value] for value in sites],
                [numbers[value] for value in ends],
                frozenset(numbers[x] for x in sites if isinstance(x.producer, ops.ReadVariable)),
            )
        return files
