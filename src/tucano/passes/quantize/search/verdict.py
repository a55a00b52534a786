"""How a candidate stands against its goal."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tucano.ir import Value
from tucano.passes.quantize.candidates import Candidate
from tucano.passes.quantize.goal import USUAL_AIM_DB, Goal
from tucano.passes.quantize.search.judged import Judged
from tucano.passes.quantize.search.noise import Agreement

# How much less noise is asked for, where a count or a metric says only that there is too much.
_BLIND_STEP = 2.0
# While winners are lost, less noise among the classes is progress, down to this share of the safe.
_SURELY_SAFE = 0.1


class Criterion(NamedTuple):
    """A noise that has to be small: all of a tensor's, or that between its leading classes."""

    value: Value
    among_classes: bool = False


class Verdict(NamedTuple):
    """What a candidate gave on the samples that judge it."""

    candidate: Candidate
    judged: Sequence[Judged]
    # In dB, at the judged tensors and at the logits under them.
    ratios: Mapping[Value, float]
    # For each sample, by its index, its share of the noise.
    noises: Mapping[Value, Mapping[int, float]]
    # The ratios less a margin for unseen samples.
    safe_ratios: Mapping[Value, float]
    agreements: Mapping[Value, Agreement]
    metric: float | None = None

    def beside(self, wider: Verdict) -> Verdict:
        """The worse of each figure, here and on more samples. Those say better what is safe."""
        agreements = dict(wider.agreements)
        for value, own in self.agreements.items():
            other = agreements.setdefault(value, own)
            # Among a dozen rows, one lost winner would be 8%, so it counts among them all.
            if own.clear - own.kept > 1 and own.share < other.share and not other.is_ruined:
                agreements[value] = own._replace(excess=other.excess)
        ratios = {x: min(ratio, self.ratios.get(x, ratio)) for x, ratio in wider.ratios.items()}
        safe_ratios = {x: min(ratio, ratios[x]) for x, ratio in wider.safe_ratios.items()}
        return wider._replace(ratios=ratios, safe_ratios=safe_ratios, agreements=agreements)

    @property
    def by_output(self) -> dict[str, float]:
        """The ratio of each output: that of the worst tensor that stands for it."""
        found: dict[str, float] = {}
        for name, value, *_ in self.judged:
            if value in self.ratios:
                found[name] = min(self.ratios[value], found.get(name, math.inf))
        return found

    @property
    def agreement_by_output(self) -> dict[str, Agreement]:
        """Likewise the worst."""
        pairs = [
            (x.output, self.agreements[x.value]) for x in self.judged if x.value in self.agreements
        ]
        return dict(sorted(pairs, key=lambda pair: -pair[1].share))

    @property
    def worst(self) -> float:
        return min(self.by_output.values(), default=math.inf)

    def is_refused(self, goal: Goal) -> bool:
        if self.metric is not None:
            return not self.metric >= goal.min_metric
        if goal.agreement and any(each.is_ruined for each in self.agreements.values()):
            return True
        return goal.limit is not None and self.worst < goal.limit

    def meets(self, goal: Goal) -> bool:
        if goal.aim is None:
            return not self.is_refused(goal)
        shares = [agreement.share for agreement in self.agreements.values()]
        return self.worst >= goal.aim and min(shares, default=1) >= (goal.agreement or 0)

    def excesses(self, goal: Goal) -> dict[Criterion, float]:
        """The factor by which each noise is too strong for the goal, with a margin."""
        found = self._measured_excesses(goal)
        for value in self._losing_winners(goal):
            if self.agreements[value].excess < _BLIND_STEP:
                # The winners may be lost to ties behind the softmax.
                blind = Criterion(value), Criterion(value, among_classes=True)
                found |= {key: max(found[key], _BLIND_STEP) for key in blind}
        return found

    def shortfall(self, goal: Goal) -> float:
        """In dB, summed over the criteria. Unlike a count of lost winners, it follows the noise."""
        found = self._measured_excesses(goal)
        for value in self._losing_winners(goal):
            key = Criterion(value, among_classes=True)
            found[key] = max(found[key] / _SURELY_SAFE, _BLIND_STEP)
        return sum(10 * math.log10(max(excess, 1)) for excess in found.values())

    def _measured_excesses(self, goal: Goal) -> dict[Criterion, float]:
        values = [x.value for x in self.judged if x.value in self.ratios]
        if goal.metric is not None:
            step = _BLIND_STEP if self.is_refused(goal) else 0.0
            return {Criterion(value): step / self._lead(value) for value in values}
        found = {}
        for value in values:
            lacking = (USUAL_AIM_DB if goal.aim is None else goal.aim) - self.safe_ratios[value]
            found[Criterion(value)] = 10 ** min(lacking / 10, 30)
            if goal.agreement and (agreement := self.agreements.get(value)):
                found[Criterion(value, among_classes=True)] = agreement.excess
        return found

    def _losing_winners(self, goal: Goal) -> list[Value]:
        least = goal.agreement or 0
        return [x for x, own in self.agreements.items() if x in self.ratios and own.share < least]

    def _lead(self, value: Value) -> float:
        """A metric names no output, so the noisiest is asked most, and all are asked something."""
        return float(min(10 ** ((self.ratios[value] - self.worst) / 10), _BLIND_STEP * 0.9))

    def noisiest_samples(self, criteria: Mapping[Criterion, float]) -> list[int]:
        """The indices, by each sample's part in the noise of the criteria that fail most."""
        parts: dict[int, float] = {}
        for (value, _), excess in criteria.items():
            for index, noise in self.noises[value].items():
                parts[index] = parts.get(index, 0) + min(excess, 10) * noise
        return sorted(parts, key=lambda index: -parts[index])
