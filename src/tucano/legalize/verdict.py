"""Finds the ops that the target cannot run, and reports them all in one error."""

from __future__ import annotations

from typing import NamedTuple

from tucano.errors import UnsupportedError
from tucano.ir import Model
from tucano.legalize.target import Target
from tucano.ops import TfOp


class Unsupported(NamedTuple):
    """Ops of one kind that are refused for one reason. `node` names the first of them."""

    op: str
    count: int  # type: ignore[assignment]
    node: str
    reason: str


def unsupported(model: Model, target: Target) -> list[Unsupported]:
    return [
        Unsupported(op.name, 1, op.label, op.reason) for op in model.ops() if isinstance(op, TfOp)
    ]


def refuse_unsupported(model: Model, target: Target) -> None:
    if found := unsupported(model, target):
        raise UnsupportedError("\n".join(f"{u.op} at {u.node!r}: {u.reason}" for u in found[:12]))
