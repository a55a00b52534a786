"""The search: widens ops until a candidate meets its goal, and then takes back what it can."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from tucano.errors import UnsupportedError
from tucano.files import progress
from tucano.ir import DType, Model, Op
from tucano.passes.quantize.candidates import Candidate, Candidates, Method
from tucano.passes.quantize.delegation import float_islands
from tucano.passes.quantize.goal import Goal
from tucano.passes.quantize.plan import FLOAT, Plan, Precision
from tucano.passes.quantize.search.costs import Cost, Costs, constant_elements
from tucano.passes.quantize.search.effects import Effect, Ranking
from tucano.passes.quantize.search.judge import Judge
from tucano.passes.quantize.search.ladder import wider_precisions, width
from tucano.passes.quantize.search.moves import COST_OF_AN_OP, Chooser, Lookup, Move, neighbours
from tucano.passes.quantize.search.verdict import Criterion, Verdict
from tucano.targets.litert import LiteRT

_MOST_ROUNDS = 16
# One ranking is trusted for this much less noise: what lies below its largest effects is coarse.
_MOST_IN_A_ROUND = 30.0
# A round aims this much lower than it has to, since its prediction is seldom quite reached.
_OVERSHOOT = 1.15
# In dB: less than the one is no progress, and less than the other nothing to pay for.
_PROGRESS, _WORTHWHILE = 0.3, 1.0
_MOST_IDLE_ROUNDS = 4
# Taking moves back may take about so many seconds, within these counts of trials.
_SECONDS, _FEWEST_TRIALS, _MOST_TRIALS = 12.0, 2, 24
_SECONDS_TO_BUILD_AN_OP, _SECONDS_TO_BUILD_A_WEIGHT = 2e-3, 3e-8
_SLOWNESS_OF_INT16 = 4
# It ends once so many moves in a row have proved necessary.
_MOST_FAILURES = 5
_MOST_OBJECTIONS = 8


class Search:
    """It leaves the plan as that of the verdict that it returns."""

    def __init__(
        self,
        model: Model,
        plan: Plan,
        target: LiteRT,
        goal: Goal,
        candidates: Candidates,
        judge: Judge,
        ranking: Ranking,
    ) -> None:
        self._model, self._plan, self._target, self._goal = model, plan, target, goal
        self._candidates, self._judge, self._ranking = candidates, judge, ranking
        self._narrow = {op: plan[op] for op in model.ops()}
        self._barred: set[tuple[Op, Precision]] = set()
        self._leaves_npu, self._method = False, Method()
        self._costs = Costs(model, target, (plan.input_type, plan.output_type))
        self.cost_before = self.cost()
        self._float_time = self._costs.of(None, lambda _: FLOAT).nanoseconds
        # Of the first ranking: each op's share of the noise before anything was widened.
        self.first_effects: dict[Op, float] = {}

    def cost(self) -> Cost:
        """Of the plan as it is."""
        return self._costs.of(None, self._plan.__getitem__)

    @property
    def widened(self) -> dict[Op, Precision]:
        """The ops that are wider now, with the precisions that they had."""
        return {op: narrow for op, narrow in self._narrow.items() if self._plan[op] != narrow}

    def run(self, start: Verdict, needed: Sequence[Op] = ()) -> Verdict:
        """The `needed` ops are widened whatever the measurements say."""
        self._method = start.candidate.method
        best, moves = self._climb(*self._first_moves(start, needed))
        if best.is_refused(self._goal) and self._target.npu and not self._plan.integer_only:
            self._leaves_npu = True
            best, moves = self._climb(best, moves)
        if best.is_refused(self._goal):
            # The ranking may be blind to the cause, so all that can be widened is.
            rest = [
                Move({op: rungs[-1]}, -self._price([op], lambda _: FLOAT))
                for op in self._model.ops()
                if (rungs := self._rungs(op, self._plan[op]))
            ]
            verdict, everything = self._try([*moves, *rest]) if rest else (None, [])
            if verdict and not verdict.is_refused(self._goal):
                best, moves = verdict, everything
        is_as_far = self._standing(start) >= self._standing(best)
        if is_as_far and not needed and self._gain(start, best) < _WORTHWHILE:
            best, moves = start, []
        if moves and not best.is_refused(self._goal):
            best, moves = self._prune(best, moves)
        self._apply(moves)
        return best

    def _first_moves(self, start: Verdict, needed: Sequence[Op]) -> tuple[Verdict, list[Move]]:
        """Since floats are needed anyway, those that join the delegate's parts come first too."""
        changes = {op: rungs[0] for op in needed if (rungs := self._rungs(op, self._plan[op]))}
        changes |= dict.fromkeys(float_islands(self._model, self._plan, self._target), FLOAT)
        if changes:
            verdict, moves = self._try([Move(changes, np.inf)])
            if verdict is not None:
                return verdict, moves
            self._apply([])
        return start, []

    def _climb(self, best: Verdict, moves: list[Move]) -> tuple[Verdict, list[Move]]:
        """The best that any round reached. A round that gains nothing may prepare the next."""
        current, reached, idle = best, moves, 0
        for number in progress(range(_MOST_ROUNDS), "widening"):
            excesses = current.excesses(self._goal)
            if self._suffices(current) or idle == _MOST_IDLE_ROUNDS:
                break
            more = self._next_moves(current, excesses)
            verdict, reached = self._try([*reached, *more]) if more else (None, reached)
            if verdict is None:
                break
            if number == 0 and not self._suffices(verdict) and self._affordable_trials() > 6:
                verdict = self._by_best_method(verdict)
            if self._gain(current, verdict) < _WORTHWHILE:
                self._ranking.forget_samples()
            current = verdict
            if (
                self._standing(current) > self._standing(best)
                or self._gain(best, current) >= _PROGRESS
            ):
                best, moves, idle = current, reached, 0
            else:
                idle += 1
        self._apply(moves)
        self._method = best.candidate.method
        return best, moves

    def _next_moves(self, verdict: Verdict, excesses: Mapping[Criterion, float]) -> list[Move]:
        effects = self._ranking.effects(verdict, excesses)
        self.first_effects = self.first_effects or blame(effects, excesses)
        wanted = np.array(list(excesses.values()))
        wanted = np.where(wanted > 1, np.minimum(wanted * _OVERSHOOT, _MOST_IN_A_ROUND), wanted)
        if not effects or wanted.max() <= 1:
            return []
        return Chooser(self._plan, effects, wanted, self._rungs, self._price).moves()

    def _by_best_method(self, verdict: Verdict) -> Verdict:
        """The method that won may have been best only for the ops that are wider now."""
        others = [self._measure(candidate) for candidate in self._candidates.refined(self._method)]
        verdict = max([verdict, *others], key=partial(self._gain, verdict))
        self._method = verdict.candidate.method
        return verdict

    def _prune(self, best: Verdict, moves: list[Move]) -> tuple[Verdict, list[Move]]:
        """Try to do without runs of moves: the least worthy first, in ever shorter runs."""
        reached = best

        def is_enough(verdict: Verdict) -> bool:
            is_near = self._suffices(verdict) or self._gain(verdict, reached) < _WORTHWHILE
            return is_near and self._standing(verdict) >= self._standing(reached)

        pending = sorted((x for x in moves if x.worth < np.inf), key=lambda move: move.worth)
        size = max(len(pending) // 4, 1)
        trials, failures = self._affordable_trials(), 0
        for _ in progress(range(2 * len(moves)), "narrowing"):
            if not (trials and pending) or len(moves) == 1 or failures == _MOST_FAILURES:
                break
            rest = [move for move in moves if not any(move is x for x in pending[:size])]
            saves = self._total_price(rest) < self._total_price(moves)
            verdict, rest = self._try(rest) if rest and saves else (None, rest)
            trials -= saves
            if verdict and is_enough(verdict):
                best, moves, pending, failures = verdict, rest, pending[size:], 0
            elif size > 1:
                size //= 2
            else:
                pending, failures = pending[1:], failures + saves
        return best, moves

    def _standing(self, verdict: Verdict) -> int:
        """From refused, by way of accepted and at the aim, to there with a margin."""
        goal = self._goal
        return (not verdict.is_refused(goal)) + verdict.meets(goal) + self._suffices(verdict)

    def _suffices(self, verdict: Verdict) -> bool:
        excesses = verdict.excesses(self._goal).values()
        return verdict.meets(self._goal) and max(excesses, default=0) <= 1

    def _gain(self, before: Verdict, after: Verdict) -> float:
        """In dB, summed over the criteria, of which each counts until it is met."""
        if self._goal.metric is not None:
            return sum(after.by_output.values()) - sum(before.by_output.values())
        return before.shortfall(self._goal) - after.shortfall(self._goal)

    def _affordable_trials(self) -> int:
        every = list(self._model.ops())
        seconds = self._judge.seconds * (len(self._judge.indices) + len(self._judge.confirming))
        if self._plan.integer_only or DType.INT16 in self._plan.integer_types:
            seconds *= _SLOWNESS_OF_INT16
        seconds += len(every) * _SECONDS_TO_BUILD_AN_OP
        seconds += sum(map(constant_elements, every)) * _SECONDS_TO_BUILD_A_WEIGHT
        return min(max(int(_SECONDS / seconds), _FEWEST_TRIALS), _MOST_TRIALS)

    def _rungs(self, op: Op, precision: Precision) -> list[Precision]:
        rungs = wider_precisions(
            op, precision, self._plan, self._target, leaves_npu=self._leaves_npu
        )
        return [rung for rung in rungs if (op, rung) not in self._barred]

    def _price(self, among: Iterable[Op] | None, precision_of: Lookup) -> float:
        """The share of the float model's time, plus that of the quantized model's bytes."""
        time, size = self._costs.of(among, precision_of)
        whole = self.cost_before.nanoseconds if self._target.npu else self._float_time
        return time / max(whole, 1) + size / max(self.cost_before.bytes, 1)

    def _total_price(self, moves: Sequence[Move]) -> float:
        self._apply(moves)
        return self._price(None, self._plan.__getitem__) + COST_OF_AN_OP * len(self.widened)

    def _apply(self, moves: Sequence[Move]) -> None:
        wanted = dict(self._narrow)
        for move in moves:
            wanted |= {op: max(wanted[op], x, key=width) for op, x in move.changes.items()}
        for op, precision in wanted.items():
            if self._plan[op] != precision:
                self._plan[op] = precision

    def _try(self, moves: list[Move]) -> tuple[Verdict | None, list[Move]]:
        """Build and measure. What the target objects to is barred, and left out of the moves."""
        for _ in range(_MOST_OBJECTIONS):
            self._apply(moves)
            try:
                candidate, objections = self._candidates.attempt(self._method)
            except UnsupportedError:
                break
            if candidate is not None:
                return self._measure(candidate), moves
            widened = self.widened
            near = [[op] if op in widened else neighbours(op) for op in objections]
            culprits = {(op, self._plan[op]) for group in near for op in group if op in widened}
            if not culprits:
                break
            self._barred |= culprits
            moves = [self._without_barred(move) for move in moves]
        return None, moves

    def _without_barred(self, move: Move) -> Move:
        allowed = {op: x for op, x in move.changes.items() if (op, x) not in self._barred}
        return move if len(allowed) == len(move.changes) else move._replace(changes=allowed)

    def _measure(self, candidate: Candidate) -> Verdict:
        return self._judge.confirmed(self._judge.measure(candidate))


def blame(effects: Mapping[Op, Effect], excesses: Mapping[Criterion, float]) -> dict[Op, float]:
    """Each op's share in the noise of the criterion that fails most."""
    worst = int(np.argmax(list(excesses.values()))) if excesses else 0
    total = sum(effect.shares[worst] for effect in effects.values()) or 1
    return {op: float(effect.shares[worst] / total) for op, effect in effects.items()}
