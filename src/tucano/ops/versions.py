"""Parts of the ops' `version` methods. A version is the maximum over the features in use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tucano.ir import DType, Op, Value


def highest(*features: tuple[int, object]) -> int:
    """The greatest of the versions whose condition holds."""
    return max((version for version, used in features if used), default=1)


def dtype_version(value: Value, **versions: int) -> int:
    """The version named for the value's dtype, or 1. Both float8 types go by `float8`."""
    name = str(value.dtype)
    return versions.get("float8" if name.startswith("float8") else name, 1)


def by_dtype(**versions: int) -> Callable[[Any], int]:
    """A `version` method that looks only at the main operand's dtype."""
    return lambda op: dtype_version(op.data, **versions)


def rank_of(value: Value) -> int:
    """The rank, or 0 if it is unknown."""
    return len(value.type.shape or ())


def broadcasts_above_rank_4(op: Op) -> bool:
    """Whether its two operands differ in shape, and one has five axes or more."""
    x, y = op.operands
    return x.type.shape != y.type.shape and max(rank_of(x), rank_of(y)) > 4


def is_hybrid(x: Value, weights: Value) -> bool:
    """Float activations with integer weights."""
    return x.dtype is DType.FLOAT32 and weights.dtype.is_integer


def has_scale_per_channel(weights: Value, axis: int) -> bool:
    """Whether the weights have as many scales as this axis has entries."""
    quantization = weights.type.quantization
    return quantization is not None and quantization.scale.size == weights.shape[axis]


def hybrid_version(x: Value, weights: Value, asymmetric: bool, first: int) -> int:
    """Recurrent ops gained hybrid weights in one version, and asymmetric inputs in a later one."""
    if not is_hybrid(x, weights):
        return 1
    return first + 1 if asymmetric else first
