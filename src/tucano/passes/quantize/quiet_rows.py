"""Finds the norms that blow rounding noise up, because some of their rows span only a few steps.

Such rows come out ruined, and the loud ones hide that in the output's signal-to-noise ratio.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tucano import ops
from tucano.ir import Model, Op, Value
from tucano.passes.quantize.norms import Norm, norm_of
from tucano.passes.quantize.operands import float_operands, holds_parameters, stored
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.statistics import Statistics
from tucano.targets.litert import LiteRT

# A row whose deviation is under so many steps has less than 20 dB.
_FEWEST_STEPS = 3.0
_QUIET_SHARE = 0.05


def ops_that_round_quiet_rows(
    model: Model, plan: Plan, target: LiteRT, statistics: Mapping[Value, Statistics]
) -> list[Op]:
    """The 8-bit ops of such norms, and those before them back to the nearest layers."""
    if plan.shuns_floats(target):
        return []
    found: dict[Op, None] = {}
    for norm in filter(None, map(norm_of, model.ops())):
        if plan[norm.product].activations.bits == 8 and _has_quiet_rows(norm, statistics):
            found |= dict.fromkeys([*_sources(norm.x), *norm.steps, norm.product])
    return [op for op in found if plan[op].activations.bits == 8]


def _has_quiet_rows(norm: Norm, statistics: Mapping[Value, Statistics]) -> bool:
    guarded = norm.steps[-1].data
    if norm.x not in statistics or guarded not in statistics:
        return False
    variances = statistics[guarded].kept
    variances = variances[variances > 1.01 * norm.epsilon]  # a row of zeros is exact
    if not variances.size:
        return False
    low, high = statistics[norm.x].extremes()
    deviation = np.sqrt(np.quantile(variances, _QUIET_SHARE) / (norm.factor * norm.terms))
    return bool(deviation < _FEWEST_STEPS * (high - low) / 255)


def _sources(x: Value) -> list[Op]:
    """The sums and moves that give it, and the ops that feed those."""
    found: dict[Op, None] = {}
    values = [x]
    for value in values:
        op = value.producer
        if op is None or op in found or stored(value) or isinstance(op, ops.FakeQuant):
            continue
        found[op] = None
        if isinstance(op, ops.Add | ops.Sub | ops.Mean | ops.Mover) and not holds_parameters(op):
            values += float_operands(op)
    return list(found)
