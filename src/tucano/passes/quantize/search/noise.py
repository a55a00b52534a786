"""The arithmetic of comparing a tensor with the float model's: decibels, and kept winners."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tucano.ir import Array

MOST_DB = 140.0
# A mask is this far below zero, and so many times further than any real number beside it.
_MASK, _MASK_FACTOR = -1000.0, 30.0
# A winner is clear if it leads by this share of the scores' deviation, or by this many logits.
_CLEAR_SHARE, _CLEAR_LOGITS = 0.1, 0.2
# Logits further behind than this are clipped on purpose ahead of a softmax.
_CLIPPED_LOGITS = 10.0
_CONTENDERS = 16
_MOST_ROWS_OF_A_SAMPLE = 1024
_MOST_PAIRED_ROWS = 400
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
        leading = np.take_along_axis(rows, self._leading, 1)
        with np.errstate(all="ignore"):
            return np.asarray(leading[:, :1] - leading[:, 1:])

    def catching_up(self, scores: Array) -> Array:
        """How much of its gap each contender has made up in these scores."""
        with np.errstate(all="ignore"):
            gained = np.nan_to_num(self.gaps - self._gaps(self.rows(scores))).clip(-1e9, 1e9)
        return np.where(self._counts, gained, 0)

    def keeps_winner(self, scores: Array) -> Array:
        """For each row."""
        return np.asarray(self.rows(scores).argmax(1) == self._leading[:, 0])


def clear_lead(contests: Sequence[Contest], *, are_logits: bool) -> float:
    """By how much a winner has to lead, to be clear."""
    lead = _CLEAR_SHARE * float(np.median([contest.deviation for contest in contests]))
    return min(lead, _CLEAR_LOGITS) if are_logits else lead


class Agreement(NamedTuple):
    """Of the rows with a clear winner, how many keep it."""

    kept: int
    clear: int
    # By what factor the noise's power would have to fall, for a share of them to be safe.
    excess: float

    @property
    def share(self) -> float:
        return self.kept / self.clear


def excess_noise(gaps: Array, gained: Array, safe_share: float) -> float:
    """A few samples have few close contests, so each row's errors are tried on every row's gaps."""
    if not (len(gaps) and len(gained)):
        return 0.0
    gaps, gained = (x[:: len(x) // _MOST_PAIRED_ROWS + 1] for x in (gaps, gained))
    overshoot = np.nan_to_num(gained[:, None] / gaps).max(2)
    return float(np.maximum(np.quantile(overshoot, safe_share), 0)) ** 2
