"""Finds the ops that cannot or should not run on integers, and records that in the plan."""

from __future__ import annotations

from collections.abc import Mapping

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType, Graph, Model, Note, Op, Value
from tucano.ir.traits import Recurrent, SameScale
from tucano.passes.quantize.formulas import is_horner_step, leave_whole_formulas
from tucano.passes.quantize.loop_cells import leave_cells_in_float
from tucano.passes.quantize.operands import (
    entry_graphs,
    float_operands,
    float_results,
    has_constant_cell,
    holds_parameters,
    initializer_graphs,
    stored,
    weights_of,
)
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.ranges import Ranges
from tucano.passes.quantize.saturation import is_test_for_infinity, is_test_for_nan
from tucano.passes.quantize.state import CARRIERS
from tucano.passes.quantize.substitutes import counts_of, least_divisor
from tucano.rewrite.logits import is_cut
from tucano.targets.litert import LiteRT

# A quantized divisor that rounds to zero stops the kernel, and comparisons turn rounding into
# wrong answers. They run on integers only where nothing else is allowed.
_RISKY = (ops.Div, ops.Comparison)
# Their results jump, and often are sizes or indices. The arithmetic that leads to them stays exact.
_STEPS = (ops.Rounding, ops.FloorMod, ops.Range)
_BOUNDARIES = (ops.Quantize, ops.Dequantize, ops.StateTensor, ops.ShapeOf, ops.Rank, ops.Cast)
_LISTED_KINDS = 10


def leave_unfit_ops(model: Model, plan: Plan, target: LiteRT) -> None:
    """All that can be told from the graph alone, before any range is known."""
    entries, initializers = entry_graphs(model), initializer_graphs(model)
    for op in model.ops():
        computes = not isinstance(op, CARRIERS + _BOUNDARIES) and op.graph not in initializers
        if not (float_operands(op) or float_results(op)):
            plan.leave_in_float(op, None)
        elif not computes:
            is_unwanted = isinstance(op, ops.Cast) and plan.integer_only and target.has_static_arena
            is_unwanted = is_unwanted and not counts_of(op.output)
            plan.leave_in_float(op, "one side of it is float32" if is_unwanted else None)
        elif not plan[op].is_integer:
            plan.leave_in_float(op, plan.float_reason)
        elif reason := _obstacle(op, plan, target, is_nested=op.graph not in entries):
            plan.leave_in_float(op, reason)
    if plan.integer_only:
        return
    leave_whole_formulas(model, plan)
    leave_cells_in_float(model, plan, target)
    for graph in model.graphs():
        _leave_exact_arithmetic(graph, plan, with_scalars=target.npu is None)
        _leave_idle_movers(graph, plan, is_entry=graph in entries)


def _obstacle(op: Op, plan: Plan, target: LiteRT, *, is_nested: bool) -> str | None:
    dtype = plan.kernel_type(op, target)
    if isinstance(op, ops.FakeQuant):
        return None if op.axis is None or op.x.constant else "its ranges are per channel"
    if isinstance(op, ops.DetectionPostProcess):
        return "its results are always floats, whatever --io-type says"
    # It may be made of other ops, which `obstacle_in_samples` settles.
    has_stand_in = isinstance(op, ops.Div) and plan.integer_only and dtype is not DType.UINT8
    if op.quantization is None or not (has_stand_in or target.has_integer_kernel(op, dtype)):
        return f"it has no {dtype} kernel"
    if op.is_quantized or isinstance(op, ops.EmbeddingLookup):
        return "it gives floats"
    if isinstance(op, _RISKY) and not plan.integer_only:
        return "rounding its operands is unsafe"
    if target.prefers_gpu and is_cut(op):
        return "a mask dwarfs the scores beside it"
    if is_horner_step(op):
        return "the powers of its polynomial fit no integers"
    if isinstance(op, ops.Affine):
        has_constant_bias = op.bias is None or stored(op.bias)
        if not (weights_of(op) and has_constant_bias):
            return "its weights are computed at run time"
    if isinstance(op.quantization, Recurrent):
        return _cell_obstacle(op, target, is_nested=is_nested)
    return None


def obstacle_in_samples(op: Op, ranges: Ranges, target: LiteRT) -> str | None:
    """Why an op cannot have the integers of these ranges, for the values that it is given."""
    dtype, statistics = ranges.dtype, ranges.statistics
    if any(map(ranges.saturation.drowns_scores, (*op.operands, *op.outputs))):
        return "a mask dwarfs the scores beside it"
    if is_test_for_nan(op) and op.data in statistics and statistics[op.data].has_nan:
        return "it tests for NaN, which no integer is"
    if isinstance(op, ops.Div) and not target.has_integer_kernel(op, dtype):
        is_positive = least_divisor(statistics.get(op.y))
        return None if is_positive else f"it has no {dtype} kernel, and its divisor may be negative"
    return None


def _cell_obstacle(op: Op, target: LiteRT, *, is_nested: bool) -> str | None:
    if not isinstance(op, ops.SequenceLstm):
        return "it has no integer kernel"
    cell = op.cell
    if any(cell.peepholes) or any(cell.norms) or cell.projection or op.diagonal_recurrent_tensors:
        return "only a plain LSTM is quantized"
    if reason := target.objection_to_integer_lstm(op):
        return reason
    if not has_constant_cell(op):
        return "its weights are computed at run time"
    return "it is inside a loop" if is_nested else None


def _leave_exact_arithmetic(graph: Graph, plan: Plan, *, with_scalars: bool) -> None:
    """Back to the nearest layer or trained range, and `with_scalars` all work on single numbers."""
    exact: set[Value] = set()
    tested: set[Value] = set()
    for op in reversed(graph):
        if holds_parameters(op):
            continue
        truncates = isinstance(op, ops.Cast) and op.out_data_type.is_integer
        if truncates or isinstance(op, _STEPS) or exact.intersection(float_results(op)):
            exact.update(float_operands(op))
            reason = "its result is rounded to whole numbers later"
        elif is_test_for_nan(op) or is_test_for_infinity(op) or tested.intersection(op.outputs):
            tested.update(float_operands(op))
            reason = "its result is tested for NaN or infinity later"
        elif with_scalars and all(x.type.shape == () for x in (*op.operands, *op.outputs)):
            reason = "it works on single numbers"
        else:
            continue
        if plan[op].is_integer:
            plan.leave_in_float(op, reason)


def _leave_idle_movers(graph: Graph, plan: Plan, *, is_entry: bool) -> None:
    """Moving data in integers only loses precision, unless integers come in or are needed."""
    on_integers = [op for op in graph if plan[op].is_integer]
    needed = set(graph.outputs if is_entry and plan.output_type.is_integer else ())
    for op in reversed(on_integers):
        if not isinstance(op.quantization, SameScale) or needed.intersection(op.outputs):
            needed.update(op.operands)
    available = set()
    if is_entry:
        available = {x for x in graph.inputs if x in needed or plan.input_type.is_integer}
    for op in on_integers:
        fed = [x in available for x in float_operands(op) if not stored(x)]
        # In a loop, mixing would convert a whole list on every step.
        is_fed = any(fed) if is_entry else all(fed)
        if isinstance(op.quantization, SameScale) and fed and not is_fed:
            plan.leave_in_float(op, None)
        else:
            available.update(op.outputs)


def float_notes(plan: Plan) -> list[Note]:
    return [Note("notice", f"in float, {line}", node) for line, node in _by_kind(plan.reasons)]


def require_integers(plan: Plan) -> None:
    """Refuse the ops that were left in float, if the plan allows only integers."""
    unwanted = {
        op: reason
        for op, reason in plan.reasons.items()
        if plan.asked(op).is_integer and not isinstance(op, ops.DetectionPostProcess)
    }
    if plan.integer_only and unwanted:
        lines = [f"  {line} (node {node!r})" for line, node in _by_kind(unwanted)]
        cause = "\n".join(["these ops cannot run on integers:", *lines[:_LISTED_KINDS]])
        raise UnsupportedError(cause, "Leave --integer-only out, or allow them with --keep-float.")


def _by_kind(reasons: Mapping[Op, str]) -> list[tuple[str, str]]:
    """A line for each kind of op and reason, with the first node that it is about."""
    groups: dict[tuple[str, str], list[Op]] = {}
    for op, reason in reasons.items():
        groups.setdefault((op.name, reason), []).append(op)
    return [
        (f"{len(group)} {kind}: {reason}", group[0].label)
        for (kind, reason), group in groups.items()
    ]
