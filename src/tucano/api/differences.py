"""Measures how far two arrays are apart, and finds the first tensor at which two models part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tucano.api.runners import Runner
from tucano.ir import Array, Signature, Value
from tucano.runtime.arrays import real_values


@dataclass(frozen=True, kw_only=True)
class Difference:
    """`error` is the largest absolute one; `allowed` is what the tolerance permits."""

    name: str
    error: float
    allowed: float
    # What differs, where that is not a matter of size.
    mismatch: str = ""

    @property
    def passed(self) -> bool:
        return not self.mismatch and self.error <= self.allowed

    def __str__(self) -> str:
        return f"{self.name}: " + (
            self.mismatch or f"error {self.error:.2g}, allowed {self.allowed:.2g}"
        )


def difference(
    name: str, want: Array, got: Array, tolerance: float, floor: float = 1
) -> Difference:
    """Floats may differ by `tolerance` of the largest magnitude, or of `floor`; all else not."""

    def mismatch(text: str) -> Difference:
        return Difference(name=name, error=float("inf"), allowed=0, mismatch=text)

    if want.shape != got.shape:
        return mismatch(f"the shape is {list(got.shape)}, not {list(want.shape)}")
    if want.dtype.kind in "OSU":
        same = want.astype("S").tolist() == got.astype("S").tolist()
        return Difference(name=name, error=0, allowed=0) if same else mismatch("the strings differ")
    if want.dtype != got.dtype:
        return mismatch(f"the dtype is {got.dtype}, not {want.dtype}")
    if want.dtype.kind in "biu":
        if wrong := np.count_nonzero(want != got):
            return mismatch(f"{wrong} of {want.size} values differ")
        return Difference(name=name, error=0, allowed=0)
    want, got = (
        array.astype(complex if want.dtype.kind == "c" else float) for array in (want, got)
    )
    finite = np.isfinite(want) & np.isfinite(got)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True):
        return mismatch("the infinities or NaNs differ")
    error = np.abs(want[finite] - got[finite]).max(initial=0)
    allowed = tolerance * np.abs(want[finite]).max(initial=floor)
    return Difference(name=name, error=float(error), allowed=float(allowed))


def first_difference(
    runners: Sequence[Runner],
    signatures: Sequence[Signature],
    inputs: Sequence[Sequence[Array]],
    tolerance: float,
) -> str | None:
    """Compares the tensors that bear the same node's name in both models."""
    tables = [
        {value.label: value for op in signature.graph for value in op.outputs[::-1]}
        for signature in signatures
    ]
    for table, signature in zip(tables, signatures, strict=True):
        table |= zip(signature.output_keys, signature.graph.outputs, strict=True)
    pairs = {tables[1][name]: value for name, value in tables[0].items() if name in tables[1]}
    wanted = runners[0].trace(signatures[0], inputs[0], set(pairs.values()))
    found = runners[1].trace(signatures[1], inputs[1], set(pairs))

    differences = {}
    for value, original in pairs.items():
        if value in found and original in wanted and found[value].shape == wanted[original].shape:
            want, got = (
                real_values(wanted[original], original.type),
                real_values(found[value], value.type),
            )
            differences[value] = difference(original.label, want, got, tolerance)

    # A rewrite may move a scale past a tensor. Such a difference is made up for right after it,
    # so only one that the next comparable tensors keep is a parting.
    lasting = set(signatures[1].graph.outputs)
    first: Value | None = None
    for op in reversed(signatures[1].graph):
        for value in lasting.intersection(op.outputs):
            if value not in differences or not differences[value].passed:
                first = value if value in differences else first
                lasting.update(op.operands)
    if first is None or first.producer is None:
        return None
    return f"{first.producer.name} at {differences[first]}"
