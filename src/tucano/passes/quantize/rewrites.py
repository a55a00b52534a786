"""Rewrites of the float model that depend on what the samples show."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from tucano.ir import Model, Value
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.statistics import Statistics
from tucano.targets.litert import LiteRT

# Changes the float model in place without changing what it computes, and tells whether it did.
# It gives the plan the precisions of the ops that it adds.
Rewrite: TypeAlias = Callable[[Model, Plan, LiteRT, Mapping[Value, Statistics]], bool]

# They run once, in this order, on the same statistics. After a change the model is calibrated anew.
CALIBRATED_REWRITES: list[Rewrite] = []
