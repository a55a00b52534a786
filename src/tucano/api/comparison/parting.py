"""Finds the first tensor at which two models part."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.api.comparison.differences import Standard, difference
from tucano.api.comparison.precision import Precision
from tucano.ir import Array, DType, Signature, Value
from tucano.runtime.arrays import real_values
from tucano.runtime.runners import Runner


def first_difference(
    runners: Sequence[Runner],
    signatures: Sequence[Signature],
    inputs: Sequence[Sequence[Array]],
    precision: Precision,
) -> str | None:
    """Compares the tensors that bear the same node's name in both models."""
    tables = [
        {value.label: value for op in signature.graph for value in op.outputs[::-1]}
        for signature in signatures
    ]
    for table, signature in zip(tables, signatures, strict=True):
        table |= zip(signature.output_keys, signature.graph.outputs, strict=True)
    pairs = {tables[1][name]: value for name, value in tables[0].items() if name in tables[1]}
    pairs = {
        ours: theirs for ours, theirs in pairs.items() if _is_array(ours) and _is_array(theirs)
    }
    wanted = runners[0].trace(signatures[0], inputs[0], set(pairs.values()))
    found = runners[1].trace(signatures[1], inputs[1], set(pairs))

    differences, standard = {}, Standard(precision)
    for value, original in pairs.items():
        if value in found and original in wanted and found[value].shape == wanted[original].shape:
            want, got = (
                real_values(wanted[original], original.type),
                real_values(found[value], value.type),
            )
            differences[value] = difference(original.label, [want], [got], standard)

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


def _is_array(value: Value) -> bool:
    """The interpreter crashes when it is asked for a handle."""
    return value.dtype not in (DType.RESOURCE, DType.VARIANT)
