"""Turns a fused recurrent layer back into a loop, which CompiledModel can load."""

from __future__ import annotations

from tucano import ops
from tucano.decompose.recurrent import recurrent_layer
from tucano.ir import Value
from tucano.ops import Builder
from tucano.rewrite import Skip, rule


@rule
def unfuse_recurrent_layer(
    b: Builder, op: ops.SequenceLstm | ops.SequenceRnn
) -> list[Value] | Skip:
    """A quantized layer stays, since a loop would round differently."""
    if op.has_lasting_state:
        return Skip("its state lasts between calls, and apps reset it through the Interpreter API")
    return recurrent_layer(b, op) or Skip("its state is read elsewhere, or its shape is open")
