"""Chooses the model to write: the best of several on the samples, widened up to the goal."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from tucano.files import progress
from tucano.ir import Model, Note, Op
from tucano.passes.quantize import choices, quality, reporting, shortfalls, trials
from tucano.passes.quantize.calibration import Calibration
from tucano.passes.quantize.candidates import Candidate, Candidates
from tucano.passes.quantize.goal import AUTOMATIC, Goal, goal_for
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.quiet_rows import ops_that_round_quiet_rows
from tucano.passes.quantize.report import LayerQuality, QuantizationReport, Widening
from tucano.passes.quantize.search.effects import Ranking, probed_values
from tucano.passes.quantize.search.judge import Judge
from tucano.passes.quantize.search.judged import unjudged_stages
from tucano.passes.quantize.search.verdict import Verdict
from tucano.passes.quantize.search.widening import Search, blame
from tucano.targets.litert import LiteRT

# With so many samples fitted, those that were held out add nothing to the ranges.
_PLENTY_OF_SAMPLES = 300
# With so many they add little, which is not worth more than this time in the float model.
_ENOUGH_SAMPLES, _SECONDS_TO_REFIT = 32, 0.5
# In dB: what chance may take from a model that is fitted again.
_LOST_BY_CHANCE = 1.0
# Of the noise that the goal allows.
_AMPLE = 0.1
_UNCOVERED = "the samples that were held out lie far beyond the others; give more samples"


class Selected(NamedTuple):
    """The `steps` are the candidate's ops for each layer of the report."""

    candidate: Candidate
    report: QuantizationReport
    steps: list[list[Op]]
    chosen: choices.Choices


class Selection:
    """It changes the plan, and adds its warnings to the model's notes."""

    def __init__(
        self,
        model: Model,
        plan: Plan,
        target: LiteRT,
        goal: Goal,
        calibration: Calibration,
        candidates: Candidates,
        given: choices.Choices | None = None,
    ) -> None:
        """What is `given` takes the place of a search."""
        self._given = given
        self._model, self._plan, self._target, self._goal = model, plan, target, goal
        self._calibration, self._candidates = calibration, candidates
        self._judge = Judge(model, goal, calibration)

    def run(self, *, ranks: bool) -> Selected:
        """Raises if the result is under the goal's limit. A poor one is ranked in any case."""
        model, plan, goal = self._model, self._plan, self._goal
        ranking = Ranking(model, plan, self._judge, probed_values(model, plan))
        plain = self._candidates.plain()
        best = first = self._confirmed(self._best_method(plain))
        search, followed = None, list[Op]()
        if self._given is not None:
            followed = choices.follow(self._given, model, plan, self._target)
            best = self._as_given(self._given.method, first, followed)
        elif (needed := self._needed_ops()) or self._needs_search(first):
            search = Search(model, plan, self._target, goal, self._candidates, self._judge, ranking)
            best = search.run(first, needed)
        effects = self._effects(ranking, best, ranks=ranks)
        refitted = self._refitted(best)
        written = refitted if refitted and self._is_as_good(refitted, best) else best

        candidate, widened = written.candidate, search.widened if search else {}
        ratios = self._judge.trace(candidate)
        layers = reporting.layer_qualities(model, plan, candidate, ratios, effects, widened)
        widening = reporting.widening(search, plan, first, written, layers) if search else None
        report = self._report(best, written, list(layers.values()), widening)
        ranges, statistics = {**candidate.ranges, **plain.ranges}, self._calibration.statistics
        warnings = list(quality.warnings(model, plan, ranges, statistics, report.samples))
        warnings += shortfalls.uneven_outputs(model, plan, self._judge.faint_parts)
        if best.is_refused(goal):
            signs = [_UNCOVERED] if refitted and not refitted.is_refused(goal) else []
            raise shortfalls.refusal(report, goal, plan, signs + [x.message for x in warnings])
        model.notes += [*shortfalls.notes(model, report, goal, plan), *warnings]
        precisions = choices.by_key(model, plan, [*widened, *followed])
        is_refitted = written is refitted if refitted else None
        chosen = choices.Choices(precisions, report.method, is_refitted)
        return Selected(candidate, report, reporting.counterparts(candidate, list(layers)), chosen)

    def _needed_ops(self) -> list[Op]:
        if not self._goal.widens or self._goal.aim is None:
            return []
        statistics = self._calibration.statistics
        quiet = ops_that_round_quiet_rows(self._model, self._plan, self._target, statistics)
        joins = [] if self._plan.output_type.bits == 8 else self._judge.unmeasured_joins()
        stages = {} if self._plan.integer_only else unjudged_stages(self._model)
        unseen = dict.fromkeys([*joins, *(op for own in stages.values() for op in own)])
        return [*quiet, *(op for op in unseen if self._plan[op].activations.bits == 8)]

    def _needs_search(self, verdict: Verdict) -> bool:
        """Who asks for integers alone has hardware in mind, where 16 bits may be slow or absent."""
        goal = self._goal
        is_asked = goal.aim == goal.limit or verdict.is_refused(goal)
        return goal.widens and not verdict.meets(goal) and (is_asked or not self._plan.integer_only)

    def _effects(
        self, ranking: Ranking, verdict: Verdict, *, ranks: bool
    ) -> dict[Op, float] | None:
        goal, usual = self._goal, goal_for(self._plan.default.weights, AUTOMATIC, None, None)
        if not ranks and verdict.meets(usual) and not verdict.is_refused(goal):
            return None
        excesses = verdict.excesses(usual if goal.aim is None else goal)
        return blame(ranking.effects(verdict, excesses), excesses) if excesses else {}

    def _report(
        self, best: Verdict, written: Verdict, layers: list[LayerQuality], widening: Widening | None
    ) -> QuantizationReport:
        """A model that has seen the samples may not claim more than it gave before it had."""
        metrics = [each.metric for each in (best, written) if each.metric is not None]
        return QuantizationReport(
            samples=len(self._calibration.samples),
            judged_samples=len(self._judge.indices),
            held_out=set(self._judge.indices).isdisjoint(self._calibration.fitting),
            method=str(written.candidate.method) if self._plan.integer_types else "",
            signal_to_noise=_least(best.by_output, written.by_output),
            agreement=_least(reporting.shares(best), reporting.shares(written)),
            judged_by=reporting.judged_by(best),
            metric=min(metrics, default=None),
            layers=layers,
            widening=widening,
        )

    def _as_given(self, name: str, first: Verdict, changed: list[Op]) -> Verdict:
        """By the method of this name, or else by the one that was best."""
        method = self._candidates.method_named(name) or first.candidate.method
        if name and name != str(method) and self._plan.integer_types:
            message = f"the plan's method {name!r} does not apply, so this uses {method}"
            self._model.notes.append(Note("notice", message))
        if not changed and str(method) == str(first.candidate.method):
            return first
        candidate, objections = self._candidates.attempt(method)
        if candidate is None:
            op, reason = next(iter(objections.items()))
            raise choices.refusal(op, self._plan[op], reason)
        return self._confirmed(self._judge.measure(candidate))

    def _best_method(self, plain: Candidate) -> Verdict:
        """With the trials made."""
        verdicts: dict[Model, Verdict] = {}

        def best_of(built: Iterable[Candidate | None]) -> trials.Measured | None:
            measured = self._judge.measure_each(progress(filter(None, built), "comparing"))
            best = max(measured, key=self._score, default=None)
            if best is None:
                return None
            verdicts[best.candidate.model] = best
            return trials.Measured(best.candidate, self._judge.steady_ratios(best))

        def trial(*, by_each_method: bool = False) -> trials.Measured | None:
            assert chosen is not None
            if by_each_method:
                return best_of(self._candidates.refined())
            return best_of([self._candidates.by_method(chosen.candidate.method)])

        chosen = best_of(chain([plain], self._candidates.refined()))
        assert chosen is not None
        for settle in trials.ALL:
            chosen = settle(self._model, self._plan, self._target, chosen, trial)
        return verdicts[chosen.candidate.model]

    def _confirmed(self, verdict: Verdict) -> Verdict:
        """Unless it is so far above its goal that no luck explains that."""
        excess = max(verdict.excesses(self._goal).values(), default=0)
        is_plain = not self._goal.is_set or (not self._goal.metric and excess < _AMPLE)
        return verdict if is_plain else self._judge.confirmed(verdict)

    def _score(self, verdict: Verdict) -> float:
        """The mean alone would let a good output hide a ruined one, and decibels lost winners."""
        ratios = verdict.ratios.values()
        excesses = [agreement.excess for agreement in verdict.agreements.values()]
        lost = 10 * math.log10(max([1, *excesses])) if self._goal.agreement else 0
        return min(ratios, default=0) + sum(ratios) / max(len(ratios), 1) - lost

    def _refitted(self, verdict: Verdict) -> Verdict | None:
        """The same model with ranges from all the samples, now that the choices are made."""
        calibration = self._calibration
        unseen = sorted(set(calibration.judging) - set(calibration.fitting))
        is_slow = self._judge.seconds * len(unseen) > _SECONDS_TO_REFIT
        is_needless = is_slow and len(calibration.fitting) >= _ENOUGH_SAMPLES
        if not (unseen and self._plan.integer_types) or is_needless:
            return None
        calibration.observe(unseen)
        if len(calibration.fitting) >= _PLENTY_OF_SAMPLES:
            return None
        candidate = self._candidates.by_method(verdict.candidate.method)
        return candidate and self._confirmed(self._judge.measure(candidate))

    def _is_as_good(self, refitted: Verdict, verdict: Verdict) -> bool:
        goal = self._goal
        if self._given and self._given.refitted is not None:
            return self._given.refitted and not refitted.is_refused(goal)
        if refitted.is_refused(goal) or (verdict.meets(goal) and not refitted.meets(goal)):
            return False
        return refitted.worst >= verdict.worst - _LOST_BY_CHANCE


def _least(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    return {name: min(figure, second.get(name, figure)) for name, figure in first.items()}
