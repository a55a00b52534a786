"""The optimizers' fused steps: `ResourceApply*`, their sparse forms, and those on v1 variables."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.op_defs import find_op_def
from tucano.frontends.tensorflow.lower import update_rules, variables
from tucano.frontends.tensorflow.lower.registry import ValueOrHandle, as_value, lowers
from tucano.ir import DType, Value
from tucano.lib.loops import repeat
from tucano.lib.scatter import overwrite_rows
from tucano.ops import Builder

# Takes the variables' values, and `grad` by keyword.
Step: TypeAlias = Callable[..., Sequence[Value]]


def _are_distinct(indices: Value) -> bool:
    """The optimizers sum the gradients of a repeated index before they call the op."""
    if (known := indices.ints) is not None:
        return len(set(known)) == len(known)
    return isinstance(op := indices.producer, ops.Unique) and indices is op.outputs[0]


def _on_rows(
    b: Builder, step: Step, old: Sequence[Value], grad: Value, indices: Value
) -> Sequence[Value]:
    """Only the rows at `indices` change. One that is named again takes another step."""
    rows = b.cast(indices, DType.INT32)

    def update(targets: Value, tables: Sequence[Value]) -> list[Value]:
        new = step(*(b.gather(table, rows) for table in tables), grad=grad)
        return [overwrite_rows(b, x, targets, y) for x, y in zip(tables, new, strict=True)]

    if _are_distinct(indices):
        return update(rows, old)
    places = b.range(b.dim(rows, 0))
    earlier = b.equal(rows[:, None], rows) & (places < places[:, None])
    turns = b.sum(b.cast(earlier, DType.INT32), 1)

    def take_turn(turn: Value, *tables: Value) -> list[Value]:
        return update(b.select(b.equal(turns, turn), rows, -1), tables)

    return repeat(b, b.max(turns) + 1, take_turn, old)


def _apply(
    b: Builder,
    *operands: ValueOrHandle,
    op: str,
    use_nesterov: bool = False,
    update_slots: bool = True,
    multiply_linear_by_lr: bool = False,
) -> list[ValueOrHandle]:
    op_def, rule = find_op_def(op), update_rules.RULES[op.partition("Apply")[2]]
    assert op_def is not None
    count = sum(x.is_ref or x.dtype is DType.RESOURCE for x in op_def.inputs)
    handles, old = operands[:count], [variables.read(b, x) for x in operands[:count]]
    pairs = zip(op_def.inputs[count:], operands[count:], strict=True)
    named: dict[str, Any] = {argument.name: as_value(b, x) for argument, x in pairs}
    grad, indices = named.pop("grad", None) or named.pop("delta"), named.pop("indices", None)
    for x in (*old, grad, *(x for name, x in named.items() if name != "global_step")):
        if x.dtype is not old[0].dtype:
            raise InvalidModelError(f"it updates a variable of {old[0].dtype} with {x.type}")
    flags = {
        "use_nesterov": use_nesterov,
        "update_slots": update_slots,
        "multiply_linear_by_lr": multiply_linear_by_lr,
    }
    taken = inspect.signature(rule).parameters
    step = partial(rule, b, **named, **{name: on for name, on in flags.items() if name in taken})
    new = step(*old, grad=grad) if indices is None else _on_rows(b, step, old, grad, indices)
    for handle, before, after in zip(handles, old, new, strict=True):
        after.type = after.type.refined(before.type)
        variables.assign(b, handle, after, op="AssignVariableOp", validate_shape=True)
    return [] if op.startswith("Resource") else [handles[0]]


_FORMS = ("Apply", "SparseApply", "ResourceApply", "ResourceSparseApply")
lowers(
    *filter(find_op_def, (form + name for form in _FORMS for name in update_rules.RULES)),
    handles=True,
)(_apply)
