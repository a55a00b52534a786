"""Says in which precision each op runs. Everything that builds a quantized model reads this."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tucano import ops
from tucano.errors import UnsupportedError, UsageError, suggestion
from tucano.ir import BUILTIN_OPS, DType, Model, Note, Op
from tucano.targets.litert import LiteRT


class Precision(NamedTuple):
    """The types of an op's activations, and of its weights if it has any."""

    activations: DType
    weights: DType
    # Whether int8 weights get a scale for each output channel, where the target takes that.
    per_channel: bool = True
    # Whether integer weights are made floats on loading, so that no input is rounded as it runs.
    is_expanded: bool = False

    @property
    def is_integer(self) -> bool:
        return self.activations.is_integer

    @property
    def is_hybrid(self) -> bool:
        return self.weights.is_integer and not self.is_integer

    @property
    def quantizes_as_it_runs(self) -> bool:
        """Whether a hybrid kernel is to read the integer weights, and so to round its input."""
        return self.is_hybrid and not self.is_expanded

    def has_per_channel(self, op: Op, target: LiteRT) -> bool:
        """Whether the kernel gets this op's weights with a scale for each output channel."""
        is_wanted = self.per_channel and self.weights in (DType.INT4, DType.INT8)
        return is_wanted and target.has_per_channel(type(op), hybrid=self.is_hybrid)

    def __str__(self) -> str:
        if self.is_expanded:
            return "weight-only"
        described = f"{self.weights} weights with {self.activations} activations"
        return _NAMES.get((self.activations, self.weights), described)


FLOAT = Precision(DType.FLOAT32, DType.FLOAT32)
SCHEMES = {
    "float16": Precision(DType.FLOAT32, DType.FLOAT16),
    "dynamic": Precision(DType.FLOAT32, DType.INT8),
    "int4": Precision(DType.FLOAT32, DType.INT4),
    "int8": Precision(DType.INT8, DType.INT8),
    "int16x8": Precision(DType.INT16, DType.INT8),
    "uint8": Precision(DType.UINT8, DType.UINT8),
}
WEIGHT_ONLY = Precision(DType.FLOAT32, DType.INT8, is_expanded=True)
# All that can be built.
_NAMES = {(p.activations, p.weights): name for name, p in {"float": FLOAT, **SCHEMES}.items()}


class Plan:
    """`plan[op]` is the op's precision: its own entry, else by name, by kind, or the default.

    A key of `names` is a node, a tensor or a scope, and the longest that fits wins. A key of
    `kinds` is an op's name, such as SOFTMAX. An op that `prepare` replaces, for want of an integer
    kernel, hands its precision on.

    Quantizing records here which ops it leaves in float although integers were asked, and why.
    """

    def __init__(
        self,
        default: Precision,
        *,
        names: Mapping[str, Precision] | None = None,
        kinds: Mapping[str, Precision] | None = None,
        float_reason: str = "the plan says so",
        io_types: tuple[DType, DType] = (DType.FLOAT32, DType.FLOAT32),
        integer_only: bool = False,
        input_stats: Mapping[str, tuple[float, float]] | None = None,
        default_range: tuple[float, float] | None = None,
    ) -> None:
        self.default = default
        self.names, self.kinds = dict(names or {}), dict(kinds or {})
        # What a user is told of the ops for which the plan itself asks float activations.
        self.float_reason = float_reason
        self.input_type, self.output_type = io_types
        # Whether an op that cannot have the integers that it is given is an error.
        self.integer_only = integer_only
        self.input_stats = input_stats or {}
        self.default_range = default_range
        # Whether gains may pass a swish or a hard swish where that takes another op.
        self.spells_out_gates = False
        # The user's flags, which all have to go for a conversion in float.
        self.flags = ["--quantize"]
        # Why each op that computes on floats does so.
        self.reasons: dict[Op, str] = {}
        self._ops: dict[Op, Precision] = {}
        self._left_in_float: set[Op] = set()

    def __getitem__(self, op: Op) -> Precision:
        asked = self.asked(op)
        return FLOAT if op in self._left_in_float and asked.is_integer else asked

    def __setitem__(self, op: Op, precision: Precision) -> None:
        self._ops[op] = precision

    def give_to_ops_between(self, before: Op, after: Op, precision: Precision) -> None:
        """Set the precision of the ops that a rule has built ahead of `after`."""
        while (before := before.next) is not after:
            self[before] = precision

    def shuns_floats(self, target: LiteRT) -> bool:
        """Whether several integer ops are better than one in float, as on a microcontroller."""
        return self.default.is_integer and (self.integer_only or target.has_static_arena)

    def kernel_type(self, op: Op, target: LiteRT) -> DType:
        """Its activations' type. Where only integers will do, 8 bits may stand in for 16.

        A comparison needs only the sign of a difference, and a table is as good as weights.
        """
        dtype = self[op].activations
        if not (
            self.integer_only and dtype is DType.INT16 and target.requantizes(dtype, DType.INT8)
        ):
            return dtype
        is_lookup = isinstance(op, ops.Gather | ops.GatherNd) and op.x.constant is not None
        is_narrow = is_lookup and not target.has_integer_kernel(op, dtype)
        return DType.INT8 if is_narrow or isinstance(op, ops.Comparison) else dtype

    def asked(self, op: Op) -> Precision:
        """The op's precision before anything was left in float."""
        if op in self._ops:
            return self._ops[op]
        if fitting := [name for name in self.names if _is_named(op, name)]:
            return self.names[max(fitting, key=len)]
        return self.kinds.get(op.name, self.default)

    def is_named(self, op: Op) -> bool:
        """Whether a key of `names` fits it."""
        return any(_is_named(op, name) for name in self.names)

    def leave_in_float(self, op: Op, reason: str | None) -> None:
        """Give the op float activations. There is no reason where it computes nothing on them."""
        self._left_in_float.add(op)
        if reason:
            self.reasons[op] = reason

    def restore(self, op: Op) -> None:
        """Undo `leave_in_float`."""
        self._left_in_float.discard(op)
        self.reasons.pop(op, None)

    @property
    def precisions(self) -> list[Precision]:
        """All that are asked for, each once, the default first."""
        entries = (*self.names.values(), *self.kinds.values(), *self._ops.values())
        return list(dict.fromkeys([self.default, *entries]))

    @property
    def integer_types(self) -> list[DType]:
        """The types of integer activations, the narrowest first."""
        types = {p.activations: None for p in self.precisions if p.is_integer}
        for dtype in self.input_type, self.output_type:
            if dtype.is_integer and all(dtype.bits != other.bits for other in types):
                types[dtype] = None
        return sorted(types, key=lambda dtype: dtype.bits)

    def check(self, model: Model, target: LiteRT) -> None:
        """Refuse a precision that cannot be built or run, and a name that the model lacks.

        A kind of op that it lacks is only warned of: one command may serve many models.
        """
        for precision in self.precisions:
            if (precision.activations, precision.weights) not in _NAMES:
                remedy = f"Use {', '.join(_NAMES.values())}."
                raise UnsupportedError(f"no op can be quantized to {precision}", remedy)
            if reason := target.objection_to_precision(precision.activations, precision.weights):
                raise UnsupportedError(reason, self._other_precision(precision, target))
        for name, precision in self.names.items():
            kind = name.upper()
            if any(op.name == kind or _is_named(op, name) for op in model.ops()):
                continue
            cause = f"there is no op {name!r} to keep in {precision}"
            if kind not in BUILTIN_OPS:
                known = dict.fromkeys(n for op in model.ops() for n in (op.name, op.label))
                raise UsageError(cause, suggestion(name, known))
            model.notes.append(Note("warning", f"{cause}; if it was rewritten, name its node"))

    def _other_precision(self, refused: Precision, target: LiteRT) -> str:
        """A target that lacks int8 has uint8."""
        other = "uint8" if target.objection_to_precision(DType.INT8, DType.INT8) else "int8"
        samples = "" if "--calibration" in self.flags else " with --calibration"
        if "--plan" in self.flags:
            return f"Replace {refused} in the plan by {other}{samples}."
        has_int16 = DType.INT16 in (self.input_type, self.output_type)
        return f"Use --quantize {other}{f' and --io-type {other}' if has_int16 else ''}{samples}."


def _is_named(op: Op, name: str) -> bool:
    names = (*op.origins, *(value.name for value in op.outputs))
    return any(f"{own}/".startswith(f"{name}/") for own in names)
