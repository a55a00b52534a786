"""What a runtime can run: today's, or a release of TensorFlow Lite."""

from __future__ import annotations

from tucano import ops
from tucano.errors import UsageError
from tucano.ir import DType, Model, Note, Op
from tucano.ops.versions import is_hybrid
from tucano.targets.releases import (
    FIRST_RELEASE,
    Release,
    first_release,
    format_release,
    parse_release,
)
from tucano.targets.requirements import (
    EXACT_INT32,
    PER_CHANNEL_DENSE,
    RECENT,
    Requirement,
    clamps_int32,
    edge_requirements,
    requirements,
)

# The operator versions that brought int8 weights with float activations: per tensor, per channel.
_HYBRID_VERSIONS: dict[type[Op], tuple[int, int | None]] = {
    ops.FullyConnected: (3, 12),
    ops.Conv2D: (2, 5),
    ops.DepthwiseConv2D: (4, 6),
    ops.EmbeddingLookup: (3, 4),
    ops.BatchMatMul: (4, None),
    ops.Lstm: (3, None),
    ops.SequenceLstm: (2, None),
    ops.BidirectionalSequenceLstm: (2, None),
    ops.Rnn: (2, None),
    ops.SequenceRnn: (2, None),
    ops.BidirectionalSequenceRnn: (2, None),
    ops.Svdf: (2, None),
}
# And those that brought int8 activations with weights per channel.
_PER_CHANNEL_VERSIONS: dict[type[Op], int] = {
    ops.FullyConnected: 4,
    ops.Conv2D: 3,
    ops.DepthwiseConv2D: 3,
    ops.TransposeConv: 2,
}


class Runtime:
    """Today's LiteRT, whose limits the op classes declare themselves."""

    name = "LiteRT"

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def problem(self, op: Op) -> str | None:
        """What is missing, as a phrase that starts with the op's name."""
        return None

    def edge_problems(self, model: Model) -> list[tuple[str, str]]:
        """What is missing for inputs and outputs that no op holds, each with the tensor's name."""
        return []

    def has_version(self, builtin: str, version: int) -> bool:
        return True

    def has(self, cls: type[Op]) -> bool:
        return cls.builtin is None or self.has_version(cls.builtin, 1)

    def has_hybrid(self, cls: type[Op], per_channel: bool = False) -> bool:
        version = _HYBRID_VERSIONS.get(cls, (None, None))[per_channel]
        return version is not None and self.has_version(cls.builtin or "", version)

    def has_per_channel(self, cls: type[Op], hybrid: bool) -> bool:
        if hybrid:
            return self.has_hybrid(cls, per_channel=True)
        version = _PER_CHANNEL_VERSIONS.get(cls)
        return version is not None and self.has_version(cls.builtin or "", version)

    def rounds_integers(self, op: Op) -> bool:
        """Whether the op's int32 result would pass through float32."""
        return False

    def warn(self, b: ops.Builder, message: str) -> None:
        """Say something once, however many ops it is true of."""
        if message not in self._warned:
            self._warned.add(message)
            b.notes.append(Note("warning", f"{self.name} {message}"))


class _ReleaseRuntime(Runtime):
    def __init__(self, release: Release, text: str) -> None:
        super().__init__()
        self.name = f"TensorFlow Lite {text}"
        self._release = release

    def problem(self, op: Op) -> str | None:
        need = max(requirements(op), default=None)
        if need is not None and need.release > self._release:
            return _unmet(need)
        # Faults that came and went, with all the releases that may have them.
        if isinstance(op, ops.BatchMatMul) and op.adj_x and (2, 11, 0) <= self._release < RECENT:
            return "BATCH_MATMUL with adj_x gives wrong numbers"
        is_uint8_pool = isinstance(op, ops.AveragePool2D) and op.x.dtype is DType.UINT8
        if is_uint8_pool and (2, 3, 0) <= self._release < (2, 7, 0):
            return "AVERAGE_POOL_2D on uint8 fails in some patch releases"
        if isinstance(op, ops.Conv2D) and is_hybrid(op.x, op.weights):
            return (
                None
                if self.has_hybrid(ops.Conv2D)
                else "hybrid CONV_2D fails in some patch releases"
            )
        return None

    def edge_problems(self, model: Model) -> list[tuple[str, str]]:
        needs = edge_requirements(model)
        return [(_unmet(need), x.name) for need, x in needs if need.release > self._release]

    def has_hybrid(self, cls: type[Op], per_channel: bool = False) -> bool:
        # With one scale, the only form before 2.4, it fails to run in late patch releases (2.3.4).
        broken = cls is ops.Conv2D and (2, 1, 0) <= self._release < (2, 4, 0)
        return not broken and super().has_hybrid(cls, per_channel)

    def rounds_integers(self, op: Op) -> bool:
        return self._release < EXACT_INT32 and clamps_int32(op)

    def has_version(self, builtin: str, version: int) -> bool:
        return (first_release(builtin, version) or RECENT) <= self._release

    def has_per_channel(self, cls: type[Op], hybrid: bool) -> bool:
        too_old = cls is ops.FullyConnected and self._release < PER_CHANNEL_DENSE
        return not too_old and super().has_per_channel(cls, hybrid)


def _unmet(need: Requirement) -> str:
    return f"{need.feature} needs {format_release(need.release).removesuffix('.0')}"


def release_runtime(text: str) -> Runtime:
    try:
        release = parse_release(text)
    except ValueError:
        release = (0, 0, 0)
    if release < FIRST_RELEASE or release[0] > 2 or "." not in text:
        remedy = "Give a release of TensorFlow from 1.5 on, such as 2.3, or micro."
        raise UsageError(f"{text!r} is not a runtime", remedy)
    # 1.13.0 was never published, so 1.13 means 1.13.1.
    return _ReleaseRuntime((1, 13, 1) if release == (1, 13, 0) else release, text)
