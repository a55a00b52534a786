"""A release of TensorFlow Lite, as an app may still have it."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Model, Op
from tucano.ops.versions import is_hybrid
from tucano.targets.litert import LiteRT
from tucano.targets.releases import (
    FIRST_RELEASE,
    Release,
    builtin_name,
    first_release,
    format_release,
    parse_release,
)
from tucano.targets.requirements import (
    PER_CHANNEL_DENSE,
    RECENT,
    Requirement,
    edge_requirements,
    requirements,
)
from tucano.targets.target import miscomputes, objects_to

_FIRST_INTEGER_LAYERS: dict[DType, Release] = {DType.INT8: (1, 14, 0), DType.INT16: (2, 3, 0)}
# The operator versions that brought int8 weights with float activations.
_HYBRID_VERSIONS: dict[type[Op], int] = {
    ops.FullyConnected: 3,
    ops.Conv2D: 2,
    ops.DepthwiseConv2D: 4,
    ops.EmbeddingLookup: 3,
    ops.BatchMatMul: 4,
    ops.Lstm: 3,
    ops.SequenceLstm: 2,
    ops.BidirectionalSequenceLstm: 2,
    ops.Rnn: 2,
    ops.SequenceRnn: 2,
    ops.BidirectionalSequenceRnn: 2,
    ops.Svdf: 2,
}
# Those that gave such weights a scale per channel.
_HYBRID_PER_CHANNEL_VERSIONS: dict[type[Op], int] = {
    ops.FullyConnected: 12,
    ops.Conv2D: 5,
    ops.DepthwiseConv2D: 6,
    ops.EmbeddingLookup: 4,
}
# And those that brought int8 activations with weights per channel.
_PER_CHANNEL_VERSIONS: dict[type[Op], int] = {
    ops.FullyConnected: 4,
    ops.Conv2D: 3,
    ops.DepthwiseConv2D: 3,
    ops.TransposeConv: 2,
}


class OldRelease(LiteRT):
    """It lacks what `requirements` dates later, and has some faults that came and went."""

    prefers_loops = False
    has_bidirectional_layers = False

    def __init__(self, release: Release, text: str, *, custom_ops: bool, flex_ops: bool) -> None:
        super().__init__(custom_ops=custom_ops, flex_ops=flex_ops)
        self.name = f"TensorFlow Lite {text}"
        self._release = release

    @objects_to
    def later_feature(self, op: Op) -> str | None:
        need = max(requirements(op), default=None)
        if need is None or need.release <= self._release:
            return None
        return _unmet(need).removeprefix(f"{builtin_name(op)} ")

    @objects_to
    def kept_dimensions(self, op: ops.FullyConnected) -> str | None:
        """A later feature of the same op would hide this one."""
        is_lacking = op.keep_num_dims and not self._has_version(ops.FullyConnected, 5)
        return "gives only matrices" if is_lacking else None

    @miscomputes
    def transposed_left_matrix(self, op: ops.BatchMatMul) -> str | None:
        is_wrong = op.adj_x and (2, 11, 0) <= self._release < RECENT
        return "with adj_x gives wrong numbers" if is_wrong else None

    @objects_to
    def uint8_average(self, op: ops.AveragePool2D) -> str | None:
        fails = op.x.dtype is DType.UINT8 and (2, 3, 0) <= self._release < (2, 7, 0)
        return "on uint8 fails in some patch releases" if fails else None

    @objects_to
    def hybrid_convolution(self, op: ops.Conv2D) -> str | None:
        fails = is_hybrid(op.x, op.weights) and not self.has_hybrid(ops.Conv2D)
        return "with hybrid weights fails in some patch releases" if fails else None

    def model_objections(self, model: Model) -> list[tuple[str, str]]:
        needs = edge_requirements(model)
        return [(_unmet(need), x.name) for need, x in needs if need.release > self._release]

    def remedy(self, model: Model) -> str:
        needs = [need for op in model.ops() for need in requirements(op)]
        needs += [need for need, _ in edge_requirements(model)]
        newest = max((need.release for need in needs), default=self._release)
        # Else it has a fault, which today's releases lack.
        named = format_release(newest if newest > self._release else RECENT).removesuffix(".0")
        return f"Use --target-runtime {named}, or cut those nodes off with --input and --output."

    def has(self, kind: type[Op]) -> bool:
        return super().has(kind) and (kind.builtin is None or self._has_version(kind, 1))

    @property
    def reads_bias_type(self) -> bool:
        return self._has_version(ops.Conv2D, 8)

    @property
    def dequantizes_weights(self) -> bool:
        return self._has_version(ops.Dequantize, 2)

    def objection_to_precision(self, activations: DType, weights: DType) -> str | None:
        if activations.is_float and weights is DType.INT4:
            lacking, first = "blockwise weights", RECENT
        else:
            lacking = f"{activations} layers"
            first = _FIRST_INTEGER_LAYERS.get(activations, FIRST_RELEASE)
        needed = format_release(first).removesuffix(".0")
        is_lacking = self._release < first
        return f"{self.name} has no {lacking}, which need {needed}" if is_lacking else None

    def has_hybrid(self, kind: type[Op]) -> bool:
        # With one scale, the only form before 2.4, it fails to run in late patch releases (2.3.4).
        is_broken = kind is ops.Conv2D and (2, 1, 0) <= self._release < (2, 4, 0)
        return not is_broken and self._has_listed(kind, _HYBRID_VERSIONS)

    def has_per_channel(self, kind: type[Op], *, hybrid: bool) -> bool:
        if kind is ops.FullyConnected and self._release < PER_CHANNEL_DENSE:
            return False
        if hybrid:
            return self.has_hybrid(kind) and self._has_listed(kind, _HYBRID_PER_CHANNEL_VERSIONS)
        return self._has_listed(kind, _PER_CHANNEL_VERSIONS)

    def _has_version(self, kind: type[Op], version: int) -> bool:
        assert kind.builtin is not None
        return (first_release(kind.builtin, version) or RECENT) <= self._release

    def _has_listed(self, kind: type[Op], versions: dict[type[Op], int]) -> bool:
        return kind in versions and self._has_version(kind, versions[kind])


def _unmet(need: Requirement) -> str:
    return f"{need.feature} needs {format_release(need.release).removesuffix('.0')}"


def release_named(text: str) -> Release | None:
    """The release of TensorFlow Lite that a text such as 2.3 names, if there is one."""
    try:
        release = parse_release(text)
    except ValueError:
        return None
    if release < FIRST_RELEASE or release[0] > 2 or "." not in text:
        return None
    # 1.13.0 was never published, so 1.13 means 1.13.1.
    return (1, 13, 1) if release == (1, 13, 0) else release
