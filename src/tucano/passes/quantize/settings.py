"""What the user asks of quantization."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tucano.errors import UsageError, suggestion
from tucano.ir import BUILTIN_OPS, DType, Model, Op
from tucano.targets.litert import LiteRT

_ACTIVATION_TYPES = {"int8": DType.INT8, "int16x8": DType.INT16, "uint8": DType.UINT8}
_SCHEMES = ("float16", "dynamic", *_ACTIVATION_TYPES)


class Settings(NamedTuple):
    scheme: str
    # One type for both sides, or that of the inputs and that of the outputs.
    io_type: str | tuple[str, str] | None = None
    integer_only: bool = False
    keep_float: Sequence[str] = ()
    per_channel: bool = True
    input_stats: Mapping[str, tuple[float, float]] = {}
    default_range: tuple[float, float] | None = None

    @property
    def is_integer(self) -> bool:
        return self.scheme in _ACTIVATION_TYPES

    @property
    def activations(self) -> DType:
        return _ACTIVATION_TYPES.get(self.scheme, DType.FLOAT32)

    @property
    def io_types(self) -> tuple[DType, DType]:
        chosen = self.io_type or ("uint8" if self.scheme == "uint8" else "float32")
        names = (chosen, chosen) if isinstance(chosen, str) else chosen
        allowed = {DType.FLOAT32, self.activations}
        if self.activations.bits == 8:
            allowed |= {DType.INT8, DType.UINT8}
        by_name = {str(dtype): dtype for dtype in allowed}
        if wrong := [name for name in names if name not in by_name]:
            cause = f"the scheme {self.scheme} has no inputs or outputs of {wrong[0]}"
            raise UsageError(cause, f"Use --io-type {' or '.join(sorted(by_name))}.")
        return by_name[names[0]], by_name[names[1]]

    def check(self, calibrated: bool) -> None:
        if self.scheme not in _SCHEMES:
            raise UsageError(f"there is no scheme {self.scheme!r}", f"Use {', '.join(_SCHEMES)}.")
        ranged = calibrated or self.integer_only or self.input_stats or self.default_range
        if ranged and not self.is_integer:
            cause = f"the scheme {self.scheme} keeps activations in float, and needs no ranges"
            raise UsageError(cause, "Use --quantize int8, or leave the other options out.")
        if self.default_range and not self.default_range[0] < self.default_range[1]:
            raise UsageError("the default range must have its minimum first")
        _ = self.io_types

    def kept_in_float(self, model: Model) -> set[Op]:
        """A name is that of a kind of op, of a node, or of a scope that holds nodes."""
        kept: set[Op] = set()
        for name in self.keep_float:
            found = {op for op in model.ops() if _is_named(op, name)}
            if not found and name.upper() not in BUILTIN_OPS:
                real = dict.fromkeys(n for op in model.ops() for n in (op.name, op.label))
                raise UsageError(
                    f"there is no op {name!r} to keep in float", suggestion(name, real)
                )
            kept |= found
        return kept

    def has_per_channel(self, target: LiteRT, op: Op, *, hybrid: bool) -> bool:
        if not self.per_channel or self.scheme == "uint8":
            return False
        return target.has_per_channel(type(op), hybrid=hybrid)


def _is_named(op: Op, name: str) -> bool:
    names = (*op.origins, *(value.name for value in op.outputs))
    return op.name == name.upper() or any(f"{n}/".startswith(f"{name}/") for n in names)
