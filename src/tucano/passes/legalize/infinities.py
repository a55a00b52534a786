"""Carries infinities and NaNs to the ops that test for them."""

from __future__ import annotations

import math

import numpy as np

from tucano import ops
from tucano.ir import DType, Model, Value
from tucano.ops import Activation, Builder
from tucano.passes.legalize.cures import bind_cures, cures
from tucano.passes.legalize.exact_results import confined
from tucano.passes.legalize.sigmoids import clip_logits
from tucano.rewrite import apply_rules
from tucano.rewrite.exactness import is_learned_layer, tests_finiteness
from tucano.rewrite.flow import Flow
from tucano.rewrite.nans import may_be_zero
from tucano.rewrite.operands import broadcast_all
from tucano.targets.kernel_faults import Kernels
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import Xnnpack

_SMALLEST = 2.0**-126
# A constant of this size is a mask or an infinity.
_HUGE = 1e37
# A network with more layers is followed only from where it makes an infinity itself.
_FEW_LAYERS = 4
_BOUNDED = ops.Logistic, ops.Tanh, ops.Softmax


def keep_infinities(model: Model, target: LiteRT) -> bool:
    """Returns whether anything changed."""
    tested = [x for op in model.ops() if tests_finiteness(op) for x in op.operands]
    if not tested:
        return False
    values = _carriers(Flow(model), tested)
    rules = bind_cures(CURES, target.engines, model.semantics)
    return apply_rules(model, confined(rules, values))


def _carriers(flow: Flow, tested: list[Value]) -> set[Value]:
    """The values through which an infinity or a NaN is followed."""
    region = flow.before(tested, lambda _: True)
    layers = {value for value in region if is_learned_layer(value.producer)}
    if len(layers) <= _FEW_LAYERS:
        return region
    poles = filter(_makes_infinity, region)
    behind = flow.after(poles, region, lambda y: -1 if isinstance(y.producer, _BOUNDED) else 1)
    return behind | flow.before(tested, lambda value: value not in layers)


def _makes_infinity(value: Value) -> bool:
    op = value.producer
    if isinstance(op, ops.Div):
        return may_be_zero(op.y)
    if isinstance(op, ops.Log | ops.Rsqrt):
        return may_be_zero(op.x)
    if isinstance(op, ops.Pow):
        return not (op.y.uniform or 0) > 0 and (op.x.constant is not None or may_be_zero(op.x))
    return isinstance(op, ops.Exp) or abs(value.uniform or 0) == math.inf


@cures(Kernels.clamped_result)
def add_by_reduction(b: Builder, op: ops.Add | ops.Sub | ops.AddN) -> Value:
    """SUM does not clamp, so an infinity stays one, and the largest number stays finite."""
    terms = [op.x, -op.y] if isinstance(op, ops.Sub) else op.operands
    total = b.sum(b.stack(broadcast_all(b, terms, op.output)), 0)
    return b.activate(total, ops.fused_activation(op))


def _infinity_like(b: Builder, y: Value) -> Value:
    return b.select(y < 0, b.constant(-math.inf, y.dtype), math.inf)


@cures(Kernels.clamped_result)
def restore_clamped_product(b: Builder, op: ops.Mul | ops.Div) -> Value:
    """The largest number is a true result only if the opposite operation leads back from it."""
    y = b.add(op.replaced(activation=Activation.NONE))
    if isinstance(op, ops.Div):
        is_wrong = b.not_equal(y * op.y, op.x)
    else:
        is_wrong = b.not_equal(y / op.y, op.x) & b.not_equal(y / op.x, op.y)
    is_clamped = b.equal(b.abs(y), DType.FLOAT32.largest) & is_wrong
    return b.activate(b.select(is_clamped, _infinity_like(b, y), y), op.activation)


@cures(Kernels.clamped_result)
def restore_clamped_layer(b: Builder, op: ops.Affine | ops.Pool) -> Value:
    """A sum of products that is just the largest number has overflowed, unless a mask is added."""
    plain = op.replaced(activation=Activation.NONE)
    bias = op.bias if isinstance(op, ops.Affine) else None
    is_mask = bias is not None and bias.array is not None and (np.abs(bias.array) > _HUGE).any()
    y = b.add(plain.replaced(bias=None) if is_mask else plain, op.output.type)
    # TensorFlow's maximum of a window is never below the least finite number either.
    size = y if isinstance(op, ops.MaxPool2D) else b.abs(y)
    y = b.select(b.equal(size, DType.FLOAT32.largest), _infinity_like(b, y), y)
    if is_mask and bias is not None:
        y = b.sum(b.stack(broadcast_all(b, [y, bias], y)), 0)
    return b.activate(y, op.activation)


@cures(Kernels.nan_in_extremum)
def pass_nan_on(b: Builder, op: ops.Extremum) -> Value | None:
    """With a constant it is enough to put that first, as `propagate_nan` does."""
    if op.x.constant is not None or op.y.constant is not None:
        return None
    y = b.add(op.replaced())
    for x in op.operands:
        y = b.select(b.equal(x, x), y, x)
    return y


@cures(Kernels.nan_in_search)
def find_nan(b: Builder, op: ops.ReduceMax | ops.ReduceMin) -> Value:
    has_nan = b.max(b.cast(b.not_equal(op.x, op.x), op.x.dtype), op.axes, op.keep_dims) > 0
    return b.select(has_nan, math.nan, b.add(op.replaced()))


def _flushed(b: Builder, x: Value) -> Value:
    """TensorFlow's results underflow sooner. An input is taken as it comes."""
    return x if x.producer is None else b.select(b.abs(x) < _SMALLEST, 0, x)


@cures(Xnnpack.lost_nan)
def bypass_function(b: Builder, op: ops.Log | ops.Exp) -> Value:
    """Both functions leave infinity and NaN as they are."""
    x = _flushed(b, op.x) if isinstance(op, ops.Log) else op.x
    return b.select(x < math.inf, b.add(op.replaced(x=x)), x)


@cures(Kernels.subnormal_operand)
def flush_before_logarithm(b: Builder, op: ops.Log) -> Value | None:
    x = _flushed(b, op.x)
    return None if x is op.x else b.log(x)


CURES = [
    add_by_reduction, restore_clamped_product, restore_clamped_layer, pass_nan_on, find_nan,
    bypass_function, flush_before_logarithm, clip_logits,
]  # fmt: skip
