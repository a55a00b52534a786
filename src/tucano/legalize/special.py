"""The functions that have an op class but no builtin."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Value
from tucano.ops import Builder
from tucano.rewrite import rule

APPROXIMATIONS: dict[str, str] = {}


@rule
def expand_softplus(b: Builder, op: ops.Softplus) -> Value:
    return b.relu(op.x) - b.log(b.sigmoid(b.abs(op.x)))


RULES = [expand_softplus]
