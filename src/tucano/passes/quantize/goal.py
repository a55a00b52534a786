"""How close to the float model a quantized one has to come."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import NamedTuple, TypeAlias

from tucano.errors import UsageError
from tucano.ir import DType

# Scores one sample, from the float model's outputs and the result's, by name. Higher is better.
Metric: TypeAlias = Callable[..., float]

AUTOMATIC = "auto"
USUAL_AIM_DB = 20.0
USUAL_LIMIT_DB = 10.0
USUAL_AGREEMENT = 0.95
_AIM_OF_INT4_DB = 15.0


class Goal(NamedTuple):
    """The default asks nothing: the result is only measured."""

    # In dB, on each output. Ops are widened up to the aim, and a result under the limit is refused.
    aim: float | None = None
    limit: float | None = None
    # The share of its clear winners that an output of class scores should keep.
    agreement: float | None = None
    # In place of all those: its mean over the samples has to reach `min_metric`.
    metric: Metric | None = None
    min_metric: float = 0.0
    widens: bool = True

    @property
    def is_set(self) -> bool:
        return self.aim is not None or self.metric is not None


def goal_for(
    weights: DType, min_snr: float | str | None, metric: Metric | None, min_metric: float | None
) -> Goal:
    """The goal that these options state, for a scheme with such weights."""
    if metric is not None or min_metric is not None:
        if not callable(metric) or not _is_number(min_metric):
            cause = "`metric` takes a function, and `min_metric` the score that it has to reach"
            raise UsageError(cause, "Give both.")
        if min_snr not in (AUTOMATIC, None, "none"):
            raise UsageError("`metric` judges in place of `min_snr`", "Give only one of them.")
        assert min_metric is not None
        return Goal(metric=metric, min_metric=float(min_metric))
    if min_snr in (None, "none"):
        return Goal()
    is_int4 = weights is DType.INT4
    agreement = None if is_int4 else USUAL_AGREEMENT
    if min_snr == AUTOMATIC:
        return Goal(_AIM_OF_INT4_DB if is_int4 else USUAL_AIM_DB, USUAL_LIMIT_DB, agreement)
    if not _is_number(min_snr):
        cause = f"{min_snr!r} is no signal-to-noise ratio"
        raise UsageError(cause, "Give --min-snr a number of decibels, or none.")
    assert min_snr is not None
    decibels = float(min_snr)
    # Who accepts more noise than usual accepts the wrong answers that come with it.
    return Goal(decibels, decibels, agreement if decibels >= USUAL_AIM_DB else None)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
