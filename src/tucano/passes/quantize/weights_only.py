"""Stores the weights of the ops whose activations stay in float."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from tucano import ops
from tucano.files import progress
from tucano.ir import DerivedTensor, DType, Graph, Model, Note, Op, Value, constant
from tucano.passes.quantize import blockwise, tables
from tucano.passes.quantize.coarse_weights import finer_precisions
from tucano.passes.quantize.dynamic_range import DynamicRange, has_hybrid_kernel
from tucano.passes.quantize.float16 import store_as_float16
from tucano.passes.quantize.plan import SCHEMES, Plan, Precision
from tucano.passes.quantize.trained import store_hybrids_as_trained
from tucano.targets.litert import LiteRT

if TYPE_CHECKING:
    from tucano.passes.quantize.fitting import Fitting


def store_weights(
    model: Model,
    precisions: Mapping[Op, Precision],
    target: LiteRT,
    sources: Mapping[Op, Op] | None = None,
    fitting: Fitting | None = None,
    reached: Container[Graph | None] = (),
) -> dict[Value, Value]:
    """Change these ops in place. Returns the new value for each result that was replaced.

    If the model is a copy, `sources` has each op's in the float model. `fitting` needs samples,
    which measure only the graphs of that model that they have `reached`.
    """
    done = store_hybrids_as_trained(precisions, target)
    _fold_fake_quant(model)
    present = {op: p for op, p in precisions.items() if op.graph is not None and op not in done}
    sources = {op: sources[op] if sources else op for op in present}
    unmeasured = {op: p for op, p in present.items() if sources[op].graph not in reached}
    present |= finer_precisions(model, unmeasured, target)
    ties = _settle_ties(tables.copies_of_ties(sources), present)
    own = {op: precision for op, precision in present.items() if op not in ties}

    store_as_float16(model, [op for op, p in own.items() if p.weights is DType.FLOAT16])
    hybrids = {op: sources[op] for op, p in own.items() if has_hybrid_kernel(op, p, target)}
    if fitting is not None:
        fitting.smooth_hybrids(hybrids)
    narrow = [op for op in hybrids if own[op].weights is DType.INT4 and blockwise.takes_blocks(op)]
    if narrow and fitting is None:
        message = "4 bits lose much less with --calibration, which also measures the result"
        model.notes.append(Note("notice", message))
    _store_layers_in_blocks({op: sources[op] for op in narrow}, fitting)
    replaced = _store_tables_in_blocks(narrow, target, fitting)
    rest = {op: precision for op, precision in own.items() if precision.is_hybrid and op.graph}
    replaced |= DynamicRange(model, rest, target, set(ties.values())).apply()
    for lookup, layer in ties.items():
        if rows := tables.look_up_in(lookup, tables.stored_weights(layer), target):
            replaced[lookup.output] = rows
    return replaced


def stored_precision(op: Op, plan: Plan) -> Precision:
    """The plan's. But a tied lookup that just lacks an integer kernel needs no table of floats."""
    is_left = plan.asked(op).is_integer and not plan[op].is_integer
    table = tables.table_of(op) if is_left else None
    return SCHEMES["dynamic"] if table and any(map(tables.is_tied, table.users)) else plan[op]


def _settle_ties(ties: Mapping[Op, Sequence[Op]], precisions: dict[Op, Precision]) -> dict[Op, Op]:
    """The layer whose stored weights each lookup is to read. None has fewer bits than it asks.

    Only a lookup that is to stay in floats, beside a layer of integers, keeps a table of its own.
    """
    for lookup, layers in ties.items():
        for layer in layers if precisions[lookup].weights.bits == 8 else ():
            if precisions[layer].weights is DType.INT4:
                precisions[layer] = precisions[layer]._replace(weights=DType.INT8)
    finest = {
        lookup: max(layers, key=lambda layer: precisions[layer].weights.bits)
        for lookup, layers in ties.items()
    }
    return {
        lookup: layer
        for lookup, layer in finest.items()
        if precisions[lookup].weights.bits <= precisions[layer].weights.bits
    }


def _store_layers_in_blocks(sources: Mapping[Op, Op], fitting: Fitting | None) -> None:
    by_weights: dict[Value, dict[ops.FullyConnected, Op]] = {}
    for op, source in sources.items():
        if isinstance(op, ops.FullyConnected):
            by_weights.setdefault(op.weights, {})[op] = source
    for weights, layers in progress(by_weights.items(), "rounding"):
        stored = fitting.in_blocks(layers) if fitting else blockwise.nearest_weights(weights)
        for layer in layers if stored else ():
            layer.set_input(1, stored)
            layer.asymmetric_quantize_inputs = True


def _store_tables_in_blocks(
    users: Sequence[Op], target: LiteRT, fitting: Fitting | None
) -> dict[Value, Value]:
    nearest = cache(fitting.nearest if fitting else partial(blockwise.nearest_weights, signed=True))
    replaced = {}
    for op in users:
        stored = (table := tables.table_of(op)) and nearest(table)
        if stored and (rows := tables.look_up_in(op, stored, target)):
            replaced[op.output] = rows
    return replaced


def _fold_fake_quant(model: Model) -> None:
    """Weights that were rounded in training are stored as they were used."""
    for op in model.ops():
        if isinstance(op, ops.FakeQuant) and op.x.constant and op.graph:
            tensor = DerivedTensor(op.x.dtype, op.x.constant.shape, op.evaluate, [op.x.constant])
            op.output.replace_uses(constant(tensor, name=op.x.name))
            op.graph.erase(op)
