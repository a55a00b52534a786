"""A fallback is a rule that sees only the ops that the target objects to, and that target."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from tucano.ir import Note, Op, Value
from tucano.ops import Builder
from tucano.ops.versions import rank_of
from tucano.rewrite.rule import Outcome, annotated_classes
from tucano.targets.kernels import kernel_of
from tucano.targets.litert import LiteRT

_Function: TypeAlias = Callable[[Builder, Any, LiteRT], Outcome]


class Fallback(NamedTuple):
    function: _Function
    roots: tuple[type[Op], ...]
    quantized: bool


def fallback(function: _Function) -> Fallback:
    """For the op classes that the second parameter is annotated with, unless they are quantized."""
    return Fallback(function, annotated_classes(function), quantized=False)


def quantized_fallback(function: _Function) -> Fallback:
    """The same, for ops that are quantized or not."""
    return fallback(function)._replace(quantized=True)


def warn(b: Builder, target: LiteRT, message: str) -> None:
    """Tell the user what the target lacks, in a message that follows its name."""
    b.notes.append(Note("warning", f"{target.name} {message}"))


def awaits_lower_rank(op: Op) -> bool:
    """Whether the general rules may yet cure the op by merging its axes."""
    kernel = kernel_of(op)
    limit = kernel.portable_rank if kernel else None
    alike = len(op.operands) > 1 and len({value.type.shape for value in op.operands}) == 1
    return limit is not None and not alike and max(map(rank_of, op.operands)) > limit


def is_improvement(target: LiteRT, op: Op, result: Value) -> bool:
    """Whether the op that gives this result is rid of one of the objections to the old op."""
    new = result.producer
    return new is None or not target.objections(op) <= target.objections(new)
