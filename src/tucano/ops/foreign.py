"""Ops that tucano carries along without knowing what they compute."""

from __future__ import annotations

from typing import Any

from tucano.ir import Effect, Op, TensorType, Value

FLEX_PREFIX = "Flex"


class Foreign(Op):
    """Its results have the `types` that its source declared."""

    xs: list[Value | None]
    types: tuple[TensorType, ...]

    folds = False

    def infer(self) -> list[TensorType]:
        return [type.refreshed() for type in self.types]


class TfOp(Foreign):
    """A TensorFlow node that has no lowering, or whose lowering refused it for `reason`."""

    op: str
    attrs: dict[str, Any]
    reason: str = ""
    # It was refused only because an earlier TfOp hid what its operands are like.
    follows: bool = False
    stateful: bool = False
    # How a .tflite holds it: "flex", "custom", or "" while that is not allowed.
    encoding: str = ""
    # False for a node of another framework that neither a custom nor a Flex op may stand for.
    may_stay: bool = True
    # False where its front end looks for no Composite of its name.
    is_definable: bool = True

    @property
    def name(self) -> str:
        return self.op

    @property
    def is_flex(self) -> bool:
        """Whether a .tflite leaves it to the Flex delegate."""
        return self.encoding == "flex"

    @property
    def effect(self) -> Effect:
        return Effect.WRITES if self.stateful else Effect.NONE


class CustomOp(Foreign):
    """A custom operator of a .tflite, with its options as they are stored."""

    code: str
    custom_options: bytes = b""
    stored_version: int = 1

    # It may keep state, or exist only for what it does besides.
    effect = Effect.WRITES

    @property
    def name(self) -> str:
        return self.code

    @property
    def is_flex(self) -> bool:
        """Whether it is a TensorFlow op, which the Flex delegate runs."""
        return self.code.startswith(FLEX_PREFIX)

    def version(self) -> int:
        return self.stored_version
