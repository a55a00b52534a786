"""Whether agreeing on an output's values would prove anything."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tucano.api.comparison.differences import flat, is_discrete, magnitude, spread
from tucano.api.comparison.precision import Precision
from tucano.ir import Array

# Kernels flush what is much smaller to zero.
_SMALLEST = 1e-30
# In steps between floats: below this, a spread may be all rounding.
_LEAST_SPREAD = 16
# This near to 0 or ±1, a probability or a tanh is saturated.
_SATURATION = 1e-3
# So many changes of discrete values are not matched by chance.
_ENOUGH_CHANGES = 16


class Strength(enum.IntEnum):
    NONE = 0
    # Enough, if no other inputs do better.
    WEAK = 1
    STRONG = 2


class Evidence(NamedTuple):
    strength: Strength
    # What the output is, if that is why it proves nothing.
    flaw: str = ""


NOT_NUMBERS = "all NaN or infinite"


def evidence(
    arrays: Sequence[Array], precision: Precision, *, varied: bool, step: float = 0
) -> Evidence:
    """Of the reference's results. They are `varied` if the calls had different inputs.

    `step` is the candidate's, if its output is quantized.
    """
    values = flat(arrays)
    if not values.size:
        return Evidence(Strength.NONE, "empty")
    if is_discrete(values):
        return _discrete_evidence(arrays, varied)
    finite = values[np.isfinite(values)]
    if not finite.size:
        return Evidence(Strength.NONE, NOT_NUMBERS)
    size = magnitude(finite)
    if size < _SMALLEST:
        return Evidence(Strength.NONE, "all zero")
    whole = np.round(finite)
    if np.array_equal(whole, finite) and (size <= 1 or varied) and size < 2**16:
        return _discrete_evidence(arrays, varied)
    if round(size) == 1 and magnitude(finite - whole) < _SATURATION:
        strength = _discrete_evidence([np.round(flat([x])) for x in arrays], varied).strength
        return Evidence(min(strength, Strength.WEAK), "saturated")
    width = spread(arrays, varied=varied)
    if width <= _LEAST_SPREAD * precision.epsilon * size:
        return Evidence(Strength.NONE, "constant")
    if width < 2 * step:
        return Evidence(Strength.NONE, "within a step of the result's quantization")
    return Evidence(Strength.STRONG)


def _discrete_evidence(arrays: Sequence[Array], varied: bool) -> Evidence:
    values = flat(arrays)
    flaw = "constant" if values.astype(bool).any() else "all zero"
    if varied:
        changes = sum(_changes(*pair) for pair in pairwise(arrays))
    else:
        # One answer to one real input counts, unless it is what a dead model gives.
        one = arrays[0].ravel()
        is_live_scalar = one.size == 1 and flaw == "constant"
        changes = 1 if is_live_scalar else _changes(one[1:], one[:-1])
    if changes >= _ENOUGH_CHANGES:
        return Evidence(Strength.STRONG)
    return Evidence(Strength.WEAK if changes else Strength.NONE, flaw)


def _changes(before: Array, after: Array) -> int:
    if before.shape != after.shape:
        return max(before.size, after.size)
    # Only a NaN differs from itself.
    return int(np.count_nonzero((before != after) & (before == before) & (after == after)))
