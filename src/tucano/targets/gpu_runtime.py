"""The target of `--target-runtime gpu`."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Model, Op
from tucano.targets.gpu import GPU
from tucano.targets.litert import LiteRT
from tucano.targets.speeds import GPU_SPEEDS
from tucano.targets.target import objects_to


class GpuRuntime(LiteRT):
    """Today's LiteRT, for a model that is to run on its GPU accelerator as a whole.

    What the accelerator leaves is no objection here, since the CPU takes that over. `GPU` tells it.
    """

    name = "the GPU"
    option = "gpu"
    accelerator = GPU
    static_shapes = True
    prefers_gpu = True
    speeds = GPU_SPEEDS

    @property
    def is_current(self) -> bool:
        return True

    def objection_to_precision(self, activations: DType, weights: DType) -> str | None:
        return f"{self.name} takes no int16 activations" if activations is DType.INT16 else None

    def remedy(self, model: Model) -> str:
        if not any(op.is_quantized for op in model.ops()):
            return "Leave --target-runtime out."
        return "Convert the float model that it was made from, or leave --target-runtime out."

    def has(self, kind: type[Op]) -> bool:
        return not issubclass(kind, ops.Cell) and super().has(kind)

    @objects_to
    def fused_layer(self, op: ops.Cell) -> str:
        return "keeps its state in variable tensors, which CompiledModel refuses"

    def model_objections(self, model: Model) -> list[tuple[str, str]]:
        cause = "a layer sums products of 8-bit codes, which is far beyond float16"
        return [(cause, op.label) for op in model.ops() if _sums_codes(op)]


def _sums_codes(op: Op) -> bool:
    """Whether it stands for an integer layer, whose result has no scale yet."""
    source = op.weights.producer if isinstance(op, ops.Affine) else None
    quantization = source.x.type.quantization if isinstance(source, ops.Dequantize) else None
    return quantization is not None and bool((quantization.scale == 1).all())
