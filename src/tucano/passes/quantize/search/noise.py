"""The arithmetic of comparing a tensor with the float model's: decibels, and kept winners."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tucano.ir import Array

MOST_DB = 140.0
# A mask is this far below zero, and so many times further than any real number beside it.
_MASK, _MASK_FACTOR = -1000.0, 30.0
# A winner is clear if it is half as likely again as the next. Of scores that may be no logits, it
# has to lead by this share of their deviation.
_CLEAR_SHARE, _CLEAR_LOGITS = 0.25, math.log(1.5)
# Logits further behind than this are clipped on purpose ahead of a softmax.
_CLIPPED_LOGITS = 10.0
# The noise among classes is measured on so many, of which so many may still win.
_CONTENDERS, _RIVALS = 16, 4
_MOST_ROWS_OF_A_SAMPLE = 1024
# For the samples that it never sees, the search leaves a margin: it expects to lose no more than
# this share of the winners, counting those too whose lead is only this part of a clear one.
_SAFE_LOSS, _SAFE_LEAD = 0.03, 0.5
# A class that wins this share of the rows is background, if it leaves so many to the others.
_BACKGROUND_SHARE, _FEWEST_RARE_ROWS = 0.9, 16
_MOST_LOST_BY_CHANCE = 8
# A logistic curve of this slope is within 0.01 of the normal distribution's.
_NORMAL_SLOPE = 1.7
_DEVIATIONS_IN_MEDIAN = 1.48


def decibels(signal: float, noise: float) -> float:
    """Bounded, so that an exact result and a ruined one can be compared and plotted."""
    if noise == 0:
        return MOST_DB
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(10 * np.log10(np.float64(signal) / noise), nan=-MOST_DB)
    return float(np.clip(ratio, -MOST_DB, MOST_DB))


def energy(x: Array) -> float:
    """The sum of squares. What is not finite counts as huge, so that it can still be added."""
    with np.errstate(all="ignore"):
        total = float(np.vdot(x, x).real)
        if not np.isfinite(total):
            wide = np.abs(x).astype(np.float64)
            total = float(np.vdot(wide, wide))
    return total if np.isfinite(total) else 1e90


def powers(want: Array, got: Array) -> tuple[float, float]:
    """Of the signal and of the noise, leaving out masks and what is not finite in `want`."""
    if want.shape != got.shape:
        got = np.zeros_like(want)
    with np.errstate(all="ignore"):
        if not (want.real.min(initial=0) > _MASK and want.real.max(initial=0) < np.inf):
            counts = np.isfinite(want)
            largest = np.abs(want[counts & (want.real > _MASK)]).max(initial=0)
            counts &= want.real > min(_MASK, -_MASK_FACTOR * largest)
            # Numbers that are merely all large and negative are no mask.
            counts = counts if counts.any() else np.isfinite(want)
            want, got = want[counts], got[counts]
        return energy(want), energy(want - got)


class Yardstick(NamedTuple):
    """How tensors are compared where that is not plainly, by their numbers."""

    # Two models may part ways after a loop's first pass, which gives so many elements.
    first_passes: Mapping[int, int]
    # One over the deviation of an output's faint parts, and zero for the others.
    emphases: Mapping[int, Array]
    # How far from zero the logits under a sigmoid count. Beyond, they saturate on purpose.
    reaches: Mapping[int, float]

    def comparable(self, found: Mapping[int, Array]) -> dict[int, Array]:
        counts = self.first_passes
        return {n: x[: counts[n]] if n in counts else x for n, x in found.items()}

    def powers(self, number: int, want: Array, got: Array) -> tuple[float, float]:
        """The noise's share in the faint parts counts as if it had that share in the whole."""
        if reach := self.reaches.get(number):
            want, got = np.clip(want, -reach, reach), np.clip(got, -reach, reach)
        signal, noise = powers(want, got)
        factors = self.emphases.get(number)
        if factors is None or want.shape != got.shape or not want.size or want.size % factors.size:
            return signal, noise
        is_faint = factors > 0
        rows = [x.reshape(-1, factors.size)[:, is_faint] for x in (want, got)]
        errors = (rows[0] - rows[1]) * factors[is_faint]
        return signal, noise + signal * energy(errors) / errors.size


class Contest:
    """The leading classes in each row of the float model's scores, for one sample."""

    def __init__(self, scores: Array, classes: int, *, are_logits: bool) -> None:
        self._classes, self._size = classes, scores.size
        rows = self.rows(scores)
        count = min(_CONTENDERS, classes)
        leading = np.argpartition(-rows, count - 1, 1)[:, :count]
        order = np.argsort(-np.take_along_axis(rows, leading, 1), 1, kind="stable")
        self._leading = np.take_along_axis(leading, order, 1)
        # How far each of the others is behind the winner.
        self.gaps = self._gaps(rows)
        self._counts = self.gaps < (_CLIPPED_LOGITS if are_logits else -_MASK)
        with np.errstate(all="ignore"):
            some = rows[:, :: max(classes // 512, 1)]
            spread = np.abs(some - np.median(some, 1, keepdims=True))
        spread = spread[np.isfinite(spread)]
        self.deviation = _DEVIATIONS_IN_MEDIAN * float(np.median(spread)) if spread.size else 0.0

    def rows(self, scores: Array) -> Array:
        """A result of another size than the float model's counts as all zeros."""
        scores = scores if scores.size == self._size else np.zeros(self._size, np.float32)
        rows = scores.reshape(-1, self._classes)
        # An odd step meets every column of an image.
        return rows[:: len(rows) // _MOST_ROWS_OF_A_SAMPLE | 1]

    def _gaps(self, rows: Array) -> Array:
        leading = rows[np.arange(len(rows))[:, None], self._leading]
        with np.errstate(all="ignore"):
            return np.asarray(leading[:, :1] - leading[:, 1:])

    def catching_up(self, scores: Array) -> Array:
        """How much of its gap each contender has made up in these scores."""
        with np.errstate(all="ignore"):
            gained = (self.gaps - self._gaps(self.rows(scores))).clip(-1e9, 1e9)
        return np.where(self._counts & ~np.isnan(gained), gained, 0)

    def outcome(self, scores: Array, decisive: Array) -> Outcome:
        """Of a quantized model, which gave `decisive` ahead of any softmax."""
        winners = self._leading[:, 0]
        kept = self.rows(scores).argmax(1) == winners
        powers = np.square(self.catching_up(decisive)).sum(1) / np.maximum(self._counts.sum(1), 1)
        return Outcome(winners, self.gaps[:, :_RIVALS], kept, np.sqrt(powers), self.deviation)


class Outcome(NamedTuple):
    """For each row of a sample: its winner and gaps, whether that stays, and how far gaps move."""

    winners: Array
    gaps: Array
    kept: Array
    noise: Array
    deviation: float


class Agreement(NamedTuple):
    """Of the rows with a clear winner, how many keep it."""

    kept: int
    clear: int
    # By what factor the noise's power would have to fall, for them to be safe.
    excess: float

    @property
    def share(self) -> float:
        return self.kept / self.clear

    @property
    def is_ruined(self) -> bool:
        """Whether most are lost, and too many for bad luck."""
        return self.clear - self.kept > max(self.kept, _MOST_LOST_BY_CHANCE)


def agreement_of(outcomes: Sequence[Outcome], *, are_logits: bool) -> Agreement | None:
    """None if no row has a clear winner. Beside a background, the worse of all and of the rest."""
    if not outcomes:
        return None
    *rows, deviations = zip(*outcomes, strict=True)
    winners, gaps, kept, noise = map(np.concatenate, rows)
    least = _CLEAR_LOGITS if are_logits else _CLEAR_SHARE * float(np.median(deviations))
    if not (is_clear := gaps[:, 0] > least).any():
        return None

    def among(chosen: Array) -> Agreement:
        clear, counts = chosen & is_clear, chosen & (gaps[:, 0] > _SAFE_LEAD * least)
        excess = _excess_noise(gaps[counts], noise[counts])
        return Agreement(int(kept[clear].sum()), int(clear.sum()), excess)

    whole = among(np.ones_like(is_clear))
    is_rare = winners != np.bincount(winners[is_clear]).argmax()
    if not _FEWEST_RARE_ROWS <= (is_rare & is_clear).sum() <= (1 - _BACKGROUND_SHARE) * whole.clear:
        return whole
    rare = among(is_rare)
    worse = min(whole, rare, key=lambda agreement: agreement.share)
    return worse._replace(excess=max(whole.excess, rare.excess))


def _excess_noise(gaps: Array, noise: Array) -> float:
    """A count of few rows is too coarse to steer by, so this goes by each one's chance to flip."""
    with np.errstate(all="ignore"):
        safety = _NORMAL_SLOPE * gaps / noise[:, None]
        low, high = -30.0, 30.0
        while high - low > 0.01:
            middle = (low + high) / 2
            chances = np.nan_to_num(1 / (1 + np.exp(safety * math.exp(middle / 2))))
            loses = np.mean(1 - np.prod(1 - chances, 1)) > _SAFE_LOSS
            low, high = (middle, high) if loses else (low, middle)
    return math.exp(high)
