"""What ops of several families have in common. Ask with `isinstance`, or annotate a rule."""

from __future__ import annotations

from typing import ClassVar

from tucano.ir import DType, Op, Value
from tucano.ops.enums import Activation


class Mover(Op):
    """Its results are elements of its operands, or zeros, so the element type is no matter."""

    undefined_on = ""


class View(Mover):
    """Gives the same elements, in the same order, another shape."""

    x: Value

    repeats_data = True


class Rounding(Op):
    """Its results are whole numbers, so an operand's last bit may change them by a whole step."""


class MediaPipeOp(Op):
    """A custom operator of MediaPipe's. No target has it, and its classes are in `mediapipe`."""

    # Its custom code, and the version of that which the class stands for.
    code: ClassVar[str]
    code_version: ClassVar[int] = 1

    folds = False

    @property
    def name(self) -> str:
        return self.code


# These name an attribute and are no ops, so that each op class lists its fields in its own order.


class Activated:
    """Clamps its result by a fused `activation`. That of a recurrent cell is something else."""

    activation: Activation


class Hybridizable:
    """With quantized weights, its kernel can quantize a float input as it runs."""

    asymmetric_quantize_inputs: bool


class BiasTyped:
    """Can tell its 16-bit kernel how wide the bias is. FLOAT32 leaves that unsaid."""

    quantized_bias_type: DType


def fused_activation(op: Op | None) -> Activation:
    """The clamp that an op applies to its result. NONE for an op that can have none."""
    return op.activation if isinstance(op, Activated) else Activation.NONE
