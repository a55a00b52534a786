"""Spares Micro's BATCH_MATMUL the transposed copies of its operands, which it keeps for good."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Model, Value
from tucano.ops import Builder
from tucano.rewrite import apply_rules, rule
from tucano.targets.micro_memory import byte_count

# A smaller copy takes little more than the records of a TRANSPOSE.
_SMALLEST_COPY = 128


def transpose_ahead_of_products(model: Model) -> None:
    """The result of a TRANSPOSE needs room only for a moment, and a constant needs none."""
    graphs = [op.graph for op in model.ops() if isinstance(op, ops.BatchMatMul) and op.graph]
    if graphs:
        # To fold would undo what the last stage has done.
        apply_rules(model, [transpose_ahead_of_product], graphs, folding=False)


@rule(quantized=True)
def transpose_ahead_of_product(b: Builder, op: ops.BatchMatMul) -> Value | None:
    """The kernel reads both operands along their last axis."""
    if op.adj_x and byte_count(op.x.type) >= _SMALLEST_COPY:
        return b.add(op.replaced(x=_transposed(b, op.x), adj_x=False), op.output.type)
    if not op.adj_y and byte_count(op.y.type) >= _SMALLEST_COPY:
        return b.add(op.replaced(y=_transposed(b, op.y), adj_y=True), op.output.type)
    return None


def _transposed(b: Builder, matrices: Value) -> Value:
    if (array := matrices.array) is not None:  # quantized ones would not fold
        return b.constant(
            array.swapaxes(-1, -2), matrices.dtype, quantization=matrices.type.quantization
        )
    order, earlier = list(range(matrices.rank)), matrices.producer
    if isinstance(earlier, ops.Transpose) and matrices.has_one_use and earlier.order:
        matrices, order = earlier.x, earlier.order
    return b.transpose(matrices, [*order[:-2], order[-1], order[-2]])
