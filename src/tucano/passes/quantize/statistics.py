"""What calibration remembers of a tensor, in bounded memory, and the ranges that follow from it."""

from __future__ import annotations

import copy

import numpy as np

from tucano.ir import Array
from tucano.passes.quantize.parameters import Range

_KEPT_ELEMENTS = 1 << 16
_FOLDS = 1, 2, 4, 7, 8, 14, 16, 28, 32, 56, 64
_LONGEST_ROW = 4096
_TAIL = 6
_USUAL_DECAY = 0.2
_SHRINK = np.linspace(1, 0.3, 15)
# Large values matter more than their squared error says, and unseen data has larger ones.
_CLIPPING_WEIGHT = 2.0
# No score is this far from zero, and nearly every mask is.
MASK_DEPTH = 900.0


class Statistics:
    """A tensor is seen as rows of its last axis: its channels."""

    def __init__(self, channels: int, samples: int) -> None:
        self.low = np.full(channels, np.inf, np.float32)
        self.high = np.full(channels, -np.inf, np.float32)
        self.total = np.zeros(channels)
        self.count = 0
        # For the operand of a softmax: the least maximum of a row, of those not wholly masked,
        # and the greatest of those that are.
        self.lowest_peak, self.highest_masked_peak = np.inf, -np.inf
        # A NaN counts as zero otherwise.
        self.has_nan = False
        self.rows: list[Array] = []
        self._sample_extremes: list[tuple[float, float]] = []
        self._quota = max(_KEPT_ELEMENTS // channels, 8) / samples
        self._due = 1.0

    def add(self, rows: Array, rng: np.random.Generator) -> None:
        if not rows.size:
            return
        # NumPy reduces a few long rows much faster than many short ones, while one fits the cache.
        most = max(_LONGEST_ROW // rows.shape[1], 1)
        fold = max(k for k in _FOLDS if k <= most and len(rows) % k == 0)
        wide = rows.reshape(len(rows) // fold, -1)
        low, high = wide.min(0).reshape(fold, -1).min(0), wide.max(0).reshape(fold, -1).max(0)
        if np.isnan(high).any():
            self.has_nan = True
            self.add(np.where(np.isnan(rows), np.float32(0), rows), rng)
            return
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)
        self._sample_extremes.append((-low.min(), high.max()))
        self.total += wide.sum(0).reshape(fold, -1).sum(0)
        self.count += len(rows)
        self._due += self._quota
        if taken := min(int(self._due), len(rows)):
            self.rows.append(rows[rng.choice(len(rows), taken, replace=False)])
        self._due %= 1

    def add_peaks(self, logits: Array) -> None:
        peaks = logits.max(-1, initial=-np.inf)
        live, masked = peaks[peaks > -MASK_DEPTH], peaks[peaks <= -MASK_DEPTH]
        self.lowest_peak = float(live.min(initial=self.lowest_peak))
        self.highest_masked_peak = float(masked.max(initial=self.highest_masked_peak))

    @property
    def samples(self) -> int:
        return len(self._sample_extremes)

    @property
    def mean(self) -> Array:
        return self.total / max(self.count, 1)

    @property
    def peaks(self) -> Array:
        return np.asarray(np.maximum(self.high, -self.low))

    @property
    def kept(self) -> Array:
        """A random choice of the rows. It is no copy."""
        if len(self.rows) != 1:
            self.rows = [np.concatenate(self.rows)]
        return self.rows[0]

    def above(self, floor: float) -> Statistics:
        """Those of the tensor with all that is below `floor` raised to it."""
        if not self.low.min() < floor:
            return self
        raised = copy.copy(self)
        raised.low, raised.high = np.maximum(self.low, floor), np.maximum(self.high, floor)
        raised.rows = [np.maximum(self.kept, floor)]
        raised._sample_extremes = [(min(low, -floor), high) for low, high in self._sample_extremes]
        return raised

    def scaled(self, gains: Array) -> Statistics:
        """Those of the channels of the tensor multiplied by these gains."""
        scaled = copy.copy(self)
        scaled.low, scaled.high = self.low * gains, self.high * gains
        scaled.total = self.total * gains
        scaled.rows = [self.kept * gains]
        return scaled

    def extremes(self, gains: Array | float = 1.0) -> Range:
        """`gains` multiply the channels."""
        return float((self.low * gains).min()), float((self.high * gains).max())

    def headroom(self, steps: int) -> Range:
        """The factors by which both extremes should grow, for the inputs that were not seen.

        The samples' extremes are taken to have an exponential tail. Room is added until it costs
        as much in rounding as it saves in clipping, which happens soon for a large tensor.
        """
        ranked = -np.sort(-np.array(self._sample_extremes, np.float64), 0)[: _TAIL + 1]
        width = np.maximum(ranked[0], 0).sum()
        if len(ranked) < 3 or not 0 < width < np.inf:
            return 1.0, 1.0
        decay = (ranked[:-1] - ranked[-1]).mean(0)
        worth = 12 * steps**2 * decay / (self.count * len(self.low) * width)
        room = decay * np.log(np.maximum(worth, 1)) / np.maximum(ranked[0], width * 1e-3)
        below, above = 1 + np.minimum(room, 1)
        return float(below), float(above)

    def expected(self) -> tuple[Array, Array]:
        """Each channel's extremes, with the room that `headroom` would give a tensor of its own.

        Its tail is not recorded, so that is taken to decay over a fixed share of its reach.
        """
        worth = 12 * 256**2 * _USUAL_DECAY / self.count
        room, middle = _USUAL_DECAY * np.log(max(worth, 1)), np.clip(self.mean, self.low, self.high)
        return self.low + room * (self.low - middle), self.high + room * (self.high - middle)

    def best_range(self, gains: Array | float = 1.0) -> Range:
        """The range in which rounding to 8 bits and clipping give the least squared error."""
        low, high = self.extremes(gains)
        kept = (self.kept * gains).ravel()
        # Each kept value stands for many. The channels' extremes stand for the tail it may miss.
        edges = np.concatenate([self.low * gains, self.high * gains])
        weight, edge_weight = 1 / kept.size, 1 / (self.count * len(self.low))

        def clipping(sign: int, limits: Array) -> Array:
            tails = [x[x > limits[-1]] for x in (sign * kept, sign * edges)]
            kept_error, edge_error = (
                np.square(np.maximum(tail - limits[:, None], 0)).sum(1) for tail in tails
            )
            return np.asarray(np.maximum(kept_error * weight, edge_error * edge_weight))

        lows, highs = min(low, 0) * _SHRINK, max(high, 0) * _SHRINK
        rounding = np.square((highs - lows[:, None]) / 255) / 12 * np.count_nonzero(kept) * weight
        error = rounding + _CLIPPING_WEIGHT * (clipping(-1, -lows)[:, None] + clipping(1, highs))
        i, j = np.unravel_index(error.argmin(), error.shape)
        return float(lows[i]), float(highs[j])
