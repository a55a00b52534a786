"""A call that stays a call when the model is written for TensorFlow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tucano.ir import Graph, Op, TensorType, Value
from tucano.ir.op import Crossing
from tucano.ops.control import call_crossings, outer_types


class Implementation(Op):
    """`body` becomes a function, marked as standing for the op `implements` with these `attrs`."""

    xs: list[Value]
    body: Graph
    implements: str
    attrs: Mapping[str, Any]

    folds = False

    def crossings(self) -> list[Crossing]:
        return call_crossings(self, self.body)

    def infer(self) -> list[TensorType]:
        return outer_types(self.body, self.xs)
