"""Runs a model whose inputs and outputs have been cast or reshaped since it was read."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.ir import Array, Signature, Value
from tucano.ir.dims import plain_dims
from tucano.runtime.runners import WrappingRunner


class RetypingRunner(WrappingRunner):
    """`model` is that of the `inner` runner, with other types at its ends."""

    def run(self, signature: Signature, inputs: Sequence[Array]) -> list[Array]:
        stored = self._inner.model.signatures[self.model.signatures.index(signature)]
        arrays = list(map(_retyped, inputs, stored.graph.inputs))
        return list(map(_retyped, self._run_inner(signature, arrays), signature.graph.outputs))


def _retyped(array: Array, value: Value) -> Array:
    if value.type.shape is not None and len(value.shape) > 1:
        sizes = plain_dims(value.shape)
        is_same = array.ndim == len(sizes) and all(map(_fits, array.shape, sizes))
        array = array if is_same else array.reshape(sizes)
    return array.astype(value.dtype.numpy)


def _fits(size: int, stated: int) -> bool:
    return stated in (size, -1)
