"""Keeps a logarithm in float, with what leads to it, where its operand spans too many decades."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from tucano import ops
from tucano.ir import Graph, Model, Op, Value
from tucano.ir.traits import SameScale
from tucano.passes.quantize import parameters
from tucano.passes.quantize.operands import holds_parameters, stored
from tucano.passes.quantize.plan import Plan, Precision
from tucano.passes.quantize.statistics import Statistics

# Rounding the operand alone has to leave the logarithm this far above its noise.
_LEAST_DB = 30.0
_REASON = "it belongs to a logarithm whose operand one integer range cannot hold"
_ACTIVATIONS = (
    ops.Logistic, ops.Tanh, ops.Softmax, ops.HardSwish, ops.Gelu, ops.Elu, ops.LeakyRelu,
    ops.Prelu, ops.Clamp, ops.Cell,
)  # fmt: skip


def leave_logarithms_in_float(
    model: Model, plan: Plan, statistics: Mapping[Value, Statistics]
) -> None:
    """In a log-mel front end, the rounding of any step would drown the quiet bands."""
    for graph in model.graphs():
        for log in [op for op in graph if isinstance(op, ops.Log) and op.x in statistics]:
            # It may be in float already, for want of a kernel, while the steps to it are not.
            precision = plan[log] if plan[log].is_integer else plan.default
            if precision.is_integer and _is_drowned(statistics[log.x], precision):
                for op in (*_sources(log), *_rescaling(graph, log)):
                    if plan[op].is_integer and not isinstance(op, ops.FakeQuant):
                        plan.leave_in_float(op, _REASON)


def _is_drowned(statistics: Statistics, precision: Precision) -> bool:
    kept = statistics.kept.astype(np.float64)
    kept = kept[(kept > 0) & np.isfinite(kept)]
    if not kept.size or not np.isfinite(span := statistics.extremes()).all():
        return False
    step = parameters.for_range(span, precision.activations).scale.item()
    # The kernel gives the end of its range for zero, which is at best the least that was seen.
    rounded = np.maximum(np.rint(kept / step) * step, kept.min())
    noise, signal = np.square(np.log(rounded / kept)).mean(), np.square(np.log(kept)).mean()
    return bool(noise * 10 ** (_LEAST_DB / 10) > signal)


def _sources(log: Op) -> list[Op]:
    """All back to the inputs, if that is only filters and arithmetic; else to the last layers."""
    everything = _ancestors([log], lambda op: True)
    last = _ancestors([log], lambda op: not holds_parameters(op))
    # A ReLU after the last filter only guards the logarithm.
    ends = {*last, *(x.producer for op in last for x in op.operands)}
    activated = [op for op in everything if _is_activated(op)]
    return everything if all(op in ends and _rectifies(op) for op in activated) else last


def _rectifies(op: Op) -> bool:
    is_fused = isinstance(op, ops.Affine) and op.activation is ops.Activation.RELU
    return is_fused or isinstance(op, ops.Relu)


def _is_activated(op: Op) -> bool:
    is_clamped = isinstance(op, ops.Affine) and op.activation is not ops.Activation.NONE
    return is_clamped or isinstance(op, _ACTIVATIONS)


def _rescaling(graph: Graph, log: Op) -> list[Op]:
    """The arithmetic on its result alone, such as a change to decibels and their normalization."""
    reached, following = set(log.outputs), set()
    for op in graph:
        computed = [x for x in op.operands if not stored(x)]
        is_light = op.elementwise or isinstance(op, ops.Reduction) or _only_moves(op)
        if is_light and computed and reached.issuperset(computed) and not _is_activated(op):
            reached.update(op.outputs)
            following.add(op)
    computing = [op for op in graph if op in following and not _only_moves(op)]
    return _ancestors(computing, following.__contains__)


def _only_moves(op: Op) -> bool:
    return isinstance(op.quantization, SameScale)


def _ancestors(starts: list[Op], passes: Callable[[Op], bool]) -> list[Op]:
    found, seen = list(starts), set(starts)
    for op in found:
        for source in (x.producer for x in op.operands):
            if source and source not in seen and passes(source):
                seen.add(source)
                found.append(source)
    return found
