"""Keeps float64's precision where float32 would give another result: in differences and steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType, Model, Op, Value
from tucano.ops import Activation, Builder
from tucano.passes.legalize.dtypes import integer_layers
from tucano.passes.legalize.dtypes.float64_need import FILTERS, ORDERED, sensitive_part
from tucano.passes.legalize.dtypes.floats import PassedFloats
from tucano.passes.legalize.dtypes.scaled_sizes import scale_in_integers
from tucano.passes.legalize.dtypes.softfloat import SoftFloat
from tucano.passes.legalize.exact_results import window_means
from tucano.passes.legalize.kernel_faults import range_by_products
from tucano.rewrite import Rule, apply_rules
from tucano.rewrite.operands import bitcast, data_operands, recoded
from tucano.targets.kernels import kernel_of

_WIDE = DType.FLOAT64


def keep_float64(model: Model, *, has_bitcast: bool) -> bool:
    """Compute the sensitive float64 ops, and what they need, on the numbers' bits.

    A target without BITCAST cannot, so there those that wide data reach are refused.
    """
    scaled = scale_in_integers(model, has_bitcast=has_bitcast)
    roots, values = sensitive_part(model, counts_rounding=has_bitcast)
    if not roots:
        return scaled
    if not has_bitcast:
        cause = f"{roots[0].name} needs the precision of float64, which the target cannot have"
        remedy = (
            "Choose a --target-runtime of 2.13 or later. Or compute in integers or float32, "
            "or cut the graph behind this node with --input."
        )
        raise UnsupportedError(cause, remedy).at(node=roots[0].label)
    chosen = {*roots, *(value.producer for value in values)}
    passed = PassedFloats({_WIDE}, DType.INT64, bitcast, bitcast)
    controls = [op for op in model.ops() if _passes_any(op, values)]
    for op in controls:
        passed.retype(op)

    def compute_in_float64(b: Builder, op: Op) -> Value | list[Value] | None:
        if op not in chosen or kernel_of(op) is None or op.data.dtype is not _WIDE:
            return None
        mark = op.previous
        if (result := _in_simpler_ops(b, op)) is None:
            return _on_bits(b, op)
        while (mark := mark.next) is not op:
            chosen.add(mark)
        return result

    changed = apply_rules(model, [Rule(compute_in_float64, (Op,), quantized=False)])
    return changed or scaled or bool(controls)


def _passes_any(op: Op, values: set[Value]) -> bool:
    ends = (x for graph in op.subgraphs for x in (*graph.inputs, *graph.outputs))
    return isinstance(op, ops.If | ops.While) and not values.isdisjoint([*op.outputs, *ends])


def _in_simpler_ops(b: Builder, op: Op) -> Value | None:
    if activation := ops.fused_activation(op):
        return b.activate(b.add(op.replaced(activation=Activation.NONE)), activation)
    if isinstance(op, ops.Range):
        return range_by_products(b, op)
    if isinstance(op, ops.AveragePool2D):
        return window_means(b, op)
    return integer_layers.from_elementwise_ops(b, op) if isinstance(op, FILTERS) else None


def _on_bits(b: Builder, op: Op) -> Value | list[Value] | None:
    """The op's results, or None if its kernel has float64."""
    f = SoftFloat(b)
    if isinstance(op, ops.Mover):
        return recoded(b, op, f.bits, f.real)
    if isinstance(op, ORDERED):
        return recoded(b, op, lambda x: f.key(f.bits(x)), partial(_from_key, b))
    if isinstance(op, ops.Comparison):
        x, y = f.bits(op.x), f.bits(op.y)
        result = b.add(op.replaced(x=f.key(x), y=f.key(y)))
        is_nan = f.is_nan(x) | f.is_nan(y)
        return result | is_nan if isinstance(op, ops.NotEqual) else result & ~is_nan
    if isinstance(op, ops.Sin | ops.Cos):
        # Whole turns go first. Only a half turn's worth of the rest is rounded to float32.
        x = f.bits(op.x)
        turns = f.round(f.multiply(x, f.constant(1 / math.tau)))
        angle = f.subtract(x, f.multiply(turns, f.constant(math.tau)))
        return b.add(op.replaced(x=f.real(angle)))
    bits = _computed(b, op, [f.bits(x) for x in data_operands(op).values()])
    return bits and f.real(bits)


def _from_key(b: Builder, key: Value) -> Value:
    """The extreme of nothing is an integer's, which stands for no number."""
    f = SoftFloat(b)
    largest = f.constant(DType.FLOAT64.largest)
    least, most = DType.INT64.limits
    key = b.select(b.equal(key, least), -largest, b.select(b.equal(key, most), largest, key))
    return f.real(f.key(key))


def _extreme(b: Builder, x: Value, y: Value, *, is_maximum: bool) -> Value:
    f = SoftFloat(b)
    wins = f.key(x) > f.key(y) if is_maximum else f.key(x) < f.key(y)
    return b.select(f.is_nan(x) | (wins & ~f.is_nan(y)), x, y)


def _computed(b: Builder, op: Op, xs: list[Value]) -> Value | None:
    f, x = SoftFloat(b), xs[0]
    methods: dict[type[Op], Callable[..., Value]] = {
        ops.Add: f.add, ops.Sub: f.subtract, ops.Mul: f.multiply, ops.Div: f.divide,
        ops.FloorMod: f.modulo, ops.Neg: f.negate, ops.Abs: f.abs, ops.Sqrt: f.sqrt,
        ops.Floor: f.floor, ops.Ceil: f.ceil, ops.Round: f.round,
    }  # fmt: skip
    if type(op) in methods:
        return methods[type(op)](*xs)
    match op:
        case ops.FloorDiv():
            return f.floor(f.divide(*xs))
        case ops.AddN():
            return reduce(f.add, xs)
        case ops.Pow() if op.y.uniform == 0.5:
            return f.sqrt(x)
        case ops.Square() | ops.Pow():
            return f.multiply(x, x)
        case ops.SquaredDifference():
            difference = f.subtract(*xs)
            return f.multiply(difference, difference)
        case ops.Extremum():
            return _extreme(b, *xs, is_maximum=isinstance(op, ops.Maximum))
        case ops.Clamp():
            x = _extreme(b, x, f.constant(op.low), is_maximum=True)
            return x if op.high is None else _extreme(b, x, f.constant(op.high), is_maximum=False)
        case ops.Sum() | ops.Mean() | ops.Cumsum() | ops.SegmentSum() | ops.UnsortedSegmentSum():
            return _summed(b, op, x)
        case ops.ScatterNd():
            return _summed(b, op, x)
    return None


def _summed(b: Builder, op: Op, x: Value) -> Value:
    f = SoftFloat(b)
    keep_dims = True
    if isinstance(op, ops.Reduction):
        axes = op.axes
    elif isinstance(op, ops.Cumsum):
        axes = b.reshape(op.axis, [1])
    else:  # the leading axes list the terms, and each column has a scale of its own
        ids = op.indices.rank - 1 if isinstance(op, ops.ScatterNd) else op.operands[1].rank
        axes, keep_dims = b.vector(range(ids)), False
    largest = partial(b.max, axes=axes, keep_dims=keep_dims)
    groups = b.maximum(b.prod(b.shape_of(largest(x)), 0), 1)
    count = b.cast(b.prod(b.shape_of(x), 0) // groups, DType.INT64)
    if not isinstance(op, ops.Reduction):
        return f.sum(x, count, lambda terms: b.add(op.replaced(x=terms)), largest)
    add_up = partial(b.sum, axes=axes, keep_dims=op.keep_dims)
    total = f.sum(x, count, add_up, largest, like_result=add_up)
    return f.divide(total, f.from_integer(count)) if isinstance(op, ops.Mean) else total
