"""The accelerator's faults in dense layers, products, reductions and other work along axes."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder
from tucano.passes.legalize.gpu.workarounds import (
    GPU_RANK,
    at_rank,
    copied,
    is_stored,
    may_take,
    stored_array,
    with_wide_indices,
)
from tucano.rewrite import rule
from tucano.rewrite.axes import add_like
from tucano.rewrite.bounds import has_epsilon
from tucano.rewrite.exactness import tests_finiteness

_PASS_INFINITY = ops.Mover, ops.Minimum, ops.Neg, ops.Cast, ops.Sum
_LOOK_BACK = 8


@rule(quantized=True)
def flatten_dense_input_for_gpu(b: Builder, op: ops.FullyConnected) -> Value | None:
    """The kernel cuts its input into rows; the accelerator takes the last axis, of at least two."""
    depth, shape = op.weights.dims(2)[1], op.x.type.shape
    if shape is None or not isinstance(depth, int) or not depth:
        return None
    if not may_take(op) or (len(shape) > 1 and op.keep_num_dims):
        return None
    # With integer weights it does not merge the leading axes either.
    merges = not op.weights.type.quantization or all(size == 1 for size in shape[1:-1])
    if len(shape) > 1 and shape[-1] == depth and merges:
        return None
    rows = b.reshape(op.x, [-1, depth])
    if rows is op.x:
        return None
    (result,) = add_like(b, op.replaced(x=rows, keep_num_dims=False), op)
    return b.reshape(result, [-1]) if op.keep_num_dims else result


@rule
def add_computed_bias_apart_for_gpu(b: Builder, op: ops.Affine) -> Value | None:
    """The accelerator crashes on a computed bias, and drops any bias of computed dense weights."""
    if op.bias is None or not may_take(op) or not isinstance(op.channels, int):
        return None
    if is_stored(op.bias) and (is_stored(op.weights) or type(op) is not ops.FullyConnected):
        return None
    product = b.add(op.replaced(bias=None, activation=ops.Activation.NONE), op.output.type)
    return b.add(ops.Add(product, op.bias, op.activation), op.output.type)


@rule(quantized=True)
def copy_repeated_factor_for_gpu(b: Builder, op: ops.BatchMatMul) -> Value | None:
    """The accelerator crashes on one tensor that is both factors."""
    if op.x is not op.y or not may_take(op):
        return None
    return b.add(op.replaced(y=copied(b, op.y)), op.output.type)


@rule(quantized=True)
def give_softmax_a_batch_for_gpu(b: Builder, op: ops.Softmax) -> Value | None:
    """The accelerator takes a vector for a batch of single elements."""
    return at_rank(b, op, 2) if may_take(op) and op.x.rank == 1 else None


@rule
def clamp_masked_logits_for_gpu(b: Builder, op: ops.Softmax) -> Value | None:
    """A row that starts with minus infinity gives NaN. The least finite number weighs as little."""
    if op.x.dtype is not DType.FLOAT32 or not may_take(op) or not _may_be_masked(op.x):
        return None
    if any(map(tests_finiteness, b.graph)):  # it may look for the NaN of a row that is all masked
        return at_rank(b, op, GPU_RANK + 1)
    return b.add(op.replaced(x=b.maximum(op.x, -DType.FLOAT32.largest)), op.output.type)


def _may_be_masked(logits: Value) -> bool:
    """Whether minus infinity may reach them: a constant, a logarithm, or a mask that is given."""
    pending, seen = [(logits, False)], set()
    while pending:
        x, is_added = step = pending.pop()
        if step in seen or not x.dtype.is_float:
            continue
        seen.add(step)
        source = x.producer
        if (array := stored_array(x)) is not None:
            if np.isinf(array).any():
                return True
        elif source is None or source.graph_names:
            if is_added:
                return True
        elif isinstance(source, ops.Log):
            if not has_epsilon(source.x):
                return True
        elif isinstance(source, ops.Add | ops.Sub | ops.AddN):
            has_mask = any(map(_is_product, source.operands))
            pending += [(term, is_added or has_mask) for term in source.operands]
        elif isinstance(source, ops.Mul | ops.Div):
            pending += [(factor, False) for factor in source.operands]
        elif isinstance(source, ops.FullyConnected) and source.bias is not None:
            pending.append((source.bias, False))
        elif isinstance(source, _PASS_INFINITY):
            pending += [(operand, is_added) for operand in source.operands]
    return False


def _is_product(x: Value) -> bool:
    """Whether it comes from a layer, as scores do."""
    for _ in range(_LOOK_BACK):
        if (source := x.producer) is None or isinstance(source, ops.Affine | ops.BatchMatMul):
            return source is not None
        x = next((y for y in source.operands if not is_stored(y)), x)
    return False


@rule(quantized=True)
def keep_arg_max_from_gpu(b: Builder, op: ops.ArgMax) -> list[Value] | None:
    """The accelerator also searches the zeros that pad the channels, and misjudges ties."""
    if not may_take(op) or op.axis.constant is None:
        return None
    return with_wide_indices(b, op, "axis")


@rule(quantized=True)
def keep_top_k_from_gpu(b: Builder, op: ops.TopK) -> list[Value] | None:
    """The accelerator is wrong, or crashes, at most sizes. It does not take an int16 count."""
    if not may_take(op) or op.k.dtype is not DType.INT32 or not (counts := op.k.ints):
        return None
    if op.x.dtype is DType.INT32 or op.index_type is DType.INT16:
        return None
    count = b.cast(op.k, DType.INT16) if counts[0] <= DType.INT16.limits[1] else copied(b, op.k)
    return b.add_all(op.replaced(k=count), [y.type for y in op.outputs])


@rule
def plain_cumsum_for_gpu(b: Builder, op: ops.Cumsum) -> Value | None:
    """The accelerator ignores both flags, and finds only some axes. A computed one it leaves."""
    if not op.x.dtype.is_float or not may_take(op) or not (axes := op.axis.ints):
        return None
    axis = normalize_axis(axes[0], op.x.rank)
    if op.exclusive or op.reverse or axis == 0:
        return b.add(op.replaced(axis=copied(b, op.axis)), op.output.type)
    return None if axis == axes[0] else b.add(op.replaced(axis=b.constant(axis)), op.output.type)


RULES = [
    flatten_dense_input_for_gpu,
    add_computed_bias_apart_for_gpu,
    copy_repeated_factor_for_gpu,
    give_softmax_a_batch_for_gpu,
    clamp_masked_logits_for_gpu,
    keep_arg_max_from_gpu,
    keep_top_k_from_gpu,
    plain_cumsum_for_gpu,
]
