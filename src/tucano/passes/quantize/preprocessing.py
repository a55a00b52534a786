"""Finds the arithmetic that normalizes raw inputs, which has to come before they are rounded."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from tucano import ops
from tucano.ir import Array, DType, Graph, Model, Op, Value
from tucano.ir.traits import SameScale
from tucano.passes.optimize.matching import as_linear, is_unclamped, magnitude
from tucano.passes.quantize.operands import entry_graphs, float_operands, stored
from tucano.passes.quantize.parameters import NARROWEST
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.statistics import Statistics

# In the power of the noise: one bit.
_MOST_NOISE_GAIN = 4.0
# Of the 8 bits that int16 has over the weights, 6 can go unnoticed.
_HEADROOM_IN_INT16 = 4.0**6
_LONGEST_CHAIN = 12


def leave_normalization_in_float(
    model: Model, plan: Plan, statistics: Mapping[Value, Statistics]
) -> None:
    """Where features of unlike sizes, or far from zero, would lose more than a bit in one range."""
    is_encoded = plan.input_type.is_integer or bool(plan.input_stats)
    entries = entry_graphs(model)
    for graph in model.graphs():
        raw = set(() if is_encoded and graph in entries else graph.inputs)
        for op in _ops_on_raw_values(graph, plan, raw):
            headroom = _HEADROOM_IN_INT16 if plan[op].activations is DType.INT16 else 1
            if as_linear(op) and _noise_gain(op.output, statistics) > _MOST_NOISE_GAIN * headroom:
                _leave_with_sources(plan, op)


def _ops_on_raw_values(graph: Graph, plan: Plan, raw: set[Value]) -> list[Op]:
    """The integer ops that only move or map values which, like `raw`, are not rounded yet."""
    found = []
    for op in graph:
        if isinstance(op, ops.Dequantize | ops.FakeQuant):
            continue
        if plan[op].is_integer:
            is_light = op.elementwise or isinstance(op.quantization, SameScale)
            if not is_light or not all(x in raw or stored(x) for x in float_operands(op)):
                continue
            found.append(op)
        raw.update(op.outputs)
    return found


def _noise_gain(result: Value, statistics: Mapping[Value, Statistics]) -> float:
    """How much more noise it gets from rounding a step of the arithmetic before it than its own."""

    def width(value: Value) -> float:
        low, high = statistics[value].extremes() if value in statistics else (0.0, 0.0)
        span = max(high, 0) - min(low, 0)
        return 2 * NARROWEST if 0 < span <= NARROWEST else span

    own, worst, value = width(result), 0.0, result
    scale: Array = np.array(1.0)
    for _ in range(_LONGEST_CHAIN):
        op = value.producer
        if isinstance(op, ops.View):
            value, scale = op.x, np.sqrt(np.square(scale).mean())
        elif op and (linear := as_linear(op)) and (value is result or is_unclamped(op)):
            if linear.scale is not None and 0 < magnitude(linear.scale) < NARROWEST:
                return math.inf
            value, scale = linear.x, scale if linear.scale is None else scale * linear.scale
            worst = max(worst, width(value) ** 2 * float(np.square(scale).mean()))
        else:
            break
    return worst / own**2 if own else 0.0


def _leave_with_sources(plan: Plan, last: Op) -> None:
    pending = [last]
    while pending:
        op = pending.pop()
        if plan[op].is_integer:
            plan.leave_in_float(op, "it prepares inputs that one integer range cannot hold")
            pending += [x.producer for x in float_operands(op) if x.producer and not stored(x)]
