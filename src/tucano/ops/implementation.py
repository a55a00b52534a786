"""A call that stays a call when the model is written for TensorFlow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tucano.ir import Graph, Op, TensorType, Value
from tucano.ops.control import outer_types


class Implementation(Op):
    """`body` becomes a function, marked as standing for the op `implements` with these `attrs`."""

    xs: list[Value]
    body: Graph
    implements: str
    attrs: Mapping[str, Any]

    folds = False

    def infer(self) -> list[TensorType]:
        return outer_types(self.body, self.xs)
