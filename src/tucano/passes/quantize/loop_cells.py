"""Keeps rounding out of a recurrent cell in a loop, whose state would pile it up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tucano import ops
from tucano.ir import DType, Graph, Model, Note, Op, Value
from tucano.passes.quantize.dynamic_range import has_hybrid_kernel
from tucano.passes.quantize.operands import (
    FEWEST_WEIGHTS,
    float_constants,
    float_operands,
    float_results,
    holds_parameters,
    weights_of,
)
from tucano.passes.quantize.plan import Plan
from tucano.targets.litert import LiteRT


class _Cell(NamedTuple):
    """The `steps` lead from the `products` to the new state."""

    steps: list[Op]
    products: list[Op]

    @property
    def has_gates(self) -> bool:
        return any(isinstance(op, ops.Logistic | ops.Tanh) for op in self.steps)


def leave_cells_in_float(model: Model, plan: Plan, target: LiteRT) -> None:
    """Gates and state get floats. So do the products' results, where a fast kernel gives those.

    A gate's sum in 8 bits is most of a cell's noise: the fused kernel keeps 16.
    """
    hybrids = []
    for loop in (op for op in model.ops() if isinstance(op, ops.While)):
        steps, products = _cell_of(loop)
        for op in steps:
            if plan[op].is_integer:
                plan.leave_in_float(op, "it updates the state of a recurrent layer")
        for op in products:
            if _may_be_hybrid(op, plan, target):
                plan[op] = plan[op]._replace(activations=DType.FLOAT32)
                hybrids.append(op)
    if hybrids:
        message = "the products of recurrent layers get dynamic range, as their gates take floats"
        model.notes.append(Note("notice", message, hybrids[0].label))


def _cell_of(loop: ops.While) -> _Cell:
    body = loop.body_subgraph
    cell = _leading_to(body, body.outputs)
    if not cell.has_gates:
        return _Cell([], [])
    steps, products = cell.steps, [*cell.products, *_products_ahead(loop, cell)]
    # A GRU's reset gate may come ahead of a product, and an LSTM's output gate of a projection.
    earlier = _leading_to(body, (op.data for op in cell.products))
    if earlier.has_gates:
        steps += [op for op in earlier.steps if not any(float_constants(op, FEWEST_WEIGHTS))]
        products += earlier.products
    return _Cell(steps, products)


def _leading_to(graph: Graph, ends: Iterable[Value]) -> _Cell:
    """Back to the nearest layers or trained ranges."""
    needed, cell = set(ends), _Cell([], [])
    for op in reversed(graph):
        if not needed.intersection(float_results(op)):
            continue
        if holds_parameters(op):
            cell.products.append(op)
        else:
            needed.update(float_operands(op))
            cell.steps.append(op)
    return cell


def _products_ahead(loop: ops.While, cell: _Cell) -> Iterator[Op]:
    """Those that weight the input for all times at once."""
    body, read = loop.body_subgraph, {x for op in cell.steps for x in float_operands(op)}
    for outer, inner, result in zip(loop.xs, body.inputs, body.outputs, strict=True):
        if inner is not result or inner not in read:
            continue
        op = outer.producer
        while isinstance(op, ops.Mover) and len(moved := float_operands(op)) == 1:
            op = moved[0].producer
        if op is not None:
            yield op


def _may_be_hybrid(op: Op, plan: Plan, target: LiteRT) -> bool:
    """One that was trained with its ranges, or that the plan names, stays as it is."""
    weights, precision = weights_of(op), plan[op]
    if weights is None or weights.constant is None or plan.is_named(op):
        return False
    if precision.activations is not DType.INT8 or not target.relies_on_xnnpack:
        return False
    return has_hybrid_kernel(op, precision._replace(activations=DType.FLOAT32), target)
