"""Keeps masks such as -1e30 out of XNNPACK's sigmoid, which makes NaN of them."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import Model, Op, Value
from tucano.ir.semantics import FRAMEWORK_SEMANTICS
from tucano.ops import Builder
from tucano.passes.legalize.cures import bind_cures, cures
from tucano.passes.legalize.exact_results import confined
from tucano.rewrite import apply_rules
from tucano.rewrite.flow import Flow
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import Xnnpack

# The fault begins at 5e26. This leaves room for factors on the way.
_HUGE = 1e20
# From here on, a float32 sigmoid is exactly 0 or 1.
_SATURATED = 128.0
_MOST_ELEMENTS_READ = 1 << 20
_ABSORB_MASKS = ops.Affine, ops.BatchMatMul, ops.Cell, ops.Softmax, ops.Logistic, ops.Tanh


def clip_masked_sigmoids(model: Model, target: LiteRT) -> bool:
    """Returns whether anything changed. It mends a .tflite too, since other kernels agree."""
    if not (logits := [op.x for op in model.ops() if isinstance(op, ops.Logistic)]):
        return False
    flow = Flow(model)
    region = flow.before(logits, lambda value: not isinstance(value.producer, _ABSORB_MASKS))
    masked = flow.after(filter(_holds_mask, region), region, _sources_needed)
    results = {op.output for x in masked for op in x.users if isinstance(op, ops.Logistic)}
    rules = bind_cures([clip_logits], target.engines, FRAMEWORK_SEMANTICS)
    return bool(results) and apply_rules(model, confined(rules, results))


def _sources_needed(value: Value) -> int:
    return -1 if isinstance(value.producer, _ABSORB_MASKS) else 1


def _holds_mask(value: Value) -> bool:
    op = value.producer
    tensor = (op.bias if isinstance(op, ops.Affine) and op.bias else value).constant
    if tensor is None or tensor.size > _MOST_ELEMENTS_READ or not tensor.dtype.is_float:
        return False
    sizes = np.abs(tensor.numpy().astype(np.float64))
    return bool(((sizes >= _HUGE) & (sizes < np.inf)).any())


def _is_clip(op: Op | None) -> bool:
    return isinstance(op, ops.Minimum) and op.x.uniform == _SATURATED


@cures(Xnnpack.huge_logit)
def clip_logits(b: Builder, op: ops.Logistic) -> Value | None:
    """The constants go first, so that a NaN is passed on."""
    if _is_clip(op.x.producer):
        return None
    return b.add(op.replaced(x=b.minimum(_SATURATED, b.maximum(-_SATURATED, op.x))))
