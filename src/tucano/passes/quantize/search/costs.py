"""Estimates what an op costs on the target in each precision, in time and in bytes.

Only the ratios count. The search never reads a clock, so it gives the same model on any machine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from tucano import ops
from tucano.ir import DType, Model, Op, Value
from tucano.ops.work import elements
from tucano.passes.quantize.operands import float_operands, float_results, stored
from tucano.passes.quantize.plan import FLOAT, Precision
from tucano.targets.litert import LiteRT
from tucano.targets.speeds import PHONE, Speeds

# The part of float's time by which a hybrid kernel is slower than an integer one, for each input.
_PASSES_OVER_HYBRID_INPUT = 2
_HOST_SECONDS_FOR_A_RUN = 2e-4


class Cost(NamedTuple):
    nanoseconds: float
    bytes: float


def constant_elements(op: Op) -> int:
    return sum(elements(value) for value in float_operands(op) if stored(value))


def op_cost(op: Op, precision: Precision, speeds: Speeds) -> Cost:
    """Without the conversions around it."""
    weights = constant_elements(op)
    size = weights * precision.weights.bits / 8
    if isinstance(op, ops.View):
        return Cost(0.0, size)
    dtype, is_hybrid = precision.activations, precision.quantizes_as_it_runs
    products = speeds.products(op, DType.INT8 if is_hybrid else dtype)
    touched = max((elements(x) for x in (*op.operands, *op.outputs) if not stored(x)), default=0)
    if is_hybrid and products:
        touched += _PASSES_OVER_HYBRID_INPUT * elements(op.data)
    read = weights * (1 if is_hybrid else dtype.bits / 8) if products else 0
    time = products + touched * speeds.element(type(op), dtype) + read * speeds.byte
    return Cost(time + speeds.call, size)


def conversion_time(value: Value, types: Iterable[DType], speeds: Speeds) -> float:
    """For a tensor that is given or read in these types."""
    return (len(set(types)) - 1) * (elements(value) * speeds.conversion + speeds.call)


def seconds_on_host(model: Model) -> float:
    """About how long one call of the float model takes here, on one core."""
    time = sum(op_cost(op, FLOAT, PHONE).nanoseconds for op in model.ops())
    return time * 1e-9 + _HOST_SECONDS_FOR_A_RUN


class Costs:
    """Prices the plans of one model."""

    def __init__(self, model: Model, target: LiteRT, ends: tuple[DType, DType]) -> None:
        """`ends` are the types of the inputs and of the outputs."""
        self._speeds, self._ends = target.speeds, ends
        self._entries = set(model.entries())
        self._ops = [op for op in model.ops() if float_operands(op) or float_results(op)]
        self._of_op = cache(lambda op, precision: op_cost(op, precision, self._speeds))

    def of(self, among: Iterable[Op] | None, precision_of: Callable[[Op], Precision]) -> Cost:
        """Of these ops, or of all, with the conversions of every tensor that they touch."""
        time = size = 0.0
        values: dict[Value, None] = {}
        for op in self._ops if among is None else among:
            cost = self._of_op(op, precision_of(op))
            time, size = time + cost.nanoseconds, size + cost.bytes
            values |= dict.fromkeys([*float_operands(op), *float_results(op)])
        for value in values:
            if not stored(value):
                time += conversion_time(value, self._types(value, precision_of), self._speeds)
        return Cost(time, size)

    def _types(self, value: Value, precision_of: Callable[[Op], Precision]) -> Iterable[DType]:
        ends = self._ends if value.graph in self._entries else (DType.FLOAT32,) * 2
        yield precision_of(value.producer).activations if value.producer else ends[0]
        for user in value.users:
            if value.graph is not None and user is value.graph.end:
                yield ends[1]
            elif not user.gives_shape:
                yield precision_of(user).activations
